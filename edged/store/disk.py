"""The data directory. `speakers/` holds the archives and may be replicated; all else belongs to one machine."""

import fcntl
import os
import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edged.errors import EdgedError
from edged.store.archive import FORMAT_VERSION, NewerFormatError, read_archive, write_archive
from edged.store.journal import Journal
from edged.store.names import get_speaker_key
from edged.store.records import Speaker
from edged.store.storage import Storage
from edged.store.syncthing import TEMP_PREFIX, get_download_target, is_conflict_copy
from edged.system.files import TEMP_SUFFIX, act_as_owner, path_exists, sync_directory, write_atomically

SPEAKERS_DIRECTORY_NAME, CACHE_DIRECTORY_NAME = "speakers", "cache"
WATCHED_NAMES = (SPEAKERS_DIRECTORY_NAME, "calibration.json", "adaptation.json")
# Syncthing deletes a file just before it renames the new version into place. A listing waits for that rename.
REPLACEMENT_TIMEOUT_S, REPLACEMENT_POLL_S = 1.0, 0.01


def _get_mtime_ns(path: str) -> int:
    with suppress(OSError):  # the next read of the store reports the error
        return os.stat(path).st_mtime_ns
    return 0


def _read_file_version(path: Path) -> str:
    stat = path.stat()
    return f"{stat.st_size}-{stat.st_mtime_ns}"


def _list_names(directory: Path) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return sorted(os.listdir(directory))
    return []


def _get_archive_key(name: str) -> str | None:
    """Returns None unless the file `name` is a speaker's archive."""
    is_archive = name.endswith(".zip") and not name.startswith(".") and not is_conflict_copy(name)
    return name.removesuffix(".zip") if is_archive else None


