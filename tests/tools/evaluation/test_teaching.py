import numpy as np
import pytest

from edged.audio.augmentation import generate_colored_noise, simulate_rir
from tests.support.audio import CORPUS, needs_corpus, write_wav
from tests.support.processes import run_tools


@needs_corpus
def test_teaching_in_a_room_raises_target_accepts_with_few_false_accepts(tmp_path, parse_percentages):
    adults, rng = CORPUS / "dev" / "adults", np.random.default_rng(0)
    for split, speaker_count in {"enroll": 10, "other-session": 25}.items():
        (tmp_path / split).mkdir()
        for directory in sorted((adults / split).iterdir())[:speaker_count]:
            (tmp_path / split / directory.name).symlink_to(directory)
    noise = generate_colored_noise(rng, 1 << 16)
    options = ("--clips", 5, "--room", write_wav(tmp_path / "room.wav", simulate_rir(rng, 0.6, -2)))
    options += ("--noise", write_wav(tmp_path / "noise.wav", noise / abs(noise).max()))
    rows = parse_percentages(run_tools("evaluate-teaching", tmp_path / "enroll", tmp_path / "other-session", *options))
    (accepts_before, *_), (_, accepts_after, _, false_accepts) = rows["0"], rows["5"]
    assert accepts_after > accepts_before + 15
    assert false_accepts == pytest.approx(0, abs=3)
