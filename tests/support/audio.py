"""Test audio: the synthetic demo clips, and the optional corpus of real speech. Samples are float32 at 16 kHz."""

import wave
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from edged.audio import RATE_HZ
from edged.audio.files import read_file
from edged_tools.demo import CLIPS_DIRECTORY

ROOT = Path(__file__).parents[2]
CORPUS = ROOT.parent / "shared" / "speech"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="needs the corpus of real speech in ../shared/speech")


def get_clip_path(name):
    return CLIPS_DIRECTORY / f"{name}.opus"


@cache
def load_clip(name):
    """Returns the samples of the demo clip `name`. The array is cached, so callers must not modify it."""
    return read_file(get_clip_path(name))


def load_trimmed_clip(name):
    """Returns the clip `name` without its leading and trailing silence."""
    loud_indices = np.flatnonzero(abs(load_clip(name)) > 0.02)
    return load_clip(name)[loud_indices[0] : loud_indices[-1]]


def make_silence(seconds):
    """Returns white noise at -80 dBFS, because the daemon reports digital silence as a failed input."""
    return np.random.default_rng(0).normal(0, 1e-4, round(seconds * RATE_HZ)).astype(np.float32)


def join_clips(*names):
    """Concatenates the clips `names`, with enough silence between them to make each a separate utterance."""
    segments = [segment for name in names for segment in (load_clip(name), make_silence(0.8))]
    return np.concatenate([make_silence(0.6), *segments])


def encode_pcm(samples):
    """Returns `samples` as 16-bit little-endian PCM bytes."""
    return np.round(np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()


def write_wav(path, samples, rate_hz=RATE_HZ):
    """Writes `samples`, shape (samples,) or (samples, channels), as a 16-bit WAV file, and returns `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1] if samples.ndim > 1 else 1, 2, rate_hz, 0, "NONE", ""))
        file.writeframes(encode_pcm(samples))
    return path


def split_randomly(rng, samples):
    """Splits `samples` into chunks of random length, including lengths 0 and 1."""
    offsets = rng.integers(len(samples) + 1, size=rng.integers(1, 60))
    return np.split(samples, np.sort(np.concatenate([offsets, offsets[:2], offsets[:3] + 1])))


def load_word(name):
    """Returns the loudest 200 ms of the clip `name`, which is too short to be an utterance."""
    start = np.convolve(np.square(load_clip(name)), np.ones(3200), "valid").argmax()
    return load_clip(name)[start : start + 3200] * np.float32(np.hanning(3200) ** 0.25)
