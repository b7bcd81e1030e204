"""The threshold offsets that `edged-tools calibrate` finds, as `calibration.json` in the store holds them.

An offset's key is "<hash of the model and its settings>-<hash of the bundled weights and coefficients>".
"""

import math
from dataclasses import dataclass

import msgspec

from edged.backend.calibration import load_coefficients
from edged.config.settings import Settings
from edged.errors import EdgedError
from edged.store.migration import migrate_calibration
from edged.store.store import Store
from edged.weights.fingerprint import compute_fingerprint, describe_model_settings, hash_strings
from edged.weights.onnx_files import find_onnx_file

UNVERSIONED = "any"  # in place of the second hash. It is current only for scores that use no bundled weights.
STALE_FRACTION, STALE_MARGIN = 0.5, 1.0  # an offset for other weights is raised by this fraction, then by this margin
STALE_LOG_ODDS = 2.0  # and by these log odds, because the bundled thresholds that it counted from may have been higher


@dataclass(frozen=True, slots=True)
class StoredCalibration:
    """The offset to add to every threshold (None if there is none), and a message if the stored one is outdated."""

    offset: float | None = None
    problem: str | None = None


def _load_offsets(store: Store, settings: Settings) -> tuple[dict[str, float], list[str], str]:
    """Returns every stored offset by key, the keys among them for these model settings, and the current key."""
    model_settings, coefficients = describe_model_settings(settings), load_coefficients(settings)
    prefix, version = f"{hash_strings(model_settings)}-", UNVERSIONED
    if coefficients or not (find_onnx_file(settings) or settings.codebook.scoring == "distortion"):
        encoded = msgspec.json.encode(coefficients).decode() if coefficients else ""
        version = hash_strings([compute_fingerprint(settings), encoded])
    offsets = migrate_calibration(store, model_settings, prefix + UNVERSIONED)
    return offsets, [key for key in offsets if key.startswith(prefix)], prefix + version


def read_calibration(store: Store, settings: Settings) -> StoredCalibration:
    """Returns the calibration for `settings`. One for earlier weights can only make thresholds stricter."""
    if not (stored := store.read_state("calibration")):
        return StoredCalibration()
    if not all(isinstance(offset, int | float) and math.isfinite(offset) for offset in stored.values()):
        path = store.directory / "calibration.json"
        raise EdgedError(f"{path} is damaged (an offset is not a finite number); restore or delete it")
    offsets, matching_keys, current_key = _load_offsets(store, settings)
    if current_key in offsets:
        return StoredCalibration(offsets[current_key])
    if not (stale := [offsets[key] for key in matching_keys]):
        problem = "the stored calibration is for another model or other settings; run `edged-tools calibrate`"
        return StoredCalibration(None, problem)
    coefficients = load_coefficients(settings)
    offset = max(*stale, 0) if coefficients else max(stale)
    margin = STALE_MARGIN + (STALE_LOG_ODDS / coefficients.slope if coefficients else 0)
    return StoredCalibration(
        offset + STALE_FRACTION * max(offset, 0) + margin,
        "the stored calibration was made with earlier weights or thresholds, so a stricter one is in force; "
        "run `edged-tools calibrate` again",
    )


def write_calibration(store: Store, settings: Settings, offset: float | None) -> None:
    """Replaces the offset for `settings`. None restores the bundled thresholds."""
    offsets, matching_keys, current_key = _load_offsets(store, settings)
    others = {key: value for key, value in offsets.items() if key not in matching_keys}
    store.write_state("calibration", others | ({} if offset is None else {current_key: offset}))
