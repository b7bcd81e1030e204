"""Loads CAM++ from an int8 copy in the data directory, which is made on first use. It takes half of the CPU time."""

import logging
import platform
import threading
from contextlib import suppress
from pathlib import Path

from edged.config.settings import Settings
from edged.encoders.onnx import OnnxEncoder, import_runtime
from edged.errors import EdgedError
from edged.store.store import Store
from edged.system.child_process import JobProcess
from edged.weights.fingerprint import hash_file, hash_strings
from edged.weights.onnx_files import get_download_path

log = logging.getLogger(__name__)

CONVERSION_REVISION = 1  # increment it when the conversion changes
FILE_PREFIX = "campplus-int8-"
CONVERSION_TIMEOUT_S = 45  # half of systemd's start timeout. The conversion then goes on, for the next start.


def get_copy_path(settings: Settings, original: Path) -> Path:
    """Returns the path of the copy of `original`. Raises `EdgedError` if `original` is unreadable."""
    try:
        key = hash_strings([str(CONVERSION_REVISION), platform.machine(), hash_file(original)])
    except OSError as error:
        raise EdgedError(f"cannot read the model file {original}: {error.strerror}") from error
    return get_download_path(settings).with_name(f"{FILE_PREFIX}{key}.onnx")


def is_rejected(copy: Path) -> bool:
    """Returns whether `copy` is an empty file, which records that its original cannot be converted."""
    return copy.is_file() and not copy.stat().st_size


def open_copy(copy: Path) -> OnnxEncoder | None:
    """Returns the encoder in `copy`, or None if that is missing, rejected or corrupt."""
    with suppress(EdgedError):
        return OnnxEncoder(copy, is_int8=True)
    return None


def _create_copy(settings: Settings, original: Path, copy: Path) -> None:
    """Converts in a child process, which needs over 400 MiB."""
    try:
        Store(settings.data_dir).create_directories()
        job = JobProcess("edged.encoders.int8_conversion")
        for result in job.run_job({"source": str(original), "target": str(copy)}):
            log.info("%s runs as it is, and not in int8: %s", original, result["reason"])
        if job.exit_status:
            raise EdgedError(f"the conversion ended with status {job.exit_status}")
    except (EdgedError, OSError) as error:
        log.warning("campplus takes twice the CPU time until it can be converted to int8: %s", error)


def load_campplus(settings: Settings, original: Path, may_write: bool = True) -> OnnxEncoder:
    """Returns the encoder of the int8 copy of `original`, or of `original` itself if there is no usable copy.

    With `may_write`, a missing or corrupt copy is made first.
    """
    import_runtime()  # without it, nothing is worth converting
    copy = get_copy_path(settings, original)
    encoder = open_copy(copy)
    if not encoder and may_write and not is_rejected(copy):
        log.info("converting campplus to int8, which is done once")
        conversion = threading.Thread(target=_create_copy, args=(settings, original, copy), daemon=True)
        conversion.start()
        conversion.join(CONVERSION_TIMEOUT_S)
        encoder = open_copy(copy)
    return encoder or OnnxEncoder(original)
