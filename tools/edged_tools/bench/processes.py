"""Measures the time, memory and wake-ups of a child process."""

import os
import select
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edged.errors import EdgedError

POLL_INTERVAL_S, WAKEUP_SAMPLE_INTERVAL_S = 0.02, 0.5


@dataclass(frozen=True, slots=True)
class ResourceUsage:
    """What one process used. The optional fields are None for a process that sends no systemd notifications."""

    wall_s: float
    cpu_s: float
    memory_mib: float  # peak resident set size
    ready_s: float | None  # from the start to READY=1
    listening_cpu_s: float | None  # from READY=1 to STOPPING=1
    wakeup_count: int | None  # voluntary context switches of all threads since READY=1
    output: str  # stdout and stderr


def _read_peak_memory_mib(pid: int) -> float:
    """Reads /proc, because the child's rusage would include the memory of its parent."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), 0)


def _read_cpu_time_s(pid: int) -> float:
    return time.clock_gettime((~pid << 3) | 2)  # Linux's id for another process's CPU clock


def _read_wakeup_counts(pid: int) -> dict[str, int]:
    """Returns the voluntary context switches of process `pid`, by thread id."""
    counts = {}
    for path in Path(f"/proc/{pid}/task").glob("*/status"):
        with suppress(OSError):  # the thread has exited
            counts[path.parent.name] = int(path.read_text().rpartition("\nvoluntary_ctxt_switches:")[2].split()[0])
    return counts


def _write_stdin(child: subprocess.Popen[bytes], blocks: Iterable[bytes]) -> None:
    assert child.stdin
    with suppress(BrokenPipeError), child.stdin:
        for block in blocks:
            child.stdin.write(block)
            child.stdin.flush()


def measure_process(
    command: Sequence[str],
    environment: Mapping[str, str],
    stdin_blocks: Iterable[bytes] = (),
    on_ready: Callable[[], object] | None = None,
) -> ResourceUsage:
    """Runs `command` on `stdin_blocks` and returns its usage. Raises `EdgedError` on a nonzero exit status.

    `on_ready` runs in a thread once the process sends READY=1. When it returns, the process gets SIGTERM.
    """
    address = f"edged-bench-{threading.get_native_id()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify_socket, tempfile.TemporaryFile("w+") as output_file:
        notify_socket.bind(f"\0{address}")
        start_time = sample_time = time.monotonic()
        child = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output_file,
            stderr=output_file,
            env={**environment, "NOTIFY_SOCKET": f"@{address}"},
        )
        threading.Thread(target=_write_stdin, args=(child, stdin_blocks), daemon=True).start()
        memory_mib, ready_s, ready_cpu_s, listening_cpu_s = 0.0, None, 0.0, None
        initial_wakeups: dict[str, int] = {}
        latest_wakeups: dict[str, int] = {}
        job: Future[object] | None = None
        while not (wait_result := os.wait4(child.pid, os.WNOHANG))[0]:
            memory_mib = max(memory_mib, _read_peak_memory_mib(child.pid))
            message = notify_socket.recv(256) if select.select([notify_socket], [], [], POLL_INTERVAL_S)[0] else b""
            if message == b"READY=1":
                ready_s, ready_cpu_s = time.monotonic() - start_time, _read_cpu_time_s(child.pid)
                initial_wakeups = _read_wakeup_counts(child.pid)
                job = ThreadPoolExecutor(1).submit(on_ready) if on_ready else None
            elif message == b"STOPPING=1":
                listening_cpu_s = _read_cpu_time_s(child.pid) - ready_cpu_s
            elif ready_s and listening_cpu_s is None and time.monotonic() > sample_time + WAKEUP_SAMPLE_INTERVAL_S:
                sample_time, latest_wakeups = time.monotonic(), latest_wakeups | _read_wakeup_counts(child.pid)
            if on_ready and job and job.done():
                on_ready = None  # so that SIGTERM is sent only once
                os.kill(child.pid, signal.SIGTERM)
        _, wait_status, rusage = wait_result
        wall_s, child.returncode = time.monotonic() - start_time, os.waitstatus_to_exitcode(wait_status)
        output_file.seek(0)
        output = output_file.read()
    if child.returncode:
        raise EdgedError(output.strip().rpartition("\n")[2] or f"{command} exited with status {child.returncode}")
    if job:
        job.result()
    increments = [count - initial_wakeups.get(thread_id, 0) for thread_id, count in latest_wakeups.items()]
    cpu_s, wakeup_count = rusage.ru_utime + rusage.ru_stime, sum(increments) if increments else None
    return ResourceUsage(wall_s, cpu_s, memory_mib, ready_s, listening_cpu_s, wakeup_count, output)
