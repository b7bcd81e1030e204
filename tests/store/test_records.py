"""Listing, removing, moving and merging recordings, and the limit on a speaker's speech."""

import shutil

import numpy as np
import pytest

from edged import EdgedError, Household
from edged.audio import RATE_HZ
from edged.store.names import get_speaker_key
from edged.store.records import MAX_SPEECH_S, Origin, Recording, Speaker, evict_to_limit, select_excerpts
from edged.store.store import Store
from tests.support.audio import ROOT, get_clip_path, load_clip
from tests.support.processes import parse_json_lines, run_edged


def list_recordings(name):
    return parse_json_lines(run_edged("speakers", "recordings", "--json", name))


def make_random_speaker(rng, total_s):
    """Returns a speaker with `total_s` seconds of audio. Every sample of a recording equals the recording's index."""
    lengths = []
    while (remaining := total_s * RATE_HZ - sum(lengths)) > 0:
        lengths.append(min(remaining, int(RATE_HZ * rng.choice([0.6, 3, 8, 40, 120]) * rng.uniform(0.9, 1))))
    methods = rng.choice(["file", "taught"], len(lengths))
    recordings = [
        Recording(f"{rng.integers(1 << 40):010x}", np.full(length, index, np.int16), Origin(f"{index:04}", method))
        for index, (length, method) in enumerate(zip(lengths, methods, strict=True))
    ]
    return Speaker("Ann", False, recordings)


def test_forced_recording_is_listed_and_removable(enrolled_store):
    household = Household()
    before = household.identify(load_clip("cori-2")).scores
    run_edged("enroll", "--force", "Ann", get_clip_path("cori-enroll"))
    assert household.identify(load_clip("cori-2")).speaker == "Ann"
    original, forced = list_recordings("ann")
    assert (forced["how"], forced["source"]) == ("file", "cori-enroll.opus")
    assert original["added"] <= forced["added"]
    assert "no recording" in run_edged("speakers", "remove", "Ann", "--recording", "nothing", expected_status=2).stderr
    run_edged("speakers", "remove", "Ann", "--recording", forced["id"])
    assert household.identify(load_clip("cori-2")).scores == pytest.approx(before)
    assert "no longer enrolled" in run_edged("speakers", "remove", "Ann", "--recording", original["id"]).stdout
    assert [person.name for person in household.people()] == ["Bob"]


def test_move_and_merge_reject_a_different_speaker(enrolled_store):
    household = Household()
    (forced_id,) = household.enroll("Ann", load_clip("cori-enroll"), force=True).added.values()
    stderr = run_edged("speakers", "move", "Ann", "Bob", "--recording", forced_id, expected_status=2).stderr
    assert "does not sound like Bob" in stderr and "--force" in stderr
    run_edged("speakers", "move", "Ann", "Cy", "--recording", forced_id)
    assert [household.identify(load_clip(name)).speaker for name in ("cori-1", "ljspeech-1")] == ["Cy", "Ann"]
    assert "does not sound like Bob" in run_edged("speakers", "merge", "Cy", "Bob", expected_status=2).stderr

    household.enroll("Robert", load_clip("john-1"), load_clip("john-2"))
    run_edged("speakers", "merge", "robert", "Bob")
    assert {person.name: person.recordings for person in household.people()} == {"Ann": 1, "Bob": 3, "Cy": 1}
    with pytest.raises(EdgedError, match="the same speaker"):
        household.merge("bob", "Bob")


def test_repeated_id_counts_once_towards_a_new_speaker(enrolled_store):
    household = Household()
    (clip_id,) = household.teach("Bob", {"clip": load_clip("john-1")[: 3 * RATE_HZ]}).added.values()
    with pytest.raises(EdgedError, match="Cy is new, and needs 6 s"):
        household.move("Bob", "Cy", *[clip_id] * 5)


def test_removing_or_moving_no_recording_keeps_learned_profiles(enrolled_store):
    household = Household()
    bob_id = household.store.load_speaker("Bob").id
    household.store.adaptation.write_profile(bob_id, "", "hall", b"learned")
    assert household.remove_recordings("Bob").recordings == household.move("Bob", "Ann").recordings == 1
    assert household.store.adaptation.read_profiles() == [(bob_id, b"learned")]


def test_ignore_is_turned_on_and_off(enrolled_store):
    household = Household()
    run_edged("speakers", "ignore", "bob")
    assert household.identify(load_clip("john-1")).reason == "ignored"
    run_edged("speakers", "ignore", "bob", "off")
    assert household.identify(load_clip("john-1")).speaker == "Bob"


def test_import_of_different_speaker_with_same_name_needs_force_or_replace(enrolled_store, tmp_path):
    exporter = Household(tmp_path / "exporter")
    exporter.enroll("Ann", load_clip("cori-enroll"))
    exporter.enroll("Aaron", load_clip("john-enroll"))
    exporter.export_to(tmp_path / "all.zip")
    household = Household()
    before = household.people()
    assert "does not sound like Ann" in run_edged("speakers", "import", tmp_path / "all.zip", expected_status=2).stderr
    assert household.people() == before
    run_edged("speakers", "import", "--force", tmp_path / "all.zip")
    assert len(household.recordings("Ann")) == 2
    assert "Replaced Ann" in run_edged("speakers", "import", "--replace", tmp_path / "all.zip").stdout
    assert household.recordings("Ann") == exporter.recordings("Ann")
    assert household.identify(load_clip("ljspeech-1")).speaker is None


