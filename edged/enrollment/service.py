"""Enrollment of new speech, and validation of stored recordings that are imported or moved to another speaker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from edged.backend.hazards import describe_hazard, find_hazards
from edged.diarization.linking import SimilarityThreshold, embed_chunks, find_pcm_speech
from edged.enrollment import speech, validation
from edged.enrollment.inputs import LoadedSpeech
from edged.enrollment.validation import EnrollmentValidator, ValidationResult
from edged.errors import EdgedError, RefusedError
from edged.features.levels import count_speech_seconds
from edged.messages import Message, join_messages
from edged.scoring.gallery import Gallery
from edged.store.names import validate_new_name
from edged.store.records import Enrolled, Origin, Recording, Speaker, require_audio, select_excerpts
from edged.store.store import Store

# Stored recordings cannot be trimmed, and one rejection stops a whole import, so their validation is lenient.
LENIENT_THRESHOLD, MIN_KEPT_FRACTION = SimilarityThreshold(0.68, 5.0), 0.8
MAX_VALIDATED_S = 60


@dataclass(frozen=True, slots=True)
class EnrollmentRequest:
    """The options for enrolling the speaker `name`. `ignore` marks them as ignored, and `force` skips validation."""

    name: str
    ignore: bool
    force: bool
    origin: Callable[[str], Origin]  # maps a recording's label to its origin
    teaching: bool = False  # if set, one short command is enough, and old speech is evicted to make space for it


def load_or_create_speaker(store: Store, name: str, ignored: bool = False) -> Speaker:
    """Returns the stored speaker `name`, who must have audio, or else a new, unsaved one with `ignored`."""
    if store.has_speaker(name):
        return require_audio(store.load_speaker(name))
    return Speaker(validate_new_name(name), ignored, [])


def enroll_speech(store: Store, loaded: LoadedSpeech, request: EnrollmentRequest, gallery: Gallery | None) -> Enrolled:
    """Validates the speech in `loaded`, stores what passes, and returns the speaker with all notes and warnings.

    Raises `EdgedError` if there is too little speech, and `RefusedError` if too little passes. If `gallery` is None,
    the speech is not compared with the other speakers.
    """
    speaker, teaching = load_or_create_speaker(store, request.name, request.ignore), request.teaching
    min_added_s = speech.MIN_TAUGHT_S if teaching else speech.MIN_ADDED_S
    # An ignored source such as a television has many speakers, so any amount of it can start an enrollment.
    min_s = min_added_s if speaker.recordings or (speaker.ignored and teaching) else speech.MIN_ENROLLMENT_S
    if shortage := speech.describe_shortage(speaker.name, loaded.recordings.values(), min_s):
        raise EdgedError(join_messages([*loaded.errors, *loaded.notes, shortage]))

    stored_ids, inputs = {recording.id for recording in speaker.recordings}, loaded.recordings.items()
    new = {label: chunks for label, chunks in inputs if speech.create_recording(chunks).id not in stored_ids}
    result = ValidationResult(new)
    if not request.force:
        result = EnrollmentValidator(speaker, gallery).validate_recordings(new, teaching)
    errors, kept = (*loaded.errors, *dict.fromkeys(result.refused.values())), list(result.kept.values())
    if new and not kept:
        raise RefusedError(join_messages(errors))
    if not speaker.recordings and (shortage := speech.describe_shortage(speaker.name, kept, min_s)):
        raise RefusedError(join_messages([*errors, *result.notes, shortage]))

    added = {label: speech.create_recording(chunks, request.origin(label)) for label, chunks in result.kept.items()}
    speaker = replace(speaker, recordings=[])  # frees up to 19 MB, which the store is about to load again
    updated, evictions = store.add_recordings(Speaker(speaker.name, request.ignore, list(added.values())), teaching)
    warnings = validation.find_quality_warnings(kept) if kept and not teaching else []
    warnings += [] if updated.ignored else [describe_hazard(speaker.name, hazard) for hazard in find_hazards(kept)]
    warnings += validation.find_similar_speaker_warnings(gallery, speaker.name, kept) if kept and gallery else []
    return Enrolled.from_speaker(
        updated,
        errors=errors,
        notes=(*loaded.notes, *result.notes, *evictions),
        warnings=tuple(warnings),
        added={label: recording.id for label, recording in added.items() if recording.id not in stored_ids},
        left_out=tuple(result.notes),
        refused=tuple(result.refused),
    )


def find_rejection_reasons(speaker: Speaker, recordings: Sequence[Recording], label: str) -> list[str]:
    """Returns why the stored `recordings`, called `label` in messages, must not be added to `speaker`; [] if they may.

    They are accepted or rejected together. If all have an origin, they were validated or forced before, so only their
    pooled embedding is compared with `speaker`.
    """
    if speaker.ignored:
        return []
    stored_ids, validator = {recording.id for recording in speaker.recordings}, EnrollmentValidator(speaker)
    addition = replace(speaker, recordings=[recording for recording in recordings if recording.id not in stored_ids])
    if all(recording.origin.how for recording in addition.recordings):
        excerpts = select_excerpts(addition, MAX_VALIDATED_S) if speaker.recordings else []
        embedding = embed_chunks(chunk for samples in excerpts for chunk in find_pcm_speech(samples))
        return [reason] if embedding and (reason := validator.find_rejection_reason(label, embedding)) else []
    clips = [chunks for pcm in select_excerpts(addition, MAX_VALIDATED_S) if (chunks := list(find_pcm_speech(pcm)))]
    labeled = {
        Message(f"part {number} of {label}", "part", whole=label, number=number) if len(clips) > 1 else label: clip
        for number, clip in enumerate(clips, 1)
    }
    result = validator.validate_recordings(labeled, threshold=LENIENT_THRESHOLD)
    kept_s, total_s = sum(map(count_speech_seconds, result.kept.values())), sum(map(count_speech_seconds, clips))
    if result.refused or kept_s >= MIN_KEPT_FRACTION * total_s:
        return list(dict.fromkeys(result.refused.values()))
    other_s = round(total_s - kept_s)
    return [Message(f"{label} has {other_s} s in another voice", "has_other_voice", label=label, seconds=other_s)]
