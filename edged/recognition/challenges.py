"""Text-prompted speaker verification: the claimed speaker must say random digits, which no earlier recording has."""

import secrets
import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from edged.events import Answer, Claim, Transcribed
from edged.recognition.claims import MAX_PENDING_CLAIMS
from edged.recognition.digits import extract_digits
from edged.scoring.decisions import Verification, verify_speaker
from edged.scoring.gallery import Gallery

DIGIT_COUNT = 4
MAX_TIMEOUT_S = 60.0
MAX_FAILURES = 3  # consecutive; the lockout then doubles with each further one
MIN_LOCKOUT_S, MAX_LOCKOUT_S = 30.0, 3600.0


@dataclass(frozen=True, slots=True)
class Challenge:
    """A `claim` that waits for a command with `digits`, between two monotonic times."""

    claim: Claim
    speaker_id: str
    digits: str
    issued_at: float
    expires_at: float

    @property
    def prompt(self) -> str:
        """The digits as separate numerals, which text-to-speech reads one by one in any language.

        The commas make it pause. Whisper drops or repeats more digits that are said without a pause.
        """
        return ", ".join(self.digits)


@dataclass(frozen=True, slots=True, kw_only=True)
class LockedOut(Answer):
    """The answer to a claim whose speaker gets no challenge for another `retry_after_s` seconds."""

    retry_after_s: float


def generate_digits() -> str:
    """Returns `DIGIT_COUNT` random digits. No two neighbors are equal, because Whisper miscounts repetitions."""
    digits = ""
    while len(digits) < DIGIT_COUNT:
        digits += secrets.choice(string.digits.replace(digits[-1:], ""))
    return digits


def compute_lockout_s(failure_count: int) -> float:
    """Returns the seconds for which a speaker gets no challenge after `failure_count` consecutive failures."""
    if failure_count < MAX_FAILURES:
        return 0
    return min(MIN_LOCKOUT_S * 2.0 ** min(failure_count - MAX_FAILURES, 32), MAX_LOCKOUT_S)


def _verify_voice(command: Transcribed, name: str, gallery: Gallery) -> Verification:
    """Verifies that the whole of `command` is from the speaker `name` of the current `gallery`."""
    if command.reason in ("no_speech", "failed"):
        return Verification(command.reason)
    verification = verify_speaker(command.evidence, name)
    if command.reason == "mixed":
        return replace(verification, reason="mixed")
    if verification.accepted and not (command.speaker and gallery.confirms(name, command.evidence.gallery)):
        return Verification("interrupted")  # the speaker was changed after the command was scored
    return verification


class ChallengeVerifier:
    """Issues challenges for the speakers of `gallery`, and matches commands to them. Each gets exactly one answer.

    A challenge counts as a failure from when it is issued until it is passed. So nobody can skip or collect prompts
    until one fits a recording. `failure_counts`, by speaker id, are an earlier run's; their lockouts start at `now_s`.
    """

    def __init__(self, gallery: Gallery, failure_counts: Mapping[str, int], now_s: float) -> None:
        self.failure_counts = dict(failure_counts)
        self._gallery = gallery
        self._last_failure_times = dict.fromkeys(failure_counts, now_s)
        self._pending: list[Challenge] = []

    def issue_challenge(self, claim: Claim, now_s: float) -> Challenge | Answer:
        """Returns a new challenge for `claim`, valid for its `timeout_s` up to `MAX_TIMEOUT_S`, or else a refusal."""
        if (index := self._gallery.find_index(claim.speaker)) is None:
            return Answer("not_enrolled", claim=claim)
        if self._gallery.ignored[index]:
            return Answer("ignored", claim=claim)
        speaker_id = self._gallery.speakers[index].identity
        failure_count = self.failure_counts.get(speaker_id, 0)
        has_pending = any(challenge.speaker_id == speaker_id for challenge in self._pending)
        if len(self._pending) >= MAX_PENDING_CLAIMS or (has_pending and failure_count >= MAX_FAILURES):
            return Answer("busy", claim=claim)
        elapsed_s = now_s - self._last_failure_times.get(speaker_id, now_s)
        if (remaining_s := compute_lockout_s(failure_count) - elapsed_s) > 0:
            return LockedOut("locked_out", claim=claim, retry_after_s=remaining_s)
        self.failure_counts[speaker_id] = failure_count + 1
        challenge = Challenge(claim, speaker_id, generate_digits(), now_s, now_s + min(claim.timeout_s, MAX_TIMEOUT_S))
        self._pending.append(challenge)
        return challenge

    def add_command(self, command: Transcribed, now_s: float) -> list[Answer]:
        """Answers the challenge whose digits `command` has, in any voice; or else fails those of its speaker.

        Any other command decides nothing, since it may be from another room. Nor does one that began too early.
        """
        expired = self.advance_time(now_s)
        if not (candidates := [pending for pending in self._pending if pending.issued_at <= command.started_at]):
            return expired
        digits = extract_digits(command.text, command.language)
        target = next((challenge for challenge in candidates if challenge.digits == digits), None)

        def try_answer(challenge: Challenge) -> Answer | None:
            verification = _verify_voice(command, challenge.claim.speaker, self._gallery)
            if challenge is not target:
                if target or challenge not in candidates or not verification.accepted:
                    return None
                verification = replace(verification, reason="wrong_digits")
            return Answer.from_verification(verification, claim=challenge.claim, utterance=command.utterance)

        return expired + self._resolve_pending(try_answer, now_s)

    def replace_gallery(self, gallery: Gallery, now_s: float) -> list[Answer]:
        """Switches to `gallery`, and refuses the challenges whose name now means another speaker, or none."""
        self._gallery = gallery

        def try_answer(challenge: Challenge) -> Answer | None:
            index = gallery.find_index(challenge.claim.speaker)
            is_same = index is not None and gallery.speakers[index].identity == challenge.speaker_id
            return None if is_same else Answer("not_enrolled", claim=challenge.claim)

        return self._resolve_pending(try_answer, now_s)

    def advance_time(self, now_s: float) -> list[Answer]:
        """Refuses the challenges that have expired."""
        return self._resolve_pending(
            lambda challenge: Answer("timeout", claim=challenge.claim) if now_s >= challenge.expires_at else None, now_s
        )

    def reset(self, reason: str, now_s: float) -> list[Answer]:
        """Refuses every pending challenge with `reason`."""
        return self._resolve_pending(lambda challenge: Answer(reason, claim=challenge.claim), now_s)

    def _resolve_pending(self, try_answer: Callable[[Challenge], Answer | None], now_s: float) -> list[Answer]:
        """Removes the challenges for which `try_answer` returns an answer, and returns those answers."""
        resolved = [(challenge, answer) for challenge in self._pending if (answer := try_answer(challenge))]
        for challenge, answer in resolved:
            self._pending.remove(challenge)
            if answer.accepted:
                self.failure_counts.pop(challenge.speaker_id, None)
            else:
                self._last_failure_times[challenge.speaker_id] = now_s
        return [answer for _, answer in resolved]
