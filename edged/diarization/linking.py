"""Speaker linking: whether speech from different recordings, and so from different channels, has the same speaker.

The embeddings always come from the bundled speaker encoder, whichever model is configured. A row of statistics here is
the acoustic statistics followed by a window's, and is additive.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from edged.audio import FloatArray
from edged.audio.pcm import PcmArray, convert_to_float
from edged.diarization.clustering import cluster_rows
from edged.diarization.conversation import generate_window_statistics
from edged.diarization.similarity import LEVEL_COLUMN, SPEECH_COLUMN, embed_segments
from edged.features.frontend import Chunk
from edged.models.acoustics import ACOUSTIC_STATISTICS_DIM, compute_acoustic_features, compute_acoustic_statistics
from edged.models.hybrid import load_default_model
from edged.vad.detector import find_speech

WINDOW_COLUMNS = slice(ACOUSTIC_STATISTICS_DIM, None)
MAX_EFFECTIVE_S = 30.0  # more speech does not make an embedding more reliable
# A speaker who is close to the cohort is similar to many others, so the threshold rises with the cohort mean.
TYPICAL_COHORT_MEAN, COHORT_MEAN_WEIGHT = 0.43, 0.45
# Reverberation and noise flatten the spectrum, so the threshold falls where `log_mel_std` differs by over 0.25.
STD_GAP_TOLERANCE, STD_GAP_WEIGHT = 0.25, 0.3


@dataclass(frozen=True, slots=True)
class SimilarityThreshold:
    """The minimum same-speaker cosine: `cosine`, times √(s / (s + `half_s`)) for each side's s seconds of speech."""

    cosine: float
    half_s: float


SAME_SPEAKER_THRESHOLD = SimilarityThreshold(0.8, 4.5)  # below it, two segments are clearly from different speakers
STRICT_SAME_SPEAKER_THRESHOLD = SimilarityThreshold(0.8, 1.8)  # stricter on short clips, to group them for review


def _embed_rows(statistics: FloatArray) -> FloatArray:
    """Returns, for each row of `statistics`, the cohort mean and `log_mel_std`, followed by its embedding row."""
    embeddings = embed_segments(statistics[:, WINDOW_COLUMNS])
    log_mel_stds = compute_acoustic_features(statistics[:, :ACOUSTIC_STATISTICS_DIM])["log_mel_std"]
    return np.column_stack(
        [load_default_model().compute_cohort_mean(embeddings[:, :LEVEL_COLUMN]), log_mel_stds, embeddings]
    )


@dataclass(frozen=True, slots=True, eq=False)
class SpeakerEmbedding:
    """One row of `statistics`, and the measures that are derived from it. It holds no audio."""

    statistics: FloatArray = field(repr=False)
    cohort_mean: float
    level_db: float
    speech_s: float

    @classmethod
    def from_statistics(cls, statistics: FloatArray) -> SpeakerEmbedding:
        """Embeds one row of `statistics`."""
        return cls(statistics, *_embed_rows(statistics[None])[0, [0, LEVEL_COLUMN, SPEECH_COLUMN]].tolist())


def _stack_statistics(embeddings: Sequence[SpeakerEmbedding]) -> FloatArray:
    return np.stack([embedding.statistics for embedding in embeddings])


def pool_embeddings(embeddings: Sequence[SpeakerEmbedding]) -> SpeakerEmbedding:
    """Returns the embedding of all the speech behind `embeddings`."""
    return SpeakerEmbedding.from_statistics(_stack_statistics(embeddings).sum(axis=0))


def find_pcm_speech(samples: PcmArray) -> Iterator[Chunk]:
    """Yields the speech chunks of `samples`, which are 16 kHz mono int16."""
    return find_speech([convert_to_float(samples)])


def compute_chunk_statistics(chunks: Iterable[Chunk]) -> FloatArray:
    """Returns a row of statistics for each of `chunks`, of which it holds one batch at a time."""
    batches = [
        np.column_stack([compute_acoustic_statistics(batch), rows])
        for batch, rows in generate_window_statistics(chunks)
    ]
    return np.concatenate(batches or [np.empty((0, 0), np.float32)])


def embed_chunks(chunks: Iterable[Chunk]) -> SpeakerEmbedding | None:
    """Returns one embedding for all `chunks`, or None if there are none."""
    statistics = compute_chunk_statistics(chunks)
    return SpeakerEmbedding.from_statistics(statistics.sum(axis=0)) if len(statistics) else None


def _compare_rows(row: FloatArray, rows: FloatArray, threshold: SimilarityThreshold) -> tuple[FloatArray, FloatArray]:
    """Returns the cosines of `row` with `rows`, all from `_embed_rows`, and the minimum same-speaker cosines."""
    speech_s = np.minimum(np.append(rows[:, SPEECH_COLUMN], row[SPEECH_COLUMN]), MAX_EFFECTIVE_S)
    reliabilities = np.sqrt(speech_s / (speech_s + threshold.half_s))
    min_cosines = threshold.cosine * reliabilities[:-1] * reliabilities[-1]
    min_cosines += COHORT_MEAN_WEIGHT * ((row[0] + rows[:, 0]) / 2 - TYPICAL_COHORT_MEAN)
    min_cosines -= STD_GAP_WEIGHT * np.clip(abs(row[1] - rows[:, 1]) - STD_GAP_TOLERANCE, 0, 1)
    return rows[:, 2:LEVEL_COLUMN] @ row[2:LEVEL_COLUMN], min_cosines


def compute_best_margin(
    embedding: SpeakerEmbedding, references: Sequence[SpeakerEmbedding], threshold: SimilarityThreshold
) -> float:
    """Returns by how much `embedding` passes `threshold` with the best of `references`; it is negative if none does."""
    rows = _embed_rows(_stack_statistics([embedding, *references]))
    return float(np.subtract(*_compare_rows(rows[0], rows[1:], threshold)).max())


def cluster_embeddings(
    embeddings: Sequence[SpeakerEmbedding], threshold: SimilarityThreshold, cannot_link: Iterable[tuple[int, int]] = ()
) -> list[list[int]]:
    """Returns the indices into `embeddings` of each cluster. The index pairs in `cannot_link` never share one.

    It repeatedly merges the pair with the highest cosine among those that pass `threshold`.
    """

    def score_rows(row: FloatArray, rows: FloatArray) -> FloatArray:
        cosines, min_cosines = _compare_rows(row, rows, threshold)
        return np.where(cosines >= min_cosines, cosines, -2)  # lower than any cosine

    if not embeddings:
        return []
    labels = cluster_rows(_stack_statistics(embeddings), _embed_rows, score_rows, -1, cannot_link=cannot_link)
    return [np.flatnonzero(labels == label).tolist() for label in range(labels.max() + 1)]
