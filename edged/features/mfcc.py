"""Mel-frequency cepstral coefficients (MFCCs) and their deltas."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.convert import create_resampler
from edged.config.settings import FeatureSettings
from edged.features.frontend import MEL_BAND_COUNT, Chunk
from edged.features.spectrum import EPSILON, PRE_EMPHASIS, PowerSpectrogram, build_filter_bank


@cache
def build_dct_matrix(filter_count: int, cepstrum_count: int) -> FloatArray:
    """Returns the orthonormal DCT-II, (filters, cepstra). It omits c0, which alone depends on gain."""
    angles = np.pi * (np.arange(filter_count)[:, None] + 0.5) * np.arange(1, cepstrum_count + 1) / filter_count
    matrix: FloatArray = (np.sqrt(2 / filter_count) * np.cos(angles)).astype(np.float32)
    return matrix


def get_filter_bank(settings: FeatureSettings) -> FloatArray:
    """Returns the cached mel filter bank for `settings`, (bins, filters)."""
    shape_parameters = settings.gaussian_sigma, settings.tukey_taper
    return build_filter_bank(settings.filter, settings.filters, settings.rate_hz, *shape_parameters)


class Deltas:
    """Appends delta features: the regression slope of the last `dim` columns over ±`context` frames.

    The output is delayed by `context` frames. The start of the stream is padded with copies of its first frame.
    """

    def __init__(self, context: int, dim: int) -> None:
        self._context, self._dim = context, dim
        offsets = np.arange(-context, context + 1, dtype=np.float32)
        self._taps = offsets / (offsets @ offsets)
        self._history: FloatArray | None = None

    def push(self, vectors: FloatArray) -> FloatArray:
        """Maps `vectors` (frames, columns) to (frames, columns + dim)."""
        if not len(vectors):
            return np.empty((0, vectors.shape[1] + self._dim), np.float32)
        history = np.repeat(vectors[:1], 2 * self._context, axis=0) if self._history is None else self._history
        stream = np.concatenate([history, vectors])
        self._history = stream[len(vectors) :]
        windows = np.lib.stride_tricks.sliding_window_view(stream[:, -self._dim :], len(self._taps), axis=0)
        return np.concatenate([stream[self._context : -self._context], windows @ self._taps], axis=1)


class Mfcc:
    """A streaming MFCC extractor for 16 kHz samples. It resamples them to `settings.rate_hz` if that differs."""

    def __init__(self, settings: FeatureSettings) -> None:
        bank = get_filter_bank(settings)
        # Adding a fraction of the frame's mean to each band de-emphasizes spectral valleys, which noise fills.
        self._bank = bank + np.float32(settings.floor) * bank.mean(axis=1, keepdims=True)
        self._dct = build_dct_matrix(settings.filters, settings.cepstra)
        self._has_default_spectra = settings.rate_hz == RATE_HZ and settings.pre_emphasis == PRE_EMPHASIS
        self._spectrogram = PowerSpectrogram(settings.pre_emphasis)
        self._resampler = create_resampler(RATE_HZ, settings.rate_hz)
        self._deltas = [Deltas(settings.delta_frames, settings.cepstra) for _ in range(settings.deltas)]

    def compute_spectra(self, samples: FloatArray) -> FloatArray:
        """Returns the power spectra of the next `samples` of the stream, (STFT frames, bins)."""
        return self._spectrogram.push(samples if self._resampler is None else self._resampler.resample_chunk(samples))

    def push(self, samples: FloatArray, power: FloatArray | None = None, stride: int = 1) -> FloatArray:
        """Returns the vector of every `stride`th STFT frame, (frames, cepstra · (1 + deltas)).

        `power` is the output of a default `PowerSpectrogram` for `samples`. It is reused if the settings allow.
        """
        if power is None or not self._has_default_spectra:
            power = self.compute_spectra(samples)
        if not self._deltas:  # deltas need every frame
            power, stride = power[::stride], 1
        vectors: FloatArray = np.log(power @ self._bank + EPSILON) @ self._dct
        for deltas in self._deltas:
            vectors = deltas.push(vectors)
        return vectors[::stride]


def compute_speech_cepstra(chunks: Sequence[Chunk], cepstrum_count: int) -> FloatArray:
    """Returns unscaled cepstra, from coefficient 0, of the networks' features for each speech frame of `chunks`."""
    log_mels = [
        chunk.features[:, : 2 * MEL_BAND_COUNT].reshape(-1, 4, MEL_BAND_COUNT).mean(axis=1)[chunk.speech_mask]
        for chunk in chunks
    ]
    dct = np.cos(np.pi * np.outer(np.arange(MEL_BAND_COUNT) + 0.5, np.arange(cepstrum_count)) / MEL_BAND_COUNT)
    cepstra: FloatArray = np.concatenate(log_mels) @ dct.astype(np.float32)
    return cepstra
