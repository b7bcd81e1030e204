"""The output formats, read back by other programs' parsers."""

import html
import json
import subprocess

import pytest
from pyannote.database.util import load_rttm

from edged.diarization.formats import FORMATTERS, SpeakerSegment

LABELS = ["Mary Ann", "Mary_Ann", '"Zoë', "<b>a</b> &amp; {\\an8}", "1\n\n00:00:01,000 --> 00:00:02,000", "Tom & Jerry"]
SEGMENTS = [SpeakerSegment(3599.5 + index, 3600.25 + index, label, label) for index, label in enumerate(LABELS)]


def test_rttm_keeps_times_and_distinct_speakers(tmp_path):
    (tmp_path / "out.rttm").write_text(FORMATTERS["rttm"](SEGMENTS, "calls/my call.wav"), "utf-8")
    tracks = list(load_rttm(tmp_path / "out.rttm")["my_call"].itertracks(yield_label=True))
    assert [(turn.start, turn.end) for turn, _, _ in tracks] == [(item.start_s, item.end_s) for item in SEGMENTS]
    assert [label for _, _, label in tracks][:3] == ["Mary_Ann", "Mary_Ann_", "_Zoë"]


@pytest.mark.parametrize("output_format", ["srt", "vtt"])
def test_subtitle_labels_stay_text_in_ffmpeg(tmp_path, output_format):
    (path := tmp_path / f"out.{output_format}").write_text(FORMATTERS[output_format](SEGMENTS, "a.wav"), "utf-8")
    command = ["ffmpeg", "-v", "error", "-i", path, "-c:s", "ass", "-f", "ass", "-"]
    lines = subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout.splitlines()
    cues = [line.split(",", 9) for line in lines if line.startswith("Dialogue:")]
    assert cues[0][1:3] == ["0:59:59.50", "1:00:00.25"]
    texts = [cue[9].replace("\u2060", "") for cue in cues]
    assert texts[3].startswith("<b>a</b> &amp; ") and "an8" in texts[3]
    assert texts[:3] + texts[4:] == [" ".join(label.split()) for label in LABELS[:3] + LABELS[4:]]


def test_vtt_escapes_are_reversible():
    blocks = FORMATTERS["vtt"](SEGMENTS, "a.wav").split("\n\n")
    assert html.unescape(blocks[4]) == f"01:00:02.500 --> 01:00:03.250\n{LABELS[3]}"


def test_json_is_one_line_with_exact_labels():
    (line,) = FORMATTERS["json"](SEGMENTS, "a.wav").splitlines()
    assert [SpeakerSegment(**fields) for fields in json.loads(line)["segments"]] == SEGMENTS


def test_no_segments_give_valid_documents():
    outputs = [format_segments([], "a.wav") for format_segments in FORMATTERS.values()]
    assert outputs == ["", "", "WEBVTT\n\n", '{"file": "a.wav", "segments": []}\n']
