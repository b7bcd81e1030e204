"""`Household.diarize_audio` and `edged diarize`. Ann is the ljspeech voice, Bob is john, and cori is not enrolled."""

import os
import pty
import subprocess
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
import soxr

from edged import EdgedError, Household
from edged.audio import RATE_HZ
from edged.diarization.formats import SpeakerSegment
from edged.recognition import timeline
from edged_tools.evaluation.diarization import DiarizationScorer
from tests.support.audio import load_clip, load_trimmed_clip, make_silence, write_wav
from tests.support.models import write_tiny_model
from tests.support.processes import build_command, parse_json_lines, run_edged

CLIP_NAMES = ("cori-1", "john-1", "ljspeech-1", "cori-2", "ljspeech-2", "john-2")


def make_conversation(gap_s=0.5):
    """Returns the samples, and the start and end of each turn in seconds."""
    turns = [load_trimmed_clip(name) for name in CLIP_NAMES]
    ends_s = np.cumsum([len(turn) / RATE_HZ + gap_s for turn in turns])
    spans_s = [(end_s - len(turn) / RATE_HZ, end_s) for turn, end_s in zip(turns, ends_s, strict=True)]
    return np.concatenate([block for turn in turns for block in (make_silence(gap_s), turn)]), spans_s


def get_labels(segments):
    return [segment.label for segment in segments]


@pytest.mark.parametrize(("gap_s", "max_der_percent"), [(0, 10), (0.5, 3)])
def test_turns_are_found_with_an_empty_store(data_dir, gap_s, max_der_percent):
    samples, spans_s = make_conversation(gap_s)
    segments, scorer = Household().diarize_audio(samples), DiarizationScorer(collar_s=0.25)
    assert list(dict.fromkeys(get_labels(segments))) == ["speaker_1", "speaker_2", "speaker_3"]
    assert {segment.speaker for segment in segments} == {None}
    assert all(first.end_s <= second.start_s for first, second in pairwise(segments))
    reference = [SpeakerSegment(*span_s, name[:-2]) for span_s, name in zip(spans_s, CLIP_NAMES, strict=True)]
    scorer.add_file(reference, segments)
    assert scorer.compute_results().der_percent < max_der_percent
    assert not data_dir.exists()


def test_enrolled_speakers_are_named_at_any_sample_rate(household):
    segments = household.diarize_audio(soxr.resample(make_conversation()[0], RATE_HZ, 44_100), 44_100)
    assert get_labels(segments) == ["speaker_1", "Bob", "Ann", "speaker_1", "Ann", "Bob"]
    assert [segment.speaker for segment in segments] == [None, "Bob", "Ann", None, "Ann", "Bob"]


def test_ignored_speaker_is_anonymous_and_enrolled_names_are_not_reused(enrolled_store):
    household = Household()
    household.rename("Ann", "Speaker_1")
    household.set_ignored("Bob", True)
    assert get_labels(household.diarize_audio(make_conversation()[0]))[:3] == ["speaker_2", "speaker_3", "Speaker_1"]


@pytest.mark.parametrize("speaker_count", [1, 2, 5])
def test_speaker_count_is_obeyed(household, speaker_count):
    segments = household.diarize_audio(make_conversation()[0], speaker_count=speaker_count)
    assert len(set(get_labels(segments))) == speaker_count


@pytest.mark.parametrize("speaker_count", [0, 1.5, "2"])
def test_invalid_speaker_count_is_rejected(household, speaker_count):
    with pytest.raises(EdgedError, match="speaker_count must be a positive integer"):
        household.diarize_audio(load_clip("john-1"), speaker_count=speaker_count)


@pytest.mark.parametrize(("pause_s", "expected"), [(0.7, ["Bob"]), (3, ["Bob", "Bob"])])
def test_only_short_pauses_are_bridged(household, pause_s, expected):
    samples = np.concatenate([load_trimmed_clip("john-1"), make_silence(pause_s), load_trimmed_clip("john-2")])
    assert get_labels(household.diarize_audio(samples)) == expected


def test_audio_without_speech_has_no_segments(household):
    assert household.diarize_audio(make_silence(2)) == household.diarize_audio(make_silence(0)) == []


@pytest.mark.parametrize(("embedding_offset", "is_split"), [(0, True), (100, False)])
def test_pretrained_encoder_decides_the_clusters_with_any_store(tmp_path, embedding_offset, is_split):
    model_file = write_tiny_model(tmp_path / "tiny.onnx", embedding_offset=embedding_offset)  # 100: all voices alike
    household, (samples, _) = Household(model="campplus", model_file=model_file), make_conversation()
    assert (len(set(get_labels(household.diarize_audio(samples)))) > 1) == is_split
    household.enroll("Bob", load_clip("john-enroll"))
    assert (len(set(get_labels(household.diarize_audio(samples)))) > 1) == is_split


def test_memory_does_not_hold_the_audio(tmp_path, monkeypatch):
    monkeypatch.setattr(timeline, "BATCH_CHUNKS", 20)
    household, samples, peaks = Household(), make_conversation()[0], []
    for repeat_count in (1, 1, 8):  # the first run loads the weights
        path = write_wav(tmp_path / "long.wav", np.tile(samples, repeat_count))
        tracemalloc.start()
        household.diarize_audio(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 7 * samples.nbytes / 4


def test_command_prints_rttm_by_default_and_utf8_in_any_locale(enrolled_store, tmp_path):
    Household().rename("Ann", "Zoë <b>")
    path = write_wav(tmp_path / "a call.wav", make_conversation()[0])
    result = run_edged("diarize", path, env={"PYTHONIOENCODING": "ascii"}, encoding="utf-8")
    rows = [line.split() for line in result.stdout.splitlines()]
    assert [(row[1], row[7]) for row in rows[:3]] == [("a_call", name) for name in ("speaker_1", "Bob", "Zoë_<b>")]
    assert not result.stderr
    (document,) = parse_json_lines(run_edged("diarize", "--format", "json", "--speaker-count", 1, path))
    assert len(document["segments"]) == 1


def test_command_explains_errors_and_empty_results(tmp_path):
    (tmp_path / "text.wav").write_text("not audio")
    result = run_edged("diarize", "--format", "vtt", tmp_path / "text.wav", expected_status=2)
    assert (result.stdout, "text.wav: not audio" in result.stderr) == ("", True)
    result = run_edged("diarize", "--format", "vtt", write_wav(tmp_path / "silence.wav", make_silence(1)))
    assert (result.stdout, "no speech was found" in result.stderr) == ("WEBVTT\n\n", True)
    path = write_wav(tmp_path / "short.wav", load_clip("john-1"))
    assert "only enough speech for" in run_edged("diarize", "--speaker-count", 20, path).stderr


def test_progress_bar_goes_to_the_terminal_and_not_to_the_output(tmp_path):
    controller, terminal = pty.openpty()
    command = build_command("diarize", write_wav(tmp_path / "a.wav", load_clip("john-1")))
    env = os.environ | {"TERM": "xterm"}
    output = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, env=env, check=True).stdout
    os.set_blocking(controller, False)
    displayed = os.read(controller, 1 << 16)
    os.close(controller)
    os.close(terminal)
    assert output.startswith(b"SPEAKER a 1 ") and b"Diarizing" in displayed
