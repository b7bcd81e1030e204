"""The daemon's side of `edged.web.recognition_worker`."""

import asyncio
import json
import logging
import os
from collections.abc import Mapping
from contextlib import suppress

from edged.config.settings import Settings
from edged.daemon.payloads import Payload
from edged.system.child_process import JOB_NICENESS, build_python_command
from edged.web.errors import ApiError

log = logging.getLogger(__name__)

IDLE_TIMEOUT_S = 600.0  # then the process exits, which frees its memory
MAX_LINE_BYTES = 1 << 24  # a response has a score for each speaker


def _encode_line(message: Payload) -> bytes:
    return json.dumps(message).encode() + b"\n"


class RecognitionProcess:
    """Runs actions in turn, each for at most `timeout_s`, in a child process with a low priority.

    So a request competes with live audio neither for the interpreter's lock nor for the CPU, and a file that crashes
    the decoder does not stop the daemon. The process starts with the first action, and exits if the daemon does.
    """

    def __init__(self, settings: Settings, timeout_s: float) -> None:
        self._settings, self._timeout_s, self._lock = settings, timeout_s, asyncio.Lock()
        self._process: asyncio.subprocess.Process | None = None
        self._idle_timer: asyncio.TimerHandle | None = None

    async def run_action(
        self, action: str, files: Mapping[str, bytearray], max_s: float, **arguments: object
    ) -> tuple[Payload, bytes]:
        """Returns the fields and the bytes that `action` makes of `files`, which may each have `max_s` of audio."""
        request = {"action": action, "arguments": arguments, "max_s": max_s}
        request |= {"labels": list(files), "sizes": list(map(len, files.values()))}
        await self._lock.acquire()
        # If the client disconnects, the response must still be read, or the next request would get it.
        exchange = asyncio.create_task(self._exchange_messages([_encode_line(request), *files.values()]))
        exchange.add_done_callback(lambda _: self._lock.release())
        fields, data = await asyncio.shield(exchange)
        if "error" in fields:
            raise ApiError.from_payload(fields)
        return fields, data

    def kill(self) -> None:
        """Kills the process, if there is one. The next action starts another."""
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()

    async def _exchange_messages(self, parts: list[bytes | bytearray]) -> tuple[Payload, bytes]:
        if self._idle_timer:
            self._idle_timer.cancel()
        try:
            async with asyncio.timeout(self._timeout_s):
                if not self._process or self._process.returncode is not None:
                    self._process = await self._start_process()
                stdin, stdout = self._process.stdin, self._process.stdout
                assert stdin and stdout
                stdin.writelines(parts)
                await stdin.drain()
                fields = json.loads(await stdout.readuntil())
                return fields, await stdout.readexactly(fields.pop("size"))
        except (OSError, asyncio.IncompleteReadError) as error:
            self.kill()
            cause = f"took over {self._timeout_s:g} s" if isinstance(error, TimeoutError) else "exited"
            log.error("%s", message := f"the process that scores uploads {cause}")
            return ApiError("internal", message).to_payload(), b""
        finally:
            self._idle_timer = asyncio.get_running_loop().call_later(IDLE_TIMEOUT_S, self.kill)

    async def _start_process(self) -> asyncio.subprocess.Process:
        command, pipe = build_python_command("edged.web.recognition_worker"), asyncio.subprocess.PIPE
        # In its own process group, it gets no SIGINT from the daemon's terminal.
        process = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, limit=MAX_LINE_BYTES, process_group=0
        )
        os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + JOB_NICENESS)
        assert process.stdin
        process.stdin.write(_encode_line(self._settings.to_dict()))
        return process
