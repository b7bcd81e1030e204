"""Compatibility with the exported profiles of earlier releases. tests/released/README.md describes the fixtures."""

import shutil

import pytest

from edged import EdgedError, Household
from tests.support.audio import ROOT, load_clip

FIXTURES = ROOT / "tests" / "released" / "0.3.0"
REQUIRED_FIX = (
    "Users hold profiles from 0.3.0, which have no audio to train on again. A change to the bundled weights, "
    "TRAINING_REVISION, the features or codebook settings, or the voiceprint's format must keep them working: convert "
    "them in edged/speakers/exported_profiles.py, or keep the model that scores them. Do not regenerate the fixtures."
)


def assert_only_zoe_is_named(household):
    assert household.gallery_loader.get_snapshot().errors == [], REQUIRED_FIX
    (person,) = household.people()
    assert (person.name, person.strictness, person.recordings) == ("Zoë", 0.5, 0), REQUIRED_FIX
    speakers = [household.identify(load_clip(name)).speaker for name in ("john-1", "john-2", "cori-1", "ljspeech-1")]
    assert speakers == ["Zoë", "Zoë", None, None], REQUIRED_FIX


@pytest.mark.parametrize("model", ["hybrid", "cepstral"])
def test_released_profile_is_imported_and_named(model):
    household = Household(model=model)
    try:
        household.import_profile((FIXTURES / f"{model}.profile").read_bytes())
    except EdgedError as error:
        pytest.fail(f"{error}\n{REQUIRED_FIX}")
    assert_only_zoe_is_named(household)


def test_released_speaker_without_audio_is_named(data_dir):
    shutil.copytree(FIXTURES / "store", data_dir)
    assert_only_zoe_is_named(Household())
