"""Diarization of a short recording, such as a command, in which every span can be tested; and the Viterbi decoder.

`statistics` has one row per window, in the order of time. Overlapping speech is not separated.
"""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from edged.audio import FloatArray
from edged.diarization.clustering import Labels, cluster_rows, renumber_labels, sum_by_label
from edged.diarization.similarity import LEVEL_COLUMN, SPEECH_COLUMN, compute_similarity, embed_segments
from edged.features.linalg import l2_normalize

MAX_BLOCK_WINDOWS = 25  # segmentation tests every span of a block, so its cost per window grows with this
MIN_SIDE_S = 0.7  # of speech, inside and outside a span; a sentence's fading last word can be nearly this long
# Resegmentation, in log-likelihood per second: of a unit of cosine, and of a dB above a cluster's level.
COSINE_SCALE, LEVEL_SCALE = 70, 4
BELOW_LEVEL_FACTOR = 0.3  # speech often falls below its mean level, and seldom rises far above it
MAX_WINDOW_WEIGHT_S = 0.3  # a longer window gives no more evidence
TRANSITION_COSTS = (8, 1.2)  # of a speaker change: without a pause, and with a full one


@cache
def _list_spans(window_count: int, suffixes_only: bool) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Returns the starts and stops of all spans but those from 0, which are the complements of others."""
    starts, stops = np.triu_indices(window_count, 1)
    if suffixes_only:
        is_suffix = stops == window_count - 1
        starts, stops = starts[is_suffix], stops[is_suffix]
    return starts + 1, stops + 1


def find_outlier_span(statistics: FloatArray, suffixes_only: bool = False) -> tuple[int, int, float]:
    """Returns the start and stop of the span that is least like the other windows, and the log odds that it is alike.

    The log odds are infinite if no span has `MIN_SIDE_S` both inside it, and before or after it.
    `suffixes_only` tests only the spans that reach the end, at a linear cost instead of a quadratic one.
    """
    sums, (starts, stops) = statistics.cumsum(axis=0), _list_spans(len(statistics), suffixes_only)
    before_s, after_s = sums[starts - 1, SPEECH_COLUMN], sums[-1, SPEECH_COLUMN] - sums[stops - 1, SPEECH_COLUMN]
    is_valid = np.minimum(sums[-1, SPEECH_COLUMN] - before_s - after_s, np.maximum(before_s, after_s)) > MIN_SIDE_S
    if not is_valid.any():
        return 0, 0, np.inf
    starts, stops = starts[is_valid], stops[is_valid]
    inside = sums[stops - 1] - sums[starts - 1]
    embeddings = embed_segments(np.concatenate([inside, sums[-1] - inside]))
    log_odds = compute_similarity(embeddings[: len(inside)], embeddings[len(inside) :])
    index = log_odds.argmin()
    return int(starts[index]), int(stops[index]), float(log_odds[index])


def segment_windows(statistics: FloatArray, threshold: float) -> Labels:
    """Returns a segment index for each window, by circular binary segmentation of each block.

    A span is separated if its same-speaker log odds are below `threshold`. The windows around it stay one segment.
    """
    labels, block_count = np.zeros(len(statistics), np.intp), -(-len(statistics) // MAX_BLOCK_WINDOWS)
    pending = np.array_split(np.arange(len(statistics)), block_count)
    while pending:
        indices = pending.pop()
        start, stop, log_odds = find_outlier_span(statistics[indices])
        if log_odds < threshold:
            pending += [indices[start:stop], np.concatenate([indices[:start], indices[stop:]])]
        else:
            labels[indices] = indices[0]
    return renumber_labels(labels)


def decode_viterbi(emissions: FloatArray, costs: FloatArray) -> Labels:
    """Returns the labels that maximize the sum of `emissions` (windows, labels) minus `costs[i]` per change at i."""
    totals = emissions.copy()
    for index in range(1, len(totals)):
        totals[index] += np.maximum(totals[index - 1] - totals[index - 1].max(), -costs[index])
    labels = totals.argmax(axis=1)
    for index in range(len(totals) - 1, 0, -1):
        if totals[index - 1, labels[index]] >= totals[index - 1].max() - costs[index]:
            labels[index - 1] = labels[index]
    return labels


def resegment_windows(
    statistics: FloatArray, labels: Labels, pause_weights: FloatArray | None = None, priors: FloatArray | None = None
) -> Labels:
    """Returns `labels` after a Viterbi pass, which scores each window against the clusters without it.

    `pause_weights` says from 0 to 1 how much of a pause precedes each window. `priors` is (windows, labels), in
    log-likelihood per second. A label may vanish.
    """
    embeddings, label_count = embed_segments(statistics), labels.max() + 1
    weights_s = np.minimum(embeddings[:, SPEECH_COLUMN:], MAX_WINDOW_WEIGHT_S)
    vectors = embeddings[:, :LEVEL_COLUMN] * weights_s
    own_vectors = np.eye(label_count, dtype=np.float32)[labels, :, None] * vectors[:, None]
    centroids = sum_by_label(vectors, labels) - own_vectors  # (windows, labels, dim)
    emissions = COSINE_SCALE * np.vecdot(vectors[:, None], l2_normalize(centroids + np.float32(1e-6)))
    excess_db = embeddings[:, [LEVEL_COLUMN]] - embed_segments(sum_by_label(statistics, labels))[:, LEVEL_COLUMN]
    emissions -= weights_s * LEVEL_SCALE * np.maximum(excess_db, -BELOW_LEVEL_FACTOR * excess_db)
    emissions += 0 if priors is None else weights_s * priors
    pause_weights = np.full(len(labels), 0.5, np.float32) if pause_weights is None else pause_weights
    return decode_viterbi(emissions, np.interp(pause_weights, (0, 1), TRANSITION_COSTS).astype(np.float32))


def diarize_windows(statistics: FloatArray, threshold: float) -> Labels:
    """Returns a speaker index for each window, numbered in order of appearance.

    Any two speakers have same-speaker log odds below `threshold`.
    """
    if not (labels := segment_windows(statistics, threshold)).any():
        return labels
    return cluster_rows(sum_by_label(statistics, labels), embed_segments, compute_similarity, threshold)[labels]


def find_turns(labels: Labels) -> list[slice]:
    """Returns the maximal runs of equal `labels`."""
    boundaries = [0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist(), len(labels)]
    return [slice(start, stop) for start, stop in pairwise(boundaries)]
