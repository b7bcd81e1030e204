"""The names that Syncthing gives to its own files in a directory that it replicates."""

import shlex
from pathlib import Path

TEMP_PREFIX = ".syncthing."  # a file or directory with this prefix is never replicated, with no ignore pattern needed
CONFLICT_MARKER = ".sync-conflict-"  # as in NAME.sync-conflict-DATE-TIME-DEVICE.zip


def is_conflict_copy(name: str) -> bool:
    """Returns whether the file `name` holds the losing one of two concurrent changes to an archive."""
    return CONFLICT_MARKER in name and name.endswith(".zip") and not name.startswith(".")


def get_download_target(name: str) -> str | None:
    """Returns the name that the file `name` will get, if it is a download in progress."""
    is_download = name.startswith(TEMP_PREFIX) and name.endswith(".tmp")
    return name.removeprefix(TEMP_PREFIX).removesuffix(".tmp") if is_download else None


def describe_conflict_copy(path: Path) -> str:
    """Returns the message that names the conflict copy at `path` and says how to resolve it."""
    command = f"edged speakers import {shlex.quote(str(path))}"
    return (
        f"a speaker was changed on two machines, and one version is not in use: run `{command}`, then delete that file"
    )
