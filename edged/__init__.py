"""Always-on speaker recognition that publishes its decisions over MQTT. docs/api.md describes the Python API."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.3.0"

if TYPE_CHECKING:
    from edged.errors import EdgedError as EdgedError
    from edged.errors import InsufficientSpeechError as InsufficientSpeechError
    from edged.errors import RefusedError as RefusedError
    from edged.household import Household as Household
    from edged.stream import Stream as Stream
else:
    _MODULES = {"Household": "household", "Stream": "stream"}
    _MODULES |= dict.fromkeys(("EdgedError", "InsufficientSpeechError", "RefusedError"), "errors")

    def __getattr__(name: str) -> object:
        """Imports the export `name` on first use, so that `import edged` does not load numpy."""
        if name == "events":
            return importlib.import_module("edged.events")
        if name not in _MODULES:
            raise AttributeError(f"module 'edged' has no attribute {name!r}")
        return getattr(importlib.import_module(f"edged.{_MODULES[name]}"), name)
