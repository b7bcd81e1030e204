"""Linear algebra on row vectors."""

from collections.abc import Iterable, Sized

import numpy as np

from edged.audio import FloatArray

MAX_SEPARATE_ROWS = 5


def multiply_rows(rows: FloatArray, matrix: FloatArray) -> FloatArray:
    """Returns `rows @ matrix`. A few rows are twice as fast one by one, since BLAS does not repack `matrix`."""
    return (rows[:, None] @ matrix)[:, 0] if len(rows) <= MAX_SEPARATE_ROWS else rows @ matrix


def build_sum_matrix(groups: Iterable[Sized]) -> FloatArray:
    """Returns (groups, total rows): multiplied by the concatenated `groups`, it gives the sum of each group's rows."""
    lengths = list(map(len, groups))
    return np.eye(len(lengths), dtype=np.float32).repeat(lengths, axis=1)


def l2_normalize(vectors: FloatArray) -> FloatArray:
    """Returns `vectors` scaled to unit length along the last axis."""
    normalized: FloatArray = vectors / np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return normalized
