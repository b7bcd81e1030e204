"""Segmentation, clustering and Viterbi decoding, without a gallery."""

import itertools

import numpy as np
import pytest

from edged.diarization.conversation import extract_window_statistics
from edged.diarization.diarizer import decode_viterbi, diarize_windows, find_turns
from edged.diarization.similarity import discount_weak_speech
from edged.vad.detector import find_speech
from tests.support.audio import load_trimmed_clip


@pytest.mark.parametrize("seed", range(20))
def test_viterbi_equals_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    emissions, costs = rng.normal(size=(6, 3)).astype(np.float32), rng.uniform(0, 2, 6).astype(np.float32)

    def compute_total(labels):
        return emissions[range(6), labels].sum() - costs[1:] @ (np.diff(labels) != 0)

    expected = max(itertools.product(range(3), repeat=6), key=compute_total)
    assert tuple(decode_viterbi(emissions, costs)) == expected


@pytest.mark.parametrize("voices", [("john",), ("john", "cori", "john"), ("cori", "john", "ljspeech", "cori")])
def test_every_turn_gets_its_speakers_label(voices):
    turns = [load_trimmed_clip(f"{voice}-enroll")[32_000 * i :][:32_000] for i, voice in enumerate(voices)]
    statistics = extract_window_statistics(find_speech([np.concatenate(turns)]))
    labels = diarize_windows(discount_weak_speech(statistics), -2)
    expected = [list(dict.fromkeys(voices)).index(voice) for voice in voices]
    assert [labels[turn.start] for turn in find_turns(labels)] == expected
