"""Channel augmentation: random RIRs, noise, microphones and telephone bands, at two FFTs per clip."""

import math

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional

from edged.audio import RATE_HZ
from edged_tools.data.corpus import Corpus, sample_excerpt

LEAD_IN_LENGTH = 4_000  # samples simulated before a clip and then dropped, so that its start is reverberant too
RIR_LENGTH = 12_800
SIMULATED_RIR_COUNT = 2_400
MEASURED_RIR_RATIO = 0.18  # measured RIRs are repeated to about this fraction of `SIMULATED_RIR_COUNT`
NOISE_SPEED_FACTORS = (0.7, 0.85, 1, 1, 1.2, 1.5)
# Noises and microphone responses are slow to generate, so a pool of them is reused for `MAX_POOL_USES` channels.
POOL_SIZE, MAX_POOL_USES = 192, 6_000
REVERB_PROBABILITY, NOISE_PROBABILITY = 0.6, 0.75
EQUALIZER_DB = 4.0


def sample_uniform(count: int, low: float, high: float) -> Tensor:
    """Returns (`count`, 1) values that are uniform between `low` and `high`."""
    return low + (high - low) * torch.rand(count, 1)


def sample_log_uniform(count: int, low: float, high: float) -> Tensor:
    """Returns (`count`, 1) values that are log-uniform between `low` and `high`."""
    return sample_uniform(count, math.log(low), math.log(high)).exp()


def sample_bernoulli(count: int, probability: float) -> Tensor:
    """Returns (`count`, 1) booleans, each true with `probability`."""
    return torch.rand(count, 1) < probability


def _db_to_amplitude(level_db: Tensor) -> Tensor:
    return (level_db * (math.log(10) / 20)).exp()


def _normalize_spectra(spectra: Tensor) -> Tensor:
    return spectra * (torch.view_as_real(spectra).square().sum((1, 2))[:, None] + 1e-12).rsqrt()


def _simulate_rirs(count: int) -> Tensor:
    """Returns (`count`, `RIR_LENGTH`) responses: a direct path, then reflections of increasing density.

    The tail usually decays faster at high frequencies.
    """
    times_s, frequencies_hz = torch.arange(RIR_LENGTH) / RATE_HZ, torch.fft.rfftfreq(RIR_LENGTH, 1 / RATE_HZ)
    initial_density = sample_uniform(count, 0.004, 0.05)
    density = (initial_density + (times_s / sample_uniform(count, 0.015, 0.08)).square()).clamp(max=1)
    arrival_mask = (torch.rand(count, RIR_LENGTH) < density) & (times_s > sample_uniform(count, 0.0003, 0.006))
    reflection_spectra = torch.fft.rfft(torch.randn(count, RIR_LENGTH) * arrival_mask * density.rsqrt())
    rt60_s, rt60_exponent = sample_log_uniform(count, 0.12, 1), sample_uniform(count, -0.1, 0.35)
    centers_hz = torch.tensor([125.0, 350, 1000, 2800, 8000])
    band_filters = (-2 * (frequencies_hz.clamp(min=50) / centers_hz[:, None]).log().square()).softmax(0)
    rirs = torch.zeros(count, RIR_LENGTH)
    for center_hz, band_filter in zip(centers_hz, band_filters, strict=True):
        band_rt60_s = rt60_s * (1000 / center_hz) ** rt60_exponent * sample_uniform(count, 0.8, 1.25)
        envelope = _db_to_amplitude(-60 * times_s / band_rt60_s)
        rirs += torch.fft.irfft(reflection_spectra * band_filter, RIR_LENGTH) * envelope
    rirs *= _db_to_amplitude(sample_uniform(count, -14, 8)) / rirs.norm(dim=1, keepdim=True)
    rirs[:, 0] = 1
    return rirs


