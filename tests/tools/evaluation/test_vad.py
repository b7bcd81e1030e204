import json

import numpy as np
import pytest

from tests.support.audio import load_clip, make_silence, write_wav
from tests.support.processes import run_tools
from tests.support.training import skip_without_training_packages

skip_without_training_packages()


def test_recall_and_false_alarms_are_reported(tmp_path):
    speech = load_clip("john-1")
    write_wav(tmp_path / "voices" / "john" / "a.wav", speech)
    write_wav(tmp_path / "voices" / "silent" / "a.wav", make_silence(2))
    write_wav(tmp_path / "noises" / "speech.wav", np.r_[make_silence(1), speech, make_silence(1)])
    arguments = ("evaluate-vad", tmp_path / "voices", "--noises", tmp_path / "noises", "--speed", 1.25)
    result = json.loads(run_tools(*arguments, "--json").stdout)
    john, silent = result["speakers"].values()
    assert john["silero_s"] == pytest.approx(len(speech) / 16_000 / 1.25, abs=0.5)
    assert john["recall"] > 0.9 and silent["recall"] is None
    assert result["false_alarms"]["utterance_count"] == 1
    assert f"lowest {john['recall']:.1%}" in run_tools(*arguments).stdout


def test_directory_without_speech_is_an_error(tmp_path):
    write_wav(tmp_path / "silent" / "a.wav", make_silence(2))
    assert "finds no speech" in run_tools("evaluate-vad", tmp_path, expected_status=2).stderr
