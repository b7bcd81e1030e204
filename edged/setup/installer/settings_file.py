"""Validates the text of the service's settings file before it is written."""

import tempfile
from pathlib import Path

from edged.config.loader import load_settings
from edged.config.settings import Settings
from edged.errors import EdgedError
from edged.setup.installer import paths


def parse_settings(text: str) -> Settings:
    """Returns the settings that the service would load from the TOML `text`. Raises `EdgedError` if it is invalid."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", errors="surrogateescape") as file:
        file.write(text)
        file.flush()
        try:
            return load_settings(Path(file.name), data_dir=paths.STORE)
        except EdgedError as error:
            raise EdgedError(str(error).replace(file.name, str(paths.SETTINGS))) from None
