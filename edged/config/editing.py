"""Edits keys in the TOML settings file, preserving its comments and formatting."""

import os
import re
import stat
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from edged.errors import EdgedError
from edged.system.files import path_exists, write_atomically

Changes = dict[str, str | int | bool | None]  # new values by dotted key; None removes the key


def _find_key(table: MutableMapping[str, Any], key: str) -> str:
    """Returns the lowercase `key` as `table` spells it, or unchanged if it is absent."""
    return next((name for name in table if name.lower() == key), key)


def _uncomment_key(text: str, section: str, key: str) -> str:
    """Uncomments the example of `key`, so that the new value appears under the comment that explains it."""
    start = rf"^\[{section}\]\n" if section else r"\A"
    return re.sub(rf"({start}(?:(?!(?:# )?\[).*\n)*?)# (?={key} = )", r"\1", text, count=1, flags=re.M)


def apply_changes(text: str, changes: Changes) -> str:
    """Returns the TOML `text` with `changes` applied. Existing keys are matched case-insensitively."""
    for dotted_key, value in changes.items():
        section, _, key = dotted_key.rpartition(".")
        document = tomlkit.parse(text)
        table: Any = document.get(_find_key(document, section), {}) if section else document
        if value is None:
            table.pop(_find_key(table, key), None)
        else:
            if _find_key(table, key) not in table:
                document = tomlkit.parse(_uncomment_key(text, section, key))
            table = document.setdefault(_find_key(document, section), {}) if section else document
            table[_find_key(table, key)] = value
        text = document.as_string()
    return text


def update_settings_file(path: Path, changes: Changes) -> None:
    """Applies `changes` to the file `path`, which keeps its owner and mode, or is created."""
    path = path.resolve()
    try:
        status = path.stat() if path_exists(path) else None
        text = apply_changes(path.read_text("utf-8-sig") if status else "", changes)
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EdgedError(f"cannot write {path}: {error.strerror}") from error
    with write_atomically(path) as file:
        file.write(text.encode())
        if status:
            os.fchown(file.fileno(), status.st_uid, status.st_gid)
            os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode))
