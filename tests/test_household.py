import subprocess
import sys

import pytest
import soxr

from edged import EdgedError, Household, RefusedError
from tests.support.audio import get_clip_path, load_clip, make_silence


def test_importing_edged_loads_no_library():
    program = "import sys, edged; sys.exit(bool({'numpy', 'pydantic'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_keywords_override_environment(data_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGED_DECISIONS__FORGET_S", "5")
    default, overridden = Household().settings, Household(str(tmp_path), decisions={"strictness": 1}).settings
    assert (default.data_dir, overridden.data_dir) == (data_dir, tmp_path)
    assert (overridden.decisions.strictness, overridden.decisions.forget_s) == (1, 5)
    with pytest.raises(EdgedError, match="modle: unknown key"):
        Household(modle="hybrid")


def test_file_and_samples_give_same_result(household):
    from_file, from_samples = household.identify(str(get_clip_path("john-1"))), household.identify(load_clip("john-1"))
    assert (from_file.speaker, from_file.scores) == ("Bob", pytest.approx(from_samples.scores, abs=1e-4))
    assert household.verify("bob", soxr.resample(load_clip("john-1"), 16000, 44100), rate_hz=44100).accepted
    assert [household.verify(name, load_clip("john-1")).reason for name in ("Ann", "Eve")] == [
        "mismatch",
        "not_enrolled",
    ]
    assert household.identify([]).reason == "no_speech"


def test_failed_enrollment_names_each_cause_and_stores_nothing(data_dir, tmp_path):
    household = Household()
    with pytest.raises(EdgedError, match=r"no.wav: No such file.*recording 2: no speech"):
        household.enroll("Cy", tmp_path / "no.wav", make_silence(9))
    assert household.people() == []
    enrolled = household.enroll("Cy", tmp_path / "no.wav", load_clip("cori-enroll"))
    assert (enrolled.recordings, len(enrolled.errors)) == (1, 1)


def test_teach_takes_its_documented_positional_arguments(enrolled_store):
    clips = {"clip": load_clip("cori-1")}
    with pytest.raises(RefusedError):
        Household().teach("Bob", clips, False, False)
    result = Household().teach("Bob", clips, False, True)
    assert (result.ignored, result.recordings) == (False, 2)
