"""Open files and bytes as recordings, through the Python API."""

import io
import subprocess

import pytest

from edged import EdgedError, Household
from tests.support.audio import encode_pcm, get_clip_path, load_clip, write_wav


def test_open_file_is_read_from_its_start_and_stays_open(household):
    path = get_clip_path("john-1")
    expected = household.identify(path).scores
    with path.open("rb") as file, path.open("rb", buffering=0) as raw_file:
        for audio in (file, file, raw_file, io.BytesIO(path.read_bytes())):
            assert household.identify(audio).scores == expected
            assert not audio.closed


def test_unseekable_file_is_read(household):
    with subprocess.Popen(["cat", get_clip_path("john-1")], stdout=subprocess.PIPE) as process:
        assert household.identify(process.stdout).speaker == "Bob"


def test_enrollment_keeps_open_files_that_share_a_name():
    files = [io.BytesIO(get_clip_path(name).read_bytes()) for name in ("john-enroll", "john-1")]
    for file in files:
        file.name = "uploads/voice.opus"
    household = Household()
    enrolled = household.enroll("Bob", *files, io.BytesIO())
    assert list(enrolled.added) == ["uploads/voice.opus", "recording 2"]
    assert enrolled.errors == ("recording 3: the file is empty",)
    assert (household.recordings("Bob")[0].how, household.recordings("Bob")[0].source) == ("file", "voice.opus")


def test_unusable_input_is_refused_with_its_cause(household, tmp_path):
    path = write_wav(tmp_path / "clip.wav", load_clip("john-1"))
    with path.open("rb") as closed_file:
        content = closed_file.read()
    with path.open() as text_file, path.open("ab") as output_file:
        cases = [
            *(
                (file, "clip.wav: it must be open for reading in binary")
                for file in (closed_file, text_file, output_file)
            ),
            (io.BytesIO(content[:20_000]), "the audio file: cut off"),
            (io.BytesIO(b"not audio"), "the audio file: not audio"),
            (content, "wrap them in io.BytesIO"),
            (encode_pcm(load_clip("john-1"))[:-1], "must be even"),
        ]
        for audio, expected_message in cases:
            with pytest.raises(EdgedError, match=expected_message):
                household.identify(audio)
