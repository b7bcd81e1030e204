"""A store whose speakers' directory is replicated. The tests move files as Syncthing does; see check_syncthing.py."""

import os
import shutil
import threading

import pytest

from edged.config.settings import Settings
from edged.daemon.control_client import fetch_health
from edged.diagnostics.readiness import get_readiness
from edged.errors import EdgedError, RefusedError
from edged.household import Household
from edged.store import disk
from edged.store.names import get_speaker_key
from edged.store.syncthing import TEMP_PREFIX
from tests.support.audio import load_clip
from tests.support.processes import TIMEOUT_S, run_edged, wait_until

BOB_FILE = f"{get_speaker_key('Bob')}.zip"
CONFLICT_FILE = BOB_FILE.replace(".zip", ".sync-conflict-20270109-040506-ABCDEFG.zip")


@pytest.fixture
def local(enrolled_store):
    return Household(enrolled_store)


@pytest.fixture
def remote(enrolled_store, tmp_path):
    """Another machine, with the same speakers."""
    shutil.copytree(enrolled_store.data_dir, tmp_path / "remote")
    return Household(Settings(data_dir=tmp_path / "remote"))


def deliver_file(source, target, name=BOB_FILE, new_name=None):
    temp_path = target.store.speakers_directory / f".syncthing.{name}.tmp"
    shutil.copy2(source.store.speakers_directory / name, temp_path)
    temp_path.replace(target.store.speakers_directory / (new_name or name))
    target.gallery_loader.invalidate()


def teach_clip(household, clip_name, **options):
    (recording_id,) = household.teach("Bob", {"clip": load_clip(clip_name)}, **options).added.values()
    return recording_id


def write_profiles(household):
    """Stores a profile for each speaker, and returns their ids by name."""
    ids = {person.name: person.id for person in household.people()}
    for speaker_id in ids.values():
        household.store.adaptation.write_profile(speaker_id, "", "hall", b"learned")
    return ids


def list_profile_ids(household):
    return {speaker_id for speaker_id, _ in household.store.adaptation.read_profiles()}


def test_every_unfinished_write_has_a_name_that_syncthing_skips(local, monkeypatch):
    names, sync_file = set(), os.fsync

    def record_names(descriptor):
        names.update(str(path.relative_to(directory)) for path in directory.rglob("*"))
        sync_file(descriptor)

    directory = local.store.speakers_directory
    monkeypatch.setattr(os, "fsync", record_names)
    local.set_strictness("Bob", 1)
    local.rename("Bob", "Rob")
    unfinished = names - {f"{get_speaker_key(name)}.zip" for name in ("Ann", "Bob", "Rob")}
    assert len(unfinished) > 3
    assert all(part.startswith(TEMP_PREFIX) for name in unfinished for part in name.split("/"))


def test_syncthings_files_are_skipped_and_kept(local, monkeypatch):
    monkeypatch.setattr(disk, "REPLACEMENT_TIMEOUT_S", 0.01)
    names = [f".syncthing.{BOB_FILE}.tmp", ".syncthing.cy.zip.tmp", "~syncthing~cy.zip.tmp", ".stignore", ".stfolder"]
    for name in names:
        (local.store.speakers_directory / name).write_text("incomplete")
    local.rename("Bob", "Rob")
    local.remove("Ann")
    snapshot = local.gallery_loader.get_snapshot()
    assert (snapshot.exact_gallery.names, snapshot.problems) == (["Rob"], [])
    assert set(names) < set(os.listdir(local.store.speakers_directory))


def test_speaker_who_is_being_replaced_is_not_taken_for_removed(local, monkeypatch):
    monkeypatch.setattr(disk, "REPLACEMENT_TIMEOUT_S", TIMEOUT_S)
    ids, path = write_profiles(local), local.store.speakers_directory / BOB_FILE
    temp_path = path.rename(path.with_name(f".syncthing.{BOB_FILE}.tmp"))
    threading.Timer(0.3, temp_path.rename, [path]).start()
    assert local.get_gallery().names == ["Ann", "Bob"]
    assert list_profile_ids(local) == set(ids.values())


@pytest.mark.parametrize("change", [("set_strictness", "Bob", 1), ("rename", "Bob", "Rob")], ids=["save", "journal"])
def test_file_that_arrives_during_a_write_is_not_overwritten(local, remote, monkeypatch, change):
    remote.set_ignored("Bob", True)
    write_archive = disk.write_archive
    monkeypatch.setattr(disk, "write_archive", lambda *args: (deliver_file(remote, local), write_archive(*args)))
    with pytest.raises(EdgedError, match="another program changed"):
        getattr(local, change[0])(*change[1:])
    assert [(person.name, person.ignored) for person in local.people()] == [("Ann", False), ("Bob", True)]


