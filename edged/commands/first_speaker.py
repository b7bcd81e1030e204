"""`wyoming.speaker_only`: which parts of a command its first speaker says.

A truncated command may mean something else, so speech is cut only if it is clearly another speaker's.
"""

import numpy as np
from numpy.typing import NDArray

from edged.audio import RATE_HZ, FloatArray
from edged.diarization.diarizer import diarize_windows, find_turns, resegment_windows
from edged.diarization.similarity import LEVEL_COLUMN, SPEECH_COLUMN, embed_segments
from edged.diarization.syllables import split_into_syllables
from edged.scoring.evidence import Evidence
from edged.scoring.gallery import Gallery
from edged.scoring.segments import SegmentBuffer
from edged.scoring.speaker_changes import compare_segments, is_other_speaker, is_plausible, score_clusters

Mask = NDArray[np.bool_]  # (syllables,)

# The first speaker says the first syllable within 5 dB of the loudest in the first 2 s of speech.
OPENING_S, OPENING_RANGE_DB = 2.0, 5
PROPOSAL_LOG_ODDS = 2.0  # high, since resegmentation and the final test undo a needless split
KEEP_PRIOR = 2  # log-likelihood per second
# The same-speaker log odds below which speech is cut, by its duration: the longer, the less likely it is the command's.
CUT_DURATIONS_S, CUT_LOG_ODDS = (1, 4), (-5, 0)
PADDING_S = 0.3  # the maximum pause that is kept next to a cut


def _is_ignored(cluster: Evidence) -> bool:
    gallery = cluster.gallery
    return bool(gallery.names) and gallery.ignored[cluster.best_index] and is_plausible(cluster, cluster.best_index)


def _is_different(other: Evidence, first: Evidence, threshold: float) -> bool:
    if first.gallery.names and is_plausible(first, first.best_index):
        return is_other_speaker(other, first, first.best_index, threshold)
    return compare_segments(other, first) < threshold


def _select_first_speaker(buffer: SegmentBuffer, pause_weights: FloatArray) -> Mask:
    """Returns whether each syllable in `buffer` is kept. An ignored voice is cut, unless nobody else speaks."""
    statistics = buffer.get_window_statistics()
    labels = diarize_windows(statistics, PROPOSAL_LOG_ODDS)
    clusters = score_clusters(buffer, labels, final=False)
    is_candidate = ~np.array(list(map(_is_ignored, clusters)))[labels]
    if not is_candidate.any():
        return ~is_candidate
    candidates = np.flatnonzero(is_candidate)
    levels_db, durations_s = embed_segments(statistics[candidates])[:, [LEVEL_COLUMN, SPEECH_COLUMN]].T
    opening_db = levels_db[durations_s.cumsum() - durations_s < OPENING_S]
    anchor = int(candidates[(opening_db >= opening_db.max() - OPENING_RANGE_DB).argmax()])
    first = clusters[labels[anchor]]
    is_kept: Mask = is_candidate & np.array([c is first or not _is_different(c, first, 0) for c in clusters])[labels]
    priors = np.tile(np.array([KEEP_PRIOR, 0], np.float32), (len(labels), 1))
    priors[anchor, 1] = -np.inf
    for _ in range(2):
        if not is_kept.all():
            is_kept = resegment_windows(statistics, np.where(is_kept, 0, 1), pause_weights, priors) == 0
    is_doubtful = is_candidate & ~is_kept
    if is_doubtful.any():
        first, other = score_clusters(buffer, np.where(is_kept, 0, np.where(is_doubtful, 1, 2)), final=False)[:2]
        if not _is_different(other, first, float(np.interp(other.speech_s, CUT_DURATIONS_S, CUT_LOG_ODDS))):
            is_kept |= is_doubtful
    return is_kept


def find_first_speaker_spans(samples: FloatArray, gallery: Gallery) -> list[tuple[float, float]]:
    """Returns the first speaker's (start_s, end_s) spans in `samples` (16 kHz mono), in order.

    One span covers all the audio unless there is clearly another speaker. Overlapping speech is not separated.
    """
    duration_s = len(samples) / RATE_HZ
    syllables, pause_weights = split_into_syllables(samples)
    if not syllables or (is_kept := _select_first_speaker(SegmentBuffer(gallery, syllables), pause_weights)).all():
        return [(0, duration_s)]
    starts_s, ends_s = np.array([(chunk.start, chunk.start + len(chunk.samples)) for chunk in syllables]).T / RATE_HZ
    limits_s = np.r_[0, (ends_s[:-1] + starts_s[1:]) / 2, duration_s]  # padding stops at the middle of each pause
    starts_s, ends_s = np.maximum(limits_s[:-1], starts_s - PADDING_S), np.minimum(limits_s[1:], ends_s + PADDING_S)
    starts_s[0], ends_s[-1] = 0, duration_s
    turns = [turn for turn in find_turns(is_kept.astype(np.intp)) if is_kept[turn.start]]
    return [(float(starts_s[turn.start]), float(ends_s[turn.stop - 1])) for turn in turns]