class DiskStorage(Storage):
    """The files in `directory`, which several processes may use at once. As root, it acts as the directory's owner."""

    def __init__(self, directory: Path) -> None:
        self.directory, self._speakers_directory = directory, directory / SPEAKERS_DIRECTORY_NAME
        self._journal = Journal(self._speakers_directory, directory / "store.json")
        self._watched_paths = [str(directory / name) for name in WATCHED_NAMES]
        self._versions_at_lock: dict[str, str] = {}
        if (version := self.read_json("store").get("version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise NewerFormatError(str(directory), version)
        with self._access_as_owner():
            self._journal.recover()

    def initialize(self) -> None:
        with self._access_as_owner():
            for directory in (self.directory, self._speakers_directory, self.directory / CACHE_DIRECTORY_NAME):
                directory.mkdir(0o700, parents=True, exist_ok=True)

    @contextmanager
    def lock_for_writing(self) -> Iterator[None]:
        self.initialize()
        with self._access_as_owner():
            lock_fd = os.open(self._speakers_directory, os.O_RDONLY)
            try:
                fcntl.flock(lock_fd, fcntl.LOCK_EX)
                if not self.has_file("store.json"):
                    self.write_json("store", {"version": FORMAT_VERSION})
                self._journal.recover()
                self._versions_at_lock = self.list_archive_versions()
                yield
            finally:
                os.close(lock_fd)

    def get_modification_times(self) -> tuple[int, ...]:
        return tuple(map(_get_mtime_ns, self._watched_paths))

    def list_archive_versions(self) -> dict[str, str]:
        deadline = time.monotonic() + REPLACEMENT_TIMEOUT_S
        while True:
            with self._access_as_owner(), self._journal.lock_for_reading():
                versions, is_stable = self._scan_archives()
            if is_stable or time.monotonic() > deadline:
                return versions
            time.sleep(REPLACEMENT_POLL_S)

    def list_conflict_copies(self) -> list[Path]:
        names = self.list_directory(SPEAKERS_DIRECTORY_NAME)
        return [self._speakers_directory / name for name in names if is_conflict_copy(name)]

    def get_archive_version(self, key: str) -> str:
        with self._access_as_owner():
            return _read_file_version(self._get_archive_path(key))

    def has_archive(self, key: str) -> bool:
        with self._access_as_owner():
            return path_exists(self._get_archive_path(key))

    def load_archive(self, key: str, load_samples: bool) -> Speaker:
        with self._access_as_owner(), self._get_archive_path(key).open("rb") as file:
            speakers = list(read_archive(file, file.name, load_samples))
        if [get_speaker_key(speaker.name) for speaker in speakers] != [key]:
            raise EdgedError(f"{file.name} is misnamed: move it elsewhere, then add it with `edged speakers import`")
        return speakers[0]

    def save_archive(self, speaker: Speaker) -> None:
        self._remove_temp_files()
        key = get_speaker_key(speaker.name)
        with write_atomically(self._get_archive_path(key), temp_prefix=TEMP_PREFIX) as file:
            write_archive(file, [speaker])
            self._require_unchanged([key])

    def delete_archive(self, key: str) -> None:
        self._remove_temp_files()
        self._get_archive_path(key).unlink()
        sync_directory(self._speakers_directory)

    def commit_archives(self, saved: Iterable[Speaker], deleted_keys: Collection[str]) -> None:
        self._remove_temp_files()
        changed_keys = list(deleted_keys)
        with self._journal.begin(self._get_archive_path(key).name for key in deleted_keys) as get_staged_path:
            for speaker in saved:
                changed_keys.append(key := get_speaker_key(speaker.name))
                with write_atomically(get_staged_path(self._get_archive_path(key).name)) as file:
                    write_archive(file, [speaker])
            self._require_unchanged(changed_keys)

    def has_file(self, path: str) -> bool:
        with self._access_as_owner():
            return path_exists(self.directory / path)

    def list_directory(self, path: str) -> list[str]:
        with self._access_as_owner():
            return _list_names(self.directory / path)

    def read_file(self, path: str) -> bytes | None:
        with self._access_as_owner(), suppress(FileNotFoundError, NotADirectoryError):
            return (self.directory / path).read_bytes()
        return None

    def write_file(self, path: str, data: bytes, durable: bool = True) -> None:
        for parent in reversed(Path(path).parents):  # `mkdir(parents=True)` would not give each the mode
            (self.directory / parent).mkdir(0o700, exist_ok=True)
        with write_atomically(self.directory / path, durable) as file:
            file.write(data)

    def create_flag(self, path: str, replaced_path: str | None) -> None:
        with self._access_as_owner():
            try:
                (self.directory / (replaced_path or path)).replace(self.directory / path)
            except FileNotFoundError:
                (self.directory / path).touch(0o600)
            sync_directory(self.directory)

    def delete_path(self, path: str) -> None:
        with self._access_as_owner(), suppress(FileNotFoundError, NotADirectoryError):
            try:
                (self.directory / path).unlink()
            except IsADirectoryError:
                shutil.rmtree(self.directory / path)

    def _get_archive_path(self, key: str) -> Path:
        return self._speakers_directory / f"{key}.zip"

    def _scan_archives(self) -> tuple[dict[str, str], bool]:
        """Returns the archives' versions, and false if one may be missing only because it is being replaced."""
        names, versions, is_stable = _list_names(self._speakers_directory), {}, True
        for key in sorted(filter(None, map(_get_archive_key, names))):
            try:
                versions[key] = _read_file_version(path := self._get_archive_path(key))
            except OSError as error:  # only a file that has vanished since the listing can be expected back
                is_stable = is_stable and (not isinstance(error, FileNotFoundError) or path.is_symlink())
        for name in names:
            if (target := get_download_target(name)) and target not in names:
                try:  # an abandoned download stays for a day
                    age_s = time.time() - (self._speakers_directory / name).stat().st_ctime
                except FileNotFoundError:
                    age_s = 0
                is_stable = is_stable and abs(age_s) > REPLACEMENT_TIMEOUT_S
        return versions, is_stable

    def _require_unchanged(self, keys: Iterable[str]) -> None:
        """Syncthing ignores the write lock. Overwriting what it has just delivered would leave no conflict copy."""
        versions = self.list_archive_versions()
        for key in keys:
            if versions.get(key) != self._versions_at_lock.get(key):
                path = self._get_archive_path(key)
                raise EdgedError(f"nothing was stored: another program changed {path} meanwhile; try again")

    def _remove_temp_files(self) -> None:
        """Deletes the partial archives of killed writers, which contain speech."""
        self._journal.discard_staging()
        for path in self._speakers_directory.glob(f"*{TEMP_SUFFIX}"):
            path.unlink()

    @contextmanager
    def _access_as_owner(self) -> Iterator[None]:
        try:
            with act_as_owner(self.directory):
                yield
        except OSError as error:
            raise EdgedError(f"{error.filename or self.directory}: {error.strerror}") from error
