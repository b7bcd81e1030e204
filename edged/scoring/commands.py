"""One decision for a command or a recording of several segments: a name is given only if it covers them all."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from edged.features.frontend import Chunk
from edged.features.levels import is_narrowband
from edged.scoring.decisions import Identification, Verification, identify_speaker, verify_speaker
from edged.scoring.evidence import Evidence, merge_evidence
from edged.scoring.gallery import Gallery
from edged.scoring.segments import generate_batch_buffers
from edged.scoring.speaker_changes import diarize_buffer, find_reference, is_other_speaker, score_clusters

# The minimum same-speaker log odds of a segment, interpolated by its duration. They are lower for a very short segment,
# which gives little evidence but also cannot hold much of a command.
CONSISTENCY_DURATIONS_S, CONSISTENCY_LOG_ODDS = (0.5, 1.1), (-2.0, -1.0)
# A longer recording has more spans that differ by chance, so those log odds fall with the logarithm of its duration.
MAX_COMMAND_S, LENGTH_PENALTY = 6.0, 3.0


def pool_evidence(segments: Sequence[Evidence]) -> Evidence:
    """Scores `segments`, which share one gallery, as one. Speech that was merged into a neighbor counts only once."""
    return merge_evidence([segment.unmerged or segment for segment in segments]) if len(segments) > 1 else segments[0]


def _find_other_speaker(segments: Sequence[Evidence], index: int, tolerance: float = 0) -> Evidence | None:
    """Returns a segment that is not from speaker `index`, judged against the segment that matches them best."""
    unmerged = [segment.unmerged or segment for segment in segments]
    reference = find_reference(unmerged, index)
    for segment in unmerged:
        threshold = float(np.interp(segment.speech_s, CONSISTENCY_DURATIONS_S, CONSISTENCY_LOG_ODDS)) - tolerance
        if segment is not reference and is_other_speaker(segment, reference, index, threshold):
            return segment
        if segment.best_index != index and identify_speaker(segment).reason in ("match", "ignored"):
            return segment
    return None


def verify_segments(segments: Sequence[Evidence], name: str) -> Verification:
    """Verifies that all `segments` (at least one, sharing one gallery) are from the speaker `name`.

    The pooled evidence must be accepted.
    """
    index = segments[0].gallery.find_index(name)
    if index is not None and len(segments) > 1 and (other := _find_other_speaker(segments, index)):
        return Verification("mismatch", float(other.scores[index]), float(other.get_thresholds()[index]))
    return verify_speaker(pool_evidence(segments), name)


def identify_segments(segments: Sequence[Evidence], pooled_evidence: Evidence, tolerance: float = 0) -> Identification:
    """Identifies the `pool_evidence` of `segments`. The reason is "mixed" if a speaker accounts for only some."""
    pooled = identify_speaker(pooled_evidence)
    if len(segments) == 1:
        return pooled
    names = {pooled.speaker} if pooled.speaker else {identify_speaker(segment).speaker for segment in segments}
    indices = (segments[0].gallery.names.index(name) for name in names if name)
    is_mixed = any(_find_other_speaker(segments, index, tolerance) for index in indices)
    return replace(pooled, speaker=None, reason="mixed", closest=None) if is_mixed else pooled


def score_recording(chunks: Iterable[Chunk], gallery: Gallery) -> list[Evidence]:
    """Returns the evidence of each speaker in each `MAX_SEGMENT_CHUNKS` of `chunks`, which must not be empty."""
    return [
        replace(cluster, is_narrowband=is_narrowband(buffer.chunks))
        for buffer in generate_batch_buffers(chunks, gallery)
        for cluster in score_clusters(buffer, diarize_buffer(buffer), final=True)
    ]


def _compute_length_tolerance(segments: Sequence[Evidence]) -> float:
    return LENGTH_PENALTY * math.log(max(1, sum(segment.speech_s for segment in segments) / MAX_COMMAND_S))


def identify_recording(segments: Sequence[Evidence], pooled_evidence: Evidence) -> Identification:
    """Like `identify_segments`, for the `segments` of `score_recording`."""
    return identify_segments(segments, pooled_evidence, _compute_length_tolerance(segments))


def verify_recording(segments: Sequence[Evidence], pooled_evidence: Evidence, name: str) -> Verification:
    """Verifies the `segments` of `score_recording`. The reason is "mixed" if `name` accounts for only some of them."""
    pooled = verify_speaker(pooled_evidence, name)
    is_heard = pooled.accepted or any(verify_speaker(segment, name).accepted for segment in segments)
    index = segments[0].gallery.find_index(name)
    if is_heard and index is not None and _find_other_speaker(segments, index, _compute_length_tolerance(segments)):
        return replace(pooled, reason="mixed")
    return pooled
