"""Agglomerative hierarchical clustering (AHC) with centroid linkage, for any additive statistics and any score."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from edged.audio import FloatArray

Labels = NDArray[np.intp]  # a cluster index for each row


def renumber_labels(labels: Labels) -> Labels:
    """Returns `labels` numbered from 0 in the order of their first appearance."""
    indices: dict[int, int] = {}
    return np.array([indices.setdefault(label, len(indices)) for label in labels.tolist()], np.intp)


def sum_by_label(rows: FloatArray, labels: Labels) -> FloatArray:
    """Returns the sum of the `rows` with each label from 0 to the highest, shape (labels, columns)."""
    sums = np.zeros((labels.max() + 1, rows.shape[1]), rows.dtype)
    for label, row in zip(labels.tolist(), rows, strict=True):
        sums[label] += row
    return sums


def cluster_rows(
    statistics: FloatArray,
    embed: Callable[[FloatArray], FloatArray],
    score: Callable[[FloatArray, FloatArray], FloatArray],
    threshold: float,
    cluster_count: int | None = None,
    cannot_link: Iterable[tuple[int, int]] = (),
) -> Labels:
    """Merges the best-scoring pair of clusters until none reaches `threshold`, or else until `cluster_count` remain.

    A cluster is the sum of its rows of `statistics`. `embed` maps such rows to embedding rows, and the symmetric
    `score` compares one of those with an array of them. The row pairs in `cannot_link` never share a cluster.
    """
    statistics, embeddings, labels = statistics.copy(), embed(statistics).copy(), np.arange(len(statistics))
    scores = np.stack([score(embedding, embeddings) for embedding in embeddings])
    np.fill_diagonal(scores, -np.inf)
    for first, second in cannot_link:
        scores[first, second] = scores[second, first] = -np.inf
    for _ in range(len(labels) - (cluster_count or 1)):
        first, second = divmod(int(scores.argmax()), len(labels))
        if scores[first, second] == -np.inf or (not cluster_count and scores[first, second] < threshold):
            break
        labels[labels == second] = first
        statistics[first] += statistics[second]
        embeddings[first] = embed(statistics[first : first + 1])[0]
        is_blocked = np.minimum(scores[first], scores[second]) == -np.inf
        scores[first] = scores[:, first] = np.where(is_blocked, -np.inf, score(embeddings[first], embeddings))
        scores[second] = scores[:, second] = -np.inf
    return renumber_labels(labels)
