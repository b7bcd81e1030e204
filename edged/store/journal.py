"""Atomic changes to several files of one directory, by a redo journal.

New files are written to a staging directory, with an empty marker for each deletion. Renaming that directory commits
the change. Its entries are then moved into place, by the writer or, after a crash, by whoever next opens the store.
Both directories and their entries are named so that Syncthing skips them: another machine must never apply a journal.
"""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edged.store.syncthing import TEMP_PREFIX
from edged.system.files import path_exists, sync_directory

DELETION_SUFFIX = ".deleted"


class Journal:
    """The journal of `directory`. A lock on the file `lock_path` keeps readers from seeing half of a change."""

    def __init__(self, directory: Path, lock_path: Path) -> None:
        self._directory, self._lock_path = directory, lock_path
        self._staging, self._committed = directory / f"{TEMP_PREFIX}staging", directory / f"{TEMP_PREFIX}committed"

    @contextmanager
    def begin(self, deleted_names: Iterable[str]) -> Iterator[Callable[[str], Path]]:
        """Yields a function from a file's name to the path for its new content, and commits if the block succeeds.

        The files `deleted_names` are deleted, except those that the block writes. Only one writer may be active.
        """
        try:
            self._staging.mkdir(0o700)
            yield self._get_staged_path
            for name in deleted_names:
                if not path_exists(self._get_staged_path(name)):
                    self._get_staged_path(f"{name}{DELETION_SUFFIX}").touch(0o600)
            sync_directory(self._staging)
            with self._lock(fcntl.LOCK_EX):
                self._staging.rename(self._committed)
                sync_directory(self._directory)
                self._apply_entries()
        finally:
            self.discard_staging()

    def discard_staging(self) -> None:
        """Deletes a change that was never committed. Only the active writer may call it."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self._staging)

    def recover(self) -> None:
        """Completes a committed change whose writer was killed. That needs no free space."""
        if path_exists(self._committed):
            with self._lock(fcntl.LOCK_EX):
                self._apply_entries()

    @contextmanager
    def lock_for_reading(self) -> Iterator[None]:
        """During the block, the directory shows each change whole or not at all."""
        while True:
            with self._lock(fcntl.LOCK_SH):
                if not path_exists(self._committed):
                    yield
                    return
            self.recover()

    def _get_staged_path(self, name: str) -> Path:
        return self._staging / f"{TEMP_PREFIX}{name}"

    def _apply_entries(self) -> None:
        if not path_exists(self._committed):  # another process has just done it
            return
        # Deletions come last, so that no replica is ever sent a rename's deletion without its new file.
        for entry in sorted(self._committed.iterdir(), key=lambda entry: entry.suffix == DELETION_SUFFIX):
            name = entry.name.removeprefix(TEMP_PREFIX)
            if entry.suffix == DELETION_SUFFIX:
                (self._directory / name.removesuffix(DELETION_SUFFIX)).unlink(missing_ok=True)
            else:
                entry.replace(self._directory / name)
        sync_directory(self._directory)  # the markers go only once their deletions are durable
        shutil.rmtree(self._committed)
        sync_directory(self._directory)

    @contextmanager
    def _lock(self, mode: int) -> Iterator[None]:
        if not path_exists(self._lock_path):  # nothing has been written yet
            yield
            return
        # An exclusive lock on NFS needs a descriptor that is open for writing.
        descriptor = os.open(self._lock_path, os.O_RDWR if mode == fcntl.LOCK_EX else os.O_RDONLY)
        try:
            fcntl.flock(descriptor, mode)
            yield
        finally:
            os.close(descriptor)
