import shutil

import numpy as np

from edged_tools.data.dataset import load_dataset
from tests.support.audio import load_clip, write_wav


def test_test_set_excludes_enrollment_recordings_and_their_copies(speaker_directory):
    shutil.copy(speaker_directory / "john" / "a.OPUS", speaker_directory / "john" / "z.opus")
    dataset = load_dataset(speaker_directory, None, enroll_s=10, test_s=2)
    np.testing.assert_array_equal(np.concatenate(dataset.enroll["john"]), load_clip("john-enroll")[:160_000])
    np.testing.assert_array_equal(dataset.test["john"][0], load_clip("john-1")[:32_000])
    assert len(dataset.test["john"]) == len(load_clip("john-1")) // 32_000 + len(load_clip("john-2")) // 32_000


def test_cut_and_joined_clips_know_their_files(tmp_path):
    (directory := tmp_path / "ann").mkdir()
    rng = np.random.default_rng(0)
    _, b, c, d = (
        write_wav(directory / f"{name}.wav", rng.uniform(-0.5, 0.5, round(16000 * duration_s)))
        for name, duration_s in {"a": 1, "b": 0.25, "c": 2, "d": 1}.items()
    )
    assert load_dataset(tmp_path, None, 1, 1).test_origins == [((b, c), 0), ((c,), 0.75), ((d,), 0)]
