"""Compares the networks that are trained in torch with their inference in numpy."""

from tests.support.training import skip_without_training_packages

skip_without_training_packages()

# ruff: noqa: E402
import numpy as np
import pytest
import torch

from edged.encoders.builtin import SpeakerEncoder, VadNetwork, compute_embeddings
from edged.features.frontend import FeatureExtractor
from edged.features.spectrum import PowerSpectrogram
from edged_tools.training.batches import compute_frontend_features
from edged_tools.training.networks import EncoderModule, VadModule
from tests.support.audio import load_clip

SAMPLES = load_clip("john-1")[:48000]
FEATURES = FeatureExtractor().push(SAMPLES, PowerSpectrogram().push(SAMPLES))


def export_random_module(module):
    """Returns the weights of `module`, and its output for FEATURES.

    It first accumulates batch normalization statistics, so that folding them into the weights is tested too.
    """
    torch.manual_seed(0)

    def run_module(features):
        masks = [torch.ones(len(features), 1, features.shape[1] // 2)] if isinstance(module, EncoderModule) else []
        return module(features, *masks)

    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(0.02 * torch.randn_like(parameter))
        for _ in range(5):
            run_module(torch.from_numpy(FEATURES).reshape(6, 20, -1))
        return module.eval().export(), run_module(torch.from_numpy(FEATURES)[None]).squeeze().numpy()


def split_features(seed):
    return np.split(FEATURES, 2 * np.unique(np.random.default_rng(seed).integers(1, 60, seed * 10)))


def test_training_features_match_inference_features():
    np.testing.assert_allclose(compute_frontend_features(torch.from_numpy(SAMPLES)[None])[0], FEATURES, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_streaming_speaker_encoder_matches_torch(seed):
    weights, expected = export_random_module(EncoderModule())
    encoder = SpeakerEncoder(weights)
    statistics = sum(encoder.push(block, np.ones((1, len(block) // 2), np.float32)) for block in split_features(seed))
    np.testing.assert_allclose(compute_embeddings(statistics, weights)[0], expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_streaming_vad_network_matches_torch(seed):
    weights, expected = export_random_module(VadModule())
    log_odds = np.concatenate(list(map(VadNetwork(weights).push, split_features(seed))))
    np.testing.assert_allclose(log_odds, expected, atol=1e-4)
