import shutil
import subprocess

import numpy as np
import pytest

from edged.audio.files import read_file
from edged_tools.data.channels import apply_telephone_channel
from tests.support.audio import load_clip, write_wav


@pytest.mark.skipif(not shutil.which("sox"), reason="needs sox")
def test_telephone_channel_matches_sox(tmp_path):
    samples, output_path = 0.5 * load_clip("john-1"), tmp_path / "call.wav"
    command = ["sox", "-R", write_wav(tmp_path / "a.wav", samples), "-r", "8000", "-e", "u-law", output_path]
    subprocess.run([*command, "gain", "-3", "sinc", "-t", "100", "300-3400"], check=True)
    expected, actual = (
        signal[: len(samples) - 2] for signal in (read_file(output_path), apply_telephone_channel(samples))
    )
    error = min(np.linalg.norm(actual - polarity * expected) for polarity in (1, -1))
    assert error < 0.03 * np.linalg.norm(expected)
