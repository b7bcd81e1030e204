"""A name covers all the speech, through every interface. Ann is the ljspeech voice, Bob is john, cori a stranger."""

import numpy as np
import pytest

from edged.audio import RATE_HZ
from edged.commands.scorer import RequestScorer
from edged.events import Answer, Claim, Sound
from edged.household import Household
from edged_tools.data.mixtures import match_level
from tests.support.audio import load_clip, load_trimmed_clip, make_silence


def insert_speech(voice, fraction, gain_db=0):
    command = np.r_[load_trimmed_clip("john-1"), load_trimmed_clip("john-2")][: 4 * RATE_HZ]
    insertion = match_level(load_trimmed_clip(f"{voice}-enroll")[:24_000], command) * np.float32(10 ** (gain_db / 20))
    index = int(fraction * len(command))
    return np.r_[make_silence(0.3), command[:index], insertion, command[index:], make_silence(0.7)]


def load_minute():
    return np.concatenate([load_clip(f"john-{name}") for name in ("enroll", "1", "2", "garden", "music") * 2])


def get_reasons(household, samples):
    """Returns the reasons of identify, verify, the proxy and a claim."""
    scorer, stream = RequestScorer(household.get_gallery(), household.settings), household.stream()
    scorer.push(samples)
    commands = (Sound(samples), Claim("Bob", lookback_s=20, timeout_s=1), Sound(make_silence(2)))
    (answer,) = (event for command in commands for event in stream.send(command) if isinstance(event, Answer))
    return [
        result.reason
        for result in (household.identify(samples), household.verify("Bob", samples), scorer.finish(), answer)
    ]


@pytest.mark.parametrize("gain_db", [0, -10])
@pytest.mark.parametrize("fraction", [0, 0.3, 0.5, 0.7, 1])
@pytest.mark.parametrize("voice", ["cori", "ljspeech"])
def test_second_speaker_anywhere_removes_the_name(household, voice, fraction, gain_db):
    assert get_reasons(household, insert_speech(voice, fraction, gain_db)) == ["mixed", "mixed", "mixed", "mismatch"]


@pytest.mark.parametrize("fraction", [0, 0.3, 0.5, 0.7, 1])
def test_same_speaker_inserted_keeps_the_name(household, fraction):
    assert get_reasons(household, insert_speech("john", fraction)) == ["match"] * 4


def test_cepstral_model_finds_a_second_speaker(enrolled_store):
    cepstral = Household(enrolled_store, model="cepstral")
    assert [cepstral.identify(insert_speech(voice, 0.5)).reason for voice in ("john", "cori")] == ["match", "mixed"]


def test_mixed_recording_has_scores_and_no_speaker(household):
    result = household.identify(insert_speech("cori", 0.5))
    assert (result.speaker, result.closest) == (None, None)
    assert result.scores["Bob"] > result.scores["Ann"]


def test_recording_without_the_claimed_speaker_is_a_mismatch(household):
    assert household.verify("Ann", insert_speech("cori", 0.5)).reason == "mismatch"


def test_long_recording_is_mixed_only_with_a_second_speaker(household):
    minute = load_minute()
    assert household.identify(minute).speaker == "Bob"
    assert household.identify(np.r_[minute, load_clip("cori-1"), load_clip("john-1")]).reason == "mixed"


def test_long_recording_is_mixed_if_any_part_matches_another_member(household):
    minute = load_minute()
    samples = np.r_[minute, load_trimmed_clip("ljspeech-1")[: 2 * RATE_HZ], make_silence(0.3), load_clip("john-1")]
    assert [household.identify(samples).reason, household.verify("Bob", samples).reason] == ["mixed", "mixed"]
