"""The storage of `Household.create_in_memory`."""

import threading
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from edged.errors import EdgedError
from edged.store.names import get_speaker_key
from edged.store.records import Speaker
from edged.store.storage import Storage


class MemoryStorage(Storage):
    """Dictionaries that the threads of one process share. Readers take no lock."""

    def __init__(self) -> None:
        self.directory = Path("<memory>")
        self._archives: dict[str, tuple[Speaker, str]] = {}  # with their versions; replaced whole by each commit
        self._files: dict[str, bytes] = {}
        self._revision, self._lock = 0, threading.Lock()  # the count of writes stands in for a modification time

    def initialize(self) -> None:
        pass

    def lock_for_writing(self) -> AbstractContextManager[object]:
        return self._lock

    def get_modification_times(self) -> tuple[int, ...]:
        return (self._revision,)

    def list_archive_versions(self) -> dict[str, str]:
        return {key: version for key, (_, version) in sorted(self._archives.items())}

    def get_archive_version(self, key: str) -> str:
        return self._get_archive(key)[1]

    def has_archive(self, key: str) -> bool:
        return key in self._archives

    def load_archive(self, key: str, load_samples: bool) -> Speaker:
        return self._get_archive(key)[0]

    def save_archive(self, speaker: Speaker) -> None:
        self.commit_archives([speaker], ())

    def delete_archive(self, key: str) -> None:
        self.commit_archives((), [key])

    def commit_archives(self, saved: Iterable[Speaker], deleted_keys: Collection[str]) -> None:
        archives = {key: archive for key, archive in self._archives.items() if key not in deleted_keys}
        for speaker in saved:
            for recording in speaker.recordings:
                recording.samples.flags.writeable = False  # `Household.samples` returns this very array
            archives[get_speaker_key(speaker.name)] = speaker, str(self._revision)
        self._archives = archives
        self._revision += 1

    def has_file(self, path: str) -> bool:
        return path in self._files

    def list_directory(self, path: str) -> list[str]:
        return sorted({child[len(path) + 1 :].partition("/")[0] for child in self._list_descendants(path)})

    def read_file(self, path: str) -> bytes | None:
        return self._files.get(path)

    def write_file(self, path: str, data: bytes, durable: bool = True) -> None:
        self._files[path] = data
        self._revision += 1

    def create_flag(self, path: str, replaced_path: str | None) -> None:
        self._files[path] = self._files.pop(replaced_path or path, b"")

    def delete_path(self, path: str) -> None:
        for deleted_path in (path, *self._list_descendants(path)):
            self._files.pop(deleted_path, None)

    def _get_archive(self, key: str) -> tuple[Speaker, str]:
        if (archive := self._archives.get(key)) is None:
            raise EdgedError(f"no speaker is stored under the key {key}")
        return archive

    def _list_descendants(self, path: str) -> list[str]:
        return [other for other in list(self._files) if other.startswith(f"{path}/")]
