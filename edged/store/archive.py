"""The archive format of a stored speaker and of an export: a zip of WAV files and a JSON manifest."""

import io
import json
import os
import re
import stat
import wave
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import numpy as np

from edged.audio import RATE_HZ
from edged.audio.pcm import PcmArray
from edged.errors import EdgedError
from edged.messages import Message
from edged.store.names import clean_name
from edged.store.records import (
    MAX_SPEECH_S,
    MAX_STRICTNESS,
    MAX_VOICEPRINT_BYTES,
    Origin,
    Recording,
    Speaker,
    StoredVoiceprint,
    compute_recording_id,
)
from edged.system.files import write_user_file

FORMAT_VERSION, MANIFEST_NAME = 1, "edged.json"
WAV_HEADER_BYTES = 44
MAX_MANIFEST_BYTES = 16 << 20
MAX_ENTRIES = 50_000
MAX_DIRECTORY_BYTES = 100 * MAX_ENTRIES
MAX_SMALL_ENTRIES, MIN_MEAN_ENTRY_BYTES = 1000, 2000  # more entries with a lower mean size cannot be recordings
MAX_COMPRESSION_RATIO, SIZE_TOLERANCE_BYTES = 10, 1 << 20  # speech deflates at a ratio of about 2

_RECORDING_ID_PATTERN, _SPEAKER_ID_PATTERN = re.compile("[0-9a-f]{10}"), re.compile("[0-9a-f]{32}")
_READ_ERRORS = (zipfile.BadZipFile, zlib.error, wave.Error, AttributeError, EOFError, KeyError, OSError, RuntimeError)


class NewerFormatError(EdgedError):
    """The store or archive named by `label` has a format `version` that this release cannot read."""

    def __init__(self, label: str, version: object) -> None:
        super().__init__(f"{label} is from a newer edged (format {version}, not {FORMAT_VERSION}); upgrade edged")


def write_wav(stream: IO[bytes], samples: PcmArray) -> None:
    """Writes int16 `samples`, shape (samples,), to `stream` as a mono WAV file at `RATE_HZ`."""
    with wave.open(stream, "wb") as wav:
        wav.setparams((1, 2, RATE_HZ, len(samples), "NONE", ""))
        wav.writeframes(samples.tobytes())


def write_archive(file: IO[bytes], speakers: Iterable[Speaker]) -> int:
    """Writes `speakers` to `file` and returns their count. The manifest's key `about` maps WAV paths to metadata."""
    entries: list[dict[str, object]] = []
    with zipfile.ZipFile(file, "w") as archive:
        for speaker in speakers:
            metadata = {}
            for index, recording in enumerate(speaker.recordings):
                path = f"{len(entries)}/{index}.wav"
                with archive.open(path, "w") as stream:
                    write_wav(stream, recording.samples)
                metadata[path] = {"id": recording.id} | asdict(recording.origin)
            if len(archive.filelist) >= MAX_ENTRIES:
                raise EdgedError(f"an export must have under {MAX_ENTRIES} recordings; export fewer names at a time")
            entry = {"name": speaker.name, "ignored": speaker.ignored, "recordings": list(metadata)}
            ids = {"id": speaker.id, "former_ids": speaker.former_ids} if speaker.id else {}
            if speaker.voiceprint:
                entry["voiceprint"] = _write_voiceprint(archive, f"{len(entries)}/voiceprint.bin", speaker.voiceprint)
            entries.append(entry | ids | {"strictness": speaker.strictness, "about": metadata})
        manifest = json.dumps({"version": FORMAT_VERSION, "speakers": entries}, indent=1)
        if len(manifest) > MAX_MANIFEST_BYTES:  # `read_archive` would report it as damaged
            raise EdgedError(f"the manifest would exceed {MAX_MANIFEST_BYTES} bytes; export fewer names at a time")
        archive.writestr(MANIFEST_NAME, manifest)
    return len(entries)


def write_archive_file(path: Path, speakers: Iterable[Speaker], overwrite: bool, data_dir: Path) -> int:
    """Writes the `speakers` of the store at `data_dir` to the new file `path` atomically, and returns their count.

    With `overwrite`, it replaces a regular file at `path`, unless there are no `speakers`.
    """
    if (exists := os.path.lexists(path)) and not overwrite:
        raise EdgedError(f"{path} already exists")
    if exists and not stat.S_ISREG(path.lstat().st_mode):
        raise EdgedError(f"{path} is not a regular file, so it cannot be overwritten")
    with write_user_file(path) as file:
        if not (count := write_archive(file, speakers)) and exists:
            raise EdgedError(f"nobody is enrolled in {data_dir}, so {path} was kept")
    return count


def _write_voiceprint(archive: zipfile.ZipFile, path: str, voiceprint: StoredVoiceprint) -> dict[str, object]:
    """Returns its entry in the manifest."""
    fields = asdict(voiceprint)
    archive.writestr(path, fields.pop("data"))
    return fields | {"path": path}


