"""Compatibility with the stores and exports of earlier releases. tests/released/README.md describes the fixtures."""

import json
import os
import shutil
import zipfile

import pytest

from edged import Household
from edged.store.archive import MANIFEST_NAME
from tests.support.audio import ROOT, get_clip_path, load_clip
from tests.support.broker import NODE
from tests.support.processes import parse_json_lines, run_edged

FIXTURES = ROOT / "tests" / "released"
RELEASES = ["c1436c1", "60fba1e"]
EXPECTED = {release: json.loads((FIXTURES / release / "expected.json").read_bytes()) for release in RELEASES}


def restore_store(release, data_dir):
    """Copies the store of `release` to `data_dir`, with the speaker files' mtimes that its cache records."""
    shutil.copytree(FIXTURES / release / "store", data_dir)
    for name, mtime_ns in EXPECTED[release]["speaker_mtimes_ns"].items():
        os.utime(data_dir / "speakers" / name, ns=(mtime_ns, mtime_ns))


def assert_speakers(expected_speakers):
    defaults = {"strictness": 0, "learned": {}}  # 60fba1e has neither field, and c1436c1 only the first
    assert parse_json_lines(run_edged("speakers", "--json")) == [defaults | entry for entry in expected_speakers]


def identify_clips(expected_results, env=None):
    """Returns today's results for the files of `expected_results`."""
    files = [result["file"] for result in expected_results]
    return parse_json_lines(run_edged("identify", "--json", *files, cwd=get_clip_path("john-1").parent, env=env))


def get_best_speaker(result):
    return max(result["scores"], key=result["scores"].get)


def assert_same_best_speakers(results, expected_results):
    """Compares the clips of enrolled voices. Scores and thresholds change with the weights, and are not compared."""
    for result, expected in zip(results, expected_results, strict=True):
        assert result.keys() >= expected.keys()
        if expected["file"].startswith("ljspeech"):
            assert result["reason"] == "unknown"
        else:
            assert get_best_speaker(result) == get_best_speaker(expected)


def read_cache_files(data_dir):
    return {path: path.read_bytes() for path in data_dir.glob("cache/*/*")}


@pytest.mark.parametrize("release", RELEASES)
def test_store_lists_same_speakers(data_dir, release):
    restore_store(release, data_dir)
    assert_speakers(EXPECTED[release]["speakers"])


def test_c1436c1_voiceprints_are_retrained_and_give_same_best_speakers(data_dir):
    restore_store("c1436c1", data_dir)
    cache_before, expected = read_cache_files(data_dir), EXPECTED["c1436c1"]["identify"]
    assert_same_best_speakers(identify_clips(expected), expected)
    assert len(read_cache_files(data_dir).keys() - cache_before.keys()) == len(cache_before)
    assert [problem.code for problem in Household().gallery_loader.get_snapshot().problems] == ["stale_calibration"]


def test_c1436c1_calibration_applies_to_distortion_scoring(data_dir):
    restore_store("c1436c1", data_dir)
    settings = {"model": "cepstral", "codebook": {"scoring": "distortion"}}
    (expected,) = [entry["identify"] for entry in EXPECTED["c1436c1"]["calibrations"] if entry["settings"] == settings]
    results = identify_clips(expected, {"EDGED_MODEL": "cepstral", "EDGED_CODEBOOK__SCORING": "distortion"})
    assert_same_best_speakers(results, expected)
    assert [result["threshold"] for result in results] == [result["threshold"] for result in expected]


@pytest.mark.parametrize(("release", "name"), [("c1436c1", "Zoë"), ("60fba1e", "Ann")])
def test_calibration_is_stale_and_stricter(data_dir, tmp_path, release, name):
    restore_store(release, data_dir)
    uncalibrated = Household(tmp_path / "uncalibrated")
    uncalibrated.import_from(FIXTURES / release / "export.zip")
    default_threshold = uncalibrated.verify(name, load_clip("john-1")).threshold
    for household in (Household(), Household()):  # the second reads whatever the first has migrated
        # The stored offsets are negative. A stale offset is raised to at least 0, and then by a margin.
        threshold = household.verify(name, load_clip("john-1")).threshold
        assert default_threshold + 2 < threshold < default_threshold + 4
        assert "stricter" in household.gallery_loader.get_snapshot().calibration.problem


@pytest.mark.parametrize("release", RELEASES)
def test_export_imports_every_speaker_and_sample(release):
    export_path = FIXTURES / release / "export.zip"
    run_edged("speakers", "import", export_path)
    assert_speakers(EXPECTED[release]["speakers_after_import"])
    store = Household().store
    with zipfile.ZipFile(export_path) as archive:
        for entry in json.loads(archive.read(MANIFEST_NAME))["speakers"]:
            expected_pcm = [archive.read(path)[44:] for path in entry["recordings"]]  # without the WAV header
            recordings = store.load_speaker(entry["name"]).recordings
            assert [recording.samples.tobytes() for recording in recordings] == expected_pcm


def test_c1436c1_export_gives_same_best_speakers():
    run_edged("speakers", "import", FIXTURES / "c1436c1" / "export.zip")
    expected = EXPECTED["c1436c1"]["identify_after_import"]
    assert_same_best_speakers(identify_clips(expected), expected)


@pytest.mark.parametrize("release", RELEASES)
def test_daemon_starts_muted_and_reports_stale_calibration(data_dir, start_daemon, mqtt_client, release):
    assert EXPECTED[release]["muted_node"] == NODE
    restore_store(release, data_dir)
    start_daemon()
    health = mqtt_client.wait_for_message("health", microphone="muted", speakers=2)
    assert any("calibration" in problem for problem in health["problems"])
    mqtt_client.wait_for_message("mute/state", "ON")
    assert mqtt_client.get_changes("mute/state") == ["ON"]
