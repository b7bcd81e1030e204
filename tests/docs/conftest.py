import shutil

import pytest
import soxr

from edged import Household
from edged.audio import RATE_HZ
from tests.support.audio import get_clip_path, join_clips, load_clip, write_wav


@pytest.fixture
def example_files(installed_wheel, enrolled_store, tmp_path):
    """Creates the files and the speakers that the examples name. Ann is the ljspeech clips, and Zoë is john."""
    Household().rename("Bob", "Zoë")
    for file_name, clip_name in {"zoe.m4a": "john-enroll", "clip.wav": "john-1", "memo.m4a": "ljspeech-1"}.items():
        stereo = soxr.resample(load_clip(clip_name), RATE_HZ, 44_100)[:, None] * [1, 0.5]
        write_wav(tmp_path / file_name, stereo, 44_100)
    for file_name in ("call.wav", "meeting.m4a", "video.mkv"):
        write_wav(tmp_path / file_name, join_clips("john-2", "cori-1"))
    write_wav(tmp_path / "clips" / "1.wav", load_clip("ljspeech-2"))
    shutil.copy(get_clip_path("john-1"), tmp_path / "FILE")
