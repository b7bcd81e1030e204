"""Reads of users' text files, atomic owner-only file writes, and file access as a directory's owner."""

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from edged.errors import EdgedError

TEMP_SUFFIX = ".partial"
_IDENTITY_LOCK = threading.RLock()  # all threads of a process share its effective UID and GID


def read_text_file(path: Path) -> str:
    """Returns the text at `path`, without a BOM and with LF line endings. Raises `EdgedError` unless it is UTF-8."""
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise EdgedError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError:  # its message quotes a byte, which may be a password's
        raise EdgedError(f"{path}: not UTF-8 text; save it again as UTF-8") from None


def read_password_file(path: Path) -> str:
    """Returns the text at `path` without trailing blank lines. Spaces on the password's own line are part of it."""
    return re.sub(r"\n\s*\Z", "", read_text_file(path))


@contextmanager
def write_atomically(path: Path, durable: bool = True, temp_prefix: str = "") -> Iterator[IO[bytes]]:
    """Yields a temporary file with mode 0600, which replaces `path` if the block succeeds.

    With `durable`, it is synced to disk, so a power failure leaves either the old or the new content. The temporary
    file's name starts with `temp_prefix`.
    """
    temp_path = None
    try:
        descriptor, temp_path = tempfile.mkstemp(TEMP_SUFFIX, f"{temp_prefix}{path.name}.", path.parent)
        with open(descriptor, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(descriptor)
        os.replace(temp_path, path)
        if durable:
            sync_directory(path.parent)
    except OSError as error:
        raise EdgedError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if temp_path:
            Path(temp_path).unlink(missing_ok=True)


@contextmanager
def write_user_file(path: Path) -> Iterator[IO[bytes]]:
    """Like `write_atomically`, for a `path` outside the store. Under sudo, the invoking user owns the file."""
    with write_atomically(path) as file:
        yield file
        if os.geteuid() == 0 and "SUDO_UID" in os.environ:
            os.fchown(file.fileno(), int(os.environ["SUDO_UID"]), int(os.environ.get("SUDO_GID", "-1")))


def path_exists(path: Path) -> bool:
    """Returns whether `path` exists. Unlike `Path.exists`, raises `OSError` if that is unknown, as without access."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def sync_directory(directory: Path) -> None:
    """Syncs the entries of `directory` to disk, which makes a rename or deletion in it durable."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def act_as_owner(directory: Path) -> Iterator[None]:
    """As root, sets the effective UID and GID to those of `directory` during the block. Otherwise does nothing.

    Files that `sudo edged enroll` writes then belong to the service, and a symlink cannot escalate privileges.
    """
    owner = directory.stat() if os.getuid() == 0 and directory.exists() else None
    if owner is None or owner.st_uid == 0:
        yield
        return
    with _IDENTITY_LOCK:
        uid, gid = os.geteuid(), os.getegid()
        os.setegid(owner.st_gid)
        os.seteuid(owner.st_uid)
        try:
            yield
        finally:
            os.seteuid(uid)
            os.setegid(gid)
