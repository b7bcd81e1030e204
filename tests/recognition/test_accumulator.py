"""Utterance segmentation and online decisions. Ann is the ljspeech voice, Bob is john, and cori is an impostor."""

import tracemalloc

import numpy as np
import pytest

from edged.audio import BLOCK_SIZE, RATE_HZ
from edged.audio.augmentation import generate_colored_noise
from edged.audio.files import read_file
from edged.config.settings import Settings
from edged.events import Decision, Sound
from edged.scoring.decisions import identify_speaker, verify_speaker
from edged.scoring.gallery import EnrolledSpeaker, Gallery
from edged.stream import Stream
from edged.vad.detector import ChunkAnalyzer
from edged_tools.data.noise import generate_impacts, generate_music
from tests.support.audio import CORPUS, join_clips, load_trimmed_clip, make_silence, needs_corpus, split_randomly


def create_stream(gallery):
    return Stream(lambda: gallery, Settings())


def create_gallery(household, speakers):
    return Gallery(household.settings, household.gallery_loader.model, speakers)


def get_decisions(gallery, *blocks):
    stream = create_stream(gallery)
    return [decision for block in blocks for decision in stream.push(block)] + stream.finish()


def get_final_decisions(gallery, *blocks):
    return [decision for decision in get_decisions(gallery, *blocks) if decision.final]


def get_speakers(decisions):
    return [decision.speaker for decision in decisions]


def get_utterance_number(decision):
    return int(decision.utterance.split("-")[1])


@pytest.mark.parametrize("seed", range(8))
def test_decisions_do_not_depend_on_block_boundaries(gallery, seed):
    samples = join_clips("john-1", "cori-1", "ljspeech-2")[:-12345]
    expected = get_decisions(gallery, samples)
    actual = get_decisions(gallery, *split_randomly(np.random.default_rng(seed), samples))
    assert len(expected) >= 3
    assert actual == expected
    assert list(map(get_utterance_number, actual)) == list(map(get_utterance_number, expected))


def test_enrolled_speaker_gets_early_and_final_match_and_impostor_is_unknown(gallery):
    decisions = get_decisions(gallery, join_clips("john-1", "cori-1"))
    actual = [(get_utterance_number(result), result.final, result.speaker, result.reason) for result in decisions]
    assert actual == [(1, False, "Bob", "match"), (1, True, "Bob", "match"), (2, True, None, "unknown")]


@pytest.mark.parametrize("speaker_count", [0, 1])
def test_impostor_is_not_matched_to_nearest_speaker(household, speaker_count):
    gallery = create_gallery(household, household.gallery_loader.get_snapshot().speakers[:speaker_count])
    assert [decision.reason for decision in get_decisions(gallery, join_clips("cori-1", "john-1"))] == ["unknown"] * 2


@pytest.mark.parametrize("offset", range(0, 4 * BLOCK_SIZE, 900))
def test_onset_is_kept_and_final_latency_is_at_most_half_a_second(gallery, offset):
    speech, stream, samples = load_trimmed_clip("ljspeech-1"), create_stream(gallery), make_silence(8)
    start = 2 * RATE_HZ + offset
    samples[start : start + len(speech)] += speech
    ((decided_s, decision),) = [
        ((position + BLOCK_SIZE) / RATE_HZ, decision)
        for position in range(0, len(samples), BLOCK_SIZE)
        for decision in stream.push(samples[position : position + BLOCK_SIZE])
        if decision.final
    ]
    assert -0.25 < decision.start_s - start / RATE_HZ <= 0.03
    assert decided_s - (start + len(speech)) / RATE_HZ <= 0.5


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("john-1", "ljspeech-1", ["Bob", "Ann"]),
        ("john-1", "cori-2", ["Bob", None]),
        ("cori-2", "john-1", [None, "Bob"]),
    ],
)
def test_speaker_change_without_pause_splits_utterance(gallery, first, second, expected):
    decisions = get_final_decisions(gallery, load_trimmed_clip(first), load_trimmed_clip(second))
    assert get_speakers(decisions) == expected
    assert decisions[0].end_s == pytest.approx(len(load_trimmed_clip(first)) / RATE_HZ, abs=0.6)


def test_continuous_speech_is_split_at_max_duration(gallery):
    decisions = get_final_decisions(gallery, *[load_trimmed_clip("john-1"), load_trimmed_clip("john-2")] * 4)
    assert set(get_speakers(decisions)) == {"Bob"}
    assert len(decisions) > 3
    assert all(1 < decision.end_s - decision.start_s <= 6 for decision in decisions)


def test_discontinuity_ends_utterance_and_advances_time(gallery):
    stream, speech = create_stream(gallery), load_trimmed_clip("john-2")
    events = stream.push(speech[:28000]) + stream.send(Sound(speech[:0], 10, discontinuity=True))
    events += stream.push(speech[28000:]) + stream.finish()
    first, second = (event for event in events if isinstance(event, Decision) and event.final)
    assert first.end_s <= 1.75
    assert second.start_s >= 11.75


