"""Skips the tests that need the `fit` extra, which only `tools/test.sh --training` installs."""

from importlib.util import find_spec

import pytest


def skip_without_training_packages():
    """Skips the calling test or module unless torch and silero-vad are installed."""
    __tracebackhide__ = True  # pytest then reports the caller's location
    if not all(map(find_spec, ("torch", "silero_vad"))):
        pytest.skip("needs torch and silero-vad: run tools/test.sh --training", allow_module_level=True)
