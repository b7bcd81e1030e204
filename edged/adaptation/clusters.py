"""Clustering of a source's recent utterances, and verification of each cluster against the enrollments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edged.adaptation.coefficients import Regression, compute_cohort_weight
from edged.adaptation.observations import Observation
from edged.audio import FloatArray
from edged.backend.interface import QualityMeasures
from edged.diarization.clustering import Labels, cluster_rows
from edged.scoring.gallery import Gallery

MIN_CLUSTER_SIZE = 3  # distinct utterances. A speaker without such a cluster keeps the static decision.
MAX_COHORT_SIMILARITY = 0.4  # an utterance that is more similar to a cluster may have the same speaker
IMPOSTOR_LOG_ODDS = -2.0  # a cluster with lower log odds is clearly nobody's

Cluster = list[Observation]


@dataclass(frozen=True, slots=True)
class ScoredClusters:
    """Clusters, each scored as one long utterance against the enrollments. Every array is (clusters,)."""

    clusters: list[Cluster]
    speaker_indices: Labels  # the top-scoring speaker
    measures: QualityMeasures  # for that speaker
    is_learnable: np.ndarray  # false if another scores about as high, or that speaker is ignored or has a penalty


@dataclass(frozen=True, slots=True)
class Assignment:
    """The clusters that passed verification, by speaker index, and the utterances that are clearly nobody's."""

    clusters_by_speaker: dict[int, list[Cluster]]
    impostors: list[Observation]


def _cluster_embeddings(embeddings: FloatArray, durations_s: FloatArray, threshold: float) -> Labels:
    """Average-linkage clustering, with each utterance weighted by its duration."""
    statistics = np.column_stack([embeddings * durations_s[:, None], durations_s])
    return cluster_rows(statistics, lambda rows: rows[:, :-1] / rows[:, -1:], lambda row, rows: rows @ row, threshold)


def score_clusters(observations: Sequence[Observation], gallery: Gallery, link_similarity: float) -> ScoredClusters:
    """Clusters `observations`, at least one, and scores the clusters against the static `gallery`.

    A cluster's cohort is the utterances of other voices: a channel that raises their scores raises an impostor's too.
    """
    evidence, thresholds = [observation.evidence for observation in observations], gallery.thresholds
    assert thresholds.coefficients, "gallery must be calibrated"
    durations_s = np.array([item.weight_s for item in evidence], np.float32)
    embeddings = np.stack([observation.embedding for observation in observations])
    labels = _cluster_embeddings(embeddings, durations_s, link_similarity)
    membership = labels == np.arange(labels.max() + 1)[:, None]  # (clusters, utterances)
    total_s = membership @ durations_s
    pooling = membership * durations_s / total_s[:, None]
    features = {
        name: pooling @ np.concatenate([item.features[name] for item in evidence]) for name in evidence[0].features
    }
    batch = gallery.scorer.compute_scores(features)
    indices, rows = batch.scores.argmax(axis=1), np.arange(len(membership))
    # A stricter speaker is learned less readily. A laxer one is not learned more readily, as an error would persist.
    margins = batch.scores - thresholds.compute_base_thresholds(batch, total_s) - np.maximum(thresholds.offsets, 0)
    is_other = ~membership & (pooling @ embeddings @ embeddings.T < MAX_COHORT_SIMILARITY)
    other_counts = is_other.sum(axis=1, dtype=np.float32)
    other_margins = is_other @ np.stack([item.margins for item in evidence])
    measures = {
        "static_log_odds": thresholds.coefficients.slope * margins[rows, indices],
        "inverse_duration": 1 / total_s,
        "log_speaker_count": np.full(len(rows), np.log(len(gallery.names)), np.float32),
        "cohort_weight": compute_cohort_weight(other_counts),
        "cohort_log_odds": thresholds.coefficients.slope * other_margins[rows, indices] / np.maximum(other_counts, 1),
    }
    has_lead = (batch.scores >= batch.scores[rows, indices, None] - thresholds.min_lead).sum(axis=1) == 1
    is_narrowband_match = batch.quality_measures["narrowband_match"] > 0.5
    is_excluded = np.array(gallery.ignored) | thresholds.is_penalized | is_narrowband_match
    clusters = [[observations[index] for index in np.flatnonzero(mask).tolist()] for mask in membership]
    return ScoredClusters(clusters, indices, measures, has_lead & ~is_excluded[rows, indices])


def assign_clusters(scored: ScoredClusters, regression: Regression, speaker_count: int) -> Assignment:
    """Verifies the `scored` clusters. An utterance in which another speaker scores best is left out of its cluster."""
    assignment, all_log_odds = Assignment({}, []), regression.compute_log_odds(scored.measures)
    threshold = regression.get_threshold(speaker_count)
    columns = scored.clusters, scored.speaker_indices.tolist(), all_log_odds, scored.is_learnable
    for cluster, index, log_odds, is_learnable in zip(*columns, strict=True):
        if log_odds < min(IMPOSTOR_LOG_ODDS, threshold):
            assignment.impostors.extend(cluster)
        elif is_learnable and log_odds >= threshold:
            consistent = [observation for observation in cluster if observation.evidence.best_index == index]
            if len(consistent) >= MIN_CLUSTER_SIZE:
                assignment.clusters_by_speaker.setdefault(index, []).append(consistent)
    return assignment
