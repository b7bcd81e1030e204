"""The store's permissions, and its behavior after corruption, crashes and a full disk."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

from edged.errors import EdgedError
from edged.household import Household
from edged.store.names import get_speaker_key
from edged.store.records import MAX_SPEECH_S, Recording, Speaker
from edged.store.store import Store
from edged.weights.fingerprint import compute_fingerprint
from tests.support.audio import get_clip_path
from tests.support.processes import parse_json_lines, run_edged

# Adds recordings to Cy until it is killed, and prints a line after each. Every sample equals the recording's index.
WRITER_SCRIPT = """
import sys, itertools, pathlib, numpy
from edged.store.records import Recording, Speaker
from edged.store.store import Store
from edged.weights.fingerprint import compute_fingerprint
store = Store(pathlib.Path(sys.argv[1]))
for index in itertools.count(len(store.load_speaker("Cy").recordings)):
    store.add_recordings(Speaker("Cy", False, [Recording.from_samples(numpy.full(20_000, index, "i2"))]))
    print(flush=True)
"""


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def identify_clip(clip_name):
    return parse_json_lines(run_edged("identify", "--json", get_clip_path(clip_name)))[0]["speaker"]


def test_files_are_private_and_remove_leaves_no_data(data_dir, tmp_path):
    run_edged("enroll", "Secret", get_clip_path("john-enroll"), umask=0)
    run_edged("identify", "--model", "cepstral", get_clip_path("john-1"), umask=0)
    run_edged("speakers", "export", tmp_path / "all.zip", umask=0)
    assert not [path for path in [data_dir, *data_dir.rglob("*"), tmp_path / "all.zip"] if path.stat().st_mode & 0o077]
    run_edged("speakers", "remove", "secret")
    assert sorted(path.name for path in data_dir.rglob("*")) == ["cache", "speakers", "store.json"]


def test_newer_store_is_rejected_unmodified(enrolled_store, data_dir):
    (data_dir / "store.json").write_text(json.dumps({"version": 2}))
    files_before = read_tree(data_dir)
    commands = [["enroll", "Cy", get_clip_path("cori-enroll")], ["speakers", "remove", "Bob"], ["run", "--no-mqtt"]]
    for command in commands:
        assert "newer edged" in run_edged(*command, expected_status=2).stderr
    assert read_tree(data_dir) == files_before


@pytest.mark.parametrize("seed", range(6))
def test_corrupt_speaker_is_reported_and_corrupt_cache_is_rebuilt(enrolled_store, data_dir, seed):
    rng = np.random.default_rng(seed)
    archive_path = data_dir / "speakers" / f"{get_speaker_key('Ann')}.zip"
    (cache_path,) = (data_dir / "cache").glob(f"bob*/{compute_fingerprint(enrolled_store)}")
    for path in (archive_path, cache_path):
        data = bytearray(path.read_bytes())
        offset = rng.integers(200, len(data) - 1000)
        data[offset] ^= 0xFF
        path.write_bytes(data[:offset] if seed % 2 else data)
    corrupt_cache = cache_path.read_bytes()
    household = Household(enrolled_store)
    assert household.get_gallery().names == ["Bob"]
    assert cache_path.read_bytes() != corrupt_cache
    assert str(archive_path) in household.gallery_loader.get_snapshot().errors[0]
    household.store.remove_speaker("Ann")
    assert list(household.store.list_file_versions()) == [get_speaker_key("Bob")]


def test_speech_over_limit_is_rejected(data_dir):
    recording = Recording.from_samples(np.zeros(16000 * MAX_SPEECH_S + 1, np.int16))
    with pytest.raises(EdgedError, match=f"over {MAX_SPEECH_S} s"):
        Store(data_dir).add_recordings(Speaker("Ann", False, [recording]))


def test_write_is_atomic_under_sigkill(enrolled_store, data_dir):
    store = Store(data_dir)
    store.add_recordings(Speaker("Cy", False, [Recording.from_samples(np.zeros(20_000, np.int16))]))
    for delay_s in np.random.default_rng(0).uniform(0, 0.03, 10):
        with subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, data_dir], stdout=subprocess.PIPE) as writer:
            assert writer.stdout.readline()
            time.sleep(delay_s)
            writer.kill()
        recordings = store.load_speaker("Cy").recordings
        assert [set(recording.samples) for recording in recordings] == [{index} for index in range(len(recordings))]
    store.remove_speaker("Cy")
    assert len(os.listdir(data_dir / "speakers")) == 2
    assert identify_clip("john-1") == "Bob"


def test_full_disk_leaves_speaker_unchanged(enrolled_store, data_dir):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    files_before = read_tree(data_dir / "speakers")
    result = run_edged("enroll", "Bob", get_clip_path("john-2"), expected_status=2, preexec_fn=limit_file_size)
    assert "cannot write" in result.stderr
    assert read_tree(data_dir / "speakers") == files_before
    assert identify_clip("john-1") == "Bob"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_root_writes_as_store_owner():
    with tempfile.TemporaryDirectory() as directory:
        os.chown(directory, 4321, 4321)
        run_edged("enroll", "--data-dir", directory, "Bob", get_clip_path("john-enroll"))
        assert {(path.stat().st_uid, path.stat().st_gid) for path in Path(directory).rglob("*")} == {(4321, 4321)}
        assert len(read_tree(Path(directory))) == 3


def test_unreadable_store_raises_instead_of_appearing_empty(enrolled_store, data_dir):
    store = Store(data_dir)
    if os.getuid() == 0:  # root acts as the directory's owner
        os.chown(data_dir, 65534, 65534)
    data_dir.chmod(0)
    try:
        assert "Permission denied" in run_edged("speakers", expected_status=2).stderr
        for read_store in (store.list_file_versions, lambda: store.has_speaker("Bob"), lambda: store.has_flag("muted")):
            with pytest.raises(EdgedError, match="Permission denied"):
                read_store()
    finally:
        data_dir.chmod(0o700)
