"""A script that runs the voice agent of docs/api.md in real time, and prints how long its event loop is blocked."""

import asyncio
import statistics
import sys
import time
import wave
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache

import edged

FRAME_S, FRAME_SIZE, PROBE_INTERVAL_S = 0.02, 320, 0.001
WORKER_TYPES = ("process", "thread", "none")  # the example uses a process; with none, the loop itself calls `push`


@cache
def _get_stream(config_path: str) -> edged.Stream:
    return edged.Household(config=config_path).stream()


def _push_frame(config_path: str, frame: bytes) -> list[str | None]:
    return [decision.speaker for decision in _get_stream(config_path).push(frame) if decision.final]


async def _record_lags(lags_ms: list[float]) -> None:
    """A timer's lag counts only up to this process's CPU time meanwhile, so that other programs' load is left out."""
    while True:
        due_s, start_cpu_s = time.perf_counter() + PROBE_INTERVAL_S, time.process_time()
        await asyncio.sleep(PROBE_INTERVAL_S)
        lags_ms.append(1000 * min(time.perf_counter() - due_s, time.process_time() - start_cpu_s))


async def _measure_lags(worker: Executor | None, config_path: str, wav_path: str) -> list[float]:
    loop, lags_ms = asyncio.get_running_loop(), list[float]()
    with wave.open(wav_path) as wav:
        probe, due_s = asyncio.create_task(_record_lags(lags_ms)), time.perf_counter()
        while frame := wav.readframes(FRAME_SIZE):
            await asyncio.sleep((due_s := due_s + FRAME_S) - time.perf_counter())
            if worker:
                await loop.run_in_executor(worker, _push_frame, config_path, frame)
            else:
                _push_frame(config_path, frame)
    probe.cancel()
    return lags_ms


def _print_lags(config_path: str, wav_path: str, worker_type: str) -> None:
    """Prints the 99th percentile and the maximum, in ms."""
    with (ProcessPoolExecutor if worker_type == "process" else ThreadPoolExecutor)(1) as worker:
        worker.submit(_push_frame, config_path, b"").result()
        lags_ms = asyncio.run(_measure_lags(None if worker_type == "none" else worker, config_path, wav_path))
    print(statistics.quantiles(lags_ms, n=100)[-1], max(lags_ms))


if __name__ == "__main__":
    _print_lags(*sys.argv[1:])
