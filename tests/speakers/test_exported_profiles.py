import json
import zipfile

import numpy as np
import pytest

from edged import EdgedError, Household
from edged.speakers.cache import pack_arrays, unpack_arrays
from edged.speakers.exported_profiles import SIGNATURE
from tests.support.audio import join_clips, load_clip
from tests.support.models import write_tiny_model

PREFIX_BYTES = len(SIGNATURE) + 1


@pytest.fixture(scope="module")
def profile(household):
    return household.export_profile("bob")


def rewrite_profile(profile, header_changes=None, **array_changes):
    """Returns `profile` with other values and a valid checksum."""
    header, arrays = unpack_arrays(profile[PREFIX_BYTES:])
    return profile[:PREFIX_BYTES] + pack_arrays(header | (header_changes or {}), arrays | array_changes)


@pytest.mark.parametrize("create_household", [Household, Household.create_in_memory])
def test_imported_profiles_give_the_same_decisions(household, create_household):
    target = create_household()
    for person in household.people():
        imported = target.import_profile(household.export_profile(person.name))
        assert (imported.name, imported.id, imported.recordings) == (person.name, person.id, 0)
        assert imported.speech_s == pytest.approx(person.speech_s)
    assert target.identify(load_clip("john-1")) == household.identify(load_clip("john-1"))
    samples = join_clips("john-1", "cori-1", "ljspeech-1", "john-2")
    assert target.stream().push(samples) == household.stream().push(samples)
    assert target.export_profile("Bob") == household.export_profile("Bob")


def test_profile_is_small(profile):
    assert len(profile) < 16_000  # half a second of audio


def test_speaker_without_audio_survives_changes_exports_and_a_lost_cache(profile, tmp_path):
    source = Household.create_in_memory()
    source.import_profile(profile)
    source.rename("Bob", "Robert")
    source.set_strictness("Robert", 0.5)
    source.export_to(path := tmp_path / "export.zip")
    assert Household().import_from(path) == {"Robert": False}
    assert Household().import_from(path) == Household().import_from(path, replace=True) == {"Robert": True}
    assert Household().people() == source.people()
    assert Household().identify(load_clip("john-1")).speaker == "Robert"


def test_speaker_without_audio_cannot_gain_or_lose_speech(profile, household, tmp_path):
    target = Household.create_in_memory()
    target.import_profile(profile)
    target.enroll("Cy", load_clip("john-enroll"))
    household.export_to(tmp_path / "export.zip", ["Bob"])
    people = target.people()
    for change in (
        lambda: target.enroll("Bob", load_clip("john-1")),
        lambda: target.teach("Bob", {"clip": load_clip("john-1")}),
        lambda: target.merge("Bob", "Cy"),
        lambda: target.merge("Cy", "Bob"),
        lambda: target.remove_recordings("Bob"),
        lambda: target.import_from(tmp_path / "export.zip"),
    ):
        with pytest.raises(EdgedError, match="Bob is an imported profile with no audio"):
            change()
    assert target.people() == people


def test_enrolled_name_is_replaced_only_on_request(profile, enrolled_store):
    target = Household()
    with pytest.raises(EdgedError, match="Ann is already enrolled"):
        target.import_profile(profile, "ann")
    assert [person.recordings for person in target.people()] == [1, 1]
    assert target.import_profile(profile, "Ann", replace=True) == target.import_profile(profile, "Ann")
    assert len({person.id for person in target.people()}) == 2
    assert target.identify(load_clip("john-1")).reason == "ambiguous"


def test_profile_of_another_model_is_refused_by_name(profile, tmp_path, data_dir):
    cases = {
        "for the model hybrid, not cepstral": {"model": "cepstral"},
        "for the model hybrid, not tiny.onnx": {"model": str(write_tiny_model(tmp_path / "tiny.onnx"))},
        "for another version of hybrid, or for other": {"codebook": {"size": 16}},
    }
    for expected_message, settings in cases.items():
        with pytest.raises(EdgedError, match=expected_message):
            Household(**settings).import_profile(profile)
    assert not data_dir.exists()


def test_change_of_model_leaves_out_only_the_speaker_without_audio(profile, enrolled_store):
    Household().import_profile(profile, "Robert")
    snapshot = Household(model="cepstral").gallery_loader.get_snapshot()
    assert snapshot.exact_gallery.names == ["Ann", "Bob"]
    assert "the profile of Robert is for the model hybrid" in snapshot.errors[0]
    assert Household().get_gallery().names == ["Ann", "Bob", "Robert"]


def test_invalid_profile_is_refused(profile):
    cases = [
        ("text", "bytes from export_profile"),
        (b"", "not an edged profile"),
        (SIGNATURE + b"\2" + profile[PREFIX_BYTES:], "newer edged"),
        (profile[:-1], "damaged or cut off"),
        (profile + bytes(1 << 16), "over 65536"),
        (rewrite_profile(profile, {"id": "../escape"}), "damaged.*id"),
        (rewrite_profile(profile, {"strictness": -1000}), "damaged.*strictness"),
        (rewrite_profile(profile, voice=np.ones((1, 3))), "Bob is damaged"),
        (rewrite_profile(profile, cohort_means=np.array([np.nan])), "not finite"),
    ]
    target = Household.create_in_memory()
    for data, expected_message in cases:
        with pytest.raises(EdgedError, match=expected_message):
            target.import_profile(data)
    assert target.people() == []


def test_stored_speaker_without_audio_keeps_format_1(profile, data_dir):
    Household().import_profile(profile)
    with zipfile.ZipFile(next((data_dir / "speakers").glob("*.zip"))) as archive:
        assert archive.namelist() == ["0/voiceprint.bin", "edged.json"]
        assert json.loads(archive.read("edged.json"))["version"] == 1
