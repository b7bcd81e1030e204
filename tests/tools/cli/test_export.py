import numpy as np
import pytest
from scipy.spatial.distance import cdist

from edged.backend.normalization import CepstralCohort
from edged.config.settings import FeatureSettings
from edged.features.mfcc import Mfcc
from tests.support.audio import get_clip_path, load_clip
from tests.support.processes import run_tools


def test_export_writes_features_as_csv_and_codebook_as_npy(enrolled_store, tmp_path):
    csv_path, npy_path = tmp_path / "features.csv", tmp_path / "codebook.npy"
    run_tools("export", "features", get_clip_path("john-1"), csv_path, env={"EDGED_FEATURES__DELTAS": "1"})
    expected = Mfcc(FeatureSettings(deltas=1)).push(load_clip("john-1"))
    np.testing.assert_allclose(np.loadtxt(csv_path, delimiter=",", skiprows=1), expected, atol=1e-3)
    run_tools("export", "codebook", "bob", npy_path)
    assert np.load(npy_path).shape == (96, 24)


@pytest.mark.parametrize("scoring", ["normalised", "distortion"])
def test_scaling_maps_features_to_the_codebook(enrolled_store, tmp_path, scoring):
    codebook_path, scaling_path = tmp_path / "codebook.npy", tmp_path / "scaling.csv"
    env = {"EDGED_MODEL": "cepstral", "EDGED_CODEBOOK__SCORING": scoring}
    run_tools("export", "codebook", "bob", codebook_path, "--scaling", scaling_path, env=env)
    mean, std = np.loadtxt(scaling_path, delimiter=",", skiprows=1)
    own, other = (Mfcc(FeatureSettings()).push(load_clip(name)) for name in ("john-1", "ljspeech-1"))
    expected = own if scoring == "distortion" else CepstralCohort(FeatureSettings()).standardize(own)
    np.testing.assert_allclose((own - mean) / std, expected, atol=1e-4)
    distortions = [cdist((frames - mean) / std, np.load(codebook_path)).min(axis=1).mean() for frames in (own, other)]
    assert distortions[0] < distortions[1]
