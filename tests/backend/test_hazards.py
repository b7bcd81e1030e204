"""Ann is the ljspeech voice, Bob is john, and cori is an impostor."""

import numpy as np
import pytest

from edged.audio.augmentation import add_noise, generate_colored_noise, reverberate, simulate_rir
from edged.backend.hazards import find_hazards
from edged.household import Household
from edged.problems import ProblemCode
from edged.vad.detector import find_speech
from edged_tools.data import channels
from tests.support.audio import load_clip


def erase_speech(samples):
    """A noise suppressor takes speech that is quiet enough for noise."""
    return channels.apply_noise_suppressor(samples * np.float32(0.003 / samples.std()))


def simulate_room(samples):
    rng = np.random.default_rng(0)
    return add_noise(reverberate(samples, simulate_rir(rng, 0.7, -4)), generate_colored_noise(rng, len(samples)), 10)


def detect_hazards(*recordings):
    return find_hazards([list(find_speech([samples])) for samples in recordings])


@pytest.mark.parametrize("voice", ["john", "ljspeech", "cori"])
@pytest.mark.parametrize(
    ("channel", "expected"),
    [
        (np.asarray, []),
        (simulate_room, []),
        (channels.apply_telephone_channel, []),
        (channels.apply_clipping, ["clipped"]),
        (lambda samples: 0.1 * channels.apply_mp3_codec(0.5 * channels.apply_clipping(samples)), ["clipped"]),
        (channels.simulate_whisper, ["whispered"]),
        (erase_speech, ["erased"]),
    ],
)
def test_only_degraded_speech_is_a_hazard(voice, channel, expected):
    assert detect_hazards(channel(load_clip(f"{voice}-enroll"))) == expected


def test_short_recordings_are_checked_together():
    clean, clipped = load_clip("john-enroll"), np.array_split(channels.apply_clipping(load_clip("john-enroll")), 5)
    assert detect_hazards(clean, clipped[0]) == []
    assert detect_hazards(clean, *clipped) == ["clipped"]


def test_hazard_raises_only_that_speakers_threshold_and_is_reported(enrolled_store):
    household = Household(enrolled_store)

    def get_thresholds():
        return [household.verify(name, load_clip("cori-1")).threshold for name in ("Ann", "Bob")]

    before = get_thresholds()
    enrolled = household.enroll("Bob", channels.simulate_whisper(load_clip("john-enroll")), force=True)
    (problem,) = household.gallery_loader.get_snapshot().problems
    assert problem.code == ProblemCode.ENROLLMENT_HAZARD
    assert "for Bob is whispered" in problem.message and problem.message in enrolled.warnings
    ann_threshold, bob_threshold = get_thresholds()
    assert ann_threshold == pytest.approx(before[0], abs=1e-3) and bob_threshold > before[1] + 2
    assert household.get_gallery().thresholds.is_penalized.tolist() == [False, True]
    assert household.identify(channels.simulate_whisper(load_clip("cori-1"))).speaker is None
