"""Validation of enrollment speech from every source: its audio format, its variety, and who speaks in it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, combinations

import numpy as np

from edged.diarization import linking
from edged.diarization.linking import SAME_SPEAKER_THRESHOLD, SimilarityThreshold, SpeakerEmbedding, pool_embeddings
from edged.enrollment.clusters import SpeakerCluster, find_clusters, select_cluster_chunks
from edged.enrollment.format_check import describe_format_error
from edged.enrollment.speech import MIN_ENROLLMENT_S, concatenate_samples, get_recording_advice
from edged.features.frontend import Chunk
from edged.features.levels import count_speech_seconds
from edged.features.repetition import REPEATED_PHRASE_COSINE, count_non_repeated_seconds
from edged.messages import Message
from edged.scoring.decisions import identify_speaker
from edged.scoring.evidence import compute_target_log_odds
from edged.scoring.gallery import Gallery
from edged.scoring.segments import MAX_SEGMENT_CHUNKS, score_clip
from edged.store.records import Speaker, select_excerpts

ChunksByLabel = Mapping[str, Sequence[Chunk]]  # each recording's speech chunks

MIN_DOMINANT_FRACTION = 0.58  # of the total weight, for a new speaker
SPEAKER_LEVEL_RANGE_DB = 3.0  # a smaller difference in mean level does not show who is nearer
WEIGHT_DECADE_DB = 10.0  # a cluster's weight falls tenfold for each such drop in level beyond SPEAKER_LEVEL_RANGE_DB
MIN_NON_REPEATED_FRACTION = 0.55
REJECT_LOG_ODDS, ACCEPT_LOG_ODDS = -2.5, 1.0  # between these target log odds, the gallery's score is inconclusive
# A short clip is taught because it was missed, and has little weight in training, so its cosine has this tolerance.
TEACHING_TOLERANCES, TEACHING_DURATIONS_S = (0.06, 0), (3.5, 7.0)
MAX_REFERENCE_S = 40.0  # how much of a speaker's stored speech is used for comparison


@dataclass(frozen=True, slots=True)
class ValidationResult:
    """The accepted speech of each recording, and messages for the user about the remainder."""

    kept: ChunksByLabel
    notes: list[str] = field(default_factory=list)  # about other speakers' speech that was removed
    refused: dict[str, str] = field(default_factory=dict)  # the rejection reason, by label


@dataclass(frozen=True, slots=True, eq=False)
class _Identity:
    """One speaker's clusters, linked across recordings."""

    clusters: dict[str, SpeakerCluster]  # by recording label
    embedding: SpeakerEmbedding
    weight_s: float  # seconds of speech, reduced in recordings where another speaker is louder


def _diarize_recordings(recordings: ChunksByLabel, threshold: SimilarityThreshold) -> list[_Identity]:
    """Diarizes each recording, then links the clusters agglomeratively. Returns the speakers by descending weight."""
    labels, clusters, weights_s = list[str](), list[SpeakerCluster](), list[float]()
    for label, chunks in recordings.items():
        recording_clusters = find_clusters(chunks, threshold)
        max_level_db = max(cluster.embedding.level_db for cluster in recording_clusters)
        for cluster in recording_clusters:
            drop_db = max(0, max_level_db - cluster.embedding.level_db - SPEAKER_LEVEL_RANGE_DB)
            labels.append(label)
            clusters.append(cluster)
            weights_s.append(cluster.speech_s * 10 ** (-drop_db / WEIGHT_DECADE_DB))
    cannot_link = [(i, j) for i, j in combinations(range(len(labels)), 2) if labels[i] == labels[j]]
    vectors, speakers = [cluster.embedding for cluster in clusters], []
    for indices in linking.cluster_embeddings(vectors, threshold, cannot_link):
        embedding, weight_s = pool_embeddings([vectors[i] for i in indices]), sum(weights_s[i] for i in indices)
        speakers.append(_Identity({labels[i]: clusters[i] for i in indices}, embedding, weight_s))
    return sorted(speakers, key=lambda speaker: -speaker.weight_s)


def _format_labels(labels: Sequence[str]) -> str:
    first, count = labels[0], len(labels) - 1
    return Message(f"the speech in {first} and {count} more", "and_more", first=first, count=count) if count else first


