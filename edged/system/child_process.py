"""Child Python processes, and the JSON protocol of those that run one job.

The parent writes the job, one JSON object, to the child's standard input. The child writes one JSON object per line to
its standard output: each result, then at most one error.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from edged.errors import EdgedError, RefusedError
from edged.messages import decode_messages, encode_messages

JsonObject = dict[str, Any]
JOB_NICENESS = 10


def build_python_command(module: str, *arguments: str) -> list[str]:
    """Returns the command that runs `module` in this interpreter, without the working directory on `sys.path`."""
    return [sys.executable, "-P", "-m", module, *arguments]


def encode_error(error: Exception) -> JsonObject:
    """Returns the message from which `raise_if_error` raises `error` in another process."""
    return {"error": str(error), "refused": isinstance(error, RefusedError), "details": encode_messages(str(error))}


def raise_if_error(message: JsonObject) -> JsonObject:
    """Returns `message`, or raises the `EdgedError` or `RefusedError` that it encodes."""
    if "error" in message:
        text = decode_messages(message["error"], message["details"]) if "details" in message else message["error"]
        raise (RefusedError if message.get("refused") else EdgedError)(text)
    return message


class JobProcess:
    """Starts `module`, which must call `serve_job`. The child inherits the file descriptors `shared_fds`."""

    def __init__(self, module: str, shared_fds: Sequence[int] = ()) -> None:
        self._process = subprocess.Popen(
            build_python_command(module), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, pass_fds=shared_fds
        )

    @property
    def exit_status(self) -> int | None:
        """Set once `run_job` has finished. Negative if a signal ended the child."""
        return self._process.returncode

    def run_job(self, job: JsonObject) -> Iterator[JsonObject]:
        """Sends `job`, and yields each result until the child exits. Raises the child's error, if it reports one."""
        with self._process as process:
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError), process.stdin:
                json.dump(job, process.stdin)
            for line in process.stdout:
                if line.endswith("\n"):  # a killed child may leave a partial line
                    yield raise_if_error(json.loads(line))

    def kill(self) -> None:
        """Kills the child, which ends `run_job`. Thread-safe."""
        self._process.kill()


def serve_job(handle_job: Callable[[JsonObject], Iterable[JsonObject]]) -> None:
    """In the child: reads the job, and writes each result of `handle_job(job)`. Runs at a low CPU priority."""
    os.nice(JOB_NICENESS)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C at a terminal reaches the child too, and needs no traceback
    try:
        for result in handle_job(json.load(sys.stdin)):
            _write_message(result)
    except (EdgedError, OSError) as error:
        _write_message(encode_error(error))


def _write_message(message: JsonObject) -> None:
    try:
        print(json.dumps(message), flush=True)
    except BrokenPipeError:  # the parent has exited
        os._exit(1)
