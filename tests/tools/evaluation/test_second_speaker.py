import pytest

from tests.support.audio import load_clip, write_wav
from tests.support.processes import parse_json_lines, run_tools


@pytest.fixture
def command(tmp_path):
    for voice in ("john", "cori", "ljspeech"):
        write_wav(tmp_path / "enroll" / voice / "0.wav", load_clip(f"{voice}-enroll"))
        write_wav(tmp_path / "test" / voice / "0.wav", load_clip(f"{voice}-1"))
    return "evaluate-second-speaker", tmp_path / "enroll", tmp_path / "test"


def test_mixtures_are_tried_on_each_interface_that_accepts_the_clip(command, data_dir):
    (counts,) = parse_json_lines(run_tools(*command, "--household", 2, "--json"))
    assert counts["a member's clip: accepted"] == {key: {"count": 2, "of": 2} for key in ("proxy", "claim", "verify")}
    assert counts["with a stranger as the second half: still accepted"]["proxy"] == {"count": 0, "of": 2}
    assert not data_dir.exists()


def test_speakers_and_interfaces_can_be_restricted(command):
    arguments = ("--household", 1, "--speaker", "j*", "--speaker", "cori", "--interface", "claim")
    output = run_tools(*command, *arguments).stdout
    assert "100.0% of 2" in output
    assert "proxy" not in output
    assert "proxy, claim, verify" in run_tools(*command, "--interface", "mqtt", expected_status=2).stderr
