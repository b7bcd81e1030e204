"""Runs the documentation's examples of `edged-tools` from an installed wheel, on synthetic voices. It takes minutes:

pytest tests/docs/check_tools.py
"""

import re
from itertools import product

import numpy as np
import pytest
import soxr

from edged.audio import RATE_HZ
from edged.audio.augmentation import generate_colored_noise, simulate_rir
from tests.support import docs
from tests.support.audio import join_clips, load_clip, write_wav

NEEDS_CORPUS_OR_HOURS = r"edged-tools (fit|bench)"
PLACEHOLDERS = {"MODEL": "hybrid", "N": "2", "NAME": "Ann"}
SPEED_FACTORS = (0.88, 1.0, 1.13)  # each makes another speaker of a demo voice


@pytest.fixture
def corpus_files(example_files, tmp_path):
    """Creates the directories of speakers, the room and the noises that the examples name."""
    clips = [("ENROLL", "enroll", 1), *product(["TEST"], ("1", "2", "garden", "music"), (1, 1.01))]
    for voice, speed, (split, clip, variation) in product(("cori", "john", "ljspeech"), SPEED_FACTORS, clips):
        samples = soxr.resample(load_clip(f"{voice}-{clip}"), RATE_HZ * speed * variation, RATE_HZ)
        write_wav(tmp_path / split / f"{voice}-{speed}" / f"{clip}-{variation}.wav", samples)
        write_wav(tmp_path / "DIRECTORY" / f"{voice}-{speed}" / f"{split}-{clip}-{variation}.wav", samples)
    for split in ("ENROLL", "TEST"):
        (tmp_path / f"{split}_DIRECTORY").symlink_to(split)
    (tmp_path / "AUDIO_DIRECTORY").symlink_to("TEST")
    (tmp_path / "LIST").write_text("1 john-1.0/1-1.wav john-1.0/2-1.wav\n0 john-1.0/1-1.wav cori-1.0/2-1.wav\n")
    rng = np.random.default_rng(0)
    for file_name in ("RESPONSE", "room.flac"):
        write_wav(tmp_path / file_name, simulate_rir(rng, 0.3, 5))
    write_wav(tmp_path / "boiler.opus", 0.1 * (noise := generate_colored_noise(rng, 4 * RATE_HZ)) / noise.std())
    write_wav(tmp_path / "television.mp3", join_clips(*["cori-1", "cori-2"] * 130))


def fill_placeholders(command):
    return re.sub(r"\w+", lambda match: PLACEHOLDERS.get(match[0], match[0]), command)


def test_tool_examples_succeed(corpus_files):
    failures = []
    for command in docs.select_commands("edged-tools ", NEEDS_CORPUS_OR_HOURS):
        print(command, flush=True)
        try:
            docs.run_command(fill_placeholders(command))
        except AssertionError as error:
            failures.append(str(error))
    assert not failures, "\n".join(failures)
