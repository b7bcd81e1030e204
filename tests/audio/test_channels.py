import numpy as np
import pytest
import soxr

from edged.audio import RATE_HZ
from edged.audio.channels import ChannelSelector
from edged.audio.convert import stream_array
from edged_tools.data.noise import generate_music
from tests.support.audio import load_trimmed_clip, make_silence, split_randomly

SPEECH = load_trimmed_clip("john-1")
MAX_LOST_S = 0.3


def make_noise(kind, level_db):
    """Returns as many samples as SPEECH has, at `level_db` relative to it."""
    rng = np.random.default_rng(0)
    noise = {
        "white": lambda: rng.standard_normal(len(SPEECH)),
        "hum": lambda: np.sign(np.sin(2 * np.pi * 50 * np.arange(len(SPEECH)) / RATE_HZ)),
        "music": lambda: generate_music(rng, len(SPEECH)),
    }[kind]()
    return (noise * SPEECH.std() / noise.std() * 10 ** (level_db / 20)).astype(np.float32)


@pytest.mark.parametrize("speech_channel", [0, 1])
@pytest.mark.parametrize(("kind", "level_db"), [("white", -18), ("white", 10), ("hum", 10), ("music", -3)])
def test_speech_is_selected_over_noise(kind, level_db, speech_channel):
    stereo = np.roll(np.column_stack([SPEECH, make_noise(kind, level_db)]), speech_channel, axis=1)
    mono, start = np.concatenate(list(stream_array(stereo, RATE_HZ))), round(MAX_LOST_S * RATE_HZ)
    np.testing.assert_array_equal(mono[start:], SPEECH[start:])


@pytest.mark.parametrize("rate_hz", [8000, 11025, 48000])
def test_selection_does_not_depend_on_chunking(rate_hz):
    stereo = soxr.resample(np.column_stack([make_noise("white", 0), SPEECH]), RATE_HZ, rate_hz)
    selector, expected = ChannelSelector(rate_hz, 2), ChannelSelector(rate_hz, 2).push(stereo, last=True)
    chunks = [selector.push(chunk) for chunk in split_randomly(np.random.default_rng(0), stereo)]
    np.testing.assert_array_equal(np.concatenate([*chunks, selector.push(stereo[:0], last=True)]), expected)
    np.testing.assert_array_equal(expected[rate_hz:], stereo[rate_hz:, 1])


def test_first_of_two_similar_channels_is_kept():
    speech = np.r_[make_silence(1), SPEECH]
    stereo = np.column_stack([speech, -2 * np.roll(speech, 5)])
    np.testing.assert_array_equal(ChannelSelector(RATE_HZ, 2).push(stereo, last=True), speech)
