"""Trains the voice activity detection (VAD) network."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edged.features.frontend import FEATURE_DIM
from edged.weights.arrays import NamedArrays
from edged_tools.data.corpus import Corpus
from edged_tools.progress import track_progress
from edged_tools.training.augmentation import LEAD_IN_LENGTH, ChannelAugmenter
from edged_tools.training.batches import compute_frontend_features
from edged_tools.training.loop import TrainingConfig, train_network
from edged_tools.training.networks import VadModule
from edged_tools.training.vad_examples import CLIP_FEATURE_FRAMES, CLIP_LENGTH, ExampleSampler

TAIL_LENGTH = 4_000  # with the lead-in, padding that keeps the reverberation from wrapping around to the start
BATCH_SIZE = 24
EPOCH_COUNT = 8  # simulating a clip costs far more than training on it
SPEECH_CLASS_WEIGHT = torch.tensor(1.4)  # a missed word costs more than a false alarm that is scored and rejected
LOG_ODDS_OFFSET = 0.5  # added to the output, since real drawled or shouted speech scores lower than simulated speech


def simulate_training_set(corpus: Corpus, batch_count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Returns float16 features, (clips, feature frames, `FEATURE_DIM`), and labels, (clips, output frames)."""
    sampler = ExampleSampler(corpus, rng)
    augmenter = ChannelAugmenter(corpus, CLIP_LENGTH + TAIL_LENGTH, rng, use_interferers=False)
    features = torch.empty(batch_count, BATCH_SIZE, CLIP_FEATURE_FRAMES, FEATURE_DIM, dtype=torch.float16)
    labels = torch.empty(batch_count, BATCH_SIZE, CLIP_FEATURE_FRAMES)
    for index in track_progress(range(batch_count), "Simulating"):
        examples = [sampler.sample_example(rng) for _ in range(BATCH_SIZE)]
        samples = torch.from_numpy(np.stack([example.samples for example in examples]))
        spectra = torch.fft.rfft(functional.pad(samples, (LEAD_IN_LENGTH, TAIL_LENGTH)))
        noise_gains = torch.tensor([[example.noise_gain] for example in examples])
        samples = augmenter.apply_channels(spectra, noise_gains=noise_gains)[:, :CLIP_LENGTH]
        features[index] = compute_frontend_features(samples, 1)
        labels[index] = torch.from_numpy(np.stack([example.labels for example in examples]))
    return features.flatten(0, 1), labels.reshape(-1, CLIP_FEATURE_FRAMES // 2, 2).amax(2)


def train_vad(corpus: Corpus, config: TrainingConfig, checkpoint_path: Path, rng: np.random.Generator) -> NamedArrays:
    """Returns `VadNetwork` weights trained on clips that are simulated from `corpus`."""
    features, labels = simulate_training_set(corpus, math.ceil(config.batch_count / EPOCH_COUNT), rng)
    network = VadModule()

    def compute_loss(_progress: float) -> Tensor:
        indices = torch.randint(len(labels), (BATCH_SIZE,))
        mask = labels[indices].isfinite()
        log_odds, targets = network(features[indices].float())[mask], labels[indices][mask]
        return functional.binary_cross_entropy_with_logits(log_odds, targets, pos_weight=SPEECH_CLASS_WEIGHT)

    train_network(network, [], compute_loss, config, checkpoint_path)
    weights = network.export()
    return weights | {"odds.bias": weights["odds.bias"] + np.float32(LOG_ODDS_OFFSET)}
