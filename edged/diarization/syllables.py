"""Windows of about one syllable, which end at energy minima. Audio can be cut between them without harm to a word."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edged.audio import FloatArray
from edged.features.frontend import OUTPUT_FRAME_SIZE, Chunk
from edged.vad.detector import LEAD_IN_FRAMES, ChunkAnalyzer

RADIUS = 2  # output frames; a boundary is the energy minimum within this distance on each side
DYNAMIC_RANGE_DB = 36  # a syllable further below the loudest one is breath or reverberation
PAUSE_DEPTH_DB, FULL_PAUSE_FRAMES = 10, 4  # a frame this far below both adjacent syllables' peaks is in a pause


def _slice_chunk(chunk: Chunk, start: int, stop: int) -> Chunk:
    """Returns the output frames of `chunk` from `start` to `stop`, all labeled as speech."""
    samples, power, features = (
        signal[start * (step := len(signal) // len(chunk.speech_mask)) : stop * step]
        for signal in (chunk.samples, chunk.power, chunk.features)
    )
    return Chunk(start * OUTPUT_FRAME_SIZE, samples, power, features, np.ones(stop - start, bool), stop - start)


def split_into_syllables(samples: FloatArray) -> tuple[list[Chunk], FloatArray]:
    """Returns the speech in `samples` (16 kHz mono), and from 0 to 1 how much of a pause precedes each syllable."""
    if len(samples) < 2 * OUTPUT_FRAME_SIZE:
        return [], samples[:0]
    chunk, _ = ChunkAnalyzer().push(samples[: len(samples) // OUTPUT_FRAME_SIZE * OUTPUT_FRAME_SIZE], 0)
    levels_db = 10 * np.log10(np.square(chunk.samples).reshape(-1, OUTPUT_FRAME_SIZE).mean(axis=1) + np.float32(1e-12))
    speech = sliding_window_view(np.pad(chunk.speech_mask, (0, LEAD_IN_FRAMES)), LEAD_IN_FRAMES + 1).sum(axis=1) > 0
    is_minimum = levels_db <= sliding_window_view(np.pad(levels_db, RADIUS, "edge"), 2 * RADIUS + 1).min(axis=1)
    boundaries = np.flatnonzero(np.r_[True, (speech[1:] != speech[:-1]) | is_minimum[1:], True]).tolist()
    min_peak_db = levels_db.max(where=speech, initial=-np.inf) - DYNAMIC_RANGE_DB
    spans = [(start, stop, levels_db[start:stop].max()) for start, stop in pairwise(boundaries) if speech[start]]
    spans = [(start, stop, peak_db) for start, stop, peak_db in spans if peak_db > min_peak_db]
    pause_frames = [
        np.count_nonzero(levels_db[max(0, stop - RADIUS) : start + RADIUS] < min(left_db, right_db) - PAUSE_DEPTH_DB)
        for (_, stop, left_db), (start, _, right_db) in pairwise(spans)
    ]
    pause_weights = np.minimum(np.array([0, *pause_frames], np.float32) / FULL_PAUSE_FRAMES, 1)
    return [_slice_chunk(chunk, start, stop) for start, stop, _ in spans], pause_weights
