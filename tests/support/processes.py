"""Runs edged's commands and its daemon as child processes."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.audio import encode_pcm

TIMEOUT_S = 60  # only a failing test reaches it


def wait_until(condition, description="the condition"):
    """Polls `condition` and returns its first truthy result. Fails after `TIMEOUT_S`, naming `description`."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_S} s waiting for {description}"
        time.sleep(0.02)
    return result


def build_command(*arguments, program="edged"):
    return [sys.executable, "-m", program, *map(str, arguments)]


def run_edged(*arguments, expected_status=0, program="edged", env=None, **options):
    """Runs a command, asserts the `expected_status` and that there is no traceback, and returns the result."""
    result = subprocess.run(
        build_command(*arguments, program=program),
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=10 * TIMEOUT_S,
        check=False,
        **options,
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == expected_status, result.stdout + result.stderr
    return result


def run_at_terminal(*arguments, typed="", env=None):
    """Runs a command on a pseudoterminal at which `typed` is entered. Asserts success, and returns all its output."""
    controller, terminal = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(arguments, env=os.environ | (env or {}), **streams) as process:
        os.close(terminal)
        os.write(controller, typed.encode())
        output = b""
        with suppress(OSError):  # EIO, once the command has exited
            while data := os.read(controller, 4096):
                output += data
    os.close(controller)
    assert process.returncode == 0, output.decode()
    return output.decode()


def run_tools(*arguments, **options):
    return run_edged(*arguments, program="edged_tools", **options)


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


class DaemonProcess:
    """`edged run` with `arguments` and the extra variables `env`. Its stdout and stderr go to one log."""

    def __init__(self, arguments, env):
        self._log_file = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `kill`
        self.process = subprocess.Popen(
            build_command("run", *arguments),
            env=os.environ | env,
            stdin=subprocess.PIPE,
            stdout=self._log_file,
            stderr=self._log_file,
        )

    def send_audio(self, samples):
        self.process.stdin.write(encode_pcm(samples))
        self.process.stdin.flush()

    def read_log(self):
        return os.pread(self._log_file.fileno(), 1 << 20, 0).decode()

    def list_children(self):
        """Returns the PIDs of the daemon's child processes."""
        paths = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for path in paths for pid in path.read_text().split()]

    @contextmanager
    def keep_suspended(self):
        """Suspends the daemon for the duration of the block."""
        self.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED, "SIGSTOP")
        yield
        self.process.send_signal(signal.SIGCONT)

    def suspend(self, seconds):
        with self.keep_suspended():
            time.sleep(seconds)

    def stop(self):
        """Sends SIGTERM and returns the exit status."""
        self.process.terminate()
        return self.process.wait(TIMEOUT_S)

    def kill(self):
        """Sends SIGKILL and returns the log."""
        self.process.kill()
        self.process.communicate()
        log = self.read_log()
        self._log_file.close()
        return log


def get_resident_mib(daemon):
    """Returns the resident set size of `daemon` in MiB, assuming 4 KiB pages."""
    return int(Path(f"/proc/{daemon.process.pid}/statm").read_text().split()[1]) / 256
