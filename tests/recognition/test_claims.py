"""Verification of claims on a stream. Ann is the ljspeech voice, Bob is john, and cori is an impostor."""

from collections import Counter

import numpy as np
import pytest

from edged.audio import BLOCK_SIZE, RATE_HZ
from edged.events import Answer, Claim, Decision, Mute, Sound, Stop
from edged.household import Household
from edged.recognition.claims import MAX_AGE_S, MAX_PENDING_CLAIMS, ClaimVerifier, ScoredSegment, SpeechActivity
from tests.support.audio import get_clip_path, join_clips, load_clip, load_trimmed_clip, load_word, make_silence

PAUSE = make_silence(0.8)
STALL = Sound(make_silence(0), discontinuity=True, stale=True)


def send_commands(stream, *commands):
    """Returns all resulting events. An array is sent as a `Sound`."""
    commands = [Sound(command) if isinstance(command, np.ndarray) else command for command in commands]
    return [event for command in commands for event in stream.send(command)]


def get_reasons(stream, *commands):
    return [event.reason for event in send_commands(stream, *commands) if isinstance(event, Answer)]


def get_utterance_ids(stream, *commands):
    return [event.utterance for event in send_commands(stream, *commands) if isinstance(event, Decision)]


@pytest.fixture
def stream(household):
    return household.stream()


def test_claim_applies_to_next_utterance_by_default(stream):
    assert get_reasons(stream, join_clips("john-1"), Claim("Bob"), join_clips("cori-1")) == ["mismatch"]
    assert get_reasons(stream, Claim("bob"), join_clips("john-1")) == ["match"]


def test_lookback_excludes_older_speech(stream):
    bob, impostor = join_clips("john-1"), join_clips("cori-1")
    assert get_reasons(stream, bob, Claim("Bob", lookback_s=3)) == ["match"]
    claim = Claim("Bob", timeout_s=1, lookback_s=3)
    assert get_reasons(stream, make_silence(3), claim, make_silence(2)) == ["timeout"]
    assert get_reasons(stream, impostor, make_silence(4), bob, Claim("Bob", lookback_s=6)) == ["match"]


@pytest.mark.parametrize("other_clip", ["cori-1", "ljspeech-1"])
@pytest.mark.parametrize("duration_s", [0.55, 1, 3])
def test_other_speakers_command_beside_target_speech_is_rejected(household, other_clip, duration_s):
    command, target = load_trimmed_clip(other_clip)[: round(RATE_HZ * duration_s)], load_trimmed_clip("john-1")
    claim = Claim("Bob", lookback_s=6)
    scenarios = {
        "command, target, claim": (command, PAUSE, target, PAUSE, claim),
        "command, claim during target": (command, PAUSE, target[:24000], claim, target[24000:], PAUSE),
        "target, command, claim": (target, PAUSE, command, PAUSE, claim),
        "target, claim during command": (target, PAUSE, command[:8000], claim, command[8000:], PAUSE),
    }
    for name, commands in scenarios.items():
        assert get_reasons(household.stream(), make_silence(1), *commands) == ["mismatch"], name


def test_impostor_word_shorter_than_utterance_rejects_claim(stream):
    assert not get_utterance_ids(stream, make_silence(1), load_word("cori-1"), PAUSE)
    assert get_reasons(stream, load_trimmed_clip("john-1"), PAUSE, Claim("Bob", lookback_s=6)) == ["mismatch"]


def test_answer_waits_for_tentative_speech(stream):
    claim = Claim("Bob", lookback_s=6)
    assert get_reasons(stream, join_clips("john-1"), load_word("cori-1"), make_silence(0.2), claim) == []
    assert get_reasons(stream, PAUSE) == ["mismatch"]


def test_deadline_during_speech_gives_timeout(stream):
    command, claim = load_trimmed_clip("cori-1"), Claim("Bob", timeout_s=0.5, lookback_s=6)
    assert get_reasons(stream, join_clips("john-1"), command[:16000], claim, command[16000:], PAUSE) == ["timeout"]


