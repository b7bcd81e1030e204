"""Kaldi's log mel filter bank, with its default options except for 80 bins and no dither."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edged.audio import RATE_HZ, FloatArray
from edged.features.spectrum import PRE_EMPHASIS

MEL_BIN_COUNT = 80
FRAME_LENGTH, HOP_LENGTH, FFT_LENGTH = 400, 160, 512
MIN_MEL_HZ = 20
POVEY_WINDOW = (np.hanning(FRAME_LENGTH) ** 0.85).astype(np.float32)


@cache
def _build_mel_filters() -> FloatArray:
    """Returns (FFT bins, mel bins). The filters are triangles on the mel scale, and undo the FFT's "ortho" scaling."""
    mels = np.log1p(np.fft.rfftfreq(FFT_LENGTH, 1 / RATE_HZ)[:, None] / 700)
    points, step = np.linspace(np.log1p(MIN_MEL_HZ / 700), mels[-1, 0], MEL_BIN_COUNT + 2, retstep=True)
    filters: FloatArray = (FFT_LENGTH * np.maximum(1 - abs(mels - points[1:-1]) / step, 0)).astype(np.float32)
    return filters


def compute_fbank(samples: FloatArray) -> FloatArray:
    """Returns (frames, MEL_BIN_COUNT) for at least `FRAME_LENGTH` 16 kHz `samples`. Incomplete frames are dropped."""
    frames = sliding_window_view(samples, FRAME_LENGTH)[::HOP_LENGTH]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames[:, 1:] -= np.float32(PRE_EMPHASIS) * frames[:, :-1]  # the window is 0 at the first sample
    frames *= POVEY_WINDOW
    power = np.square(np.abs(np.fft.rfft(frames, FFT_LENGTH, norm="ortho")))
    log_energies: FloatArray = np.log(np.maximum(power @ _build_mel_filters(), np.finfo(np.float32).eps))
    return log_energies
