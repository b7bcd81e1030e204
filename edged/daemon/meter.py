"""Measurements for health reports: input level, lost audio, utterances named, and the process's CPU and memory."""

import os
import time
from collections import deque
from pathlib import Path

import numpy as np

from edged.audio import RATE_HZ
from edged.events import Decision
from edged.features.levels import power_to_db
from edged.sources.base import Sound

SILENCE_TIMEOUT_S = 3.0  # of constant samples: a working microphone always has some noise
RECENT_UTTERANCE_COUNT = 50
UNNAMEABLE_REASONS = ("too_short", "no_speech", "ignored")


def get_memory_mib() -> float:
    """Returns this process's resident set size."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


class HealthMeter:
    """Accumulates one node's measurements between reports. `lost_s` is the total since the start."""

    def __init__(self) -> None:
        self.lost_s = self._constant_s = 0.0
        self._energy, self._sample_count = 0.0, 0
        self._named_flags: deque[bool] = deque(maxlen=RECENT_UTTERANCE_COUNT)
        self._last_times = time.monotonic(), time.process_time()

    @property
    def is_silent(self) -> bool:
        """Whether the input has been constant for `SILENCE_TIMEOUT_S`."""
        return self._constant_s >= SILENCE_TIMEOUT_S

    def add_sound(self, sound: Sound) -> None:
        """Takes the result of one read."""
        self.lost_s += sound.lost_s
        if len(samples := sound.samples):
            self._energy += float(np.vecdot(samples, samples))
            self._sample_count += len(samples)
            is_constant = samples.item(0) == samples.item(-1) and samples.min() == samples.max()
            self._constant_s = self._constant_s + len(samples) / RATE_HZ if is_constant else 0.0

    def add_decision(self, decision: Decision) -> None:
        """Counts a final `decision` on speech that could have had a name. Safe in any thread."""
        if decision.final and decision.reason not in UNNAMEABLE_REASONS:
            self._named_flags.append(decision.speaker is not None)

    def get_named_percent(self) -> float | None:
        """Returns the share of the last `RECENT_UTTERANCE_COUNT` utterances that got a name, or None if none came."""
        flags = self._named_flags.copy()
        return round(100 * sum(flags) / len(flags), 1) if flags else None

    def pop_level_dbfs(self) -> float | None:
        """Returns the mean level since the last call, or None if there was no input."""
        level_dbfs = round(power_to_db(self._energy / self._sample_count), 1) if self._sample_count else None
        self._energy, self._sample_count = 0.0, 0
        return level_dbfs

    def pop_cpu_percent(self) -> float:
        """Returns the process's mean CPU use since the last call, in percent of one core."""
        (wall_s, cpu_s), self._last_times = self._last_times, (time.monotonic(), time.process_time())
        return round(100 * (self._last_times[1] - cpu_s) / max(self._last_times[0] - wall_s, 1), 2)
