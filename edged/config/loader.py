"""Loads settings. Flags override environment variables, which override the TOML file."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import create_model
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from edged.config.settings import Settings
from edged.config.validation import merge_dicts
from edged.errors import EdgedError
from edged.system.files import read_text_file

ENV_PREFIX = "EDGED_"
SYSTEM_FILE = Path("/etc/edged/edged.toml")


def get_user_settings_file() -> Path:
    """Returns the path of the user's settings file, which may not exist."""
    return platformdirs.user_config_path("edged") / "edged.toml"


def find_settings_file(config: Path | None = None) -> Path | None:
    """Returns `config`, or else the user's settings file, or else the system's; None if neither exists."""
    return config or next(filter(os.path.exists, [get_user_settings_file(), SYSTEM_FILE]), None)


def read_raw_settings(config: Path | None = None) -> dict[str, Any]:
    """Returns the unvalidated values of the settings file and the environment, nested by section."""
    path = find_settings_file(config)
    return merge_dicts(_read_file(path) if path else {}, _read_environment())


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """Returns validated settings from the file `config`, the environment, and the `flags` that are not None."""
    path = find_settings_file(config)
    origin = f" (from the flags, {ENV_PREFIX}* variables or {path})" if path else ""
    return Settings.validate(merge_dicts(read_raw_settings(path), flags), origin)


def to_environment(settings: Settings) -> dict[str, str]:
    """Returns the environment variables from which a child process loads the same `settings`."""
    variables = {}
    for section, values in settings.to_dict().items():
        for key, value in values.items() if isinstance(values, dict) else [("", values)]:
            if value is not None:
                text = json.dumps(value) if isinstance(value, list | tuple) else str(value)
                variables[f"{ENV_PREFIX}{section}__{key}".removesuffix("__").upper()] = text
    return variables


def _read_file(path: Path) -> Any:
    try:
        # Validation parses the floats, so that an unquoted `password = 1.50` keeps its digits.
        return _lowercase_keys(tomllib.loads(read_text_file(path), parse_float=str), path)
    except tomllib.TOMLDecodeError as error:
        hint = 'Lines look like key = "text" or key = true, with straight quotes and no non-breaking spaces'
        raise EdgedError(f"{path}: not valid TOML: {error}. {hint}") from error


def _lowercase_keys(value: Any, path: Path) -> Any:
    if not isinstance(value, dict):
        return [_lowercase_keys(item, path) for item in value] if isinstance(value, list) else value
    table: dict[str, Any] = {}
    for key, item in value.items():
        if key.lower() in table:
            raise EdgedError(f"{path}: {key.lower()} is defined twice, in different letter cases")
        table[key.lower()] = _lowercase_keys(item, path)
    return table


def _read_environment() -> dict[str, Any]:
    fields: dict[str, Any] = {key: (annotation, None) for key, annotation in Settings.__annotations__.items()}
    # pydantic-settings ignores unknown variables, which would hide a misspelling.
    for name in os.environ:
        if name.upper().startswith(ENV_PREFIX) and name[len(ENV_PREFIX) :].lower().split("__")[0] not in fields:
            raise EdgedError(f"{name} is not a setting; a section and its key are joined by two underscores")
    try:
        model = create_model("Variables", __base__=BaseSettings, __cls_kwargs__={"defer_build": True}, **fields)
        return EnvSettingsSource(model, env_prefix=ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True)()
    except SettingsError as error:
        raise EdgedError(f"{ENV_PREFIX}* variables: {error}") from error
