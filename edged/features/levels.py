"""Signal measurements: speech duration, level, SNR and narrowband (telephone) detection."""

import math
from collections.abc import Sequence

import numpy as np

from edged.audio import FloatArray
from edged.features.frontend import OUTPUT_FRAME_S, OUTPUT_FRAME_SIZE, Chunk
from edged.features.spectrum import EPSILON, FRAME_LENGTH, HOP_LENGTH

MAX_SNR_DB = 60.0
NARROWBAND_RATIO = 3e-4  # high band to low band: a noise suppressor can leave 1e-3, and window leakage is about 3e-5
MIN_NARROWBAND_FRACTION = 0.55  # frames vote, because one click would dominate the total power of the high band
BAND_POWER_MATRIX = np.zeros((FRAME_LENGTH // 2 + 1, 2), np.float32)  # maps a spectrum to each band's mean power
BAND_POWER_MATRIX[16:54, 0] = 1 / 38  # 1 to 3.4 kHz
BAND_POWER_MATRIX[72:112, 1] = 1 / 40  # 4.5 to 7 kHz


def detect_narrowband_frames(chunks: Sequence[Chunk]) -> FloatArray:
    """Returns (output frames, 1): 1 where `chunks` have no power above the telephone band, else 0."""
    stft_band_powers = np.concatenate([chunk.power for chunk in chunks]) @ BAND_POWER_MATRIX
    band_powers = stft_band_powers.reshape(-1, OUTPUT_FRAME_SIZE // HOP_LENGTH, 2).sum(axis=1)
    is_below: np.ndarray = band_powers[:, 1:] < NARROWBAND_RATIO * band_powers[:, :1] + EPSILON
    return is_below.astype(np.float32)


def is_narrowband(chunks: Sequence[Chunk]) -> bool:
    """Returns whether over `MIN_NARROWBAND_FRACTION` of the speech frames in `chunks` are telephone-band."""
    frames = detect_narrowband_frames(chunks)[np.concatenate([chunk.speech_mask for chunk in chunks])]
    return bool(frames.sum() > MIN_NARROWBAND_FRACTION * len(frames))


def power_to_db(power: float) -> float:
    """Converts a mean square `power` to dB relative to full scale. Digital silence is -120 dB."""
    return 10 * math.log10(power + 1e-12)


def count_speech_seconds(chunks: Sequence[Chunk]) -> float:
    """Returns the duration of the frames in `chunks` that the VAD labeled as speech."""
    return OUTPUT_FRAME_S * sum([chunk.speech_frame_count for chunk in chunks])


def measure_level_and_snr_db(chunks: Sequence[Chunk]) -> tuple[float, float]:
    """Returns the speech level (dBFS) and SNR (dB) of `chunks`. The noise is the 5th percentile of frame power."""
    frames = np.concatenate([chunk.samples for chunk in chunks]).reshape(-1, OUTPUT_FRAME_SIZE)
    powers = np.vecdot(frames, frames) / OUTPUT_FRAME_SIZE
    speech_powers = powers[np.concatenate([chunk.speech_mask for chunk in chunks])]
    level_db = power_to_db(float(speech_powers.sum()) / max(1, len(speech_powers)))
    powers.sort()
    return level_db, min(MAX_SNR_DB, level_db - power_to_db(float(powers[len(powers) // 20])))
