"""Distinct commands for adaptation to learn from, cut from the demo clips."""

from functools import cache

import numpy as np

from edged.audio import RATE_HZ
from edged_tools.data.mixtures import extract_speech
from tests.support.audio import load_clip, make_silence

COMMAND_SAMPLES = 3 * RATE_HZ // 2


@cache
def load_commands(voice):
    """Returns the speech of `voice`'s enrollment clip as commands of 1.5 s."""
    speech = extract_speech(load_clip(f"{voice}-enroll"))
    return list(speech[: len(speech) // COMMAND_SAMPLES * COMMAND_SAMPLES].reshape(-1, COMMAND_SAMPLES))


def join_commands(commands):
    """Concatenates `commands`, with so much silence between them that no evidence carries over."""
    return np.concatenate(
        [segment for command in commands for segment in (make_silence(1.5), command)] + [make_silence(1.5)]
    )


def make_day(*voices, count=6):
    """Returns audio in which `voices` take turns to say `count` commands each."""
    return join_commands([load_commands(voice)[index] for index in range(count) for voice in voices])