def test_claim_with_utterance_id_skips_other_segments(household, gallery):
    verifier, evidence = ClaimVerifier(None), household.identify(load_clip("john-1")).evidence
    assert verifier.submit_claim(Claim("Bob", utterance="a-1"), 0, gallery, SpeechActivity("a-1")) == []
    assert verifier.add_segment(ScoredSegment(evidence, "a-2"), 1) == []


def test_impostor_following_without_pause_rejects_pending_claim(stream):
    speech = make_silence(1), load_trimmed_clip("john-1"), load_trimmed_clip("cori-2"), PAUSE
    assert get_reasons(stream, Claim("Bob"), *speech) == ["mismatch"]


def test_short_target_segments_are_pooled(household):
    speech = load_trimmed_clip("john-2")
    blocks = [make_silence(1), speech[:4800], PAUSE, speech[4800:], PAUSE]
    assert get_reasons(household.stream(), Claim("Bob"), *blocks) == ["match"]
    assert get_reasons(household.stream(), *blocks, speech[:4800], PAUSE, Claim("Bob", lookback_s=8)) == ["match"]
    assert get_reasons(household.stream(), Claim("Bob", timeout_s=4), *blocks[:3], make_silence(3)) == ["too_short"]


def test_ignored_speaker_is_skipped(enrolled_store):
    household = Household(enrolled_store)
    household.enroll("Assistant", get_clip_path("cori-enroll"), ignore=True)
    assert get_reasons(household.stream(), Claim("Bob", timeout_s=20), join_clips("cori-1", "john-1")) == ["match"]
    assert get_reasons(household.stream(), join_clips("john-1", "cori-1"), Claim("Bob", lookback_s=20)) == ["match"]


def test_impostor_speech_before_gallery_change_rejects_claim(enrolled_store):
    household = Household(enrolled_store)
    stream = household.stream()
    send_commands(stream, join_clips("cori-1"))
    household.remove("Ann")
    assert get_reasons(stream, join_clips("john-1"), Claim("Bob", lookback_s=20)) == ["mismatch"]
    household.remove("Bob")
    assert get_reasons(stream, Claim("Bob", lookback_s=3)) == ["not_enrolled"]


def test_claim_with_utterance_id_uses_only_that_utterance_until_it_expires(stream, household):
    target_id, *_, impostor_id = get_utterance_ids(stream, join_clips("john-1", "cori-1"))
    claim = Claim("Bob", utterance=target_id)
    assert get_reasons(stream, claim, Claim("Bob", utterance=impostor_id)) == ["match", "mismatch"]
    assert get_reasons(household.stream(), join_clips("john-1"), claim) == ["no_such_utterance"]
    assert get_reasons(stream, make_silence(MAX_AGE_S), claim) == ["no_such_utterance"]


@pytest.mark.parametrize(
    ("interruption", "expected"),
    [(STALL, ["no_such_utterance", "interrupted"]), (Mute(True), ["muted", "muted"])],
    ids=["stall", "mute"],
)
def test_claim_on_dropped_utterance_is_not_applied_to_next_one(stream, interruption, expected):
    (current_id,) = get_utterance_ids(stream, make_silence(1), load_clip("ljspeech-1")[:40000])
    claims = Claim("Bob", utterance=current_id), Claim("Bob")
    assert get_reasons(stream, *claims, interruption, Mute(False), join_clips("john-1")) == expected


def test_claim_on_current_utterance_waits_for_its_end(stream):
    (current_id,) = get_utterance_ids(stream, make_silence(1), load_clip("john-1")[:40000])
    assert get_reasons(stream, Claim("Bob", utterance=current_id)) == []
    assert get_reasons(stream, load_clip("john-1")[40000:], PAUSE) == ["match"]


