import itertools
import shutil

import numpy as np
import pytest
from sklearn.metrics import roc_curve

from edged.household import Household
from edged_tools.evaluation.metrics import Costs
from edged_tools.evaluation.trial_scoring import evaluate_trial_files
from tests.support.audio import get_clip_path, make_silence, write_wav
from tests.support.processes import parse_json_lines, run_tools

CLIP_NAMES = [f"{voice}-{number}" for voice in ("john", "cori", "ljspeech") for number in (1, 2)]


@pytest.fixture
def audio_directory(tmp_path):
    (directory := tmp_path / "audio").mkdir()
    for name in CLIP_NAMES:
        shutil.copy(get_clip_path(name), directory)
    write_wav(directory / "silence.wav", make_silence(1))
    return directory


def test_both_formats_give_the_scores_of_compare_and_the_metrics_of_scikit_learn(
    audio_directory, tmp_path, data_dir, household
):
    pairs = [*itertools.combinations(CLIP_NAMES, 2)]
    labels = [first[:-1] == second[:-1] for first, second in pairs]
    labels[1], labels[2], labels[0] = True, True, False  # so that there are errors to count
    trials = list(zip(pairs, labels, strict=True))
    (tmp_path / "voxceleb").write_text("".join(f"{int(label)} {a}.opus {b}.opus\n" for (a, b), label in trials))
    (tmp_path / "kaldi").write_text("".join(f"{a} {b} {'non' * (not label)}target\n" for (a, b), label in trials))
    (results,), kaldi_results = (
        parse_json_lines(run_tools("evaluate-trials", "--json", tmp_path / name, audio_directory, *options))
        for name, options in (("voxceleb", ()), ("kaldi", ("--jobs", 2, "--scores", tmp_path / "scores")))
    )
    assert kaldi_results == [pytest.approx(results, abs=1e-5)] and not data_dir.exists()
    rows = [line.split(" ") for line in (tmp_path / "scores").read_text().splitlines()]
    assert [tuple(row[:2]) for row in rows] == pairs
    scores = [float(row[2]) for row in rows]
    assert scores[0] == pytest.approx(household.compare_speakers(*map(get_clip_path, pairs[0])).score, abs=1e-5)
    false_accepts, hits, _ = roc_curve(labels, scores, drop_intermediate=False)
    assert (results["trial_count"], results["target_count"], results["file_count"]) == (15, 4, 6)
    assert 0 < results["eer_percent"] == pytest.approx(100 * np.interp(0, false_accepts + hits - 1, false_accepts))
    assert results["min_dcf"] == pytest.approx(min(1 - hits + 99 * false_accepts))


def test_each_file_is_embedded_once_and_silence_is_rejected(audio_directory, enrolled_store, monkeypatch):
    embedded, extract_embedding = [], Household.extract_embedding
    monkeypatch.setattr(
        Household, "extract_embedding", lambda *args: embedded.append(args[1]) or extract_embedding(*args)
    )
    first, second, other = (audio_directory / f"{name}.opus" for name in CLIP_NAMES[:3])
    silence = audio_directory / "silence.wav"
    files = [((first,), second), ((first,), other), ((first, second, silence), second), ((silence,), other)] * 100
    results, scores = evaluate_trial_files(enrolled_store, files, [True, False] * 200, Costs(), 1)
    assert sorted(embedded) == sorted([first, second, other, silence])
    assert (results.no_speech_file_count, results.eer_percent, scores[3]) == (1, 0, -1)
    assert scores[2] == pytest.approx(np.sqrt((1 + scores[0]) / 2), abs=1e-5)  # the cosine of half the angle


@pytest.mark.parametrize(("name", "message"), [("missing.wav", "line 2: 'missing.wav'"), ("text.wav", "text.wav")])
def test_missing_or_undecodable_file_is_an_error(audio_directory, tmp_path, name, message):
    (audio_directory / "text.wav").write_text("not audio")
    (tmp_path / "list").write_text(f"1 john-1 john-2\n0 john-1 {name}\n")
    result = run_tools("evaluate-trials", tmp_path / "list", audio_directory, expected_status=2)
    assert message in result.stderr and not result.stdout