def _simulate_equalizers(count: int, frequencies_hz: Tensor) -> Tensor:
    """Returns (`count`, bins) gains: broad tilts, often resonances, and the band edges, where microphones vary most."""
    mel = (1 + frequencies_hz / 700).log() / math.log(1 + RATE_HZ / 2 / 700)

    def sample_ripple(max_order: int, slope: float) -> Tensor:
        orders = torch.arange(1, max_order + 1)[:, None]
        curves = (math.pi * orders * mel).cos() / orders**slope
        return torch.randn(count, max_order) @ curves / curves.square().sum(0).mean().sqrt()

    tilts = sample_ripple(12, 0.7) * sample_uniform(count, 0, 2).sqrt()
    resonances = sample_ripple(32, 0.2) * sample_uniform(count, 0, 1) * sample_bernoulli(count, 0.7)
    band_edges = torch.randn(count, 2) @ torch.stack([(-mel / 0.07).exp(), ((mel - 1) / 0.04).exp()])
    return _db_to_amplitude(EQUALIZER_DB * (tilts + resonances + band_edges))


def _simulate_bandpass_filters(count: int, frequencies_hz: Tensor) -> Tensor:
    """Returns (`count`, bins) gains that model a small microphone, a low bit rate or a telephone."""
    is_telephone = sample_bernoulli(count, 0.08)
    low_hz = torch.where(sample_bernoulli(count, 0.35), sample_log_uniform(count, 50, 480), 1)
    high_hz = torch.where(sample_bernoulli(count, 0.2), sample_uniform(count, 3400, 7600), RATE_HZ)
    low_hz = torch.where(is_telephone, sample_uniform(count, 100, 340), low_hz)
    high_hz = torch.where(is_telephone, sample_uniform(count, 3300, 3900), high_hz)
    order = torch.where(is_telephone, sample_log_uniform(count, 2, 16), sample_uniform(count, 1, 4))
    highpass = (1 + (low_hz / frequencies_hz.clamp(min=1)).clamp(max=12) ** (2 * order)).rsqrt()
    return highpass * ((high_hz - frequencies_hz) / sample_uniform(count, 15, 150)).sigmoid()


def _simulate_electrical_noise(count: int, length: int) -> Tensor:
    """Returns (`count`, `length`) samples of hiss and occasional mains hum, scaled for speech of unit power."""
    phase = 2 * math.pi * sample_uniform(count, 48, 62) * torch.arange(length) / RATE_HZ
    hum = phase.sin() + sum(sample_uniform(count, 0, 1) ** 2 / order * (order * phase).sin() for order in range(2, 6))
    hiss = torch.randn(count, length) * _db_to_amplitude(sample_uniform(count, -80, -35))
    return hum * sample_bernoulli(count, 0.08) * _db_to_amplitude(sample_uniform(count, -25, 3)) + hiss


