"""The result of a benchmark case, and the table of results."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from edged_tools.bench.processes import ResourceUsage
from edged_tools.tables import Table

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class BenchmarkResult:
    """The measurements of one case. The field names are the `--json` keys; None means not applicable."""

    case: str
    wall_s: float
    cpu_s: float
    memory_mib: float
    ready_s: float | None = None
    cpu_per_audio_s: float | None = None  # for the daemon and the baselines, excluding startup
    of_peer: float | None = None  # baseline ratio: `cpu_per_audio_s` over that of sherpa-onnx on the same audio
    wake_ups_per_s: float | None = None  # for real-time cases
    added_ms: tuple[float, float] | None = None  # latency added by the proxy or by HTTP: median and 95th percentile
    loop_lag_ms: tuple[float, float] | None = None  # of a caller's event loop: 99th percentile and maximum


def create_result(
    case: str, usage: ResourceUsage, audio_s: float | None = None, realtime: bool = False
) -> BenchmarkResult:
    """Returns the result of `case`, whose process used `usage` on `audio_s` seconds of audio, and logs its time."""
    cpu_per_audio_s = usage.listening_cpu_s / audio_s if audio_s and usage.listening_cpu_s else None
    log.info("%s: %.2f s", case, usage.wall_s)
    wakeups_per_s = usage.wakeup_count / audio_s if realtime and audio_s and usage.wakeup_count else None
    return BenchmarkResult(
        case, usage.wall_s, usage.cpu_s, usage.memory_mib, usage.ready_s, cpu_per_audio_s, wake_ups_per_s=wakeups_per_s
    )


def add_baseline_ratio(result: BenchmarkResult, baseline: BenchmarkResult | None) -> BenchmarkResult:
    """Returns `result` with `of_peer` set, or with None there if either side has no CPU figure."""
    cpu, baseline_cpu = result.cpu_per_audio_s, baseline and baseline.cpu_per_audio_s
    return replace(result, of_peer=cpu / baseline_cpu if cpu and baseline_cpu else None)


def add_latencies(result: BenchmarkResult, added_ms: Sequence[float]) -> BenchmarkResult:
    """Returns `result` with the median and the 95th percentile of `added_ms`."""
    return replace(result, added_ms=(float(np.median(added_ms)), float(np.percentile(added_ms, 95))))


def compute_median_result(rounds: Sequence[BenchmarkResult]) -> BenchmarkResult:
    """Returns the median of each number in `rounds`, which are results of one case."""
    medians: dict[str, Any] = {
        name: float(np.median([getattr(result, name) for result in rounds]))
        for name in asdict(rounds[0])
        if all(isinstance(getattr(result, name), float) for result in rounds)
    }
    return replace(rounds[0], **medians)


def build_results_table(results: Sequence[BenchmarkResult]) -> Table:
    """Returns a table with one row per result."""
    rows = [
        [
            result.case,
            f"{result.wall_s:.{2 + (result.wall_s < 0.1)}f}",
            f"{result.cpu_s:.2f}",
            f"{result.memory_mib:.0f}",
            f"{result.ready_s:.2f}" if result.ready_s else "",
            f"{result.cpu_per_audio_s:.5f}" if result.cpu_per_audio_s else "",
            f"{result.of_peer:.2f}" if result.of_peer else "",
            f"{result.wake_ups_per_s:.0f}" if result.wake_ups_per_s else "",
            "{:.1f}, {:.1f}".format(*result.added_ms) if result.added_ms else "",
            "{:.1f}, {:.1f}".format(*result.loop_lag_ms) if result.loop_lag_ms else "",
        ]
        for result in results
    ]
    headers = [
        "case",
        "wall, s",
        "CPU, s",
        "peak MiB",
        "listening after, s",
        "CPU-s per s of audio",
        "of the peer's",
        "wake-ups per s",
        "added ms: median, 95%",
        "loop lag, ms: 99%, max",
    ]
    return Table("Speed", headers, rows)
