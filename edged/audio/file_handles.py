"""Audio files as callers give them, by path or already open. Unlike `files`, it does not import PyAV."""

import os
from typing import IO, TypeIs

AudioFile = str | os.PathLike[str] | IO[bytes]

UNNAMED_FILE = "the audio file"


def is_path(audio: object) -> TypeIs[str | os.PathLike[str]]:
    """Returns whether `audio` is a path."""
    return isinstance(audio, str | os.PathLike)


def is_file(audio: object) -> TypeIs[AudioFile]:
    """Returns whether `audio` is a path or an open file, and not samples."""
    return is_path(audio) or hasattr(audio, "read")


def get_file_name(file: AudioFile) -> str:
    """Returns what messages call `file`: its path, or `UNNAMED_FILE` for an open file that has none."""
    path = file if is_path(file) else getattr(file, "name", None)
    return os.fspath(path) if is_path(path) else UNNAMED_FILE
