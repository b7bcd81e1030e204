"""Detection of repeated phrases by dynamic time warping (DTW) of cepstra. Frames are output frames of 50 ms."""

from collections.abc import Sequence

import numpy as np

from edged.audio import FloatArray
from edged.features.frontend import OUTPUT_FRAME_S, Chunk
from edged.features.linalg import l2_normalize
from edged.features.mfcc import compute_speech_cepstra

PHRASE_FRAMES = 16
# Thresholds on the mean frame cosine between two phrases: for one that is spoken again, and for a near-exact copy.
REPEATED_PHRASE_COSINE, DUPLICATE_COSINE = 0.5, 0.62
SKIP_PENALTY, STAY_PENALTY = 0.2, 0.4  # per frame of the earlier phrase that the DTW path skips or repeats
BATCH_FRAMES = 160
CEPSTRUM_COUNT = 13


def _match_phrases(cepstra: FloatArray, start: int) -> FloatArray:
    """Returns the best DTW score against earlier speech of the phrase ending at each frame of the batch at `start`."""
    context_start, end = max(0, start - PHRASE_FRAMES), min(start + BATCH_FRAMES, len(cepstra))
    is_earlier = np.tri(end - context_start, end, context_start - PHRASE_FRAMES - 1, dtype=bool)
    path_scores = cosines = np.where(is_earlier, cepstra[context_start:end] @ cepstra[:end].T, np.float32(-1))
    for _ in range(PHRASE_FRAMES - 1):  # extends the best path that ends at each pair of frames
        previous = np.full_like(cosines, -np.inf)
        previous[1:] = path_scores[:-1] - STAY_PENALTY
        np.maximum(previous[1:, 1:], path_scores[:-1, :-1], out=previous[1:, 1:])
        np.maximum(previous[1:, 2:], path_scores[:-1, :-2] - SKIP_PENALTY, out=previous[1:, 2:])
        path_scores = cosines + previous
    best_scores: FloatArray = path_scores[start - context_start :].max(axis=1) / PHRASE_FRAMES
    return best_scores


def count_non_repeated_seconds(chunks: Sequence[Chunk], max_cosine: float) -> FloatArray:
    """Returns (chunks,): the seconds of speech whose mean cosine with every earlier phrase is at most `max_cosine`."""
    cepstra, epsilon = compute_speech_cepstra(chunks, CEPSTRUM_COUNT), np.float32(1e-6)
    cepstra = l2_normalize((cepstra - cepstra.mean(axis=0)) / (cepstra.std(axis=0) + epsilon) + epsilon)
    scores = np.concatenate([_match_phrases(cepstra, start) for start in range(0, len(cepstra), BATCH_FRAMES)])
    chunk_indices = np.repeat(np.arange(len(chunks)), [np.count_nonzero(chunk.speech_mask) for chunk in chunks])
    return (OUTPUT_FRAME_S * np.bincount(chunk_indices, scores <= max_cosine, len(chunks))).astype(np.float32)
