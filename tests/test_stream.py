"""The public `Stream` API. Ann is the ljspeech voice, Bob is john, and cori is an impostor."""

import dataclasses

import numpy as np
import pytest
import soxr
from scipy.signal import lfilter

from edged import EdgedError, Household
from edged.audio import BLOCK_SIZE, RATE_HZ
from edged.audio.files import read_file
from edged.events import Decision, Enrolling, LastSpeaker, Mute, Record, Recorded, Sound, Word
from edged_tools.data.noise import generate_impacts
from tests.support.audio import (
    CORPUS,
    get_clip_path,
    join_clips,
    load_clip,
    load_trimmed_clip,
    load_word,
    make_silence,
    needs_corpus,
    split_randomly,
)
from tests.support.processes import run_edged


def get_decisions(stream, *blocks):
    return [decision for block in blocks for decision in stream.push(block)] + stream.finish()


def get_final_speakers(decisions):
    return [decision.speaker for decision in decisions if decision.final]


def get_last_speakers(stream, *commands):
    """Returns the speaker of each resulting `LastSpeaker` event. An array is sent as a `Sound`."""
    commands = [Sound(command) if isinstance(command, np.ndarray) else command for command in commands]
    return [event.speaker for command in commands for event in stream.send(command) if isinstance(event, LastSpeaker)]


def measure_decision_positions(stream, samples, buffered):
    """Returns the sample position at each final decision, and the push count. `buffered` waits for `max_buffer_s`."""
    position, decision_positions, push_count = 0, [], 0
    while position < len(samples):
        end = position + max(BLOCK_SIZE, round(stream.max_buffer_s * RATE_HZ) if buffered else 0)
        decision_positions += [end for decision in stream.push(samples[position:end]) if decision.final]
        position, push_count = end, push_count + 1
    return decision_positions, push_count


@pytest.mark.parametrize("seed", range(4))
def test_interleaved_streams_are_independent(household, seed):
    rng = np.random.default_rng(seed)
    signals = [join_clips("john-1", "cori-1"), join_clips("ljspeech-2", "john-2")[:-15000]]
    streams, interleaved = [household.stream(), household.stream()], [[], []]
    blocks = [split_randomly(rng, samples) for samples in signals]
    for index in rng.permutation([0] * len(blocks[0]) + [1] * len(blocks[1])):
        interleaved[index] += streams[index].push(blocks[index].pop(0))
    for stream, actual, samples in zip(streams, interleaved, signals, strict=True):
        expected = get_decisions(household.stream(), samples)
        actual.extend(stream.finish())
        assert actual == expected
        assert [decision.scores for decision in actual] == [decision.scores for decision in expected]
    assert [get_final_speakers(decisions) for decisions in interleaved] == [["Bob", None], ["Ann", "Bob"]]


@pytest.mark.parametrize("seed", range(6))
def test_buffering_up_to_max_buffer_delays_no_final_decision(household, seed):
    rng = np.random.default_rng(seed)
    clips = [load_clip(name)[: rng.integers(7000, 30000)] for name in rng.choice(["john-2", "cori-1", "ljspeech-1"], 5)]
    blocks = [block for clip in clips for block in (make_silence(rng.uniform(0.5, 3)), clip)]
    samples = np.concatenate([*blocks, make_silence(2)])
    expected, unbuffered_push_count = measure_decision_positions(household.stream(), samples, buffered=False)
    actual, buffered_push_count = measure_decision_positions(household.stream(), samples, buffered=True)
    assert len(expected) >= 3
    assert actual == expected
    assert buffered_push_count < unbuffered_push_count / 3


@pytest.mark.parametrize("clip_name", ["john-2", "cori-1"])
def test_shortest_utterance_is_decided_within_half_a_second_with_buffering(household, clip_name):
    speech, latencies_s = load_trimmed_clip(clip_name)[:4800], []
    for start in range(48000, 60000, 800):
        samples = make_silence(6)
        samples[start : start + len(speech)] += speech
        positions, _ = measure_decision_positions(household.stream(), samples, buffered=True)
        latencies_s += [(position - start - len(speech)) / RATE_HZ for position in positions]
    assert latencies_s
    assert max(latencies_s) <= 0.5


def test_decisions_are_frozen_and_unknown_reports_closest_speaker(household):
    decisions = get_decisions(household.stream(), join_clips("john-1", "cori-1"))
    target, impostor = (decision for decision in decisions if decision.final)
    assert (target.closest, impostor.reason) == (None, "unknown")
    assert impostor.closest == max(impostor.scores, key=impostor.scores.get)
    with pytest.raises(dataclasses.FrozenInstanceError):
        impostor.speaker = "Bob"


def test_push_accepts_stereo_48_khz_int16_and_lists(household):
    samples = join_clips("john-1")
    stereo = soxr.resample(samples, RATE_HZ, 48000)[:, None] * [0, 1]
    assert get_final_speakers(get_decisions(household.stream(48000), stereo)) == ["Bob"]
    assert get_final_speakers(get_decisions(household.stream(), (samples * 32767).astype(np.int16))) == ["Bob"]
    assert get_final_speakers(get_decisions(household.stream(), samples.tolist())) == ["Bob"]


def test_caller_may_reuse_input_buffer(household):
    samples, buffer = join_clips("john-1")[:64000], np.empty(1000, np.float32)
    stream, decisions = household.stream(), []
    for block in samples.reshape(-1, len(buffer)):
        buffer[:] = block
        decisions += stream.push(buffer)
    assert decisions + stream.finish() == get_decisions(household.stream(), samples)


