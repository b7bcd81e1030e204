"""Speaker and recording records, and the functions that merge, evict and excerpt a speaker's recordings."""

import hashlib
import os
from collections.abc import Collection
from dataclasses import astuple, dataclass, field, replace
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, Self

import numpy as np

from edged.audio import RATE_HZ
from edged.audio.pcm import PcmArray
from edged.errors import EdgedError
from edged.messages import Message
from edged.store.names import normalize_name

MAX_SPEECH_S, MAX_STRICTNESS = 600, 20.0  # per speaker
SPEAKER_ID_BYTES = 16
MAX_VOICEPRINT_BYTES = 64 << 10
MIN_TRUNCATED_S = 10  # eviction truncates no recording below this duration
MIN_EXCERPT_S, LONG_RECORDING_S = 3.0, 10.0
PRIORITY_LONGEST, PRIORITY_NEWEST = 4, 6  # counts of the recordings that `select_excerpts` selects first


def compute_recording_id(samples: PcmArray) -> str:
    """Returns the first 10 hex digits of the SHA-256 of int16 `samples`."""
    return hashlib.sha256(np.ascontiguousarray(samples).data).hexdigest()[:10]


@dataclass(frozen=True, slots=True)
class Origin:
    """A recording's provenance. The field names are manifest keys; version 0.1.0 stored none of them."""

    added: str | None = None  # UTC timestamp, in ISO 8601
    how: str | None = None  # enrollment method: file, samples, microphone, mqtt, upload, taught or import
    source: str | None = None  # file name or node name

    @classmethod
    def now(cls, how: str, source: str | None = None) -> Origin:
        """Returns an origin with the current time as `added`."""
        return cls(datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), how, source)


@dataclass(frozen=True, slots=True)
class Recording:
    """One enrollment recording. Equality ignores `samples`."""

    id: str  # digest of the samples before any truncation, so that the same speech is never stored twice
    samples: PcmArray = field(repr=False, compare=False)  # (samples,) int16 at 16 kHz, speech only
    origin: Origin

    @classmethod
    def from_samples(cls, samples: PcmArray, origin: Origin | None = None) -> Recording:
        """Returns a recording whose id is computed from `samples`."""
        return cls(compute_recording_id(samples), samples, origin or Origin())

    @property
    def speech_s(self) -> float:
        return len(self.samples) / RATE_HZ


@dataclass(frozen=True, slots=True)
class StoredVoiceprint:
    """What an imported profile has in place of recordings. Only the model with `fingerprint` can score it."""

    model: str  # its name, for messages
    fingerprint: str
    speech_s: float  # of the recordings that it was trained from
    data: bytes = field(repr=False)  # in the format of the cache


@dataclass(frozen=True, slots=True)
class Speaker:
    """A stored speaker, with either `recordings` or a `voiceprint`. An `ignored` one is scored but never named."""

    name: str
    ignored: bool
    recordings: list[Recording]  # oldest first
    strictness: float = 0  # added to this speaker's threshold
    id: str = ""  # survives renames and exports. Empty until stored, and in an export from before ids.
    former_ids: tuple[str, ...] = ()  # of the speakers who were merged into this one
    voiceprint: StoredVoiceprint | None = None

    @property
    def speech_s(self) -> float:
        if self.voiceprint:
            return self.voiceprint.speech_s
        return sum(len(recording.samples) for recording in self.recordings) / RATE_HZ

    def get_recording(self, recording_id: str) -> Recording:
        """Returns the recording with `recording_id`, ignoring case and outer spaces, or raises `EdgedError`."""
        for recording in self.recordings:
            if recording.id == recording_id.strip().lower():
                return recording
        text = f"{self.name} has no recording {recording_id!r}; `edged speakers recordings` lists them"
        raise EdgedError(Message(text, "no_such_recording", name=self.name))

    def without_recordings(self, ids: Collection[str]) -> Speaker:
        """Returns a copy that lacks the recordings in `ids`."""
        return replace(self, recordings=[recording for recording in self.recordings if recording.id not in ids])