def test_conflict_copy_is_named_not_loaded_and_merged_by_import(local, remote, daemon):
    expected_ids = {local.recordings("Bob")[0].id, teach_clip(local, "john-1"), teach_clip(remote, "john-2")}
    deliver_file(remote, local, new_name=CONFLICT_FILE)
    path = local.store.speakers_directory / CONFLICT_FILE
    wait_until(lambda: fetch_health(local.settings)["problem_codes"] == ["sync_conflict"], "the conflict")
    assert f"edged speakers import {path}" in fetch_health(local.settings)["problems"][0]
    assert not [error for error in get_readiness(local.settings).blocking_errors if "standard input" not in error]
    listing = run_edged("speakers", "list")
    assert str(path) in listing.stderr and len(listing.stdout.splitlines()) == len(local.recordings("Bob")) == 2
    assert "Added to Bob" in run_edged("speakers", "import", path).stdout
    assert {recording.id for recording in local.recordings("Bob")} == expected_ids
    local.remove("Bob")
    path.unlink()  # raises if the import or the removal deleted it
    wait_until(lambda: not fetch_health(local.settings)["problems"], "the conflict to end")


def test_conflict_copy_with_another_voice_is_refused(local, remote):
    teach_clip(remote, "cori-1", force=True)
    deliver_file(remote, local, new_name=CONFLICT_FILE)
    with pytest.raises(RefusedError):
        local.import_from(local.store.speakers_directory / CONFLICT_FILE)
    assert len(local.recordings("Bob")) == 1


def test_rename_that_is_concurrent_with_teaching_leaves_one_speaker_in_use(local, remote):
    teach_clip(local, "john-2")
    remote.rename("Bob", "Rob")
    deliver_file(remote, local, f"{get_speaker_key('Rob')}.zip")
    assert local.identify(load_clip("john-1")).speaker == "Bob"
    (problem,) = local.gallery_loader.get_snapshot().problems
    assert problem.code == "sync_conflict" and "`edged speakers merge Bob Rob`" in problem.message
    local.merge("Bob", "Rob")
    assert local.get_gallery().names == ["Ann", "Rob"] and len(local.recordings("Rob")) == 2
    assert not local.gallery_loader.get_snapshot().problems


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "restarted"])
def test_removal_deletes_the_cache_and_what_was_learned(local, data_dir, is_running):
    ids = write_profiles(local)
    local.get_gallery()
    (local.store.speakers_directory / BOB_FILE).unlink()
    assert (local if is_running else Household(local.settings)).get_gallery().names == ["Ann"]
    assert list_profile_ids(local) == {ids["Ann"]}
    assert os.listdir(data_dir / "cache") == [get_speaker_key("Ann")]


def test_only_a_lost_recording_resets_what_was_learned(local, remote):
    ids, recording_id = write_profiles(local), teach_clip(remote, "john-2")
    deliver_file(remote, local)
    old_token = local.get_gallery().speakers[1].reset_token
    local.store.write_cache(get_speaker_key("Bob"), "other-model", b"voiceprint")
    assert list_profile_ids(local) == set(ids.values())
    remote.remove_recordings("Bob", recording_id)
    deliver_file(remote, local)
    assert Household(local.settings).get_gallery().speakers[1].reset_token != old_token
    assert list_profile_ids(local) == {ids["Ann"]}
    assert not local.store.read_cache(get_speaker_key("Bob"), "other-model")


def test_namesake_who_replaces_a_speaker_deletes_what_was_learned_of_them(local, remote):
    ids = write_profiles(local)
    remote.remove("Bob")
    remote.enroll("Bob", load_clip("cori-enroll"))
    deliver_file(remote, local)
    assert local.identify(load_clip("cori-1")).speaker == "Bob"
    assert list_profile_ids(local) == {ids["Ann"]}


def test_rename_keeps_what_was_learned(local, remote):
    ids = write_profiles(local)
    remote.rename("Bob", "Rob")
    deliver_file(remote, local, f"{get_speaker_key('Rob')}.zip")
    (local.store.speakers_directory / BOB_FILE).unlink()
    assert local.get_gallery().names == ["Ann", "Rob"]
    assert list_profile_ids(local) == set(ids.values())