def _keep_speech(recordings: ChunksByLabel, speakers: list[_Identity], reasons: dict[str, str]) -> ValidationResult:
    """Keeps, in each recording, the speech of the first of `speakers` who occurs in it.

    A recording with none of them is rejected if its label is in `reasons`, and otherwise dropped with a note.
    """
    kept, notes, refused = {}, list[str](), {}
    for label, chunks in recordings.items():
        cluster = next((speaker.clusters[label] for speaker in speakers if label in speaker.clusters), None)
        if cluster is None and label in reasons:
            refused[label] = reasons[label]
        elif cluster is None or not (selected := select_cluster_chunks(chunks, cluster)):
            text = f"{label} is in another voice than the rest, and was left out"
            notes.append(Message(text, "left_out", label=label))
        else:
            kept[label], removed_s = selected, count_speech_seconds(chunks) - cluster.speech_s
            if not cluster.chunk_mask.all():
                text = f"{label}: left out {removed_s:.0f} s in another voice"
                notes.append(Message(text, "partly_left_out", label=label, seconds=round(removed_s)))
    return ValidationResult(kept, notes, refused)


def _keep_dominant(recordings: ChunksByLabel, speakers: list[_Identity]) -> ValidationResult:
    """Keeps the dominant speaker's speech, or rejects all `recordings` if no speaker is dominant."""
    if speakers[0].weight_s >= MIN_DOMINANT_FRACTION * sum(speaker.weight_s for speaker in speakers):
        return _keep_speech(recordings, speakers[:1], {})
    durations_s = (sum(cluster.speech_s for cluster in speaker.clusters.values()) for speaker in speakers)
    subject, durations = _format_labels(list(recordings)), " and ".join(f"{seconds:.0f} s" for seconds in durations_s)
    reason = f"{subject} has more than one voice ({durations}), and none is the main one; use one voice alone"
    return ValidationResult({}, [], dict.fromkeys(recordings, Message(reason, "several_voices", label=subject)))


def _reject_wrong_format(recordings: ChunksByLabel) -> dict[str, str]:
    """Returns a rejection reason, by label, for the `recordings` whose sample rate or channel count is implausible.

    Those that pass alone are also checked together, because a short one is inconclusive.
    """
    refused = {
        label: reason
        for label, chunks in recordings.items()
        if (reason := describe_format_error(label, concatenate_samples(chunks)))
    }
    if len(labels := [label for label in recordings if label not in refused]) > 1:
        samples = concatenate_samples(chunk for label in labels for chunk in recordings[label])
        if reason := describe_format_error(_format_labels(labels), samples):
            refused |= dict.fromkeys(labels, reason)
    return refused


def _reject_repetition(recordings: ChunksByLabel) -> dict[str, str]:
    """Returns a rejection reason for every label if `recordings` together repeat one phrase, and otherwise {}."""
    chunks = list(chain(*recordings.values()))
    if (speech_s := count_speech_seconds(chunks)) < MIN_ENROLLMENT_S:
        return {}
    non_repeated_s = count_non_repeated_seconds(chunks, REPEATED_PHRASE_COSINE).sum()
    if non_repeated_s >= min(MIN_ENROLLMENT_S, MIN_NON_REPEATED_FRACTION * speech_s):
        return {}
    problem = "one short phrase, repeated over and over, which is too little to know a voice by"
    subject = _format_labels(list(recordings))
    reason = Message(f"{subject} is {problem}; say a few different sentences", "repeated_phrase", label=subject)
    return dict.fromkeys(recordings, reason)


