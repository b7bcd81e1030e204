"""The rules of every change to the stored speakers, and to the data that is derived from them."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from edged.errors import EdgedError
from edged.messages import Message
from edged.store.adaptation import AdaptationStore
from edged.store.disk import CACHE_DIRECTORY_NAME, SPEAKERS_DIRECTORY_NAME, DiskStorage
from edged.store.names import clean_name, get_speaker_key, validate_new_name
from edged.store.records import (
    Person,
    Speaker,
    StoredRecording,
    derive_speaker_id,
    evict_to_limit,
    generate_speaker_id,
    merge_recordings,
    require_audio,
    require_within_limit,
)
from edged.store.storage import Storage

MTIME_RESOLUTION_NS = 50_000_000  # an upper bound on the granularity of file system timestamps

ErrorHandler = Callable[[EdgedError], object]


def _get_cache_path(*names: str) -> str:
    return "/".join((CACHE_DIRECTORY_NAME, *names))


class Store:
    """The speakers (the source of truth), a voiceprint cache, learned profiles and state files.

    `location` is the data directory, or another medium. A `key` parameter is `get_speaker_key(name)`. Reads create no
    files, and writes are atomic. An `OSError` is raised as an `EdgedError`.
    """

    def __init__(self, location: Path | Storage) -> None:
        self._storage = location if isinstance(location, Storage) else DiskStorage(location)
        self.directory = self._storage.directory
        self.speakers_directory = self.directory / SPEAKERS_DIRECTORY_NAME
        self.adaptation = AdaptationStore(self._storage, lambda id: bool(self.find_current_name(id, "")))
        self._ids: dict[str, tuple[str, str, tuple[str, ...]]] = {}  # by key: the file version, the name, and all ids

    def get_file_version(self, key: str) -> str:
        """Returns a string that changes whenever the speaker's archive does."""
        return self._storage.get_archive_version(key)

    def list_file_versions(self) -> dict[str, str]:
        """Returns the file version of every stored speaker, sorted by key."""
        return self._storage.list_archive_versions()

    def list_conflict_copies(self) -> list[Path]:
        """Returns the files in which Syncthing keeps the losing version of an archive that two machines changed."""
        return self._storage.list_conflict_copies()

    def find_current_name(self, speaker_id: str, last_name: str) -> str | None:
        """Returns the name of the speaker who has or has absorbed `speaker_id`, or None if they were removed.

        It is fast if they are still called `last_name`.
        """

        def match_key(key: str) -> str | None:
            with suppress(EdgedError):  # the archive is missing or damaged
                if (version := self.get_file_version(key)) != self._ids.get(key, [None])[0]:
                    speaker = self.load_by_key(key, load_samples=False)
                    self._ids[key] = version, speaker.name, (speaker.id, *speaker.former_ids)
                return self._ids[key][1] if speaker_id in self._ids[key][2] else None
            return None

        name = match_key(get_speaker_key(last_name))
        return name or next(filter(None, map(match_key, self.list_file_versions())), None)

    def get_modification_times(self) -> tuple[int, ...]:
        """Returns the mtimes, in ns, of the speakers, calibration and resets. Cheap enough to call per audio chunk."""
        return self._storage.get_modification_times()

    def has_key(self, key: str) -> bool:
        """Returns whether an archive exists for `key`."""
        return self._storage.has_archive(key)

    def has_speaker(self, name: str) -> bool:
        """Returns whether `name` is enrolled."""
        return self.has_key(get_speaker_key(name))

    def require_speaker(self, name: str) -> None:
        """Raises `EdgedError` unless `name` is enrolled."""
        if not self.has_speaker(name):
            text = f"{name!r} is not enrolled; `edged speakers list` shows who is"
            raise EdgedError(Message(text, "not_enrolled", name=name))

    def load_by_key(self, key: str, load_samples: bool = True) -> Speaker:
        """Returns the speaker stored under `key`. `load_samples` is passed to `read_archive`.

        An archive without an id gets a derived one, which its next write stores. So there is no migration to interrupt.
        """
        speaker = self._storage.load_archive(key, load_samples)
        return replace(speaker, id=speaker.id or derive_speaker_id(speaker))

    def load_speaker(self, name: str) -> Speaker:
        """Returns the enrolled speaker `name`, with audio."""
        self.require_speaker(name)
        return self.load_by_key(get_speaker_key(name))

    def load_speakers(self, on_damage: ErrorHandler | None = None) -> Iterator[Speaker]:
        """Yields every speaker, with audio. With `on_damage`, an unreadable one is reported to it and skipped."""
        for key in self.list_file_versions():
            try:
                yield self.load_by_key(key)
            except EdgedError as error:
                if on_damage is None:
                    raise
                on_damage(error)

    def read_metadata(self, key: str) -> tuple[Person, list[StoredRecording]]:
        """Returns the metadata of a speaker and their recordings. It is fast because it skips the audio."""
        speaker = self.load_by_key(key, load_samples=False)
        return Person.from_speaker(speaker), list(map(StoredRecording.from_recording, speaker.recordings))

    def add_recordings(self, addition: Speaker, evict: bool = False) -> tuple[Speaker, list[str]]:
        """Merges `addition` into the speaker of that name, new or enrolled. Returns the result and eviction notes.

        `addition.ignored` marks them as ignored. Exceeding `MAX_SPEECH_S` evicts older speech if `evict` is true, and
        otherwise raises `EdgedError`.
        """
        with self._storage.lock_for_writing():
            stored = self._load_or_create(addition.name)
            speaker = replace(merge_recordings(stored, addition), ignored=stored.ignored or addition.ignored)
            added_ids = [recording.id for recording in addition.recordings]
            speaker, notes = evict_to_limit(speaker, added_ids) if evict else (require_within_limit(speaker), [])
            if speaker != stored:
                self._storage.save_archive(speaker)
        return speaker, notes

    def apply_changes(self, get_changes: Callable[[], tuple[Iterable[Speaker], Collection[str]]]) -> None:
        """Saves and deletes several speakers atomically.

        `get_changes` runs under the write lock, and returns the speakers to save and the keys to delete or replace.
        """
        with self._storage.lock_for_writing():
            saved, deleted_keys = get_changes()
            speaker_ids = self._read_speaker_ids(deleted_keys)
            self._commit_changes(saved, deleted_keys)
            self.adaptation.reset_speakers(speaker_ids)

    def update_speaker(self, name: str, **changes: Any) -> Speaker:
        """Sets the `Speaker` fields in `changes` on the speaker `name`, and returns the result."""
        self.require_speaker(name)
        with self._storage.lock_for_writing():
            self._storage.save_archive(speaker := replace(self.load_speaker(name), **changes))
        return speaker

    def remove_recordings(self, name: str, ids: Collection[str], target_name: str | None = None) -> Speaker:
        """Deletes the recordings `ids` of `name`, or moves them to `target_name`.

        Returns the speaker with the remaining recordings. If none remain, the speaker is deleted too.
        """
        self.require_speaker(name)
        with self._storage.lock_for_writing():
            speaker, key = require_audio(self.load_speaker(name)), get_speaker_key(name)
            if not (removed := list(map(speaker.get_recording, ids))):
                return speaker
            remainder = speaker.without_recordings([recording.id for recording in removed])
            if target_name is not None:
                addition = Speaker(target_name, False, removed) if remainder.recordings else speaker
                target = require_within_limit(merge_recordings(self._load_or_create(target_name), addition))
                speaker_ids = self._read_speaker_ids([key, get_speaker_key(target_name)])
                self._commit_changes([target, remainder] if remainder.recordings else [target], [key])
                self.adaptation.reset_speakers(speaker_ids)
            elif remainder.recordings:
                self._clear_cache(key)
                self._storage.save_archive(remainder)
                self.adaptation.reset_speakers({speaker.id})
            else:
                self._delete_speaker(key)
        return remainder

    def rename_speaker(self, old_name: str, new_name: str) -> None:
        """Renames `old_name` to `new_name`, which must not belong to another speaker."""
        new_name, old_key = clean_name(new_name), get_speaker_key(old_name)
        with self._storage.lock_for_writing():
            speaker, new_key = replace(self.load_speaker(old_name), name=new_name), get_speaker_key(new_name)
            if new_key == old_key:
                self._storage.save_archive(speaker)
                return
            if self.has_key(new_key):
                text = f"{new_name} is already enrolled; `edged speakers merge` makes the two one"
                raise EdgedError(Message(text, "name_taken", name=new_name))
            validate_new_name(new_name)
            with suppress(EdgedError):  # the voiceprints stay valid, which spares training them again
                for name in self._storage.list_directory(_get_cache_path(old_key)):
                    self._storage.write_file(_get_cache_path(new_key, name), self.read_cache(old_key, name), False)
            self._commit_changes([speaker], [old_key])

    def remove_speaker(self, name: str) -> None:
        """Deletes the archive, the cache and the profiles of the speaker `name`."""
        self.require_speaker(name)
        with self._storage.lock_for_writing():
            self._delete_speaker(get_speaker_key(name))

    def read_cache(self, key: str, fingerprint: str) -> bytes:
        """Returns the speaker's cache entry for the model `fingerprint`, or `b""` if it is missing or unreadable."""
        with suppress(EdgedError):
            return self._storage.read_file(_get_cache_path(key, fingerprint)) or b""
        return b""

    def write_cache(self, key: str, fingerprint: str, data: bytes) -> None:
        """Stores `data` as the speaker's cache entry for the model `fingerprint`."""
        with self._storage.lock_for_writing():
            if self.has_key(key):  # the speaker may have been removed during training
                self._storage.write_file(_get_cache_path(key, fingerprint), data, durable=False)

    def reset_profiles(self, name: str | None = None) -> None:
        """Deletes the profiles of the speaker `name`, or of everyone, and makes every running daemon drop them too."""
        if name is not None:
            self.require_speaker(name)
        with self._storage.lock_for_writing():
            keys = self.list_file_versions() if name is None else [get_speaker_key(name)]
            self.adaptation.reset_speakers(self._read_speaker_ids(keys))
            self._delete_derived_data(kept_keys=self.list_file_versions())

    def discard_derived_data(self, key: str, reset_ids: Collection[str]) -> None:
        """Call when another machine has removed a recording from the archive of `key`, or replaced its speaker.

        It deletes the caches of `key`, and the profiles of `reset_ids` and of anyone who is no longer stored.
        """
        with self._storage.lock_for_writing():
            self._clear_cache(key)
            self.adaptation.reset_speakers(reset_ids)
            self._delete_derived_data(kept_keys=self.list_file_versions())

    def delete_orphaned_data(self, known_keys: Collection[str]) -> None:
        """Deletes the caches and the profiles of speakers who were removed on another machine.

        It returns at once if every cache belongs to one of `known_keys`.
        """
        if any(key not in known_keys for key in self._storage.list_directory(_get_cache_path())):
            with self._storage.lock_for_writing():
                self._delete_derived_data(kept_keys=self.list_file_versions())

    def read_state(self, name: str) -> dict[str, Any]:
        """Returns the object in `<name>.json`, or `{}` if the file does not exist. State is never replicated."""
        return self._storage.read_json(name)

    def write_state(self, name: str, state: dict[str, Any]) -> None:
        """Replaces `<name>.json` with `state`."""
        with self._storage.lock_for_writing():
            self._storage.write_json(name, state)

    def update_state(self, name: str, update: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        """Replaces the object in `<name>.json` with what `update` returns for it, under the write lock."""
        with self._storage.lock_for_writing():
            self._storage.write_json(name, update(self.read_state(name)))

    def has_flag(self, name: str) -> bool:
        """Returns whether the flag file `name` exists."""
        return self._storage.has_file(name)

    def set_flag(self, name: str, instead_of: str | None = None) -> None:
        """Renames the empty flag file `instead_of` to `name`, which works on a full disk, or else creates `name`."""
        self._storage.create_flag(name, instead_of)

    def create_directories(self) -> None:
        """Creates the store's missing directories, with mode 0700."""
        self._storage.initialize()

    def _load_or_create(self, name: str) -> Speaker:
        """Returns the stored speaker `name`, or else a new one with no recordings."""
        if self.has_speaker(name):
            return self.load_speaker(name)
        return Speaker(validate_new_name(name), False, [], id=generate_speaker_id())

    def _read_speaker_ids(self, keys: Iterable[str]) -> set[str]:
        """Skips a key whose archive is missing or damaged."""
        speaker_ids = set()
        for key in keys:
            with suppress(EdgedError):
                speaker_ids.add(self.load_by_key(key, load_samples=False).id)
        return speaker_ids

    def _commit_changes(self, saved: Iterable[Speaker], deleted_keys: Collection[str]) -> None:
        """A key that is both saved and deleted is saved, and loses only its cache."""
        self._storage.commit_archives(saved, deleted_keys)
        for key in deleted_keys:
            self._clear_cache(key)

    def _delete_speaker(self, key: str) -> None:
        self._delete_derived_data(kept_keys=self.list_file_versions().keys() - {key})
        self._storage.delete_archive(key)

    def _delete_derived_data(self, kept_keys: Collection[str]) -> None:
        """Deletes the caches and the profiles of all but `kept_keys`. So it needs no id from a damaged archive.

        That includes the copy of a cache that a killed rename leaves under a key without an archive.
        """
        for key in self._storage.list_directory(_get_cache_path()):
            if key not in kept_keys:
                self._clear_cache(key)
        if speaker_ids := self.adaptation.list_speaker_ids():
            self.adaptation.delete_speakers(speaker_ids - self._read_speaker_ids(kept_keys))

    def _clear_cache(self, key: str) -> None:
        """Deletes the speaker's cache entries for all models."""
        self._storage.delete_path(_get_cache_path(key))


class ChangeDetector:
    """Detects, from mtimes alone, that any process may have changed the speakers or the calibration in `store`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._mtimes_ns: tuple[int, ...] | None = None

    def may_have_changed(self) -> bool:
        """Returns false only if the store is unchanged since the previous call."""
        mtimes_ns, now_ns = self._store.get_modification_times(), time.time_ns()
        if mtimes_ns == self._mtimes_ns:
            return False
        # A second write within `MTIME_RESOLUTION_NS` can leave the same mtime, so a recent mtime is not saved.
        self._mtimes_ns = mtimes_ns if all(abs(now_ns - mtime) > MTIME_RESOLUTION_NS for mtime in mtimes_ns) else None
        return True

    def reset(self) -> None:
        """Makes the next `may_have_changed` return true."""
        self._mtimes_ns = None
