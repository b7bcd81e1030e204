"""Codebooks of speaker embeddings, for any encoder."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edged.audio import FloatArray
from edged.config.settings import CodebookSettings
from edged.features.frontend import Chunk
from edged.features.linalg import l2_normalize
from edged.quantizers.codebook import train_codebook

WINDOW_CHUNKS = 8  # about 3 s, the length of a typical utterance
MAX_SESSION_CODEWORDS, MAX_CLIP_CODEWORDS = 4, 2
MIN_SESSION_WINDOWS = 3  # a shorter recording is a "clip": too short to estimate its channel from
SHRINKAGE = 0.3  # toward the speaker's mean, because a codeword is estimated from less speech
WINDOWS_PER_CLIP_CODEWORD = 8
# Users teach clips whose channel caused a false rejection, and impostors in that room share the channel. So clip
# codewords are shrunk toward the sessions' mean, and get a norm below 1, which lowers every cosine with them.
CLIP_SHRINKAGE, CLIP_NORM = 0.5, 0.96


def split_into_windows(chunks: Sequence[Chunk]) -> list[slice]:
    """Returns slices that partition `chunks` into near-equal windows of about `WINDOW_CHUNKS`."""
    count = max(1, round(len(chunks) / WINDOW_CHUNKS))
    return [slice(len(chunks) * index // count, len(chunks) * (index + 1) // count) for index in range(count)]


def is_session(chunks: Sequence[Chunk]) -> bool:
    """Returns whether a recording's speech `chunks` are a session, and not a short clip."""
    return len(split_into_windows(chunks)) >= MIN_SESSION_WINDOWS


def train_embedding_codebook(recordings: Sequence[FloatArray], settings: CodebookSettings) -> FloatArray:
    """Returns (codewords, dim) for one speaker. Each of `recordings` holds its window embeddings, (windows, dim).

    There is one codeword per session, up to `MAX_SESSION_CODEWORDS`, so that a new channel does not dilute the existing
    ones. Short clips, such as taught utterances, are pooled.
    """
    sessions = [windows for windows in recordings if len(windows) >= MIN_SESSION_WINDOWS]
    codebooks = [_train_codewords(sessions, min(len(sessions), MAX_SESSION_CODEWORDS), settings)] if sessions else []
    if clips := [windows for windows in recordings if len(windows) < MIN_SESSION_WINDOWS]:
        size = np.clip(sum(map(len, clips)) // WINDOWS_PER_CLIP_CODEWORD, 1, MAX_CLIP_CODEWORDS)
        codewords = _train_codewords(clips, int(size), settings)
        if sessions:
            session_mean = l2_normalize(codebooks[0].mean(axis=0))
            codewords = CLIP_NORM * l2_normalize((1 - CLIP_SHRINKAGE) * codewords + CLIP_SHRINKAGE * session_mean)
        codebooks.append(codewords)
    return np.concatenate(codebooks)


def _train_codewords(recordings: Sequence[FloatArray], size: int, settings: CodebookSettings) -> FloatArray:
    """Returns (size, dim). Initialization is farthest-first over the recordings' means, from the longest recording."""
    vectors = np.concatenate(recordings)
    means = l2_normalize(np.stack([windows.mean(axis=0) for windows in recordings]))
    indices = [max(range(len(recordings)), key=lambda index: len(recordings[index]))]
    while len(indices) < size:
        indices.append(int((means @ means[indices].T).max(axis=1).argmin()))
    codewords = train_codebook(vectors, replace(settings, size=size), means[indices]).codewords
    return l2_normalize((1 - SHRINKAGE) * codewords + SHRINKAGE * vectors.mean(axis=0))


class EmbeddingCodebooks:
    """The `codebooks` of all speakers as one matrix of `codewords`, with unit-length `centroids`, (speakers, dim)."""

    def __init__(self, codebooks: Sequence[FloatArray]) -> None:
        self.codewords = np.concatenate(codebooks)
        self.centroids = l2_normalize(np.stack([codebook.mean(axis=0) for codebook in codebooks]))
        self._offsets = np.cumsum([0, *map(len, codebooks[:-1])])

    def reduce_max(self, values: FloatArray) -> FloatArray:
        """Reduces `values` (..., codewords) to each speaker's maximum, (..., speakers)."""
        return np.maximum.reduceat(values, self._offsets, axis=-1)