def test_lost_audio_within_lookback_rejects_claim(stream):
    gap = Sound(make_silence(0), lost_s=2, discontinuity=True)
    assert get_reasons(stream, gap, join_clips("john-1"), Claim("Bob", lookback_s=10)) == ["interrupted"]
    assert get_reasons(stream, Claim("Bob", lookback_s=2)) == ["match"]


def test_mute_clears_history_and_discards_audio(stream):
    commands = join_clips("john-1"), Mute(True), Claim("Bob"), join_clips("john-2"), Mute(False)
    assert get_reasons(stream, *commands, Claim("Bob", timeout_s=0, lookback_s=60)) == ["muted", "timeout"]


def run_random_claims(stream, samples, seed):
    """Sends `samples` with random claims, stalls and mutes. Returns (time_s, claim or event) pairs in order.

    An event that a block of audio causes has the time at which that block begins.
    """
    rng, log, claim_count, time_s = np.random.default_rng(seed), [], 0, 0.0
    for block in np.array_split(samples, 60):
        utterance_ids = [None, *(event.utterance for _, event in log[-18:] if isinstance(event, Decision))]
        for _ in range(rng.choice([0, 1, MAX_PENDING_CLAIMS + 5], p=[0.5, 0.47, 0.03])):
            claim_count += 1
            name = str(rng.choice(["Ann", "Bob", "Eve"]))
            claim = Claim(name, claim_count, rng.integers(9), rng.integers(9), rng.choice(utterance_ids))
            log += [(time_s, event) for event in (claim, *stream.send(claim))]
        interruption = [[], [STALL], [Mute(True), Mute(False)]][rng.choice(3, p=[0.94, 0.03, 0.03])]
        log += [(time_s, event) for event in send_commands(stream, block, *interruption)]
        time_s += len(block) / RATE_HZ
    return log + [(time_s, event) for event in stream.send(Stop())]


@pytest.mark.parametrize("seed", range(6))
def test_every_claim_gets_exactly_one_answer(stream, seed):
    log = run_random_claims(stream, join_clips("john-1", "cori-1", "john-2", "cori-2"), seed)
    claim_ids = [event.id for _, event in log if isinstance(event, Claim)]
    assert Counter(event.claim.id for _, event in log if isinstance(event, Answer)) == Counter(claim_ids)


def test_no_accepted_claim_covers_impostor_speech(household):
    clip_names = ("john-1", "cori-1", "john-2", "cori-2")
    boundaries_s = [(len(join_clips(*clip_names[:count])) - len(PAUSE) / 2) / RATE_HZ for count in (1, 2, 3)]
    outcomes = set()
    for seed in range(6):
        is_impostor_by_id, window_starts_s, last_impostor_s = {}, {}, -np.inf
        for time_s, event in run_random_claims(household.stream(), join_clips(*clip_names), seed):
            match event:
                case Claim():  # the stream's clock can be up to one block behind `time_s`
                    window_starts_s[event.id] = time_s - event.lookback_s + BLOCK_SIZE / RATE_HZ
                case Mute():
                    last_impostor_s = -np.inf
                case Decision(final=True):
                    clip_name = clip_names[np.searchsorted(boundaries_s, (event.start_s + event.end_s) / 2)]
                    is_impostor_by_id[event.utterance] = clip_name.startswith("cori")
                    last_impostor_s = time_s if is_impostor_by_id[event.utterance] else last_impostor_s
                case Answer(claim=claim) if event.utterance or event.accepted:
                    is_in_window = not claim.utterance and last_impostor_s > window_starts_s[claim.id]
                    covers_impostor = is_impostor_by_id[event.utterance] or is_in_window
                    assert not event.accepted or (claim.speaker == "Bob" and not covers_impostor), (seed, event)
                    outcomes.add((claim.speaker, covers_impostor, event.accepted))
    assert {("Bob", False, True), ("Bob", True, False)} <= outcomes  # both target and impostor trials occurred