def test_recordings_stored_without_ids_keep_their_computed_ids(data_dir):
    shutil.copytree(ROOT / "tests" / "released" / "60fba1e" / "store", data_dir)
    household = Household()
    (original,) = household.recordings("Ann")
    # A second recording without a timestamp shows whether the order of such recordings is stable.
    undated = Recording.from_samples(household.store.load_speaker("Ann").recordings[0].samples[8000:])
    household.store.add_recordings(Speaker("Ann", False, [undated]))
    metadata, recordings = household.recordings("Ann"), household.store.load_speaker("Ann").recordings
    assert [entry.id for entry in metadata] == [original.id, undated.id]
    (added_id,) = household.enroll("Ann", load_clip("john-2"), force=True).added.values()
    assert household.recordings("Ann")[:-1] == metadata
    household.remove_recordings("Ann", added_id)
    assert household.recordings("Ann") == metadata
    for entry, recording in zip(metadata, recordings, strict=True):
        np.testing.assert_array_equal(household.samples("Ann", entry.id), recording.samples)


def test_remove_deletes_partial_writes_and_all_caches(enrolled_store, data_dir):
    key = get_speaker_key("Bob")
    Household(model="cepstral").get_gallery()
    (data_dir / "speakers" / f"{key}.zip.x1.partial").write_bytes(b"speech")
    (data_dir / "cache" / key / "0123.x2.partial").write_bytes(b"codebooks")
    Household().remove("Bob")
    assert not [path for path in data_dir.rglob("*") if key in str(path)]


def test_teach_at_limit_evicts_and_reports_it(enrolled_store):
    household = Household()
    bob = household.store.load_speaker("Bob")
    padding = np.resize(bob.recordings[0].samples[8000:], round((MAX_SPEECH_S - bob.speech_s) * RATE_HZ))
    household.store.add_recordings(Speaker("Bob", False, [Recording.from_samples(padding)]))
    with pytest.raises(EdgedError, match="To make room, remove"):
        household.enroll("Bob", load_clip("john-1"))
    result = household.teach("Bob", {"a-1": load_clip("john-1")})
    assert (result.speech_s, result.recordings) == (pytest.approx(MAX_SPEECH_S), 3)
    assert "longest recording" in result.notes[0]


@pytest.mark.parametrize("seed", range(20))
def test_eviction_keeps_new_recording_and_frees_little_extra(seed):
    rng = np.random.default_rng(seed)
    speaker = make_random_speaker(rng, MAX_SPEECH_S + int(rng.integers(1, 10)))
    newest = speaker.recordings[-1]
    reduced, notes = evict_to_limit(speaker, [newest.id])
    assert MAX_SPEECH_S - 20 < reduced.speech_s <= MAX_SPEECH_S
    assert len(reduced.get_recording(newest.id).samples) == len(newest.samples)
    assert notes


@pytest.mark.parametrize("seed", range(20))
def test_excerpts_fill_budget_and_include_newest_and_longest(seed):
    rng = np.random.default_rng(seed)
    speaker, max_s = make_random_speaker(rng, int(rng.integers(10, MAX_SPEECH_S))), int(rng.integers(40, 120))
    excerpts = select_excerpts(speaker, max_s)
    indices = [excerpt[0] for excerpt in excerpts]
    lengths = [len(recording.samples) for recording in speaker.recordings]
    assert min(max_s, speaker.speech_s) - 3 <= sum(map(len, excerpts)) / RATE_HZ <= max_s
    assert indices == sorted(set(indices))
    assert len(lengths) - 1 in indices
    assert max(lengths) < 10 * RATE_HZ or np.argmax(lengths) in indices


@pytest.mark.parametrize("seed", range(3))
def test_metadata_matches_stored_audio(data_dir, seed):
    store, speaker = Store(data_dir), make_random_speaker(np.random.default_rng(seed), 20)
    store.add_recordings(speaker)
    person, metadata = store.read_metadata(get_speaker_key("Ann"))
    assert person.speech_s == speaker.speech_s
    expected = [(recording.id, round(recording.speech_s, 2)) for recording in speaker.recordings]
    assert [(entry.id, entry.speech_s) for entry in metadata] == expected


def test_strictness_shifts_only_that_speakers_threshold(enrolled_store):
    household = Household()

    def get_thresholds():
        return np.array([household.verify(name, load_clip("john-1")).threshold for name in ("Ann", "Bob")])

    before = get_thresholds()
    run_edged("speakers", "strictness", "bob", "-1.5")
    np.testing.assert_allclose(get_thresholds() - before, [0, -1.5], atol=1e-4)
    household.set_strictness("Bob", 20)
    assert [household.identify(load_clip(name)).speaker for name in ("john-1", "ljspeech-1")] == [None, "Ann"]
    assert "between" in run_edged("speakers", "strictness", "Bob", "nan", expected_status=2).stderr
