"""The interface between the store's rules and the medium that holds its data."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from edged.errors import EdgedError
from edged.store.records import Speaker


class Storage(ABC):
    """Holds each speaker's archive by key, and small files by a relative `path` such as `cache/KEY/FINGERPRINT`.

    Reads create nothing, writes are atomic, and failures raise `EdgedError`. Archives and files are written only under
    `lock_for_writing`, and an archive at most once each time that it is held.
    """

    directory: Path  # the prefix of `path` in messages

    @abstractmethod
    def initialize(self) -> None:
        """Prepares the medium for writing, if that has not been done."""

    @abstractmethod
    def lock_for_writing(self) -> AbstractContextManager[object]:
        """Initializes the medium, and excludes every other writer during the block. It is not reentrant."""

    @abstractmethod
    def get_modification_times(self) -> tuple[int, ...]:
        """Returns times in ns that change with the archives, the calibration and the reset tokens. It must be cheap."""

    @abstractmethod
    def list_archive_versions(self) -> dict[str, str]:
        """Returns the version of every archive, sorted by key."""

    @abstractmethod
    def get_archive_version(self, key: str) -> str:
        """Returns a string that changes whenever the archive does. Raises `EdgedError` if there is no such archive."""

    @abstractmethod
    def has_archive(self, key: str) -> bool:
        """Returns whether an archive exists for `key`."""

    @abstractmethod
    def load_archive(self, key: str, load_samples: bool) -> Speaker:
        """Returns the speaker under `key`. Without `load_samples`, only the length of their samples need be right."""

    @abstractmethod
    def save_archive(self, speaker: Speaker) -> None:
        """Stores `speaker` under the key of their name."""

    @abstractmethod
    def delete_archive(self, key: str) -> None:
        """Deletes the archive of `key`. That needs no free space."""

    @abstractmethod
    def commit_archives(self, saved: Iterable[Speaker], deleted_keys: Collection[str]) -> None:
        """Makes all of the changes or none. A key that is both saved and deleted is saved.

        `saved` may be a generator that reads the archives as they were before, or that raises an error.
        """

    @abstractmethod
    def has_file(self, path: str) -> bool:
        """Returns whether `path` exists."""

    @abstractmethod
    def list_directory(self, path: str) -> list[str]:
        """Returns the sorted names in the directory `path`, or `[]` if there is no such directory."""

    @abstractmethod
    def read_file(self, path: str) -> bytes | None:
        """Returns the content of `path`, or None if it does not exist."""

    @abstractmethod
    def write_file(self, path: str, data: bytes, durable: bool = True) -> None:
        """Replaces `path` with `data`, and creates its parent directories. `durable` syncs it to the medium."""

    @abstractmethod
    def create_flag(self, path: str, replaced_path: str | None) -> None:
        """Creates the file `path`, by renaming `replaced_path` if that exists, which needs no free space or lock."""

    @abstractmethod
    def delete_path(self, path: str) -> None:
        """Deletes the file or the directory tree at `path`, if there is one. That needs no lock."""

    def list_conflict_copies(self) -> list[Path]:
        """Returns the versions of archives that replication has set aside. They are never loaded or deleted."""
        return []

    def read_json(self, name: str) -> dict[str, Any]:
        """Returns the object in `<name>.json`, or `{}` if the file does not exist."""
        data = self.read_file(f"{name}.json")
        try:
            return {} if data is None else dict(json.loads(data))
        except (TypeError, ValueError) as error:
            raise EdgedError(f"{self.directory / name}.json is damaged ({error}); restore or delete it") from error

    def write_json(self, name: str, state: dict[str, Any]) -> None:
        """Replaces `<name>.json` with `state`."""
        self.write_file(f"{name}.json", json.dumps(state, indent=1).encode())
