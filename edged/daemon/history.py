"""The latest final decisions of every node, kept in memory so that users can review and correct them."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from edged.audio import RATE_HZ
from edged.audio.pcm import PcmArray, normalize_to_int16
from edged.daemon.bus import Envelope, Subscriber
from edged.daemon.events import Health, SpeakerList
from edged.daemon.node import Node
from edged.daemon.payloads import Payload, build_decision_payload
from edged.daemon.voice_numbers import number_clusters
from edged.errors import EdgedError
from edged.events import Decision, Mute, Transcribed
from edged.household import Household
from edged.messages import Message
from edged.store.records import Enrolled

if TYPE_CHECKING:
    from edged.diarization.linking import SpeakerEmbedding

MAX_DECISIONS = 200
MAX_AUDIO_S = 300  # 9 MiB
RETENTION_S = 3600
MAX_TRANSCRIPT_LENGTH = 120  # characters: enough to recall who said it


class _SpeakerRef(NamedTuple):
    id: str
    name: str  # as last looked up


@dataclass(slots=True)
class _Entry:
    """One decision of the history, with its audio and transcript if they are kept, and what was taught from it."""

    payload: Payload
    monotonic_time: float
    top_speaker: _SpeakerRef | None  # who scored highest, accepted or not
    runner_up: _SpeakerRef | None
    audio: PcmArray | None = field(repr=False)
    text: str | None = field(repr=False)  # kept as long as the audio
    taught_speaker: _SpeakerRef | None = None
    taught_recording: str | None = None  # the id of the recording that the audio became
    undo_recordings: tuple[str, ...] = ()  # that one, or all those that created its speaker
    embedding: SpeakerEmbedding | None = None  # computed when clusters are first listed
    voice_number: int | None = None  # assigned once, when it is first clustered
    audio_loss: Literal["muted", "evicted"] | None = None

    def drop_audio(self, cause: Literal["muted", "evicted"]) -> None:
        self.audio = self.text = self.embedding = None
        self.audio_loss = cause

    def forget_speaker(self, name: str) -> None:
        """Makes this an unknown utterance if its decision depended on speaker `name`, whose teaching was undone."""
        is_top = self.top_speaker and self.top_speaker.name == name
        if is_top or (self.payload["reason"] == "ambiguous" and self.runner_up and self.runner_up.name == name):
            reason = (
                "unknown" if self.payload["reason"] in ("match", "ambiguous", "ignored") else self.payload["reason"]
            )
            cleared = dict.fromkeys(("speaker", "closest", "confidence", "score", "threshold"))
            self.payload = self.payload | cleared | {"reason": reason, "undone": True}
            self.top_speaker = self.runner_up = None

    def to_payload(self, cluster: int | None) -> Payload:
        payload, top, runner_up, taught = self.payload.copy(), self.top_speaker, self.runner_up, self.taught_speaker
        payload |= {key: top.name for key in ("speaker", "closest") if top and payload[key]}
        payload["runner_up"] = runner_up and payload["runner_up"] | {"speaker": runner_up.name}
        payload |= {"audio": self.audio is not None, "audio_loss": self.audio_loss, "text": self.text}
        recordings = {"recording": self.taught_recording, "undo_recordings": self.undo_recordings}
        payload["taught"] = taught and {"speaker": taught.name} | recordings
        payload |= {"group": cluster and self.voice_number, "cluster": cluster}
        return payload | {"usable_s": self.embedding and round(self.embedding.speech_s, 2)}


class DecisionHistory(Subscriber):
    """Keeps the decisions of `nodes`, and teaches `household` from their audio. Thread-safe.

    Health reports drive expiry. `clock` returns monotonic seconds.
    """

    event_types = (Decision, Transcribed, Mute, SpeakerList, Health)

    def __init__(
        self, household: Household, nodes: Sequence[Node], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.revision = 0  # incremented at each change
        self._household, self._nodes, self._clock = household, nodes, clock
        self._entries: dict[str, _Entry] = {}  # by utterance id, oldest first
        self._lock, self._store_lock = threading.RLock(), threading.RLock()  # the second is held during disk I/O

    def accepts_event(self, event: object) -> bool:
        return event.final if isinstance(event, Decision) else super().accepts_event(event)

    def handle_event(self, envelope: Envelope) -> None:
        with self._lock:
            match envelope.event:
                case Decision(final=True) as decision:
                    self._add_decision(decision, build_decision_payload(decision, envelope.node, envelope.wall_time))
                case Mute(True):
                    self._drop_audio([envelope.node])
        if isinstance(envelope.event, SpeakerList | Health) and self._entries:
            with suppress(EdgedError):  # the store is unreadable, which health reports
                self._prune_entries()

    def list_decisions(self) -> list[Payload]:
        """Returns the decisions, oldest first.

        An unknown utterance has a `group`, the number of its voice, which never changes. Its `cluster` is the number
        that it would get now, which differs if later utterances have linked two voices.
        """
        self._prune_entries()
        with self._lock:
            entries = self._entries.copy()
        unknown = {utterance: entry for utterance, entry in entries.items() if _needs_label(entry)}
        clusters = _cluster_entries(unknown) if unknown else []
        with self._lock:
            numbers = {key: entry.voice_number for key, entry in self._entries.items() if entry.voice_number}
            cluster_numbers = number_clusters(clusters, numbers)
            for utterance, number in cluster_numbers.items():
                entries[utterance].voice_number = numbers.get(utterance, number)
            return [entry.to_payload(cluster_numbers.get(utterance)) for utterance, entry in entries.items()]

    def get_audio(self, utterance: str) -> PcmArray:
        """Returns the 16 kHz audio of the utterance with this id."""
        return self._find_entries([utterance])[1][utterance]

    def teach_utterances(
        self, name: str, utterances: Sequence[str], ignore: bool = False, force: bool = False
    ) -> Enrolled:
        """Enrolls `utterances` as `name`. One that was taught under another name is removed from that speaker."""
        with self._store_lock:
            entries, audio = self._find_entries(utterances)
            sources = {utterance: entry.payload["node"] for utterance, entry in entries.items()}
            result = self._household.teach(name, audio, ignore, force, sources=sources)
            earlier = {entries[utterance].taught_recording for utterance in result.added} - {None}
            self._remove_taught_recordings(earlier, except_name=result.name)
            is_new = result.recordings == len(result.added)
            for utterance, recording in result.added.items():
                entry = entries[utterance]
                entry.taught_speaker, entry.taught_recording = _SpeakerRef(result.id, result.name), recording
                entry.undo_recordings = tuple(result.added.values()) if is_new else (recording,)
            self.revision += 1
            return result

    def undo_teaching(self, recordings: Sequence[str]) -> None:
        """Removes the taught `recordings`, by id, from whoever has them now. Raises `EdgedError` if nobody does.

        It needs no entry, so it also works after a restart.
        """
        with self._store_lock:
            self._prune_entries()
            if not self._remove_taught_recordings(recordings):
                raise EdgedError(Message("nothing was undone: that was removed already", "nothing_to_undo"))

    def _remove_taught_recordings(self, recording_ids: Collection[str | None], except_name: str | None = None) -> int:
        """Returns how many were removed. Unlike after a removal, the utterances of a speaker left with none stay."""
        removed_count, store = 0, self._household.store
        for key in store.list_file_versions() if recording_ids else ():
            try:
                person, recordings = store.read_metadata(key)
            except EdgedError:  # a damaged speaker must not prevent undoing another
                continue
            if person.name == except_name or not (ids := [item.id for item in recordings if item.id in recording_ids]):
                continue
            remainder = self._household.remove_recordings(person.name, *ids)
            removed_count += len(ids)
            with self._lock:
                for entry in self._entries.values():
                    if entry.taught_recording in ids:
                        entry.taught_speaker = entry.taught_recording = None
                    if not remainder.recordings:
                        entry.forget_speaker(person.name)
                self.revision += 1
        return removed_count

    def _add_decision(self, decision: Decision, payload: Payload) -> None:
        audio = None if decision.audio is None or not len(decision.audio) else normalize_to_int16(decision.audio)
        text = (
            decision.text[:MAX_TRANSCRIPT_LENGTH] if isinstance(decision, Transcribed) and audio is not None else None
        )
        gallery, second = decision.evidence.gallery, decision.runner_up
        indices = decision.evidence.best_index if gallery.names else None, second and gallery.find_index(second[0])
        top, runner_up = (None if i is None else _SpeakerRef(gallery.speakers[i].id, gallery.names[i]) for i in indices)
        self._entries[decision.utterance] = _Entry(payload, self._clock(), top, runner_up, audio, text)
        if len(self._entries) > MAX_DECISIONS:
            del self._entries[next(iter(self._entries))]
        if audio is not None:
            # An ignored speaker's audio is the least likely to be needed, so it is evicted first.
            entries = sorted(self._entries.values(), key=lambda entry: entry.payload["reason"] != "ignored")
            excess = sum(len(entry.audio) for entry in entries if entry.audio is not None) - MAX_AUDIO_S * RATE_HZ
            for entry in entries:
                if excess > 0 and entry.audio is not None:
                    excess -= len(entry.audio)
                    entry.drop_audio("evicted")
        self.revision += 1

    def _drop_audio(self, nodes: Sequence[str]) -> None:
        for entry in self._entries.values():
            if entry.audio is not None and entry.payload["node"] in nodes:
                entry.drop_audio("muted")
                self.revision += 1

    def _prune_entries(self) -> None:
        """Updates names, and deletes expired entries and whatever may hold the voice of a removed speaker."""

        @cache
        def look_up(speaker: _SpeakerRef | None) -> _SpeakerRef | None:
            name = speaker and self._household.store.find_current_name(*speaker)
            return speaker._replace(name=name) if speaker and name else None

        with self._store_lock, self._lock:
            self._drop_audio([node.name for node in self._nodes if node.muted])
            for utterance, entry in list(self._entries.items()):
                before = entry.top_speaker, entry.runner_up, entry.taught_speaker
                tied = entry.runner_up if entry.payload["reason"] == "ambiguous" else None
                is_removed = any(ref and not look_up(ref) for ref in (entry.top_speaker, entry.taught_speaker, tied))
                if is_removed or self._clock() > entry.monotonic_time + RETENTION_S:
                    del self._entries[utterance]
                elif (after := tuple(map(look_up, before))) != before:
                    entry.top_speaker, entry.runner_up, entry.taught_speaker = after
                else:
                    continue
                self.revision += 1

    def _find_entries(self, utterances: Sequence[str]) -> tuple[dict[str, _Entry], dict[str, PcmArray]]:
        """Returns the entries and their audio, by utterance id. Raises `EdgedError` if any has none."""
        if not self._household.settings.review.keep_audio:
            text = "no audio is kept: set review.keep_audio = true and restart edged, then speak again"
            raise EdgedError(Message(text, "clip_gone"))
        self._prune_entries()
        entries, audio = {}, {}
        for utterance in utterances:
            if (entry := self._entries.get(utterance)) is None:
                text = f"{utterance!r} is not among the recent utterances; `edged recent` lists them"
                raise EdgedError(Message(text, "clip_gone"))
            if (samples := entry.audio) is None:
                text = f"the audio of {utterance} is no longer kept: it was muted, or newer speech came"
                raise EdgedError(Message(text, "clip_gone", label=utterance))
            entries[utterance], audio[utterance] = entry, samples
        return entries, audio


def _needs_label(entry: _Entry) -> bool:
    return entry.payload["reason"] == "unknown" and entry.audio is not None and not entry.taught_speaker


def _cluster_entries(entries: dict[str, _Entry]) -> list[list[str]]:
    """Returns the utterance ids in each speaker cluster. An utterance without speech is in none."""
    from edged.diarization import linking

    by_utterance = {}
    for utterance, entry in entries.items():
        audio, embedding = entry.audio, entry.embedding
        if audio is not None and embedding is None:
            embedding = entry.embedding = linking.embed_chunks(linking.find_pcm_speech(audio))
        if entry.audio is None:  # it was dropped meanwhile
            entry.embedding = None
        elif embedding:
            by_utterance[utterance] = embedding
    clusters = linking.cluster_embeddings(list(by_utterance.values()), linking.STRICT_SAME_SPEAKER_THRESHOLD)
    utterances = list(by_utterance)
    return [[utterances[index] for index in indices] for indices in clusters]
