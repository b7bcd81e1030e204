"""The archive format, and the limits on imported archives."""

import io
import json
import zipfile

import numpy as np
import pytest

from edged import EdgedError, Household
from edged.store.archive import MANIFEST_NAME, MAX_ENTRIES, read_archive, write_wav
from tests.support.audio import encode_pcm


def encode_wav(samples):
    file = io.BytesIO()
    write_wav(file, samples.astype(np.int16))
    return file.getvalue()


NOISE_WAV = encode_wav(np.random.default_rng(0).normal(0, 3000, 16_000))
SILENCE_WAV = encode_wav(np.zeros(500 * 16_000))


def write_export(path, files, recording_lists, compression=zipfile.ZIP_DEFLATED):
    """Writes a valid speaker, who would reveal a partial import, then one speaker per item of `recording_lists`."""
    entries = [
        {"name": f"P{index}", "ignored": True, "recordings": recordings}
        for index, recordings in enumerate([["valid"], *recording_lists])
    ]
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr(MANIFEST_NAME, json.dumps({"version": 1, "speakers": entries}))
        for name, data in ({"valid": NOISE_WAV} | files).items():
            archive.writestr(name, data)
    return path


def test_documented_format_1_is_readable():
    header = bytes.fromhex("524946462800000057415645666d74201000000001000100803e0000007d0000020010006461746104000000")
    manifest = '{"version":1,"speakers":[{"name":"Zo\\u00eb","ignored":true,"recordings":["0/0.wav"]}]}'
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("edged.json", manifest)
        archive.writestr("0/0.wav", header + encode_pcm(np.array([0, 1])))
    (speaker,) = read_archive(file, "test")
    assert (speaker.name, speaker.ignored, speaker.recordings[0].samples.tolist()) == ("Zoë", True, [0, 32767])


@pytest.mark.parametrize(
    ("files", "recording_lists", "compression", "expected_error"),
    [
        ({"a": SILENCE_WAV}, [["a"]], zipfile.ZIP_DEFLATED, "times its size"),
        ({"a": NOISE_WAV}, [["a"]] * 5000, zipfile.ZIP_DEFLATED, "4999 duplicate"),
        (dict.fromkeys(map(str, range(5000)), b""), [], zipfile.ZIP_STORED, "too many entries"),
        (dict.fromkeys(map(str, range(MAX_ENTRIES)), b""), [], zipfile.ZIP_STORED, "too many entries"),
        ({}, [], zipfile.ZIP_BZIP2, "stored or deflated"),
        ({"a": b"RIFF" * 100}, [["a"]], zipfile.ZIP_STORED, "damaged"),
    ],
    ids=["compression ratio", "duplicate paths", "many empty entries", "maximum empty entries", "bzip2", "invalid WAV"],
)
def test_invalid_export_stores_nothing(tmp_path, files, recording_lists, compression, expected_error):
    household = Household()
    with pytest.raises(EdgedError, match=expected_error):
        household.import_from(write_export(tmp_path / "a.zip", files, recording_lists, compression), force=True)
    assert household.people() == []


@pytest.mark.parametrize(("limit", "value"), [("MAX_ENTRIES", 2), ("MAX_DIRECTORY_BYTES", 100)])
def test_entry_limits_apply_to_valid_recordings(tmp_path, monkeypatch, limit, value):
    """The limit is lowered because 50,000 empty entries are already rejected for their mean size."""
    monkeypatch.setattr(f"edged.store.archive.{limit}", value)
    with pytest.raises(EdgedError, match="too many entries"):
        Household().import_from(write_export(tmp_path / "a.zip", {"a": NOISE_WAV}, [["a"]]))


def test_export_that_could_not_be_imported_is_not_written(enrolled_store, tmp_path, monkeypatch):
    monkeypatch.setattr("edged.store.archive.MAX_MANIFEST_BYTES", 500)  # enough for one speaker
    with pytest.raises(EdgedError, match="export fewer names"):
        Household().export_to(tmp_path / "a.zip")
    assert not (tmp_path / "a.zip").exists()


def test_deflated_export_is_imported(tmp_path):
    path = write_export(tmp_path / "a.zip", {"a": NOISE_WAV}, [["a"]])
    assert Household().import_from(path) == {"P0": False, "P1": False}
