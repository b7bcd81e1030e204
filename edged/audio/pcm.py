"""Conversion between PCM and float32 samples."""

from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edged.audio import FloatArray
from edged.errors import EdgedError

PcmArray = NDArray[np.int16]
MAX_SAMPLE_VALUE = 1e6  # full scale is 1, but some programs store floats on the scale of int16
MAX_OVERSHOOT = 8.0  # gain, resampling and lossy codecs can exceed full scale, but not by this factor


def validate_samples(samples: np.ndarray) -> None:
    """Raises `EdgedError` unless every value in `samples`, of any shape, is within ±`MAX_SAMPLE_VALUE`."""
    if samples.size and not -MAX_SAMPLE_VALUE < float(samples.min()) <= float(samples.max()) < MAX_SAMPLE_VALUE:
        raise EdgedError(f"the audio has samples that are NaN, infinite or beyond ±{MAX_SAMPLE_VALUE:g} × full scale")


def is_raw_pcm(samples: object) -> TypeGuard[bytes | bytearray | memoryview]:
    """Returns whether `samples` are untyped bytes, which stand for little-endian int16 mono."""
    return isinstance(samples, bytes | bytearray) or (isinstance(samples, memoryview) and samples.format == "B")


def validate_array(samples: ArrayLike) -> np.ndarray:
    """Returns a caller's `samples` as an array. Raises `EdgedError` unless they are int16, raw PCM or valid floats."""
    if is_raw_pcm(samples):
        if len(data := bytes(samples)) % 2:
            raise EdgedError(f"bytes are raw int16 samples, so their count must be even, got {len(data)}")
        return np.frombuffer(data, "<i2")
    array = np.asarray(samples)
    if array.dtype.kind != "f" and array.dtype != np.int16:
        actual = array.dtype if array.ndim else type(samples).__name__
        raise EdgedError(f"samples must be an array of floats or of int16, or int16 bytes, got {actual}")
    validate_samples(array)
    return array


def infer_full_scale(samples: FloatArray) -> float:
    """Returns the full scale of `samples`: 1, or 32768 for floats on the scale of int16."""
    return 2.0**15 if abs(samples).max(initial=0) > MAX_OVERSHOOT else 1.0


def convert_to_float(samples: NDArray[np.signedinteger | np.floating]) -> FloatArray:
    """Returns a float32 copy of `samples`, of any shape. Signed integers of any width are scaled to [-1, 1]."""
    scaled = samples.astype(np.float32)
    if samples.dtype.kind == "i":
        scaled *= 2.0 ** (1 - 8 * samples.itemsize)
    return scaled


def decode_pcm(data: bytes | bytearray, width: int, channels: int, is_float: bool = False) -> FloatArray:
    """Returns interleaved little-endian `data` as (frames, channels), ignoring a trailing partial frame.

    `width` is the bytes per sample: 1 to 4 for integers, and 4 or 8 if `is_float`. As in WAV, 8-bit PCM is unsigned and
    wider PCM is signed. Raises `EdgedError` for floats that fail `validate_samples`.
    """
    raw: np.ndarray = np.frombuffer(data, np.uint8, len(data) - len(data) % (width * channels))
    if is_float:
        validate_samples(samples := raw.view(f"<f{width}"))
        return samples.astype(np.float32, copy=False).reshape(-1, channels)
    if width == 1:
        raw = raw ^ 0x80  # offset binary to two's complement
    elif width == 3:
        raw, width = np.hstack([np.zeros((len(raw) // 3, 1), np.uint8), raw.reshape(-1, 3)]), 4
    return convert_to_float(raw.view(f"<i{width}")).reshape(-1, channels)


def normalize_to_int16(samples: FloatArray) -> PcmArray:
    """Returns `samples` as int16, peak-normalized so that quantization loses nothing of a quiet recording."""
    return np.asarray(np.round(samples * (32_000 / (abs(samples).max() or 1))), np.int16)
