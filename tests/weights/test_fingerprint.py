import pytest

from edged.config.settings import Settings
from edged.features.frontend import MEL_BAND_COUNT, FeatureExtractor
from edged.features.spectrum import PowerSpectrogram
from edged.weights import fingerprint
from tests.support.audio import join_clips


def test_fingerprint_depends_on_training_revision(monkeypatch):
    before = fingerprint.compute_fingerprint(Settings())
    monkeypatch.setattr(fingerprint, "TRAINING_REVISION", fingerprint.TRAINING_REVISION + 1)
    assert fingerprint.compute_fingerprint(Settings()) != before


def test_front_end_is_unchanged_since_cached_voiceprints_were_invalidated():
    """If this fails, increment TRAINING_REVISION, and then update the expected means."""
    samples = join_clips("john-1", "cori-1")[:112_000]
    features = FeatureExtractor().push(samples, PowerSpectrogram().push(samples))
    means = features[:, : 2 * MEL_BAND_COUNT].mean(), features[:, 2 * MEL_BAND_COUNT :].mean()
    assert means == pytest.approx((-4.2105, 0.03036), rel=2e-3)
