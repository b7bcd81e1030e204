"""The feature frontend for a batch of clips in torch, and the augmentations that are cheapest on features."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edged.audio import RATE_HZ
from edged.features.frontend import (
    FEATURE_FRAME_SIZE,
    HARMONIC_BINS,
    MEL_BAND_COUNT,
    MEL_ENERGY_FLOOR,
    PITCH_BIN_COUNT,
    PITCHES_HZ,
    FeatureExtractor,
    PeakLevelTracker,
)
from edged.features.spectrum import EPSILON, HOP_LENGTH, PRE_EMPHASIS, PowerSpectrogram, compute_mel_points_hz
from edged_tools.training.augmentation import sample_bernoulli, sample_uniform

MAX_PITCH_SHIFT = 9  # in pitch bins of 3.9% each
PITCH_SHIFT_STD = 2.2
ENVELOPE_SMOOTHING_HZ = 120.0
BAND_CENTERS_HZ = compute_mel_points_hz(MEL_BAND_COUNT, RATE_HZ)[1:-1]


def _build_harmonic_shift(shift: int) -> Tensor:
    """Returns a (bands, bands) map of log mel energies that moves harmonics by `shift` pitch bins, but not formants."""
    identity = np.eye(MEL_BAND_COUNT)
    envelope = np.exp(-0.5 * ((BAND_CENTERS_HZ[:, None] - BAND_CENTERS_HZ) / ENVELOPE_SMOOTHING_HZ) ** 2)
    envelope /= envelope.sum(axis=0)
    ratio = (PITCHES_HZ[1] / PITCHES_HZ[0]) ** shift
    warp = np.stack([np.interp(BAND_CENTERS_HZ / ratio, BAND_CENTERS_HZ, unit_vector) for unit_vector in identity])
    # Bands above 1200 Hz are wider than the spacing of the harmonics.
    warp = np.where(BAND_CENTERS_HZ < 1200, warp, identity)
    return torch.tensor(envelope + (identity - envelope) @ warp, dtype=torch.float32)


_SHIFTS = range(-MAX_PITCH_SHIFT, MAX_PITCH_SHIFT + 1)
_HARMONIC_SHIFTS = torch.stack([_build_harmonic_shift(shift) for shift in _SHIFTS])
_PITCH_SHIFTS = torch.stack([torch.from_numpy(np.eye(PITCH_BIN_COUNT, k=shift, dtype=np.float32)) for shift in _SHIFTS])
_PRE_EMPHASIS_GAINS = abs(1 - PRE_EMPHASIS * np.exp(-2j * np.pi * BAND_CENTERS_HZ / RATE_HZ))
_WHITE_NOISE_LOG_MEL = torch.tensor(2 * np.log(_PRE_EMPHASIS_GAINS)).float()


def _compute_power_spectra(samples: Tensor, window: np.ndarray, hop_length: int, bins: slice = slice(None)) -> Tensor:
    frames = functional.pad(samples, (len(window) - hop_length, 0)).unfold(1, len(window), hop_length)
    spectra = torch.fft.rfft(frames * torch.from_numpy(window), norm="ortho")[..., bins]
    return torch.addcmul(spectra.real.square(), spectra.imag, spectra.imag)


def _compute_mel_and_saliences(samples: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the mel energies of each pair of STFT frames, and the pitch saliences of each feature frame."""
    emphasized = samples - PRE_EMPHASIS * functional.pad(samples, (1, -1))
    power = _compute_power_spectra(emphasized, PowerSpectrogram.WINDOW, HOP_LENGTH)
    harmonics = _compute_power_spectra(samples, FeatureExtractor.PITCH_WINDOW, FEATURE_FRAME_SIZE, HARMONIC_BINS).sqrt()
    harmonics = (harmonics / (harmonics.sum(2, keepdim=True) + float(EPSILON))).sqrt()
    mel = (power[:, 0::2] + power[:, 1::2]) @ torch.from_numpy(FeatureExtractor.MEL_FILTER_BANK)
    return mel, (harmonics @ torch.from_numpy(FeatureExtractor.PITCH_KERNELS)).relu()


def _augment_features(mel: Tensor, saliences: Tensor, group_size: int) -> tuple[Tensor, Tensor]:
    """Shifts the pitch of each clip, and may apply a compressor and noise suppressors to each `group_size` clips."""
    group_count = len(mel) // group_size

    def sample_parameter(low: float, high: float, probability: float = 1) -> Tensor:
        values = sample_uniform(group_count, low, high) * sample_bernoulli(group_count, probability)
        return values.repeat_interleave(group_size, 0)[..., None]

    shifts = (PITCH_SHIFT_STD * torch.randn(len(mel))).round().clamp(-MAX_PITCH_SHIFT, MAX_PITCH_SHIFT).long()
    shift_indices = shifts + MAX_PITCH_SHIFT
    mean = mel.mean((1, 2), keepdim=True) + float(EPSILON)
    log_mel = (mel / mean + 1e-7).log() @ _HARMONIC_SHIFTS[shift_indices]
    log_energy = log_mel.logsumexp(2, keepdim=True)
    log_mel += (log_energy - log_energy.amax(1, keepdim=True)) * sample_parameter(-0.3, 0.3, probability=0.4)
    # The first suppressor estimates the noise floor of each band. The second assumes white noise.
    noise_floor = log_mel.mean(1, keepdim=True) - sample_parameter(0, 2.5)
    log_mel -= (2 * (noise_floor - log_mel)).sigmoid_() * sample_parameter(0, 3.5, probability=0.2)
    noise_floor = _WHITE_NOISE_LOG_MEL - sample_parameter(1, 7)
    log_mel -= (1.5 * (noise_floor - log_mel)).sigmoid_() * sample_parameter(1, 6, probability=0.1)
    return log_mel.exp_(), saliences @ _PITCH_SHIFTS[shift_indices]


def compute_frontend_features(samples: Tensor, augmentation_group_size: int = 0) -> Tensor:
    """Returns the (clips, feature frames, `FEATURE_DIM`) output of `FeatureExtractor` for (clips, length) `samples`.

    A nonzero `augmentation_group_size` augments the features, with the same channel effects for that many clips.
    """
    # Four clips at a time fit in the CPU cache.
    outputs = map(_compute_mel_and_saliences, torch.split(samples, 4))
    mel, saliences = (torch.cat(tensors) for tensors in zip(*outputs, strict=True))
    if augmentation_group_size:
        mel, saliences = _augment_features(mel, saliences, augmentation_group_size)
    mel = mel.reshape(len(mel), -1, 2 * MEL_BAND_COUNT)
    level = torch.tensor([PeakLevelTracker().push(levels) for levels in (mel.mean(2) + float(EPSILON)).log().tolist()])
    return torch.cat([(mel * (-level).exp()[..., None] + float(MEL_ENERGY_FLOOR)).log_(), saliences], 2)
