import re
from functools import cache

import pytest

from edged.commands.scorer import RequestScorer
from edged.config.settings import Settings
from edged.events import Claim, Transcribed
from edged.household import Household
from edged.recognition.challenges import MAX_LOCKOUT_S, Challenge, ChallengeVerifier, compute_lockout_s
from tests.support.audio import join_clips


@pytest.fixture(scope="module")
def make_command(gallery):
    """A function that returns the command `text`, spoken as the clips `names`."""

    @cache
    def score_clips(names):
        scorer = RequestScorer(gallery, Settings())
        scorer.push(join_clips(*names))
        return scorer.finish()

    def make_command(text, *names, started_at=1e6, language=None):
        return Transcribed.from_identification(score_clips(names), text=text, started_at=started_at, language=language)

    return make_command


@pytest.fixture
def verifier(gallery):
    return ChallengeVerifier(gallery, {}, 0)


def issue_challenge(verifier, now_s=0, speaker="Bob", **fields):
    challenge = verifier.issue_challenge(Claim(speaker, **fields), now_s)
    assert isinstance(challenge, Challenge)
    return challenge


def list_reasons(answers):
    return [answer.reason for answer in answers]


@pytest.mark.parametrize(
    ("template", "clips", "expected"),
    [
        ("{}", ["john-1"], "match"),
        ("It is {}, thanks.", ["john-1", "john-2"], "match"),
        ("{} 5", ["john-1"], "wrong_digits"),
        ("five {}", ["john-1"], "wrong_digits"),
        ("Open the door.", ["john-1"], "wrong_digits"),
        ("{}", ["cori-1"], "mismatch"),
        ("{}", ["ljspeech-1"], "mismatch"),
        ("{}", ["john-2", "cori-music"], "mixed"),
        ("{}", [], "no_speech"),
    ],
)
def test_first_answer_decides_and_challenge_is_good_once(verifier, make_command, template, clips, expected):
    prompt = issue_challenge(verifier).prompt
    assert list_reasons(verifier.add_command(make_command(template.format(prompt), *clips), 1)) == [expected]
    assert not verifier.add_command(make_command(prompt, "john-1"), 2)
    assert not verifier.advance_time(100)


def test_other_speakers_commands_and_earlier_commands_decide_nothing(verifier, make_command):
    prompt = issue_challenge(verifier, 5).prompt
    assert not verifier.add_command(make_command("Set a timer for 5 minutes.", "ljspeech-1"), 6)
    assert not verifier.add_command(make_command(prompt, "john-1", started_at=4.9), 6)
    assert list_reasons(verifier.add_command(make_command(prompt, "john-1", started_at=5.1), 7)) == ["match"]


def test_command_answers_only_the_challenge_with_its_digits(verifier, make_command, monkeypatch):
    monkeypatch.setattr("edged.recognition.challenges.generate_digits", iter(["1010", "2323", "4545"]).__next__)
    for claim_id, speaker in enumerate(["Bob", "Bob", "Ann"]):
        issue_challenge(verifier, speaker=speaker, id=claim_id)
    (answer,) = verifier.add_command(make_command("zwei drei zwei drei", "john-1", language="de"), 1)
    assert (answer.claim.id, answer.accepted) == (1, True)
    (answer,) = verifier.add_command(make_command("2323", "john-1"), 2)
    assert (answer.claim.id, answer.reason) == (0, "wrong_digits")


@pytest.mark.parametrize(("timeout_s", "expires_at"), [(5, 5), (300, 60)])
def test_late_answer_is_refused(verifier, make_command, timeout_s, expires_at):
    prompt = issue_challenge(verifier, timeout_s=timeout_s).prompt
    assert not verifier.advance_time(expires_at - 0.1)
    assert list_reasons(verifier.add_command(make_command(prompt, "john-1"), expires_at)) == ["timeout"]


def test_prompts_use_every_digit_in_every_position_and_never_twice_in_a_row(gallery):
    codes = [issue_challenge(ChallengeVerifier(gallery, {}, 0)).digits for _ in range(500)]
    assert [set(column) for column in zip(*codes, strict=True)] == [set("0123456789")] * 4
    assert not any(re.search(r"(.)\1", code) for code in codes)


def test_lockout_grows_for_that_speaker_until_a_pass(verifier, make_command):
    now_s = 0
    for expected_lockout_s in (0, 0, 30, 60, 120):
        issue_challenge(verifier, now_s, timeout_s=10)
        now_s += 10
        assert list_reasons(verifier.advance_time(now_s)) == ["timeout"]
        if expected_lockout_s:
            refusal = verifier.issue_challenge(Claim("bob"), now_s + 1)
            assert (refusal.reason, refusal.retry_after_s) == ("locked_out", expected_lockout_s - 1)
            prompt = issue_challenge(verifier, now_s, "Ann").prompt
            assert list_reasons(verifier.add_command(make_command(prompt, "ljspeech-1"), now_s)) == ["match"]
        now_s += expected_lockout_s
    verifier.add_command(make_command(issue_challenge(verifier, now_s).prompt, "john-1"), now_s)
    assert not verifier.failure_counts
    assert compute_lockout_s(10**6) == MAX_LOCKOUT_S


def test_prompts_cannot_be_collected_without_failing(verifier):
    for _ in range(3):
        issue_challenge(verifier)
    assert verifier.issue_challenge(Claim("Bob"), 0).reason == "busy"
    assert list_reasons(verifier.reset("muted", 1)) == ["muted"] * 3
    assert verifier.issue_challenge(Claim("Bob"), 2).reason == "locked_out"


def test_changes_of_the_speakers_apply(enrolled_store, verifier, make_command):
    household = Household(enrolled_store)
    command = make_command(issue_challenge(verifier).prompt, "john-1")
    issue_challenge(verifier, speaker="Ann")
    household.set_strictness("Bob", 5)
    household.rename("Ann", "Eve")
    household.set_ignored("Eve", True)
    assert list_reasons(verifier.replace_gallery(household.get_gallery(), 1)) == ["not_enrolled"]
    assert list_reasons(verifier.add_command(command, 2)) == ["interrupted"]
    assert list_reasons(verifier.issue_challenge(Claim(name), 3) for name in ("Ann", "Eve")) == [
        "not_enrolled",
        "ignored",
    ]
