"""The spans of a command's first speaker. tests/proxy/test_speaker_only.py tests their use in the proxy."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from edged.audio import RATE_HZ
from edged.commands.first_speaker import find_first_speaker_spans
from edged.scoring.gallery import Gallery
from tests.support.audio import load_clip, load_trimmed_clip, make_silence

VOICES = ("john", "ljspeech", "cori")


def load_interferer(voice, attenuation_db, duration_s):
    return load_trimmed_clip(f"{voice}-enroll")[: duration_s * RATE_HZ] * np.float32(10 ** (-attenuation_db / 20))


@pytest.mark.parametrize("attenuation_db", [0, 10])
@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(VOICES, 2)))
def test_span_ends_between_command_and_interferer(gallery, first, second, attenuation_db):
    command = np.r_[make_silence(0.3), load_trimmed_clip(f"{first}-1")]
    samples = np.r_[command, make_silence(0.2), load_interferer(second, attenuation_db, 6)]
    ((start_s, end_s),) = find_first_speaker_spans(samples, gallery)
    assert start_s <= 0.3
    assert end_s == pytest.approx(len(command) / RATE_HZ + 0.1, abs=0.25)


def test_speaker_resuming_after_interferer_gets_two_spans(gallery):
    pause, interferer = make_silence(0.2), load_interferer("cori", 10, 3)
    segments = [load_trimmed_clip("john-1"), pause, interferer, pause, load_trimmed_clip("john-2")]
    boundaries_s = np.cumsum([0, *map(len, segments)]) / RATE_HZ
    spans = find_first_speaker_spans(np.concatenate(segments), gallery)
    assert np.ravel(spans) == pytest.approx(boundaries_s[[0, 1, 4, 5]], abs=0.3)


@pytest.mark.parametrize("voice", VOICES)
def test_single_speaker_is_not_split_even_with_level_drop(gallery, voice):
    with_level_drop = np.r_[load_clip(f"{voice}-1"), make_silence(0.5), load_clip(f"{voice}-2") / 2]
    for samples in (load_clip(f"{voice}-enroll"), with_level_drop):
        assert find_first_speaker_spans(samples, gallery) == [(0, len(samples) / RATE_HZ)]


def test_spans_are_ordered_and_in_bounds_for_random_audio(gallery):
    rng = np.random.default_rng(0)
    sources = [*(load_clip(f"{voice}-enroll") for voice in VOICES), make_silence(9), np.zeros(9 * RATE_HZ, np.float32)]
    for _ in range(60):
        segments = [
            sources[rng.integers(5)][rng.integers(RATE_HZ) :][:length] * 10 ** rng.uniform(-3, 0.3)
            for length in rng.choice([0, 1, 900, 4000, 20_000, 50_000], rng.integers(1, 5))
        ]
        samples = np.concatenate(segments).astype(np.float32)
        boundaries_s = np.ravel(find_first_speaker_spans(samples, gallery))
        assert len(boundaries_s) and (np.diff(np.r_[0, boundaries_s, len(samples) / RATE_HZ]) >= 0).all()


@pytest.fixture
def gallery_ignoring_ann(household):
    ann, bob = household.gallery_loader.get_snapshot().speakers
    return Gallery(household.settings, household.gallery_loader.model, [replace(ann, ignored=True), bob])


@pytest.mark.parametrize("voice", ["john", "cori"])
def test_ignored_voice_before_command_is_cut(gallery_ignoring_ann, voice):
    reply = np.r_[load_trimmed_clip("ljspeech-1")[-24_000:], make_silence(0.5)]
    samples = np.r_[reply, load_trimmed_clip(f"{voice}-1")]
    ((start_s, end_s),) = find_first_speaker_spans(samples, gallery_ignoring_ann)
    assert 1.5 <= start_s <= 2 and end_s == len(samples) / RATE_HZ


def test_ignored_voice_alone_is_not_cut(gallery_ignoring_ann):
    samples = load_clip("ljspeech-1")
    assert find_first_speaker_spans(samples, gallery_ignoring_ann) == [(0, len(samples) / RATE_HZ)]
