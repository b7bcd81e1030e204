"""The front end of the bundled networks, which no setting changes, and the `Chunk` that carries its features.

There are three frame rates: STFT frames (6.25 ms), feature frames (25 ms) and the networks' output frames (50 ms).
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edged.audio import RATE_HZ, FloatArray
from edged.features.spectrum import EPSILON, HOP_LENGTH, Framer, build_filter_bank, compute_magnitudes

FEATURE_FRAME_SIZE = 4 * HOP_LENGTH  # samples
OUTPUT_FRAME_SIZE = 2 * FEATURE_FRAME_SIZE
OUTPUT_FRAME_S = OUTPUT_FRAME_SIZE / RATE_HZ
MEL_BAND_COUNT = 48
PITCH_BIN_COUNT = 56
PITCHES_HZ = np.geomspace(62, 500, PITCH_BIN_COUNT)
FEATURE_DIM = 2 * MEL_BAND_COUNT + PITCH_BIN_COUNT
PITCH_FRAME_LENGTH = 2 * FEATURE_FRAME_SIZE  # 256 samples cannot resolve the harmonics of a low-pitched voice
HARMONIC_BINS = slice(2, 90)  # 40 Hz to 1.8 kHz
LEVEL_DECAY = 0.02  # of the peak level, in nepers of power per feature frame: 3.5 dB/s
LEVEL_HOLD_FRAMES = 6  # feature frames: 150 ms, which outlasts a stop consonant's closure
MAX_LEVEL_HEADROOM = math.log(10**1.5)  # 15 dB, in nepers of power
MEL_ENERGY_FLOOR = np.float32(1e-5)  # 50 dB below the peak level: lower energies depend on the recorder


def _build_pitch_kernels() -> FloatArray:
    """Returns (harmonic bins, pitch bins): a comb filter per pitch, positive at its harmonics and negative between."""
    hz = np.fft.rfftfreq(PITCH_FRAME_LENGTH, 1 / RATE_HZ)[HARMONIC_BINS, None]
    harmonic = hz / PITCHES_HZ
    comb = np.cos(2 * np.pi * harmonic) * (harmonic > 0.25) * np.exp(-((harmonic / 7) ** 2)) / np.sqrt(hz)
    comb = np.where(comb < 0, comb * comb.clip(0).sum(axis=0) / -comb.clip(None, 0).sum(axis=0), comb)
    comb[abs(comb) < 1e-6] = 0
    kernels: FloatArray = (comb / np.linalg.norm(comb, axis=0)).astype(np.float32)
    return kernels


class PeakLevelTracker:
    """A peak follower with instant attack and a release of `LEVEL_DECAY`.

    The peak is limited to `MAX_LEVEL_HEADROOM` above the loudest of the last `LEVEL_HOLD_FRAMES`. Without that limit,
    a click or a loud talker would push the quiet speech after it below `MEL_ENERGY_FLOOR` for many seconds.
    """

    def __init__(self) -> None:
        self._peak_level = -math.inf
        self._recent_levels: deque[float] = deque(maxlen=LEVEL_HOLD_FRAMES)

    def push(self, levels: list[float]) -> list[float]:
        """Takes the log power of each feature frame, and returns the peak level at each."""
        peak_level, recent_levels, peak_levels = self._peak_level, self._recent_levels, []
        for level in levels:
            recent_levels.append(level)
            peak_level -= LEVEL_DECAY
            if level > peak_level:
                peak_level = level
            elif level < peak_level - MAX_LEVEL_HEADROOM:
                peak_level = min(peak_level, max(recent_levels) + MAX_LEVEL_HEADROOM)
            peak_levels.append(peak_level)
        self._peak_level = peak_level
        return peak_levels


class FeatureExtractor:
    """Computes the networks' gain-invariant input features.

    A feature frame holds the log mel energies of two pairs of STFT frames, relative to the recent peak level, followed
    by the salience of each pitch in `PITCHES_HZ`.
    """

    MEL_FILTER_BANK = build_filter_bank("triangular", MEL_BAND_COUNT, RATE_HZ)
    PITCH_KERNELS = _build_pitch_kernels()
    PITCH_WINDOW = np.hanning(PITCH_FRAME_LENGTH).astype(np.float32)
    _AVERAGE = np.full(2 * MEL_BAND_COUNT, 1 / (2 * MEL_BAND_COUNT), np.float32)

    def __init__(self) -> None:
        self._pitch_framer = Framer(PITCH_FRAME_LENGTH, FEATURE_FRAME_SIZE)
        self._level_tracker = PeakLevelTracker()

    def push(self, samples: FloatArray, power: FloatArray) -> FloatArray:
        """Takes whole feature frames of `samples` and their `power` spectra; returns (feature frames, FEATURE_DIM)."""
        bands = ((power[0::2] + power[1::2]) @ self.MEL_FILTER_BANK).reshape(-1, 2 * MEL_BAND_COUNT)
        peak_levels = self._level_tracker.push(np.log(bands @ self._AVERAGE + EPSILON).tolist())
        bands /= np.exp(np.array(peak_levels, np.float32))[:, None]
        bands += MEL_ENERGY_FLOOR

        harmonics = compute_magnitudes(self._pitch_framer.push(samples), self.PITCH_WINDOW)[:, HARMONIC_BINS]
        harmonics = np.sqrt(harmonics / (harmonics.sum(axis=1, keepdims=True) + EPSILON))
        return np.concatenate([np.log(bands), np.maximum(harmonics @ self.PITCH_KERNELS, 0)], axis=1)


@dataclass(frozen=True, slots=True)
class Chunk:
    """Up to 0.4 s of audio, in whole output frames, with its VAD labels and the features that all models share."""

    start: int  # offset in the stream, in samples
    samples: FloatArray
    power: FloatArray  # (STFT frames, bins)
    features: FloatArray  # (feature frames, FEATURE_DIM)
    speech_mask: NDArray[np.bool_]  # (output frames,)
    speech_frame_count: int  # the number of true values in `speech_mask`
