"""Building blocks of score normalization: top-n cohort means, shortlists, and the cepstral cohort.

All normalization subtracts means, and none divides by a standard deviation. `models.cepstral` applies z-norm and
adaptive t-norm, and `models.hybrid` applies adaptive s-norm (AS-norm).
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edged.audio import FloatArray
from edged.config.settings import MAX_CEPSTRA, FeatureRate, FeatureSettings
from edged.features.mfcc import build_dct_matrix, get_filter_bank
from edged.features.spectrum import FRAME_LENGTH
from edged.weights import arrays

QUANTIZATION_STEP = np.float32(1 / 28)  # in standard deviations; cohort vectors are stored as int8


def compute_top_n_mean(scores: FloatArray, top_n: int) -> FloatArray:
    """Returns the mean of the `top_n` highest `scores` along the last axis."""
    mean: FloatArray = np.partition(scores, -top_n, axis=-1)[..., -top_n:].sum(axis=-1) / np.float32(top_n)
    return mean


def select_top_n(scores: FloatArray, top_n: int) -> NDArray[np.intp]:
    """Returns the indices of the `top_n` highest of `scores` (speakers,), unordered."""
    return np.argpartition(scores, -top_n)[-top_n:]


def merge_exact_scores(coarse_scores: FloatArray, indices: NDArray[np.intp], exact_scores: FloatArray) -> FloatArray:
    """Returns (speakers,): `exact_scores` at `indices`, and elsewhere `coarse_scores` capped at the lowest of them."""
    scores: FloatArray = np.minimum(coarse_scores, exact_scores.min())
    scores[indices] = exact_scores
    return scores


def get_cohort_feature_settings(rate_hz: FeatureRate) -> FeatureSettings:
    """Returns the settings of the features in which the cohort for `rate_hz` is stored."""
    return FeatureSettings(rate_hz=rate_hz, cepstra=MAX_CEPSTRA, deltas=2)


def _fit_cepstral_transform(source: FeatureSettings, target: FeatureSettings) -> tuple[np.ndarray, np.ndarray]:
    """Returns the matrix and offset that best map `source` cepstra to `target`'s; exact if only the count differs."""
    source_bank, target_bank = get_filter_bank(source), get_filter_bank(target)
    positions = np.arange(1, target.filters + 1) * (source.filters + 1) / (target.filters + 1) - 1
    band_map = np.stack([np.interp(positions, np.arange(source.filters), row) for row in np.eye(source.filters)])
    if target_bank is not source_bank:
        band_map += np.linalg.lstsq(source_bank, target_bank - source_bank @ band_map, rcond=0.15)[0]
    band_map /= band_map.sum(axis=0)
    delay = np.exp(-2j * np.pi * np.fft.rfftfreq(FRAME_LENGTH))
    tilts = [np.log(abs(1 - side.pre_emphasis * delay) ** 2 @ get_filter_bank(side)) for side in (source, target)]
    dct = build_dct_matrix(target.filters, target.cepstra)
    return build_dct_matrix(source.filters, source.cepstra).T @ band_map @ dct, (tilts[1] - tilts[0] @ band_map) @ dct


class CepstralCohort:
    """The bundled cohort, converted to the features of `settings` and standardized.

    `codebooks`, (cohort speakers, size, dim), is for t-norm, and `impostor_frames` is for z-norm.
    """

    def __init__(self, settings: FeatureSettings) -> None:
        self._path = arrays.WEIGHTS_DIRECTORY / f"cepstral-{settings.rate_hz}.npz"
        stored = arrays.load_arrays(self._path, "mean", "deviation", "codebooks")
        matrix, offset = _fit_cepstral_transform(get_cohort_feature_settings(settings.rate_hz), settings)
        matrices = stored["deviation"].reshape(3, -1, 1)[: 1 + settings.deltas] * matrix  # one per delta order
        std = np.linalg.norm(matrices, axis=1)
        self._matrices = (QUANTIZATION_STEP * matrices / std[:, None]).astype(np.float32)
        self._scale: FloatArray = (1 / std).ravel().astype(np.float32)
        self._mean: FloatArray = np.zeros_like(self._scale)
        self._mean[: settings.cepstra] = stored["mean"] @ matrix + offset
        padding = ((0, 0), (0, 0), (0, settings.deltas * settings.cepstra))  # a codeword's deltas average to about 0
        self.codebooks: FloatArray = np.pad(stored["codebooks"] @ self._matrices[0], padding)

    def get_scaling(self) -> FloatArray:
        """Returns (2, dim): the mean and the standard deviation that `standardize` uses."""
        return np.stack([self._mean, 1 / self._scale])

    def standardize(self, vectors: FloatArray) -> FloatArray:
        """Normalizes MFCC `vectors` (frames, dim) by the cohort's mean and standard deviation."""
        return (vectors - self._mean) * self._scale

    @cached_property
    def impostor_frames(self) -> FloatArray:
        """(impostors, frames, dim), stored under the key "probes". Only training loads them."""
        orders = np.split(arrays.load_arrays(self._path, "probes")["probes"], 3, axis=2)
        return np.concatenate([orders[order] @ matrix for order, matrix in enumerate(self._matrices)], axis=2)