@pytest.mark.parametrize(
    ("invalid_samples", "message"),
    [(np.float32([0, np.nan]), "NaN"), (np.zeros((2, 9000)), "shape"), (np.arange(9), "int64"), ("pcm", "floats")],
)
def test_invalid_samples_raise_and_leave_utterance_intact(household, invalid_samples, message):
    stream, samples = household.stream(), join_clips("john-1")
    stream.push(samples[:30000])
    with pytest.raises(EdgedError, match=message):
        stream.push(invalid_samples)
    assert get_decisions(stream, samples[30000:])[-1] == get_decisions(household.stream(), samples)[-1]


def test_stream_tracks_store_changes_from_any_process(enrolled_store):
    household = Household(enrolled_store)
    stream = household.stream()
    household.rename("Bob", "Rob")
    assert get_final_speakers(get_decisions(stream, join_clips("john-1"))) == ["Rob"]
    run_edged("speakers", "remove", "Rob")
    assert get_last_speakers(stream, make_silence(0.1)) == [None]
    assert get_final_speakers(get_decisions(stream, join_clips("john-1"))) == [None]


def test_last_speaker_is_cleared_by_impostor_mute_lost_speech_and_timeout(household):
    stream, stall = household.stream(), Sound(make_silence(0), discontinuity=True, stale=True)
    for commands in (
        [join_clips("cori-1")],
        [Mute(True), Mute(False)],
        [load_clip("cori-1")[:32000], stall],
        [make_silence(61)],
    ):
        assert get_last_speakers(stream, join_clips("john-1"), *commands) == ["Bob", None]
        assert stream.speaker is None


def test_last_speaker_is_cleared_by_short_word_but_not_by_impacts_or_coughs(household):
    stream, times_s, pause = household.stream(), np.arange(4000) / RATE_HZ, make_silence(1)
    stream.push(join_clips("john-1"))
    damped_tone = np.float32(0.3 * np.sin(2 * np.pi * 3100 * times_s) * np.exp(-30 * times_s))
    impacts = 0.02 * generate_impacts(np.random.default_rng(7), 80000)
    assert get_last_speakers(stream, damped_tone, pause, impacts, pause) == []
    for seed in range(8):  # a cough is simulated as decaying noise through two resonators
        noise = np.random.default_rng(seed).standard_normal(len(times_s))
        for resonance_hz in (300 + 50 * seed, 1900 - 90 * seed):
            noise = lfilter([1], [1, -1.9 * np.cos(2 * np.pi * resonance_hz / RATE_HZ), 0.9025], noise)
        assert get_last_speakers(stream, np.float32(0.3 * noise / noise.max() * np.exp(-10 * times_s)), pause) == []
    word, last_speaker = stream.send(Sound(np.r_[load_word("cori-1"), pause]))
    assert isinstance(word, Word) and last_speaker == LastSpeaker(None)


@needs_corpus
def test_non_speech_recordings_clear_last_speaker_under_twice_per_minute(household):
    stream, clear_count = household.stream(), 0
    samples = np.concatenate([read_file(path) for path in sorted((CORPUS / "dev" / "no-speech").iterdir())])
    for block in np.array_split(samples, len(samples) // 80000):
        stream.push(join_clips("john-1"))
        clear_count += None in get_last_speakers(stream, block, make_silence(1))
    assert clear_count < 2 * len(samples) / RATE_HZ / 60


def test_ignored_speaker_does_not_clear_last_speaker(enrolled_store):
    household = Household(enrolled_store)
    household.enroll("Radio", get_clip_path("cori-enroll"), ignore=True)
    assert get_last_speakers(household.stream(), join_clips("john-1", "cori-1")) == ["Bob"]


def test_muted_stream_makes_no_decisions_and_advances_time(household):
    stream = household.stream()
    stream.push(load_clip("john-1")[:RATE_HZ])
    stream.send(Mute(True))
    assert stream.push(np.r_[load_clip("john-1"), make_silence(9)][: 10 * RATE_HZ]) == []
    stream.send(Mute(False))
    (decision,) = (decision for decision in get_decisions(stream, join_clips("ljspeech-1")) if decision.final)
    assert (decision.speaker, round(decision.start_s)) == ("Ann", 12)


def test_recording_ends_at_target_or_max_duration_and_fails_on_mute(household):
    def get_outcome(*commands):
        stream = household.stream()
        events = [event for command in commands for event in stream.send(command)]
        return [event for event in events if not isinstance(event, Decision | LastSpeaker | Mute)][-1]

    request, speech = Record("Cy"), Sound(join_clips("cori-1"))
    complete = get_outcome(Record("Cy", target_s=1), speech)
    assert isinstance(complete, Recorded) and 1 <= complete.speech_s <= len(complete.samples) / RATE_HZ < 2
    timed_out = get_outcome(Record("Cy", max_duration_s=2), speech)
    assert isinstance(timed_out, Recorded) and 0 < timed_out.speech_s < 2
    assert get_outcome(request, speech, Mute(True)) == Enrolling(request, "failed", 0, "the microphone was muted")
    assert get_outcome(Mute(True), request).state == get_outcome(request, Record("Di")).state == "refused"


def test_only_final_decision_has_audio_and_only_with_keep_audio(household):
    samples = join_clips("john-1")
    assert {decision.audio for decision in household.stream().push(samples)} == {None}
    early, final = Household(household.settings, review={"keep_audio": True}).stream().push(samples)
    assert early.audio is None
    assert household.identify(final.audio).speaker == "Bob"
    assert final.speech_s <= len(final.audio) / RATE_HZ < final.end_s - final.start_s + 0.8
