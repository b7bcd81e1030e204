import numpy as np
import pytest

from edged.audio.augmentation import simulate_rir
from edged.features.frontend import FEATURE_FRAME_SIZE, MEL_BAND_COUNT, PITCHES_HZ, FeatureExtractor
from edged.features.spectrum import PowerSpectrogram
from tests.support.audio import load_clip, load_trimmed_clip, make_silence


def extract_features(blocks):
    spectrogram, extractor = PowerSpectrogram(), FeatureExtractor()
    return np.concatenate([extractor.push(block, spectrogram.push(block)) for block in blocks])


def test_features_are_invariant_to_block_size_and_gain():
    speech = load_clip("john-1")[:40000] + make_silence(2.5)
    blocks = np.split(speech / 30, FEATURE_FRAME_SIZE * np.array([1, 2, 17, 60]))
    np.testing.assert_allclose(extract_features(blocks), extract_features([speech]), atol=2e-3)


@pytest.mark.parametrize("pitch_hz", [85, 130, 210, 330])
def test_pitch_salience_peaks_at_fundamental_frequency(pitch_hz):
    phase = 2 * np.pi * pitch_hz * np.arange(8000) / 16000
    samples = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 15))
    salience = extract_features([samples.astype(np.float32)])[-1, 2 * MEL_BAND_COUNT :]
    assert PITCHES_HZ[salience.argmax()] == pytest.approx(pitch_hz, rel=0.04)


@pytest.mark.parametrize("sound", ["click", "slam", "talker"])
def test_loud_sound_does_not_lower_features_of_following_quiet_speech(sound):
    rng = np.random.default_rng(0)
    prefix = {
        "click": np.pad(rng.uniform(-0.9, 0.9, 160), (0, 4640)),
        "slam": 5 * simulate_rir(rng, reverberation_s=0.4, direct_db=-10)[:8000],
        "talker": np.pad(load_trimmed_clip("cori-1")[:16000], (0, 3200)),
    }[sound].astype(np.float32)
    speech = load_trimmed_clip("john-1")[:24000] / 30
    log_mels = extract_features([prefix, speech])[len(prefix) // FEATURE_FRAME_SIZE :, : 2 * MEL_BAND_COUNT]
    expected = extract_features([speech])[:, : 2 * MEL_BAND_COUNT]
    assert abs(log_mels - expected).mean() < 0.5  # nepers: about 2 dB