def require_audio(speaker: Speaker) -> Speaker:
    """Returns `speaker`, or raises `EdgedError` if they have only a voiceprint, which cannot be trained further."""
    if speaker.voiceprint:
        cause = f"{speaker.name} is an imported profile with no audio, so speech cannot be added, moved or removed"
        text = f"{cause}; remove {speaker.name}, and enroll them from audio"
        raise EdgedError(Message(text, "profile_only", name=speaker.name))
    return speaker


def generate_speaker_id() -> str:
    """Returns a random id for a new speaker."""
    return os.urandom(SPEAKER_ID_BYTES).hex()


def derive_speaker_id(speaker: Speaker) -> str:
    """Returns the id of a speaker who was stored without one. It is the same for every copy of that speaker."""
    identity = f"{normalize_name(speaker.name)}\n{speaker.recordings[0].id if speaker.recordings else ''}"
    return hashlib.sha256(identity.encode()).digest()[:SPEAKER_ID_BYTES].hex()


def merge_recordings(speaker: Speaker, addition: Speaker) -> Speaker:
    """Returns `speaker` plus the recordings of `addition` with new ids. The result may exceed `MAX_SPEECH_S`.

    If `addition` has an id of its own, that becomes one of the result's `former_ids`. A speaker without audio
    merges only with their own copy, or into an empty speaker; otherwise it raises `EdgedError`.
    """
    if speaker.voiceprint != addition.voiceprint and require_audio(speaker).recordings:
        require_audio(addition)
    recordings = {recording.id: recording for recording in speaker.recordings}
    for recording in addition.recordings:
        recordings.setdefault(recording.id, recording)
    oldest_first = sorted(recordings.values(), key=lambda recording: recording.origin.added or "")
    former_ids = {*speaker.former_ids, addition.id, *addition.former_ids} - {"", speaker.id}
    return replace(
        speaker, recordings=oldest_first, former_ids=tuple(sorted(former_ids)), voiceprint=addition.voiceprint
    )


def require_within_limit(speaker: Speaker) -> Speaker:
    """Returns `speaker`, or raises `EdgedError` if their speech exceeds `MAX_SPEECH_S`."""
    if (excess_s := speaker.speech_s - MAX_SPEECH_S) > 0:
        advice = f"remove {max(1, excess_s):.0f} s with `edged speakers remove NAME --recording ID`"
        text = f"{speaker.name} would have over {MAX_SPEECH_S} s of speech. To make room, {advice}"
        raise EdgedError(Message(text, "over_limit", name=speaker.name, limit=MAX_SPEECH_S, excess=max(1, excess_s)))
    return speaker


def evict_to_limit(speaker: Speaker, protected_ids: Collection[str]) -> tuple[Speaker, list[str]]:
    """Returns `speaker` reduced to `MAX_SPEECH_S`, and a note per eviction. Recordings in `protected_ids` stay whole.

    The end of the longest recording is the most redundant speech, so it is evicted first; then the oldest taught clips.
    """
    notes: list[str] = []
    while (excess_samples := round((speaker.speech_s - MAX_SPEECH_S) * RATE_HZ)) > 0:
        candidates = speaker.without_recordings(protected_ids).recordings or require_within_limit(speaker).recordings
        longest = max(candidates, key=attrgetter("speech_s"))
        if longest.speech_s - excess_samples / RATE_HZ >= MIN_TRUNCATED_S:
            truncated = replace(longest, samples=longest.samples[:-excess_samples])
            speaker = replace(speaker, recordings=[truncated if old is longest else old for old in speaker.recordings])
            evicted = f"the last {excess_samples / RATE_HZ:.1f} s of their longest recording, {longest.id},"
        else:
            oldest = min(candidates, key=lambda recording: recording.origin.how != "taught")
            speaker, evicted = speaker.without_recordings([oldest.id]), f"an old recording, {oldest.id},"
        text = f"{speaker.name} is at the limit of {MAX_SPEECH_S} s, so {evicted} made room"
        notes.append(Message(text, "evicted", name=speaker.name, limit=MAX_SPEECH_S))
    return speaker, notes