class EnrollmentValidator:
    """Validates speech that is to be added to `speaker`, who is as stored, or has no recordings if new.

    With a `gallery`, the speech is also compared with the other enrolled speakers. For an ignored speaker only the
    audio format is checked, since a source such as a television has many speakers.
    """

    def __init__(self, speaker: Speaker, gallery: Gallery | None = None) -> None:
        self._speaker, self._gallery = speaker, gallery

    def validate_recordings(
        self, recordings: ChunksByLabel, teaching: bool = False, threshold: SimilarityThreshold = SAME_SPEAKER_THRESHOLD
    ) -> ValidationResult:
        """Returns the speech in `recordings` that may be stored, with the reasons for dropping the remainder.

        `teaching` relaxes the checks for an existing speaker. `threshold` tells the speakers in `recordings` apart.
        """
        refused = _reject_wrong_format(recordings)
        plausible = {label: chunks for label, chunks in recordings.items() if label not in refused}
        result = self._validate_speakers(plausible, teaching, threshold)
        return ValidationResult(result.kept, result.notes, refused | result.refused)

    def find_rejection_reason(self, label: str, embedding: SpeakerEmbedding, teaching: bool = False) -> str | None:
        """Returns a message about `label` if `embedding` does not match the speaker's stored speech, or else None."""
        if self._speaker.ignored or not self._references:
            return None
        tolerance = np.interp(embedding.speech_s, TEACHING_DURATIONS_S, TEACHING_TOLERANCES) * teaching
        margin = linking.compute_best_margin(embedding, self._references, SAME_SPEAKER_THRESHOLD)
        return None if margin >= -tolerance else self._format_mismatch(label)

    @cached_property
    def _references(self) -> list[SpeakerEmbedding]:
        """The embedding of all the speaker's stored speech, and of each cluster in it that is long enough to enroll."""
        excerpts = map(linking.find_pcm_speech, select_excerpts(self._speaker, MAX_REFERENCE_S))
        if not (stored := [embedding for chunks in excerpts if (embedding := linking.embed_chunks(chunks))]):
            return []
        clusters = linking.cluster_embeddings(stored, SAME_SPEAKER_THRESHOLD)
        centroids = [pool_embeddings([stored[index] for index in indices]) for indices in clusters]
        return [pool_embeddings(stored), *(centroid for centroid in centroids if centroid.speech_s >= MIN_ENROLLMENT_S)]

    def _validate_speakers(
        self, recordings: ChunksByLabel, teaching: bool, threshold: SimilarityThreshold
    ) -> ValidationResult:
        """Rejects a repeated phrase, and keeps only the speech of the dominant or the existing speaker."""
        if self._speaker.ignored or not recordings:
            return ValidationResult(recordings)
        may_repeat = teaching and self._references  # a frequent command is worth teaching
        if not may_repeat and (refused := _reject_repetition(recordings)):
            return ValidationResult({}, [], refused)
        speakers = _diarize_recordings(recordings, threshold)
        is_new = not self._references
        result = _keep_dominant(recordings, speakers) if is_new else self._keep_matches(recordings, speakers, teaching)
        if not may_repeat and (result.notes or result.refused) and (refused := _reject_repetition(result.kept)):
            return ValidationResult({}, result.notes, result.refused | refused)
        return result

    def _keep_matches(self, recordings: ChunksByLabel, speakers: list[_Identity], teaching: bool) -> ValidationResult:
        """Keeps the speech of those `speakers` who match the existing speaker."""
        matching, reasons = [], dict[str, str]()
        for speaker in speakers:
            if reason := self._verify_identity(recordings, speaker, teaching):
                reasons = dict.fromkeys(speaker.clusters, reason) | reasons
            else:
                matching.append(speaker)
        return _keep_speech(recordings, matching, reasons)

    def _verify_identity(self, recordings: ChunksByLabel, speaker: _Identity, teaching: bool) -> str | None:
        """Returns a rejection reason if `speaker` is not the existing speaker, or else None.

        The gallery can identify another enrolled speaker. A conclusive score from a pretrained encoder is final.
        """
        gallery, subject, clusters = self._gallery, _format_labels(list(speaker.clusters)), speaker.clusters.items()
        chunks = [chunk for label, cluster in clusters for chunk in select_cluster_chunks(recordings[label], cluster)]
        if chunks and gallery and (index := gallery.find_index(self._speaker.name)) is not None:
            evidence = score_clip(chunks[:MAX_SEGMENT_CHUNKS], gallery)
            identified, log_odds = identify_speaker(evidence).speaker, compute_target_log_odds(evidence, index) or 0
            if identified and gallery.find_index(identified) != index and log_odds <= ACCEPT_LOG_ODDS:
                text = f"{self._format_mismatch(subject)}, but like {identified}"
                return Message(text, "sounds_like_other", label=subject, name=self._speaker.name, other=identified)
            if gallery.scorer.has_pretrained_encoder and not REJECT_LOG_ODDS <= log_odds <= ACCEPT_LOG_ODDS:
                return self._format_mismatch(subject) if log_odds < 0 else None
        return self.find_rejection_reason(subject, speaker.embedding, teaching)

    def _format_mismatch(self, subject: str) -> str:
        name = self._speaker.name
        return Message(f"{subject} does not sound like {name}", "voice_mismatch", label=subject, name=name)


def find_similar_speaker_warnings(gallery: Gallery, name: str, recordings: Sequence[Sequence[Chunk]]) -> list[str]:
    """Returns a warning for each speaker in `gallery`, except `name`, whose threshold `recordings` reach."""
    evidence = score_clip(list(chain(*recordings))[: 2 * MAX_SEGMENT_CHUNKS], gallery)
    is_similar = (evidence.scores >= evidence.get_thresholds()) & gallery.thresholds.calibrated
    others = [gallery.names[index] for index in np.flatnonzero(is_similar) if index != gallery.find_index(name)]
    template = "this voice sounds like {}, who is already enrolled; neither may be named"
    return [Message(template.format(other), "similar_speaker", other=other) for other in others]


def find_quality_warnings(recordings: Sequence[Sequence[Chunk]]) -> list[str]:
    """Returns at most one warning about the signal quality of `recordings`."""
    advice = get_recording_advice(list(chain(*recordings)))
    return [Message(f"the speech is {advice}", advice.code)] if advice else []
