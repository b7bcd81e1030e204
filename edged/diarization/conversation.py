"""Diarization of a recording with many turns: optimal partitioning, Ward's clustering and Viterbi resegmentation.

The first two minimize one cost: the scatter of embedding vectors about their means, weighted by seconds of speech.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from edged.audio import RATE_HZ, FloatArray
from edged.diarization.clustering import Labels, cluster_rows, renumber_labels, sum_by_label
from edged.diarization.diarizer import decode_viterbi
from edged.diarization.parameters import ConversationParameters
from edged.diarization.similarity import LEVEL_COLUMN, SPEECH_COLUMN, compute_window_statistics
from edged.features.frontend import OUTPUT_FRAME_S, Chunk
from edged.features.linalg import l2_normalize
from edged.features.mfcc import compute_speech_cepstra
from edged.models.hybrid import create_encoder_extractor
from edged.weights import arrays

ENCODER_BATCH_CHUNKS = 12
MAX_SEGMENT_WINDOWS = 12
MAX_BLOCK_SEGMENTS = 64  # about two minutes. Blocks are clustered alone first, since the cost of clustering is cubic.
MAX_BLOCK_FRAMES = 6000  # five minutes for each Viterbi pass, which bounds its memory
MAX_CLUSTER_WEIGHT_S = 30.0  # without a limit, any slight difference would split a speaker in a long recording
COST_EXPONENT = 0.2  # the best split of one speaker removes scatter in proportion to this power of the duration
PAUSE_DISCOUNT, FULL_PAUSE_S = 0.5, 0.5  # a pause this long takes that fraction off the cost of a speaker change
CEPSTRUM_COUNT, COVARIANCE_LOADING, RESEGMENTATION_COUNT = 20, 0.1, 2


def generate_window_statistics(chunks: Iterable[Chunk]) -> Iterator[tuple[Sequence[Chunk], FloatArray]]:
    """Runs the bundled encoder on `chunks`, and yields each batch of them with a row of statistics for each chunk."""
    extract = create_encoder_extractor(arrays.load_encoder_weights())
    for batch in batched(chunks, ENCODER_BATCH_CHUNKS, strict=False):
        yield batch, compute_window_statistics(batch, extract(batch))


def extract_window_statistics(chunks: Iterable[Chunk]) -> FloatArray:
    """Returns a row of statistics for each of `chunks` (at least one)."""
    return np.concatenate([rows for _, rows in generate_window_statistics(chunks)])


@dataclass(frozen=True, slots=True)
class SpeechFrames:
    """The output frames of a recording that are speech, in order of time."""

    starts_s: np.ndarray
    cepstra: FloatArray  # (frames, CEPSTRUM_COUNT)
    window_sizes: NDArray[np.intp]  # how many of the frames each window has

    @classmethod
    def from_chunks(cls, chunks: Sequence[Chunk]) -> SpeechFrames:
        """Each of `chunks` is a window, and must have speech."""
        starts_s = [chunk.start / RATE_HZ + OUTPUT_FRAME_S * np.flatnonzero(chunk.speech_mask) for chunk in chunks]
        cepstra = compute_speech_cepstra(chunks, CEPSTRUM_COUNT + 1)[:, 1:]  # the first is the level
        return cls(np.concatenate(starts_s), cepstra, np.array(list(map(len, starts_s))))

    @classmethod
    def concatenate(cls, parts: Sequence[SpeechFrames]) -> SpeechFrames:
        """Returns the frames of all `parts`."""
        return cls(*(np.concatenate([getattr(part, item.name) for part in parts]) for item in fields(cls)))

    def discount_pauses(self, cost: float) -> FloatArray:
        """Returns the cost of a speaker change before each frame: `cost`, or less after a pause."""
        pauses_s = np.diff(self.starts_s, prepend=self.starts_s[0] - OUTPUT_FRAME_S) - OUTPUT_FRAME_S
        return np.asarray(cost * (1 - PAUSE_DISCOUNT * np.minimum(pauses_s / FULL_PAUSE_S, 1)), np.float32)


def find_majority_labels(labels: Labels, run_sizes: Sequence[int] | NDArray[np.intp]) -> Labels:
    """Divides `labels` into consecutive runs of `run_sizes`, and returns the most frequent label of each."""
    return np.array([np.bincount(run).argmax() for run in np.split(labels, np.cumsum(run_sizes)[:-1])])


def weight_vectors(vectors: FloatArray, speech_s: FloatArray) -> FloatArray:
    """Returns additive rows: each of `vectors` times its seconds of speech, followed by those seconds."""
    return np.column_stack([vectors * speech_s[:, None], speech_s])


def partition_windows(embeddings: FloatArray, frames: SpeechFrames, penalty: float) -> Labels:
    """Returns a segment index for each window: the runs with the least scatter plus `penalty` for each boundary.

    This is optimal partitioning (Jackson et al., 2005).
    """
    sums = weight_vectors(embeddings[:, :LEVEL_COLUMN], embeddings[:, SPEECH_COLUMN])
    window_starts = frames.window_sizes.cumsum() - frames.window_sizes
    penalties = frames.discount_pauses(penalty)[window_starts]
    totals, starts = np.zeros(len(sums) + 1), [0]  # for each prefix: its best score, and its last segment's start
    for stop in range(1, len(totals)):
        candidates = np.arange(stop - 1, max(0, stop - MAX_SEGMENT_WINDOWS) - 1, -1)
        spans = sums[candidates].cumsum(axis=0)
        scores = totals[candidates] + np.vecdot(spans[:, :-1], spans[:, :-1]) / spans[:, -1] - penalties[candidates]
        totals[stop] = scores.max()
        starts.append(int(candidates[scores.argmax()]))
    labels, stop = np.zeros(len(sums), np.intp), len(sums)
    while stop:
        labels[starts[stop] : stop], stop = stop, starts[stop]
    return renumber_labels(labels)


def _average_rows(rows: FloatArray) -> FloatArray:
    return np.column_stack([rows[:, :-1] / rows[:, -1:], np.minimum(rows[:, -1], MAX_CLUSTER_WEIGHT_S)])


def _score_ward(mean: FloatArray, means: FloatArray) -> FloatArray:
    """Returns the negated increase in scatter if the cluster `mean` is merged with each of `means`."""
    differences = means[:, :-1] - mean[:-1]
    scores: FloatArray = -np.vecdot(differences, differences) / (1 / mean[-1] + 1 / means[:, -1])
    return scores


def cluster_segments(rows: FloatArray, max_cost: float, speaker_count: int | None = None) -> Labels:
    """Returns a speaker index for each of the `rows` from `weight_vectors`, by Ward's method.

    Merging stops when `speaker_count` clusters remain, or else before it adds too much scatter: over `max_cost` for a
    minute of speech, and less for a shorter recording.
    """
    labels, block_count = np.arange(len(rows)), -(-len(rows) // MAX_BLOCK_SEGMENTS)
    threshold = -max_cost * float(rows[:, -1].sum() / block_count / 60) ** COST_EXPONENT
    if block_count > 1:
        for block in np.array_split(np.arange(len(rows)), block_count):
            labels[block] = block[0] + cluster_rows(rows[block], _average_rows, _score_ward, threshold, speaker_count)
        labels = renumber_labels(labels)
    return cluster_rows(sum_by_label(rows, labels), _average_rows, _score_ward, threshold, speaker_count)[labels]


def _fit_cepstral_classifier(cepstra: FloatArray, labels: Labels) -> tuple[FloatArray, FloatArray]:
    """Returns the weights and biases of log-likelihoods, up to a constant, under Gaussians with one covariance."""
    means = sum_by_label(cepstra, labels) / np.bincount(labels)[:, None].astype(np.float32)
    residuals = cepstra - means[labels]
    covariance = residuals.T @ residuals / len(labels)
    weights = np.linalg.solve(covariance + np.diag(COVARIANCE_LOADING * covariance.diagonal() + 1e-3), means.T)
    return np.asarray(weights, np.float32), -np.vecdot(means, weights.T) / 2


def resegment_frames(
    embeddings: FloatArray, frames: SpeechFrames, window_labels: Labels, parameters: ConversationParameters
) -> Labels:
    """Returns a speaker index for each of `frames`, by Viterbi passes that start from `window_labels`.

    A frame is scored by its window's cosine with each cluster's centroid, and by its own cepstra, which are less
    reliable but place a boundary within a window.
    """
    vectors = embeddings[:, :LEVEL_COLUMN]
    window_indices = np.repeat(np.arange(len(vectors)), frames.window_sizes)
    labels, costs = window_labels[window_indices], frames.discount_pauses(parameters.transition_cost)
    blocks = np.array_split(np.arange(len(labels)), -(-len(labels) // MAX_BLOCK_FRAMES))
    for _ in range(RESEGMENTATION_COUNT):
        sums = np.zeros((labels.max() + 1, vectors.shape[1]), np.float32)
        for block in blocks:
            np.add.at(sums, labels[block], vectors[window_indices[block]])
        centroids, (weights, biases) = l2_normalize(sums).T, _fit_cepstral_classifier(frames.cepstra, labels)
        for block in blocks:
            emissions = vectors[window_indices[block]] @ centroids
            emissions += parameters.cepstral_weight * (frames.cepstra[block] @ weights + biases)
            labels[block] = decode_viterbi(np.float32(OUTPUT_FRAME_S) * emissions, costs[block])
        labels = renumber_labels(labels)
    return labels
