from itertools import pairwise

import pytest
from msgspec.structs import replace

from edged import Household
from edged.diarization.formats import SpeakerSegment
from edged.diarization.parameters import load_parameters
from edged.errors import EdgedError
from edged_tools.calibration import conversation
from edged_tools.evaluation.diarization import DiarizationScorer, read_rttm
from tests.support.processes import parse_json_lines, run_tools


def test_errors_are_split_by_type_under_the_best_mapping():
    scorer = DiarizationScorer(collar_s=0)
    hypothesis = [SpeakerSegment(1, 7, "x"), SpeakerSegment(7, 13, "y")]
    scorer.add_file([SpeakerSegment(0, 5, "a"), SpeakerSegment(5, 10, "b")], hypothesis)
    results = scorer.compute_results()
    errors = results.missed_percent, results.confusion_percent, results.false_alarm_percent, results.der_percent
    assert errors == pytest.approx((10, 20, 30, 60))


def test_rttm_may_have_lowercase_types_other_types_and_a_confidence(tmp_path):
    lines = ["SPKR-INFO a 1 <NA> <NA> <NA> unknown b <NA>", "", "speaker a 1 0.5 2 <NA> <NA> b 0.9 <NA>"]
    (tmp_path / "a.rttm").write_text("\n".join(lines))
    assert read_rttm(tmp_path / "a.rttm") == {"a": [SpeakerSegment(0.5, 2.5, "b")]}


@pytest.mark.parametrize(
    "line",
    [
        "SPEAKER a 1 0.5",
        "SPEAKER a 1 0,5 2 <NA> <NA> b",
        "SPEAKER a 1 0 nan <NA> <NA> b",
        "SPEAKER a 1 0 2 <NA> <NA> Mary Ann",
        "SPEAKER a 1 0 2 <NA> <NA> Speaker 1 <NA> <NA>",
        "SPEKAER a 1 0 2 <NA> <NA> b",
        "SPEAKER,a,1,0,2,<NA>,<NA>,b",
    ],
)
def test_malformed_rttm_error_names_the_line(tmp_path, line):
    (tmp_path / "a.rttm").write_text(f";; a comment\n{line}\n")
    with pytest.raises(EdgedError, match="line 2: expected SPEAKER"):
        read_rttm(tmp_path / "a.rttm")


@pytest.mark.parametrize("gaps_flag", ["--gaps", "--no-gaps"])
def test_simulated_conversations_are_diarized(speaker_directory, tmp_path, gaps_flag):
    run_tools("simulate-conversations", speaker_directory, tmp_path / "out", "--count", 2, gaps_flag)
    reference_path, paths = tmp_path / "out" / "reference.rttm", sorted((tmp_path / "out").glob("*.wav"))
    references = list(read_rttm(reference_path).values())
    assert [len({turn.label for turn in turns}) for turns in references] == [2, 3]
    for first, second in pairwise(references[1]):
        assert first.label != second.label and 2 <= round(first.end_s - first.start_s, 3) <= 3
        assert (second.start_s - first.end_s > 0.05) == (gaps_flag == "--gaps")
    (results,) = parse_json_lines(run_tools("evaluate-diarization", reference_path, *paths, "--json"))
    assert results["der_percent"] < 10 and results["correct_count_percent"] == 100
    assert "file id 'other'" in run_tools("evaluate-diarization", reference_path, "other.wav", expected_status=2).stderr


def test_fit_moves_a_bad_parameter_and_lowers_the_error(speaker_directory, tmp_path, monkeypatch):
    run_tools("simulate-conversations", speaker_directory, tmp_path, "--count", 2, "--no-gaps")
    arguments = Household(), tmp_path / "reference.rttm", list(map(str, sorted(tmp_path.glob("*.wav")))), 0.25
    bundled = load_parameters()
    start = replace(bundled, conversation=replace(bundled.conversation, builtin_max_cost=0.5))
    monkeypatch.setattr(conversation, "load_parameters", lambda: start)
    monkeypatch.setattr(conversation, "BUILTIN_FACTORS", {"builtin_max_cost": (0.5, 5, 100)})
    fitted, der_percent = conversation.fit_parameters(*arguments)
    assert (fitted.builtin_max_cost, der_percent < 10) == (2.5, True)
