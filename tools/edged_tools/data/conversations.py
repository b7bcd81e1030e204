"""Simulated conversations with their reference segments, from a directory of speakers."""

from collections.abc import Iterator

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.diarization.formats import SpeakerSegment
from edged.errors import EdgedError
from edged.features.frontend import FEATURE_FRAME_SIZE
from edged_tools.data.corpus import detect_speech_by_energy
from edged_tools.data.dataset import Recordings

SPEAKER_COUNTS = (2, 3, 4, 5)
TURN_RANGE_S = (2.0, 3.0)
GAP_RANGE_S = (0.1, 0.8)
MAX_TURNS_PER_SPEAKER = 8
LEVEL_DBFS, LEVEL_RANGE_DB = -26.0, 3.0  # each speaker's level is within this range of the first value

Conversation = tuple[FloatArray, list[SpeakerSegment]]


def _cut_turns(rng: np.random.Generator, recordings: list[FloatArray]) -> list[FloatArray]:
    """Returns excerpts of the clean `recordings`. Each starts and ends with speech, and none overlap."""
    turns = []
    for samples in recordings:
        if len(samples) < TURN_RANGE_S[0] * RATE_HZ:
            continue
        speech_offsets = FEATURE_FRAME_SIZE * np.flatnonzero(detect_speech_by_energy(samples))
        while len(speech_offsets):
            start, target_size = speech_offsets[0], rng.uniform(*TURN_RANGE_S) * RATE_HZ
            # The turn ends at the first speech frame that makes it long enough, or else at the last one that fits.
            fitting = speech_offsets[speech_offsets < start + TURN_RANGE_S[1] * RATE_HZ]
            end = fitting[min(np.searchsorted(fitting, start + target_size), len(fitting) - 1)] + FEATURE_FRAME_SIZE
            if end - start >= TURN_RANGE_S[0] * RATE_HZ:
                turns.append(samples[start:end])
            speech_offsets = speech_offsets[speech_offsets >= end]
    return turns


def _simulate_conversation(rng: np.random.Generator, speakers: Recordings, has_gaps: bool) -> Conversation:
    """`speakers` holds each one's turns. The speaker changes at every turn, until only one has turns left."""
    turns = {
        name: [clips[index] for index in rng.permutation(len(clips))[:MAX_TURNS_PER_SPEAKER]]
        for name, clips in speakers.items()
    }
    levels = {name: 10 ** ((LEVEL_DBFS + LEVEL_RANGE_DB * rng.uniform(-1, 1)) / 20) for name in speakers}
    gains = {name: np.float32(levels[name] / (np.concatenate(turns[name]).std() + 1e-9)) for name in speakers}
    blocks, segments, position, name = [], [], 0, ""
    while candidates := [other for other in turns if turns[other] and other != name]:
        name = candidates[rng.integers(len(candidates))]
        turn, gap_size = turns[name].pop() * gains[name], round(rng.uniform(*GAP_RANGE_S) * RATE_HZ) * has_gaps
        segments.append(SpeakerSegment(position / RATE_HZ, (position + len(turn)) / RATE_HZ, name))
        blocks.append(np.pad(turn, (0, gap_size)))
        position += len(blocks[-1])
    return np.concatenate(blocks), segments


def simulate_conversations(
    rng: np.random.Generator, speakers: Recordings, count: int, has_gaps: bool
) -> Iterator[Conversation]:
    """Yields `count` conversations, with each of `SPEAKER_COUNTS` in turn, as far as there are enough `speakers`.

    A reference segment covers its whole turn, pauses included. With `has_gaps`, silence follows each turn.
    """
    turns = {name: _cut_turns(rng, recordings) for name, recordings in speakers.items()}
    names = [name for name in turns if turns[name]]
    if len(names) < SPEAKER_COUNTS[0]:
        raise EdgedError(
            f"a conversation needs two speakers with {TURN_RANGE_S[0]:.0f} s of speech in one file, got {len(names)}"
        )
    for index in range(count):
        chosen = rng.permutation(names)[: SPEAKER_COUNTS[index % len(SPEAKER_COUNTS)]].tolist()
        yield _simulate_conversation(rng, {name: turns[name] for name in chosen}, has_gaps)
