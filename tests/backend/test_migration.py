import shutil

import pytest

from edged.household import Household
from tests.support.audio import ROOT, load_clip
from tests.support.models import write_tiny_model
from tests.support.processes import run_edged

# What c1436c1 gave with this decision file and the tiny model, for each clip's best speaker.
OLD_THRESHOLDS = {"john-1": 4.78, "ljspeech-1": 4.86, "cori-1": 5.84}


@pytest.fixture
def model_path(tmp_path):
    shutil.copy(ROOT / "tests" / "released" / "c1436c1" / "model.decision.json", tmp_path)
    return str(write_tiny_model(tmp_path / "model.onnx", embedding_offset=0.7))


def test_earlier_decision_file_gives_stricter_thresholds(enrolled_store, model_path):
    household = Household(enrolled_store, model=model_path)
    for clip_name, old_threshold in OLD_THRESHOLDS.items():
        assert old_threshold < household.identify(load_clip(clip_name)).threshold < old_threshold + 3
    assert household.identify(load_clip("john-enroll")).speaker == "Bob"


def test_daemon_starts_with_earlier_decision_file_and_reports_it(enrolled_store, model_path, start_daemon, mqtt_client):
    env = {"EDGED_MODEL": model_path}
    start_daemon(model=model_path)
    health = mqtt_client.wait_for_message("health", speakers=2, problem_codes=["stale_calibration"])
    assert "edged-tools fit-decision" in health["problems"][0]
    assert "edged-tools fit-decision" in run_edged("doctor", env=env, expected_status=1).stdout
