"""Import of an exported archive. Every speaker is validated first, and then all are stored in one atomic change."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from edged.diarization.linking import find_pcm_speech
from edged.enrollment.matching import Matches, SpeakerMatcher
from edged.enrollment.service import find_rejection_reasons
from edged.errors import EdgedError, RefusedError
from edged.messages import Message, join_messages
from edged.store import records
from edged.store.archive import read_archive
from edged.store.names import get_speaker_key
from edged.store.records import Origin, Speaker, merge_recordings, require_within_limit
from edged.store.store import Store

MAX_REPORTED_REASONS = 5


def _drop_samples(speaker: Speaker) -> Speaker:
    """Keeps only the lengths. An archive without recording ids is read whole, and may be larger than the memory."""
    zero = np.int16(0)
    recordings = [replace(item, samples=np.broadcast_to(zero, len(item.samples))) for item in speaker.recordings]
    return replace(speaker, recordings=recordings)


class _Import:
    """One import of `file` into `store`. It holds the audio of one speaker at a time."""

    def __init__(self, store: Store, file: IO[bytes], label: str, overwrite: bool, force: bool) -> None:
        self._store, self._file, self._label, self._overwrite, self._force = store, file, label, overwrite, force
        self._imported = list(map(_drop_samples, self._read_speakers(load_samples=False)))
        self._matches, self._stored_ids = self._match_speakers()
        self.existed_by_name: dict[str, bool] = {}

    def validate_speakers(self) -> None:
        """Raises `RefusedError` for speech in the wrong voice, and `EdgedError` for what `force` cannot override."""
        reasons: list[str] = []
        for speaker in self._read_speakers():
            label = Message(f"the imported {speaker.name}", "imported_speaker", name=speaker.name)
            match = self._matches[get_speaker_key(speaker.name)]
            has_speech = (True for recording in speaker.recordings for _ in find_pcm_speech(recording.samples))
            if match and match.recordings and self._overwrite and not any(has_speech):
                raise EdgedError(f"nothing was imported: {label} has no speech, and would replace {match.name}")
            if not self._force and len(reasons) < MAX_REPORTED_REASONS:
                target = self._load_target(speaker)
                # Only a voice that is ignored on both sides may be many voices, and so goes unchecked.
                target = replace(target, ignored=target.ignored and speaker.ignored)
                reasons += find_rejection_reasons(target, speaker.recordings, label)
        if reasons:
            summary = Message("nothing was imported", "nothing_imported")
            raise RefusedError(join_messages([summary, join_messages(reasons[:MAX_REPORTED_REASONS])], ": "))

    def get_changes(self) -> tuple[Iterator[Speaker], Collection[str]]:
        """Returns the speakers to save and the keys to delete, for `Store.apply_changes`."""
        if self._match_speakers()[0] != self._matches:
            raise EdgedError("nothing was imported: the speakers changed meanwhile; try again")
        replaced = [get_speaker_key(match.name) for match in self._matches.values() if match and self._overwrite]
        return self._merge_speakers(), replaced

    def _read_speakers(self, load_samples: bool = True) -> Iterator[Speaker]:
        """Skips a speaker who is listed twice, and clears an id that two speakers share."""
        recording_ids_by_key, seen_ids = dict[str, list[str]](), set[str]()
        for speaker in read_archive(self._file, self._label, load_samples):
            key, recording_ids = get_speaker_key(speaker.name), [recording.id for recording in speaker.recordings]
            if key not in recording_ids_by_key:
                yield replace(speaker, id="") if speaker.id in seen_ids else speaker
            if recording_ids_by_key.setdefault(key, recording_ids) != recording_ids:
                raise EdgedError(f"{self._label} holds two speakers named {speaker.name}")
            seen_ids.add(speaker.id)

    def _match_speakers(self) -> tuple[Matches, set[str]]:
        """Also returns the ids of the stored speakers."""
        stored = []
        for key in self._store.list_file_versions():
            with suppress(EdgedError):  # a damaged speaker can be replaced by name
                stored.append(_drop_samples(self._store.load_by_key(key, load_samples=False)))
        matches = SpeakerMatcher(stored, self._force).match_speakers(self._imported, self._overwrite)
        return matches, {speaker.id for speaker in stored}

    def _load_target(self, speaker: Speaker) -> Speaker:
        """Returns the stored speaker whom `speaker` joins, or else `speaker` with an id and no recordings."""
        match = self._matches[get_speaker_key(speaker.name)]
        if not self._overwrite and self._store.has_speaker(name := (match or speaker).name):
            return self._store.load_speaker(name)
        derived_id = records.derive_speaker_id(speaker)
        is_taken = derived_id in self._stored_ids or any(other.id == derived_id for other in self._imported)
        new_id = records.generate_speaker_id() if is_taken else derived_id
        return replace(speaker, recordings=[], voiceprint=None, id=speaker.id or (match.id if match else new_id))

    def _merge_speakers(self) -> Iterator[Speaker]:
        origin = Origin.now("import", os.path.basename(self._label))
        join_counts = Counter(match.id for match in self._matches.values() if match)
        kept_ids = self._stored_ids - (join_counts.keys() if self._overwrite else set())
        partly_merged: dict[str, Speaker] = {}  # those whom several imported speakers join, by id
        for speaker in self._read_speakers():
            target = self._load_target(speaker)
            recordings = [item if item.origin.how else replace(item, origin=origin) for item in speaker.recordings]
            merged = merge_recordings(partly_merged.get(target.id, target), replace(speaker, recordings=recordings))
            # A speaker who stays enrolled must not be taken for a part of this one.
            merged = replace(merged, former_ids=tuple(id for id in merged.former_ids if id not in kept_ids))
            if join_counts[target.id] > 1:
                partly_merged[target.id] = merged
            self.existed_by_name[merged.name] = bool(self._matches[get_speaker_key(speaker.name)])
            if merged != target:
                yield require_within_limit(merged)


def import_archive(store: Store, path: Path, label: str, overwrite: bool, force: bool) -> dict[str, bool]:
    """Imports the archive at `path`, called `label` in messages. Returns, by stored name, whether each existed.

    `overwrite` replaces a matching speaker, name and settings included. Otherwise only recordings are added to them.
    `force` skips the validation of the speech.
    """
    try:
        file = path.open("rb")
    except OSError as error:
        raise EdgedError(f"{label}: {error.strerror}") from error
    with file:
        job = _Import(store, file, label, overwrite, force)
        job.validate_speakers()
        store.apply_changes(job.get_changes)
    return job.existed_by_name
