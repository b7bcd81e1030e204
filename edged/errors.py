"""Exceptions for failures that a user can fix, as opposed to bugs."""

import importlib
from types import ModuleType


class EdgedError(Exception):
    """An expected failure. Commands print its message as one line, without a traceback."""


class RefusedError(EdgedError):
    """Enrollment validation rejected the speech. Repeating the call with `force=True` overrides the rejection."""


class InsufficientSpeechError(EdgedError):
    """A clip has too little speech for a speaker embedding."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Returns the optional dependency `module`. If it is missing, raises `EdgedError` naming the `extra` to install."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise EdgedError(f"{module} is not installed: run `pip install '.[{extra}]'` in the edged directory") from error
