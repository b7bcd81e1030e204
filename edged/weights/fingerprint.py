"""Hashes of everything that voiceprints depend on. They are the keys of cached voiceprints and stored calibrations."""

import hashlib
from pathlib import Path

import msgspec

from edged.config.settings import Settings
from edged.weights import arrays
from edged.weights.onnx_files import find_onnx_file

# Increment it when the same speech, settings and weights give a different voiceprint or score, as after any change to
# the front end or to the VAD's segmentation.
TRAINING_REVISION = 7


def hash_file(path: Path) -> str:
    """Returns the SHA-256 of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_strings(strings: list[str]) -> str:
    """Returns the first 16 hexadecimal digits of the SHA-256 of `strings`, joined by newlines."""
    return hashlib.sha256("\n".join(strings).encode()).hexdigest()[:16]


def get_model_name(settings: Settings) -> str:
    """Returns what profiles call the model: its name, or that of its ONNX file without the directory."""
    return Path(settings.model).name


def describe_model_settings(settings: Settings) -> list[str]:
    """Returns the model's name (or its ONNX file's hash), and the JSON of the feature and codebook settings."""
    path = find_onnx_file(settings)
    model = hash_file(path) if path else settings.model
    return [model, *(msgspec.json.encode(section).decode() for section in (settings.features, settings.codebook))]


def compute_fingerprint(settings: Settings) -> str:
    """Returns a hash of `TRAINING_REVISION`, the model's `settings` and the bundled weights."""
    weight_digests = map(hash_file, sorted(arrays.WEIGHTS_DIRECTORY.glob("*.npz")))
    return hash_strings([str(TRAINING_REVISION), *describe_model_settings(settings), *weight_digests])
