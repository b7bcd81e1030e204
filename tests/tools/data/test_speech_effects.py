import numpy as np
import pytest

from edged.audio import RATE_HZ
from edged.features.frontend import PITCH_BIN_COUNT, FeatureExtractor
from edged.features.spectrum import PowerSpectrogram
from edged_tools.data.speech_effects import simulate_whisper, stretch_time

PHASES = 2 * np.pi * 200 * np.arange(RATE_HZ) / RATE_HZ
VOWEL = sum(np.sin(harmonic * PHASES) / harmonic for harmonic in range(1, 15)).astype(np.float32)


def compute_saliences(samples):
    return FeatureExtractor().push(samples, PowerSpectrogram().push(samples))[4:-4, -PITCH_BIN_COUNT:].mean(axis=0)


@pytest.mark.parametrize("length", [8_000, 32_000])
def test_time_stretch_keeps_pitch(length):
    stretched = stretch_time(VOWEL, length)
    assert len(stretched) == length
    np.testing.assert_allclose(compute_saliences(stretched), compute_saliences(VOWEL), atol=0.02)


def test_whisper_keeps_level_and_loses_pitch():
    whisper = simulate_whisper(np.random.default_rng(0), VOWEL)
    assert whisper.std() == pytest.approx(VOWEL.std(), rel=0.01)
    assert compute_saliences(whisper).max() < 0.3 * compute_saliences(VOWEL).max()