class ChannelAugmenter:
    """Applies random channels to clips of `length` samples. With `use_interferers`, some of the noise is speech."""

    def __init__(self, corpus: Corpus, length: int, rng: np.random.Generator, use_interferers: bool = True) -> None:
        self._fft_size = length + LEAD_IN_LENGTH
        self._corpus, self._rng, self._use_interferers = corpus, rng, use_interferers
        self._frequencies_hz = torch.fft.rfftfreq(self._fft_size, 1 / RATE_HZ)
        measured_rirs = [functional.pad(torch.from_numpy(rir), (0, RIR_LENGTH - len(rir)))[None] for rir in corpus.rirs]
        repeat_count = round(MEASURED_RIR_RATIO * SIMULATED_RIR_COUNT / max(1, len(measured_rirs)))
        rirs = torch.cat([_simulate_rirs(SIMULATED_RIR_COUNT), *measured_rirs * repeat_count])
        self._rir_spectra = torch.fft.rfft(rirs, self._fft_size)
        self._rir_spectra[0] = 1  # index 0 means no reverberation
        self._pool_use_count = MAX_POOL_USES

    def sample_spectra(self, recordings: list[np.ndarray], speed: float = 1) -> Tensor:
        """Returns the complex (recordings, bins) spectra of a random excerpt of each recording, played at `speed`.

        The speed changes because the spectrum of a longer or shorter excerpt is cut or padded to the same bin count.
        """
        length = 40 * next_fast_len(round(self._fft_size * speed / 40))
        excerpts = np.stack([sample_excerpt(self._rng, recording, length) for recording in recordings])
        spectra = torch.fft.rfft(torch.from_numpy(excerpts))
        return functional.pad(spectra, (0, len(self._frequencies_hz) - spectra.shape[1]))

    def apply_channels(self, spectra: Tensor, group_size: int = 1, noise_gains: Tensor | float = 1) -> Tensor:
        """Returns augmented (clips, length) samples for (clips, bins) `spectra`, one channel per `group_size` clips.

        `noise_gains`, (channels, 1), scales the amplitude of all that each channel adds.
        """
        count = len(spectra) // group_size
        if self._pool_use_count >= MAX_POOL_USES:
            self._refill_pools()
        self._pool_use_count += count

        def sample_pool(pool: Tensor) -> Tensor:
            return pool[torch.randint(len(pool), (count,))]

        rir_indices = torch.randint(len(self._rir_spectra), (count,))
        rir_spectra = self._rir_spectra[rir_indices * sample_bernoulli(count, REVERB_PROBABILITY)[:, 0]]
        noises = sample_pool(self._noise_pool)
        amplitudes = sample_bernoulli(count, NOISE_PROBABILITY) * _db_to_amplitude(sample_uniform(count, -32, -3))
        noises = noises * (amplitudes * noise_gains)
        augmented = _normalize_spectra((spectra.reshape(count, group_size, -1) * rir_spectra[:, None]).flatten(0, 1))
        augmented = augmented.reshape(count, group_size, -1).add_(noises[:, None])
        augmented.mul_(sample_pool(self._microphone_pool)[:, None])
        samples: Tensor = torch.fft.irfft(augmented, self._fft_size)[..., LEAD_IN_LENGTH:]
        samples *= math.sqrt(samples.shape[2]) / (samples.norm(dim=2, keepdim=True) + 1e-9)
        samples += (sample_pool(self._electrical_noise_pool) * noise_gains)[:, None]
        clipping_level = torch.where(sample_bernoulli(count, 0.04), sample_uniform(count, 0.8, 4), 1e3)[:, None]
        return samples.clamp(-clipping_level, clipping_level).flatten(0, 1)

    def _refill_pools(self) -> None:
        count_per_speed = POOL_SIZE // len(NOISE_SPEED_FACTORS)
        self._noise_pool = torch.cat([self._sample_noise(count_per_speed, speed) for speed in NOISE_SPEED_FACTORS])
        equalizers = _simulate_equalizers(4 * POOL_SIZE, self._frequencies_hz)
        self._microphone_pool = equalizers * _simulate_bandpass_filters(4 * POOL_SIZE, self._frequencies_hz)
        self._electrical_noise_pool = _simulate_electrical_noise(POOL_SIZE, self._fft_size - LEAD_IN_LENGTH)
        self._pool_use_count = 0

    def _sample_noise(self, count: int, speed: float) -> Tensor:
        """Returns (`count`, bins) spectra of stationary colored noise, recorded noise, or one or three interferers."""

        def choose_recordings(recordings: list[np.ndarray]) -> list[np.ndarray]:
            return [recordings[index] for index in self._rng.integers(len(recordings), size=count)]

        envelope = (self._frequencies_hz + sample_uniform(count, 20, 400)) ** -sample_uniform(count, 0, 1.3)
        noise = _normalize_spectra(torch.randn(count, len(self._frequencies_hz), dtype=torch.complex64) * envelope)
        if self._corpus.noises:
            recorded_noise = _normalize_spectra(self.sample_spectra(choose_recordings(self._corpus.noises), speed))
            noise = torch.where(sample_bernoulli(count, 0.62), recorded_noise, noise)
        if self._use_interferers:
            rir_spectra = self._rir_spectra[torch.randint(len(self._rir_spectra), (count,))]
            speech_spectra = self.sample_spectra(choose_recordings(self._corpus.speaker_audio))
            interferers = _normalize_spectra(speech_spectra * rir_spectra)
            interferers += (interferers.roll(1, 0) + interferers.roll(2, 0)) * sample_bernoulli(count, 0.35)
            noise = torch.where(sample_bernoulli(count, 0.28), 0.6 * _normalize_spectra(interferers), noise)
        return noise
