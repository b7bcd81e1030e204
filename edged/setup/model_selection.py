"""Automatic model selection: downloads and uses `campplus` if the machine has the memory and speed for it."""

import os
import time
from pathlib import Path

import numpy as np

from edged.audio import RATE_HZ
from edged.config.settings import Settings
from edged.daemon.model_choice import ModelChoice
from edged.encoders.int8_copy import load_campplus
from edged.encoders.onnx import OnnxEncoder
from edged.errors import EdgedError
from edged.store.store import Store
from edged.weights.download import download_campplus

MIN_MEMORY_MIB = 900
MIN_SPEED = 5  # the inverse real-time factor
EXPLICIT_REASON = "it is the one that was set"  # stored in model.json and compared, so the text must not change
BENCHMARK_AUDIO_S, BENCHMARK_RUNS = 3, 3
CGROUP_LIMIT_FILES = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def get_available_memory_mib() -> int:
    """Returns the physical memory in MiB, or the container's cgroup limit if that is lower."""
    limits = [path.read_text().strip() for path in CGROUP_LIMIT_FILES if os.access(path, os.R_OK)]
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical_bytes, *(int(limit) for limit in limits if limit.isdigit())]) >> 20


def measure_speed(encoder: OnnxEncoder) -> float:
    """Returns the seconds of audio that `encoder` processes per CPU second, which the load at boot does not affect."""
    noise, cpu_times_s = np.random.default_rng(0).standard_normal(BENCHMARK_AUDIO_S * RATE_HZ, np.float32), []
    for _ in range(BENCHMARK_RUNS):
        start_s = time.process_time()
        encoder.extract_embedding(noise)
        cpu_times_s.append(time.process_time() - start_s)
    return BENCHMARK_AUDIO_S / max(min(cpu_times_s), 1e-6)


def select_model(settings: Settings, requested_model: str, retry_hint: str) -> ModelChoice:
    """Resolves `requested_model`, a model or "auto", saves the choice in the store, and returns it.

    `retry_hint` tells the user when a failed download is next attempted.
    """
    store = Store(settings.data_dir)
    choice = _resolve_model(settings, requested_model, retry_hint, ModelChoice.load(store))
    choice.save(store)
    return choice


def _resolve_model(settings: Settings, requested: str, retry_hint: str, previous: ModelChoice | None) -> ModelChoice:
    if requested not in ("auto", "campplus"):
        return ModelChoice(requested, EXPLICIT_REASON)
    if requested == "auto" and (memory_mib := get_available_memory_mib()) < MIN_MEMORY_MIB:
        return ModelChoice("hybrid", f"campplus needs {MIN_MEMORY_MIB} MiB of memory, and there are {memory_mib}")
    try:
        encoder = load_campplus(settings, settings.model_file or download_campplus(settings))
    except EdgedError as error:
        return ModelChoice("hybrid", f"{error}. It is tried again {retry_hint}", missing=True)
    if requested == "campplus":
        return ModelChoice(requested, EXPLICIT_REASON)
    if previous and previous.model == "campplus" and previous.reason != EXPLICIT_REASON:
        return previous  # hysteresis: a machine near MIN_SPEED must not alternate between models
    if (speed := measure_speed(encoder)) < MIN_SPEED:
        reason = f"campplus runs at {speed:.1f} times the speed of speech here, and needs {MIN_SPEED}"
        return ModelChoice("hybrid", reason)
    return ModelChoice("campplus", f"it runs at {speed:.0f} times the speed of speech here")