def test_new_gallery_rescores_current_utterance(household, gallery):
    galleries = [create_gallery(household, [])]
    stream, samples = Stream(lambda: galleries[-1], Settings()), join_clips("john-1")
    stream.push(samples[:40000])
    galleries.append(gallery)
    actual, expected = stream.push(samples[40000:])[-1], get_final_decisions(gallery, samples)[0]
    assert (actual.speaker, actual.start_s) == ("Bob", expected.start_s)
    np.testing.assert_allclose(actual.evidence.scores, expected.evidence.scores, atol=1e-4)


def test_single_word_is_too_short(gallery):
    (decision,) = get_final_decisions(gallery, make_silence(1), load_trimmed_clip("john-2")[:4800], make_silence(1))
    assert (decision.speaker, decision.reason) == (None, "too_short")


def test_ignored_and_ambiguous_speakers_are_neither_identified_nor_verified(household):
    ann, bob = household.gallery_loader.get_snapshot().speakers
    speakers = [EnrolledSpeaker("Radio", True, ann.voiceprint), bob, EnrolledSpeaker("Twin", False, bob.voiceprint)]
    ignored, ambiguous = get_final_decisions(create_gallery(household, speakers), join_clips("ljspeech-1", "john-1"))
    assert get_speakers([ignored, ambiguous]) == [None, None]
    assert (ignored.reason, ambiguous.reason) == ("ignored", "ambiguous")
    assert verify_speaker(ignored.evidence, "radio").reason == "ignored"
    assert verify_speaker(ambiguous.evidence, "bob").reason == "ambiguous"


def test_strictness_and_early_decision_raise_threshold_but_not_confidence(household):
    def identify_bob(early=False, **changes):
        loader = household.gallery_loader
        gallery = Gallery(household.settings.with_changes(**changes), loader.model, loader.get_snapshot().speakers)
        return identify_speaker(get_final_decisions(gallery, join_clips("john-1"))[0].evidence, early)

    default, strict, early = identify_bob(), identify_bob(decisions={"strictness": 1}), identify_bob(early=True)
    assert early.threshold > default.threshold
    assert early.confidence == pytest.approx(default.confidence, abs=1e-4)
    assert (strict.threshold, strict.confidence) == pytest.approx((default.threshold + 1, default.confidence), abs=1e-4)


def test_music_impacts_and_noise_produce_no_decisions(gallery):
    rng, generators = np.random.default_rng(7), (generate_music, generate_impacts, generate_colored_noise) * 3
    assert not get_decisions(gallery, *(0.02 * generate(rng, 80000) for generate in generators))


def test_energy_gate_tracks_noise_floor_and_passes_speech(gallery, monkeypatch):
    noise, stream = generate_colored_noise(np.random.default_rng(1), 20 * RATE_HZ), create_stream(gallery)
    noise *= 0.005 / noise.std()
    stream.push(np.r_[make_silence(3), noise[: 6 * RATE_HZ]])
    with monkeypatch.context() as patch:
        patch.setattr(ChunkAnalyzer, "push", lambda *_: pytest.fail("ChunkAnalyzer.push ran on stationary noise"))
        stream.push(noise[6 * RATE_HZ : 14 * RATE_HZ])
    speech = join_clips("john-1")
    assert get_speakers(stream.push(speech + noise[-len(speech) :]))[-1] == "Bob"


def test_vad_is_idle_in_silence_after_final_decision(gallery, monkeypatch):
    samples, speech, stream = make_silence(12), load_trimmed_clip("john-1"), create_stream(gallery)
    samples[3 * RATE_HZ :][: len(speech)] += speech
    blocks = iter(samples.reshape(-1, BLOCK_SIZE))
    assert next(decision.speaker for block in blocks for decision in stream.push(block) if decision.final) == "Bob"
    monkeypatch.setattr(ChunkAnalyzer, "push", lambda *_: pytest.fail("ChunkAnalyzer.push ran on silence"))
    assert not stream.push(np.concatenate(list(blocks)))


def test_memory_does_not_grow_over_time(gallery):
    stream, music = create_stream(gallery), generate_music(np.random.default_rng(0), 32000) / 50
    samples = np.r_[load_trimmed_clip("john-1"), load_trimmed_clip("cori-1"), music]
    tracemalloc.start()
    allocated_bytes = []
    for _ in range(30):
        stream.push(samples)
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(allocated_bytes[15:]) < max(allocated_bytes[:15]) + 500_000


@needs_corpus
def test_non_speech_recordings_give_no_match_and_under_one_decision_per_minute(gallery):
    recordings = [read_file(path) for path in sorted((CORPUS / "dev" / "no-speech").iterdir())]
    decisions = get_decisions(gallery, *recordings)
    assert not any(get_speakers(decisions))
    assert len(decisions) < sum(map(len, recordings)) / RATE_HZ / 60
