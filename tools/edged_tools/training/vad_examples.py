"""Samples the labeled clips that train the VAD, before channel augmentation."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import NDArray
from scipy.ndimage import binary_closing

from edged.audio import RATE_HZ, FloatArray
from edged.audio.augmentation import add_noise, generate_colored_noise
from edged.features.frontend import FEATURE_FRAME_SIZE, PITCH_BIN_COUNT, PITCHES_HZ, FeatureExtractor
from edged.features.spectrum import PowerSpectrogram
from edged_tools.data.corpus import Corpus, detect_speech_by_energy, sample_excerpt
from edged_tools.data.noise import generate_impacts, generate_modulated_noise, generate_music
from edged_tools.data.silero import detect_speech_with_silero
from edged_tools.data.speech_effects import simulate_whisper, stretch_time
from edged_tools.progress import map_in_parallel

CLIP_FEATURE_FRAMES = 120
CLIP_LENGTH = CLIP_FEATURE_FRAMES * FEATURE_FRAME_SIZE
MAX_GAP_FRAMES = 6  # feature frames; a shorter gap within speech is labeled as speech
NON_SPEECH_PROBABILITY = 0.42
HIGH_VOICE_PROBABILITY, WHISPER_PROBABILITY = 0.35, 0.04
SECOND_TALKER_PROBABILITY, PAUSE_PROBABILITY, BACKGROUND_PROBABILITY, IMPACT_PROBABILITY = 0.2, 0.8, 0.6, 0.12
ADULT_SPEEDS, HIGH_VOICE_SPEEDS, NOISE_SPEEDS = (0.85, 1.15), (1.0, 1.7), (0.6, 1.6)
CHILD_PITCH_HZ = 280.0
MAX_NOISE_FRAMES = 2400  # feature frames: a noise that is longer than 60 s is not sampled more often
MASKING_RATIO = 10.0  # of energy; a label of speech under a louder sound would teach the network to guess
MAX_LEVEL_STEP_DB = 25.0  # between two talkers
MUSIC_POOL_SIZE, NEW_MUSIC_PROBABILITY = 200, 0.2  # synthesis is slow, so recent clips are reused


@dataclass(slots=True)
class Example:
    """A clip of `CLIP_LENGTH` samples, with one label per feature frame."""

    samples: FloatArray
    labels: FloatArray  # 1 for speech, 0 for non-speech, and NaN for a frame that the loss ignores
    noise_gain: float = 1.0  # for the channel's noise, so that it is relative to the quietest talker


def _measure_pitch(recording: np.ndarray, max_frame_count: int) -> tuple[float, float]:
    """Returns the power-weighted means of the pitch in Hz and of its salience, over the start of `recording`."""
    frame_count = np.clip(len(recording) // FEATURE_FRAME_SIZE, 1, max_frame_count)
    samples = np.resize(recording, frame_count * FEATURE_FRAME_SIZE).astype(np.float32)
    saliences = FeatureExtractor().push(samples, PowerSpectrogram().push(samples))[:, -PITCH_BIN_COUNT:]
    powers = samples.reshape(-1, FEATURE_FRAME_SIZE).var(axis=1) + 1e-12
    pitch_hz = np.average(PITCHES_HZ[saliences.argmax(axis=1)], weights=powers)
    return float(pitch_hz), float(np.average(saliences.max(axis=1), weights=powers))


def _compute_noise_weight(noise: FloatArray) -> float:
    """Returns how often to sample `noise`: more if it is harmonic, as cries, barks and music cause false alarms."""
    _, salience = _measure_pitch(noise, MAX_NOISE_FRAMES)
    return (salience**2 + 1e-6) * math.sqrt(min(len(noise), MAX_NOISE_FRAMES * FEATURE_FRAME_SIZE))


def _label_frames(recording: np.ndarray) -> FloatArray:
    """Returns `Example.labels` for a clean `recording`.

    Silero decides what is speech. The energy trims its segments, whose late ends would delay every endpoint. A loud
    frame that Silero rejects may be a breath or speech that it missed, and is ignored.
    """
    samples = recording.astype(np.float32)
    loud_mask = detect_speech_by_energy(samples)
    loud_mask |= binary_closing(loud_mask, np.ones(MAX_GAP_FRAMES))
    silero_mask: NDArray[np.bool_] = detect_speech_with_silero(samples, min_speech_duration_ms=100)
    silero_mask = silero_mask[FEATURE_FRAME_SIZE // 2 :: FEATURE_FRAME_SIZE][: len(loud_mask)]
    return np.where(loud_mask & ~silero_mask, np.nan, loud_mask).astype(np.float32)


def _sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _compute_rms(samples: FloatArray) -> float:
    return math.sqrt(float(samples @ samples) / len(samples)) + 1e-9


def _add_masker(samples: FloatArray, labels: FloatArray, masker: FloatArray) -> None:
    """Adds `masker` to `samples` in place, and sets `labels` to NaN where it masks the speech."""
    energies, masker_energies = np.diff(np.reshape([samples, masker], (2, -1, FEATURE_FRAME_SIZE))).var(axis=2)
    labels[(masker_energies > MASKING_RATIO * energies) & (labels == 1)] = np.nan
    samples += masker


def _insert_pause(rng: np.random.Generator, samples: FloatArray, labels: FloatArray) -> None:
    """Silences up to 2 s in place. Its ends move to nearby gaps between words, for natural onsets and offsets."""
    start = rng.integers(-30, CLIP_FEATURE_FRAMES - 10)
    bounds, gaps = np.array([max(start, 0), start + rng.integers(31, 80)]), np.flatnonzero(labels == 0)
    if len(gaps):
        nearest = gaps[abs(gaps - bounds[:, None]).argmin(axis=1)]
        bounds = np.where((abs(nearest - bounds) < 20) & (bounds > 0), nearest, bounds)
    labels[slice(*bounds)] = samples.reshape(-1, FEATURE_FRAME_SIZE)[slice(*bounds)] = 0


class ExampleSampler:
    """Samples speech, non-speech and their mixtures from `corpus`, and labels its speech on construction."""

    def __init__(self, corpus: Corpus, rng: np.random.Generator) -> None:
        self._corpus = corpus
        self._labels = list(map_in_parallel(_label_frames, corpus.speaker_audio, "Labeling"))
        speaker_weights = np.sqrt([len(recording) for recording in corpus.speaker_audio])
        self._speaker_probabilities = speaker_weights / speaker_weights.sum()
        pitches_hz = [_measure_pitch(recording, CLIP_FEATURE_FRAMES)[0] for recording in corpus.speaker_audio]
        speaker_weights *= np.minimum(pitches_hz, CHILD_PITCH_HZ) ** 4  # favors children and women
        self._high_voice_probabilities = speaker_weights / speaker_weights.sum()
        noise_weights = np.array([_compute_noise_weight(noise) for noise in corpus.noises])
        self._noise_probabilities = noise_weights / noise_weights.sum()
        self._stationary_noises = [generate_colored_noise(rng, 1 << 16) for _ in range(250)]
        self._music_pool = deque([generate_music(rng, CLIP_LENGTH)], MUSIC_POOL_SIZE)

    def sample_example(self, rng: np.random.Generator) -> Example:
        """Returns one random example."""
        if rng.random() < NON_SPEECH_PROBABILITY:
            example = Example(self._sample_non_speech(rng), np.zeros(CLIP_FEATURE_FRAMES, np.float32))
            if rng.random() < 0.3:  # else a sudden onset would be a cue for speech
                _insert_pause(rng, example.samples, example.labels)
            if rng.random() < 0.35:
                example.samples = add_noise(example.samples, self._sample_non_speech(rng), rng.uniform(0, 20))
        else:
            example = self._sample_speech_mixture(rng)
        if rng.random() < 0.8:
            snr_db = rng.uniform(20, 70) - 20 * math.log10(example.noise_gain)
            example.samples = add_noise(example.samples, self._sample_stationary_noise(rng), snr_db)
        return example

    def _sample_speech_mixture(self, rng: np.random.Generator) -> Example:
        """Returns one or two talkers, of whom the quieter has unit power, with a pause and other sounds at random."""
        samples, labels = self._sample_speech(rng)
        if rng.random() < SECOND_TALKER_PROBABILITY:
            split = rng.integers(20, CLIP_FEATURE_FRAMES - 20)
            frames = slice(split) if rng.random() < 0.7 else slice(split, None)
            loud_samples, loud_labels = self._sample_speech(rng)
            loud_samples *= 10 ** (rng.uniform(0, MAX_LEVEL_STEP_DB) / 20)
            samples.reshape(-1, FEATURE_FRAME_SIZE)[frames] = loud_samples.reshape(-1, FEATURE_FRAME_SIZE)[frames]
            labels[frames] = loud_labels[frames]
        if rng.random() < PAUSE_PROBABILITY:
            _insert_pause(rng, samples, labels)
        if rng.random() < BACKGROUND_PROBABILITY:
            background = self._sample_non_speech(rng)
            _add_masker(samples, labels, background * (10 ** (-rng.uniform(3, 22) / 20) / _compute_rms(background)))
        if rng.random() < IMPACT_PROBABILITY:
            impacts = generate_impacts(rng, CLIP_LENGTH, rng.integers(CLIP_LENGTH // 2, size=rng.integers(1, 3)))
            _add_masker(samples, labels, impacts * (10 ** (rng.uniform(10, 50) / 20) / abs(impacts).max()))
        return Example(samples, labels, min(1, 1 / _compute_rms(samples)))

    def _sample_speech(self, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        """Returns the unit-power samples of one talker, and their labels."""
        is_high = rng.random() < HIGH_VOICE_PROBABILITY
        probabilities = self._high_voice_probabilities if is_high else self._speaker_probabilities
        speaker_index = rng.choice(len(probabilities), p=probabilities)
        recording, labels = self._corpus.speaker_audio[speaker_index], self._labels[speaker_index]
        # Resampling raises pitch and formants as a shorter vocal tract does. WSOLA then sets the tempo on its own.
        speed = _sample_log_uniform(rng, *HIGH_VOICE_SPEEDS if is_high else ADULT_SPEEDS)
        is_stretched = rng.random() < (0.7 if is_high else 0.15)
        tempo = _sample_log_uniform(rng, 0.6, 1.2) if is_stretched else speed
        frame_indices = (rng.integers(len(labels)) + np.arange(round(CLIP_FEATURE_FRAMES * tempo))) % len(labels)
        samples = recording.reshape(-1, FEATURE_FRAME_SIZE)[frame_indices].ravel().astype(np.float32)
        if rng.random() < WHISPER_PROBABILITY:
            samples = simulate_whisper(rng, samples)
        samples = soxr.resample(samples, RATE_HZ * speed, RATE_HZ, "MQ")
        samples = stretch_time(samples, CLIP_LENGTH) if is_stretched else np.resize(samples, CLIP_LENGTH)
        centers = (np.arange(CLIP_FEATURE_FRAMES) + 0.5) * len(frame_indices) / CLIP_FEATURE_FRAMES
        return samples / _compute_rms(samples), labels[frame_indices[centers.astype(int)]]

    def _sample_non_speech(self, rng: np.random.Generator) -> FloatArray:
        category = rng.choice(["music", "impacts", "modulated", "recorded"], p=[0.25, 0.11, 0.05, 0.59])
        if category == "music":
            if rng.random() < NEW_MUSIC_PROBABILITY:
                self._music_pool.append(generate_music(rng, CLIP_LENGTH))
            return np.roll(self._music_pool[rng.integers(len(self._music_pool))], rng.integers(CLIP_LENGTH))
        if category == "impacts":
            return generate_impacts(rng, CLIP_LENGTH)
        if category == "modulated":
            return generate_modulated_noise(rng, CLIP_LENGTH)
        if self._corpus.noises and rng.random() < 0.92:
            noise = self._corpus.noises[rng.choice(len(self._corpus.noises), p=self._noise_probabilities)]
            speed = _sample_log_uniform(rng, *NOISE_SPEEDS)
            if rng.random() < 0.3:  # for variety, and so that the artifacts of WSOLA are no cue for speech
                length = round(CLIP_LENGTH * _sample_log_uniform(rng, 0.6, 2.5))
                return stretch_time(sample_excerpt(rng, noise, length, speed), CLIP_LENGTH)
            return sample_excerpt(rng, noise, CLIP_LENGTH, speed)
        return self._sample_stationary_noise(rng)

    def _sample_stationary_noise(self, rng: np.random.Generator) -> FloatArray:
        return sample_excerpt(rng, self._stationary_noises[rng.integers(len(self._stationary_noises))], CLIP_LENGTH)
