"""The speakers within one enrollment recording. Unlike in a conversation, a far voice must never join a near one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from edged.audio import FloatArray
from edged.diarization import conversation, linking
from edged.diarization.clustering import Labels, renumber_labels, sum_by_label
from edged.diarization.conversation import SpeechFrames
from edged.diarization.linking import SimilarityThreshold, SpeakerEmbedding
from edged.diarization.parameters import load_parameters
from edged.diarization.similarity import LEVEL_COLUMN, SPEECH_COLUMN, discount_weak_speech, embed_segments
from edged.features.frontend import Chunk
from edged.features.levels import count_speech_seconds
from edged.features.repetition import DUPLICATE_COSINE, count_non_repeated_seconds

MAX_COST = 3.2  # for `cluster_segments`. It is above a conversation's, since a false split can refuse an enrollment.
DISTANCE_PER_DB = 0.03  # the level is one more dimension of the embedding
MIN_CLUSTER_S = 2.0  # a smaller cluster is usually breath or a few soft words, and joins the largest
MAX_LEVEL_GAP_DB = 8.0  # clusters that differ by more are different speakers, however similar they sound


@dataclass(frozen=True, slots=True, eq=False)
class SpeakerCluster:
    """One speaker's chunks in a recording."""

    chunk_mask: NDArray[np.bool_]
    embedding: SpeakerEmbedding  # its `speech_s` excludes duplicated audio, which does not make it more reliable
    speech_s: float


def _diarize_windows(statistics: FloatArray, frames: SpeechFrames, weight_scale: float) -> Labels:
    """Returns a speaker index for each row of window `statistics`. `weight_scale` multiplies every duration."""
    embeddings = embed_segments(statistics)
    levels, speech_s = DISTANCE_PER_DB * embeddings[:, LEVEL_COLUMN], embeddings[:, SPEECH_COLUMN]
    levels -= levels.max()  # so that nothing depends on the gain
    embeddings = np.insert(embeddings, LEVEL_COLUMN, levels, axis=1)
    parameters = load_parameters().conversation
    labels = conversation.partition_windows(embeddings, frames, parameters.boundary_penalty)
    segments = embed_segments(sum_by_label(statistics, labels))
    segment_levels = np.bincount(labels, levels * speech_s) / segments[:, SPEECH_COLUMN]
    vectors = np.column_stack([segments[:, :LEVEL_COLUMN], segment_levels])
    rows = conversation.weight_vectors(vectors, weight_scale * segments[:, SPEECH_COLUMN])
    labels = conversation.cluster_segments(rows, MAX_COST)[labels]
    labels = conversation.resegment_frames(embeddings, frames, labels, parameters)
    labels = conversation.find_majority_labels(labels, frames.window_sizes)
    durations_s = np.bincount(labels, discount_weak_speech(statistics)[:, SPEECH_COLUMN])
    return renumber_labels(np.where(durations_s[labels] < MIN_CLUSTER_S, durations_s.argmax(), labels))


def find_clusters(chunks: Sequence[Chunk], threshold: SimilarityThreshold) -> list[SpeakerCluster]:
    """Returns a cluster for each speaker in a recording's speech `chunks`. Those that pass `threshold` are merged."""
    statistics = linking.compute_chunk_statistics(chunks)
    non_repeated_s = float(count_non_repeated_seconds(chunks, DUPLICATE_COSINE).sum())
    non_repeated_fraction = non_repeated_s / count_speech_seconds(chunks)
    frames = SpeechFrames.from_chunks(chunks)
    labels = _diarize_windows(statistics[:, linking.WINDOW_COLUMNS], frames, non_repeated_fraction)
    sums = sum_by_label(statistics, labels)
    speech_s = sums[:, SPEECH_COLUMN].copy()
    sums[:, LEVEL_COLUMN:] *= non_repeated_fraction
    embeddings = list(map(SpeakerEmbedding.from_statistics, sums))
    pairs = combinations(range(len(embeddings)), 2)
    cannot_link = [(i, j) for i, j in pairs if abs(embeddings[i].level_db - embeddings[j].level_db) > MAX_LEVEL_GAP_DB]
    return [
        SpeakerCluster(
            np.isin(labels, indices),
            linking.pool_embeddings([embeddings[index] for index in indices]),
            float(speech_s[indices].sum()),
        )
        for indices in linking.cluster_embeddings(embeddings, threshold, cannot_link)
    ]


def select_cluster_chunks(chunks: Sequence[Chunk], cluster: SpeakerCluster) -> list[Chunk]:
    """Returns the `chunks` in `cluster`, except those that adjoin another speaker: a turn seldom ends with a chunk."""
    has_pause = np.array([right.start > left.start + len(left.samples) for left, right in pairwise(chunks)], bool)
    mask = cluster.chunk_mask.copy()
    mask[1:] &= cluster.chunk_mask[:-1] | has_pause
    mask[:-1] &= cluster.chunk_mask[1:] | has_pause
    return [chunk for chunk, is_selected in zip(chunks, mask, strict=True) if is_selected]
