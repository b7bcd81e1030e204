"""Embeddings of speech segments, and the log odds that two segments of one recording have the same speaker.

A *window* is a short piece of speech, usually a chunk. Its row of *statistics* is additive, so a segment's row is the
sum of its windows' rows. An *embedding* row is a unit-length vector, followed by the level in dB and the seconds of
speech. The vectors always come from the bundled speaker encoder, whichever model is configured.
"""

from collections.abc import Sequence

import numpy as np

from edged.audio import FloatArray
from edged.diarization.parameters import load_parameters
from edged.encoders.builtin import compute_embeddings
from edged.features.frontend import OUTPUT_FRAME_S, OUTPUT_FRAME_SIZE, Chunk
from edged.features.linalg import l2_normalize
from edged.weights import arrays

LEVEL_COLUMN, SPEECH_COLUMN = -2, -1  # in statistics, the first holds the energy of the speech frames
ATTENTION_COLUMN, SPEECH_ATTENTION = (
    -3,
    0.22,
)  # the sum of the frames' attention, and its typical value in speech
MAX_EFFECTIVE_S = 8.0  # more speech does not make an embedding more reliable
MAX_LEVEL_GAP_DB = 15.0  # a larger difference in level is no further evidence


def compute_window_statistics(chunks: Sequence[Chunk], encoder_statistics: FloatArray) -> FloatArray:
    """Returns one row of statistics for each of `chunks`, given their rows of the encoder's pooling statistics."""
    frames = np.concatenate([chunk.samples for chunk in chunks]).reshape(-1, OUTPUT_FRAME_SIZE)
    durations_s = np.concatenate([chunk.speech_mask for chunk in chunks]) * np.float32(OUTPUT_FRAME_S)
    columns = np.stack([np.vecdot(frames, frames) * durations_s / OUTPUT_FRAME_SIZE, durations_s], axis=1)
    starts = np.cumsum([0, *(len(chunk.speech_mask) for chunk in chunks[:-1])])
    return np.concatenate([encoder_statistics, np.add.reduceat(columns, starts)], axis=1)


def discount_weak_speech(statistics: FloatArray) -> FloatArray:
    """Returns `statistics` with less duration for the windows to which the encoder pays little attention.

    Breath, reverberation and noise that the VAD passes are unlike any voice, but are no evidence of another speaker.
    """
    full_attention = statistics[:, SPEECH_COLUMN:] * np.float32(SPEECH_ATTENTION / OUTPUT_FRAME_S) + np.float32(1e-9)
    factors = np.minimum(statistics[:, ATTENTION_COLUMN:LEVEL_COLUMN] / full_attention, 1)
    return np.concatenate([statistics[:, :LEVEL_COLUMN], statistics[:, LEVEL_COLUMN:] * factors], axis=1)


def embed_segments(statistics: FloatArray) -> FloatArray:
    """Returns one embedding row for each row of `statistics`."""
    vectors = compute_embeddings(statistics[:, :LEVEL_COLUMN], arrays.load_encoder_weights())
    speech_s = np.maximum(statistics[:, SPEECH_COLUMN:], OUTPUT_FRAME_S)
    levels_db = 10 * np.log10(np.maximum(statistics[:, LEVEL_COLUMN:SPEECH_COLUMN] / speech_s, 1e-12))
    return np.concatenate([vectors, levels_db, speech_s], axis=1)


def pool_segments(embeddings: FloatArray) -> FloatArray:
    """Returns one embedding row for all the rows of `embeddings`, for when their statistics are no longer at hand."""
    speech_s = embeddings[:, SPEECH_COLUMN]
    mean = speech_s @ embeddings / speech_s.sum()
    return np.concatenate([l2_normalize(mean[:LEVEL_COLUMN]), mean[LEVEL_COLUMN:SPEECH_COLUMN], speech_s.sum()[None]])


def compute_similarity_measures(first: FloatArray, second: FloatArray) -> dict[str, FloatArray]:
    """Returns the inputs of `compute_similarity`. The cosine counts for more, the longer both segments are."""
    cosine = np.vecdot(first[..., :LEVEL_COLUMN], second[..., :LEVEL_COLUMN])
    first_s, second_s = (np.minimum(side[..., SPEECH_COLUMN], MAX_EFFECTIVE_S) for side in (first, second))
    reliability = 1 / (first_s**-0.5 + second_s**-0.5)
    return {
        "weighted_cosine": reliability * cosine,
        "reliability": reliability,
        "level_gap_db": np.minimum(abs(first[..., LEVEL_COLUMN] - second[..., LEVEL_COLUMN]), MAX_LEVEL_GAP_DB),
    }


def compute_similarity(first: FloatArray, second: FloatArray) -> FloatArray:
    """Returns the log odds, at equal priors, that embedding rows `first` and `second` (broadcast) share a speaker."""
    return load_parameters().similarity.compute_log_odds(compute_similarity_measures(first, second))
