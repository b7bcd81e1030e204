"""Optimal partitioning and Ward's clustering, against exhaustive search and scipy."""

import itertools

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from edged.diarization import conversation
from edged.diarization.clustering import renumber_labels
from edged.diarization.parameters import load_parameters
from edged.features.frontend import OUTPUT_FRAME_S


@pytest.mark.parametrize("seed", range(5))
def test_partition_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    vectors, speech_s = rng.normal(0, 0.6, (9, 3)), rng.uniform(0.1, 0.4, 9)

    def compute_cost(labels):
        groups = [labels == label for label in set(labels)]
        deviations = [vectors[rows] - np.average(vectors[rows], 0, speech_s[rows]) for rows in groups]
        scatter = sum(speech_s[rows] @ np.square(d).sum(axis=1) for rows, d in zip(groups, deviations, strict=True))
        return scatter + 0.4 * len(groups)

    expected = min(compute_cost(np.cumsum([0, *flags])) for flags in itertools.product((0, 1), repeat=8))
    embeddings = np.column_stack([vectors, np.zeros(9), speech_s])
    frames = conversation.SpeechFrames(OUTPUT_FRAME_S * np.arange(9), np.zeros((9, 1)), np.ones(9, int))
    assert compute_cost(conversation.partition_windows(embeddings, frames, 0.4)) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_clustering_matches_scipy(seed):
    vectors = np.random.default_rng(seed).normal(size=(18, 5))
    labels = conversation.cluster_segments(conversation.weight_vectors(vectors, np.ones(18)), 0, speaker_count=4)
    assert labels.tolist() == renumber_labels(fcluster(linkage(vectors, "ward"), 4, "maxclust")).tolist()


def test_slight_variation_does_not_split_speakers_in_a_long_recording():
    rng = np.random.default_rng(0)
    expected = rng.integers(3, size=1000)
    vectors = np.eye(8)[expected] + rng.normal(0, 0.05, (1000, 8))
    vectors[500:, -1] += 0.3  # such as a change of seats
    labels = conversation.cluster_segments(conversation.weight_vectors(vectors, np.full(1000, 2.0)), 2.4)
    assert labels.tolist() == renumber_labels(expected).tolist()


def test_resegmentation_places_a_boundary_within_a_window():
    expected = np.repeat([0, 1], [43, 37])
    cepstra = np.random.default_rng(0).normal(0, 0.3, (80, 20)) + expected[:, None]
    frames = conversation.SpeechFrames(OUTPUT_FRAME_S * np.arange(80), cepstra, np.full(10, 8))
    embeddings = np.column_stack([np.eye(2)[expected].reshape(10, 8, 2).mean(axis=1), np.ones((10, 2))])
    labels = conversation.resegment_frames(
        embeddings, frames, np.repeat([0, 1], [4, 6]), load_parameters().conversation
    )
    assert labels.tolist() == expected.tolist()
