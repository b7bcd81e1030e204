"""The diarizer's answer for speech that may get a name, checked against the enrolled speaker who is heard in it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edged.backend.quality_measures import MIN_SPEECH_S
from edged.diarization.clustering import Labels, renumber_labels, sum_by_label
from edged.diarization.diarizer import MIN_SIDE_S, diarize_windows, find_outlier_span, resegment_windows
from edged.diarization.parameters import Fusion, load_parameters
from edged.diarization.similarity import compute_similarity, embed_segments
from edged.features.levels import count_speech_seconds
from edged.scoring.evidence import Evidence, compute_target_log_odds, merge_evidence
from edged.scoring.segments import SegmentBuffer

DEFERRAL_LOG_ODDS = 2.0  # this much more evidence is needed for a change while later checks can still find it
FIRST_PASS_TOLERANCE = 2.0  # and this much less from the first pass, if the pretrained encoder will confirm it
CONTINUATION_LOG_ODDS = 2.5  # above these, an utterance has the same speaker as the previous one
MAX_PREVIOUS_WEIGHT_S = 3.0  # maximum weight of the previous utterance when it is merged


def _get_fusion(segment: Evidence) -> Fusion:
    """Returns the parameters for the model that scored `segment`."""
    parameters, is_pretrained = load_parameters(), segment.thresholds.scorer.has_pretrained_encoder
    return parameters.pretrained_fusion if is_pretrained else parameters.builtin_fusion


def compare_segments(first: Evidence, second: Evidence) -> float:
    """Returns the diarizer's same-speaker log odds for two turns, whoever is enrolled."""
    assert first.diarization_embedding is not None and second.diarization_embedding is not None
    return float(compute_similarity(first.diarization_embedding, second.diarization_embedding))


def compute_fusion_measures(segment: Evidence, reference: Evidence, speaker_index: int) -> dict[str, float]:
    """Returns the inputs of `compute_same_speaker_log_odds`. An uncalibrated model's target log odds are 0."""
    return {
        "similarity": compare_segments(segment, reference),
        "target_log_odds": compute_target_log_odds(segment, speaker_index) or 0,
        "reference_log_odds": compute_target_log_odds(reference, speaker_index) or 0,
    }


def compute_same_speaker_log_odds(segment: Evidence, reference: Evidence, speaker_index: int) -> float:
    """Returns the log odds that `segment` is from that enrolled speaker, given that the nearby `reference` is."""
    measures = compute_fusion_measures(segment, reference, speaker_index)
    return float(_get_fusion(segment).model.compute_log_odds(measures))


def is_other_speaker(segment: Evidence, reference: Evidence, speaker_index: int, threshold: float) -> bool:
    """Returns whether `segment` misses that speaker's threshold, and has same-speaker log odds below `threshold`."""
    is_match = segment.best_index == speaker_index and segment.reaches_threshold(speaker_index)
    return not is_match and compute_same_speaker_log_odds(segment, reference, speaker_index) < threshold


def find_reference(segments: Sequence[Evidence], speaker_index: int | None = None) -> Evidence:
    """Returns the one of `segments` that best matches that speaker, or else any. One too short to name comes last."""

    def get_rank(segment: Evidence) -> tuple[bool, float]:
        index = segment.best_index if speaker_index is None else speaker_index
        return segment.speech_s >= MIN_SPEECH_S, segment.margins[index]

    return max(segments, key=get_rank)


def is_plausible(segment: Evidence, speaker_index: int) -> bool:
    """Returns whether `segment` is more likely that speaker's than an impostor's. It may still be too weak to name."""
    return (compute_target_log_odds(segment, speaker_index) or 0) >= 0


def _confirm_labels(labels: Labels, clusters: list[Evidence], tolerance: float, needs_match: bool) -> Labels:
    """Merges into the best-matching cluster all that are not clearly another speaker's, and repeats for the rest."""
    merged, pending = np.zeros(len(clusters), np.intp), clusters
    while pending:
        index = (reference := find_reference(pending)).best_index
        if needs_match and not is_plausible(reference, index):
            break
        threshold = _get_fusion(reference).change_log_odds + tolerance
        pending = [c for c in pending if c is not reference and is_other_speaker(c, reference, index, threshold)]
        merged += [cluster in pending for cluster in clusters]
    return renumber_labels(merged[labels])


def score_clusters(buffer: SegmentBuffer, labels: Labels, final: bool) -> list[Evidence]:
    """Returns final or first-pass evidence for the chunks of `buffer` with each label."""
    segments = [np.flatnonzero(labels == label).tolist() for label in range(labels.max() + 1)]
    if final:
        return list(map(buffer.score_turn, segments))
    embeddings = embed_segments(sum_by_label(buffer.get_window_statistics(), labels))
    pairs = zip(buffer.score_first_pass(*segments), embeddings, strict=True)
    return [replace(evidence, diarization_embedding=embedding) for evidence, embedding in pairs]


def diarize_buffer(buffer: SegmentBuffer, is_last_check: bool = True) -> Labels:
    """Returns a speaker label for each chunk of `buffer`. Speech with no enrolled speaker has one label."""
    labels, threshold = np.zeros(len(buffer.chunks), np.intp), load_parameters().segmentation_log_odds
    if not buffer.gallery.names or count_speech_seconds(buffer.chunks) < 2 * MIN_SIDE_S:
        return labels
    statistics, tolerance = buffer.get_window_statistics(), 0 if is_last_check else -DEFERRAL_LOG_ODDS
    # Until the last check, a new speaker would be in the latest chunks.
    if is_last_check or find_outlier_span(statistics, suffixes_only=True)[2] < threshold:
        labels = diarize_windows(statistics, threshold + tolerance)
    can_confirm = bool(buffer.gallery.scorer.has_pretrained_encoder and buffer.gallery.thresholds.coefficients)
    is_relaxed = can_confirm and is_last_check
    if labels.any():
        clusters = score_clusters(buffer, labels, final=False)
        labels = _confirm_labels(labels, clusters, tolerance + FIRST_PASS_TOLERANCE * is_relaxed, not is_relaxed)
    if labels.any() and can_confirm:
        labels = _confirm_labels(labels, score_clusters(buffer, labels, final=True), tolerance, needs_match=True)
    if labels.any():  # resegmentation may move a boundary, but may not overrule the test
        refined = renumber_labels(resegment_windows(statistics, labels))
        labels = refined if refined.max() == labels.max() else labels
    return labels


def merge_if_same_speaker(segment: Evidence, previous: Evidence) -> Evidence:
    """Returns `segment` merged with the utterance just before it, if both are clearly from one enrolled speaker."""
    if not previous.gallery.names or not previous.thresholds.coefficients:
        return segment
    index = previous.best_index
    if segment.best_index != index or segment.reaches_threshold(index) or not is_plausible(previous, index):
        return segment
    if compute_same_speaker_log_odds(segment, previous, index) < CONTINUATION_LOG_ODDS:
        return segment
    merged = merge_evidence([segment, replace(previous, weight_s=min(previous.weight_s, MAX_PREVIOUS_WEIGHT_S))])
    return replace(merged, speech_s=segment.speech_s, unmerged=segment)