def read_archive(file: IO[bytes], label: str, load_samples: bool = True) -> Iterator[Speaker]:
    """Yields the speakers in `file`, verifying checksums. `label` names the file in errors.

    An archive that exceeds the size limits raises `EdgedError` before the first speaker. With `load_samples=False`,
    a recording whose id is in the manifest is not read, and its samples are zeros of the same length.
    """
    try:
        with _open_archive(file, label) as archive:
            with archive.open(MANIFEST_NAME) as stream:
                manifest = json.loads(stream.read(MAX_MANIFEST_BYTES))
            if manifest["version"] > FORMAT_VERSION:
                raise NewerFormatError(label, manifest["version"])
            paths = [path for entry in manifest["speakers"] for path in entry["recordings"]]
            if len(set(paths)) < len(paths):
                raise ValueError(f"the manifest lists {len(paths) - len(set(paths))} duplicate recording path(s)")
            yield from (_read_speaker(archive, entry, load_samples) for entry in manifest["speakers"])
    except (*_READ_ERRORS, TypeError, ValueError, OverflowError) as error:
        text = f"{label} is damaged, or is not an edged file ({error})"
        raise EdgedError(Message(text, "damaged_archive", label=label)) from error


def _open_archive(file: IO[bytes], label: str) -> zipfile.ZipFile:
    """Checks the zip's central directory against the size limits before any entry is decompressed."""
    count_error = EdgedError(f"{label} has too many entries to be an export: at most {MAX_ENTRIES}, all of them speech")
    file_size = file.seek(0, io.SEEK_END)
    # Parsing a million entries takes many seconds, so the end record's directory size is checked first.
    file.seek(max(0, file_size - (1 << 16) - 22))
    _, signature, end_record = file.read().rpartition(b"PK\5\6")
    if signature and int.from_bytes(end_record[8:12], "little") > MAX_DIRECTORY_BYTES:
        raise count_error
    archive = zipfile.ZipFile(file)
    count, total_bytes = len(archive.filelist), sum(entry.file_size for entry in archive.filelist)
    if count > MAX_ENTRIES or (count > MAX_SMALL_ENTRIES and total_bytes < MIN_MEAN_ENTRY_BYTES * count):
        raise count_error
    if total_bytes > MAX_COMPRESSION_RATIO * file_size + SIZE_TOLERANCE_BYTES:
        raise EdgedError(f"{label} unpacks to {total_bytes // file_size} times its size, which no recorded speech does")
    # The other compression methods do not bound their output.
    if methods := {entry.compress_type for entry in archive.filelist} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError(f"entries must be stored or deflated, got compression method {min(methods)}")
    return archive


def _read_speaker(archive: zipfile.ZipFile, entry: dict[str, Any], load_samples: bool) -> Speaker:
    paths, strictness, metadata = entry["recordings"], float(entry.get("strictness", 0)), entry.get("about", {})
    speech_s = sum(archive.getinfo(path).file_size - WAV_HEADER_BYTES for path in paths) / (2 * RATE_HZ)
    voiceprint = _read_voiceprint(archive, entry["voiceprint"]) if "voiceprint" in entry and not paths else None
    speech_s = voiceprint.speech_s if voiceprint else speech_s
    if not 0 < speech_s <= MAX_SPEECH_S:
        raise ValueError(f"a speaker must have over 0 and at most {MAX_SPEECH_S} s of speech, got {speech_s:g} s")
    if not abs(strictness) <= MAX_STRICTNESS:
        raise ValueError(f"strictness must be between -{MAX_STRICTNESS:g} and {MAX_STRICTNESS:g}, got {strictness:g}")
    recordings = [_read_recording(archive, path, metadata.get(path, {}), load_samples) for path in paths]
    speaker_id, former_ids = entry.get("id", ""), tuple(entry.get("former_ids", ()))
    if not all(map(_SPEAKER_ID_PATTERN.fullmatch, (speaker_id, *former_ids) if speaker_id else former_ids)):
        raise ValueError("a speaker's id must be 32 hexadecimal digits")
    name, ignored = clean_name(entry["name"]), bool(entry["ignored"])
    return Speaker(name, ignored, recordings, strictness, speaker_id, former_ids, voiceprint)


def _read_voiceprint(archive: zipfile.ZipFile, fields: dict[str, Any]) -> StoredVoiceprint:
    with archive.open(fields["path"]) as stream:
        data = stream.read(MAX_VOICEPRINT_BYTES)
    return StoredVoiceprint(str(fields["model"])[:255], str(fields["fingerprint"]), float(fields["speech_s"]), data)


def _read_recording(archive: zipfile.ZipFile, path: str, metadata: dict[str, Any], load_samples: bool) -> Recording:
    fields = {key: value[:255] for key, value in metadata.items() if isinstance(value, str)}
    origin = Origin(fields.get("added"), fields.get("how"), fields.get("source"))
    has_id, file_size = _RECORDING_ID_PATTERN.fullmatch(fields.get("id", "")), archive.getinfo(path).file_size
    if has_id and not load_samples:
        return Recording(fields["id"], np.broadcast_to(np.int16(0), (file_size - WAV_HEADER_BYTES) // 2), origin)
    # Reading `file_size` bytes bounds decompression by the size that the central directory declares.
    with archive.open(path) as stream, wave.open(io.BytesIO(stream.read(file_size)), "rb") as wav:
        if (wav_format := wav.getparams()[:3]) != (1, 2, RATE_HZ):
            raise ValueError(f"{path} must be 16-bit mono at {RATE_HZ} Hz, got (channels, bytes, Hz) = {wav_format}")
        samples = np.frombuffer(wav.readframes(wav.getnframes()), np.int16)
        if len(samples) < wav.getnframes() or (not len(samples) and file_size > WAV_HEADER_BYTES):
            raise ValueError(f"{path} has {file_size} bytes, but its header declares {wav.getnframes()} samples")
    return Recording(fields["id"] if has_id else compute_recording_id(samples), samples, origin)