def select_excerpts(speaker: Speaker, max_s: float) -> list[PcmArray]:
    """Returns int16 prefixes of `speaker`'s recordings, oldest first, that total at most `max_s` seconds.

    Each gets an equal duration, or its full length. If that would be too short, only the longest, the newest and a
    sample of the other recordings are selected. The sample is ordered by id, so adding a recording barely changes it.
    """
    recordings = speaker.recordings
    if speaker.speech_s <= max_s:
        return [recording.samples for recording in recordings]
    by_duration = sorted(recordings, key=attrgetter("speech_s"), reverse=True)
    longest = [recording for recording in by_duration[:PRIORITY_LONGEST] if recording.speech_s >= LONG_RECORDING_S]
    selected, remaining_s = {}, max_s  # by id: the recording and its minimum excerpt length in samples
    for recording in (*longest, *recordings[: -PRIORITY_NEWEST - 1 : -1], *sorted(recordings, key=attrgetter("id"))):
        min_s = min(recording.speech_s, max_s / 2 / len(longest) if recording in longest else MIN_EXCERPT_S)
        if recording.id not in selected and min_s <= remaining_s:
            selected[recording.id], remaining_s = (recording, int(min_s * RATE_HZ)), remaining_s - min_s
    excerpts, unallocated = {}, int(max_s * RATE_HZ) - sum(min_length for _, min_length in selected.values())
    by_surplus = sorted(selected.values(), key=lambda pair: len(pair[0].samples) - pair[1])
    for index, (recording, min_length) in enumerate(by_surplus):
        excerpts[recording.id] = recording.samples[: min_length + unallocated // (len(selected) - index)]
        unallocated -= len(excerpts[recording.id]) - min_length
    return [excerpts[recording.id] for recording in recordings if recording.id in excerpts]


@dataclass(frozen=True, slots=True)
class Person:
    """A speaker's metadata, without audio. `recordings` is a count, and 0 for an imported profile."""

    name: str
    speech_s: float
    recordings: int
    ignored: bool
    strictness: float
    id: str

    @classmethod
    def from_speaker(cls, speaker: Speaker, **extra: Any) -> Self:
        """Returns the metadata of `speaker`. `extra` holds the fields that a subclass adds."""
        recording_count = len(speaker.recordings)
        return cls(
            speaker.name, speaker.speech_s, recording_count, speaker.ignored, speaker.strictness, speaker.id, **extra
        )


@dataclass(frozen=True, slots=True)
class Enrolled(Person):
    """The result of an enrollment: the speaker's metadata afterwards, and messages about the input recordings."""

    errors: tuple[str, ...] = ()  # one per recording that was unreadable or rejected
    notes: tuple[str, ...] = ()  # about speech that was unused or evicted
    warnings: tuple[str, ...] = ()  # about speech that was used
    added: dict[str, str] = field(default_factory=dict)  # the id of each new recording, by label
    left_out: tuple[str, ...] = ()  # the subset of `notes` about another speaker's speech
    refused: tuple[str, ...] = ()  # labels of the rejected recordings that `force` would accept

    @property
    def messages(self) -> tuple[str, ...]:
        """`errors`, `notes` and `warnings`, in that order."""
        return *self.errors, *self.notes, *self.warnings


@dataclass(frozen=True, slots=True)
class StoredRecording:
    """A recording's metadata, without audio. `added`, `how` and `source` are the fields of its `Origin`."""

    id: str
    speech_s: float
    added: str | None
    how: str | None
    source: str | None

    @classmethod
    def from_recording(cls, recording: Recording) -> Self:
        """Returns the metadata of `recording`, with `speech_s` rounded to 10 ms."""
        return cls(recording.id, round(recording.speech_s, 2), *astuple(recording.origin))
