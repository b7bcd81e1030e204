"""Speaker verification on request. Every claim gets exactly one answer, based on all speech in its time window."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from edged.events import Answer, Claim
from edged.scoring.commands import verify_segments
from edged.scoring.decisions import identify_speaker, verify_speaker
from edged.scoring.evidence import Evidence
from edged.scoring.gallery import Gallery

MAX_PENDING_CLAIMS = 32
MAX_AGE_S = 60.0  # no claim can refer to older speech
MAX_SEGMENTS = 256  # more than fit in MAX_AGE_S


@dataclass(frozen=True, slots=True)
class ScoredSegment:
    """A speech segment that has ended."""

    evidence: Evidence | None  # None if the audio was lost, so that any speaker is possible
    utterance: str | None = None  # the utterance id; None if the segment is too short to be an utterance
    ignored: bool = False  # whether it is from an ignored speaker

    @classmethod
    def from_evidence(cls, evidence: Evidence, utterance: str | None = None) -> ScoredSegment:
        """Also finds an ignored speaker in speech that is too short for a decision, such as an assistant's "done"."""
        flags = evidence.gallery.ignored
        ignored = bool(flags) and flags[index := evidence.best_index] and evidence.reaches_threshold(index)
        if ignored and utterance:
            ignored = identify_speaker(evidence).reason in ("ignored", "too_short")
        return cls(evidence, utterance, ignored)


@dataclass(frozen=True, slots=True)
class SpeechActivity:
    """The speech that is in progress on a stream."""

    utterance: str | None = None  # the id of the current utterance
    tentative: bool = False  # whether the VAD has found speech that may still become an utterance


@dataclass(slots=True)
class _PendingClaim:
    """A claim that has no verdict yet, and the `segments` heard for it. Times are on the stream's clock."""

    claim: Claim
    speaker_id: str  # of the speaker who had the claimed name when the claim was made
    start_s: float
    deadline_s: float
    segments: list[ScoredSegment]


def _verify_claim(claim: Claim, segments: Sequence[ScoredSegment]) -> Answer:
    scored = [segment.evidence for segment in segments if segment.evidence]
    # Scores from before the claimed speaker was enrolled say as little as lost audio does.
    if len(scored) < len(segments) or any(evidence.gallery.find_index(claim.speaker) is None for evidence in scored):
        return Answer("no_such_utterance" if claim.utterance else "interrupted", claim=claim)
    # Evidence from an outdated gallery cannot be pooled with current evidence, so each such segment must pass alone.
    current = [evidence for evidence in scored if evidence.gallery is scored[-1].gallery]
    outdated = (verify_speaker(old, claim.speaker) for old in scored if old.gallery is not scored[-1].gallery)
    rejection = next((result for result in outdated if result.reason not in ("match", "too_short")), None)
    verification = rejection or verify_segments(current, claim.speaker)
    utterance = next((segment.utterance for segment in reversed(segments) if segment.utterance), None)
    return Answer.from_verification(verification, claim=claim, utterance=utterance)


def _verify_if_idle(pending: _PendingClaim, activity: SpeechActivity) -> Answer | None:
    """Defers the answer during speech: that may be the command, and the earlier words another speaker's."""
    if not pending.segments or activity.utterance or activity.tentative:
        return None
    answer = _verify_claim(pending.claim, pending.segments)
    return None if answer.reason == "too_short" else answer


class ClaimVerifier:
    """Matches claims to speech segments. Every method returns the answers that it causes.

    Every utterance is also verified against `default_speaker`, if given. `now_s` is from any monotonic clock.
    """

    def __init__(self, default_speaker: str | None) -> None:
        self._default_claim = Claim(default_speaker) if default_speaker else None
        self._pending: list[_PendingClaim] = []
        self._history: deque[tuple[float, ScoredSegment]] = deque(maxlen=MAX_SEGMENTS)  # (end_s, segment)

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def submit_claim(self, claim: Claim, now_s: float, gallery: Gallery, activity: SpeechActivity) -> list[Answer]:
        """Answers `claim` from past speech if that is sufficient, and otherwise queues it."""
        if (index := gallery.find_index(claim.speaker)) is None:
            return [Answer("not_enrolled", claim=claim)]
        lookback_s = min(claim.lookback_s, MAX_AGE_S)
        pending = _PendingClaim(claim, gallery.speakers[index].id, now_s - lookback_s, now_s + claim.timeout_s, [])
        history = ((now_s - end_s, segment) for end_s, segment in self._history)
        if claim.utterance is None:
            pending.segments = [segment for age_s, segment in history if age_s < lookback_s and not segment.ignored]
            if answer := _verify_if_idle(pending, activity):
                return [answer]
        elif claim.utterance != activity.utterance:
            matches = [past for age_s, past in history if age_s <= MAX_AGE_S and past.utterance == claim.utterance]
            return [_verify_claim(claim, matches or [ScoredSegment(None)])]
        if len(self._pending) >= MAX_PENDING_CLAIMS:
            return [Answer("busy", claim=claim)]
        self._pending.append(pending)
        return []

    def add_segment(
        self, segment: ScoredSegment, now_s: float, score_following: Callable[[], Evidence | None] = lambda: None
    ) -> list[Answer]:
        """Records `segment`. `score_following` scores any speech that follows it without a pause, which counts too."""
        self._history.append((now_s, segment))
        following = [ScoredSegment(evidence)] if self._pending and (evidence := score_following()) else []

        def try_answer(pending: _PendingClaim) -> Answer | None:
            if pending.claim.utterance:
                return _verify_claim(pending.claim, [segment]) if pending.claim.utterance == segment.utterance else None
            if segment.ignored:  # such as the voice assistant's prompt
                return None
            pending.segments.append(segment)
            answer = _verify_claim(pending.claim, pending.segments + following)
            return None if answer.reason == "too_short" else answer

        answers = self._resolve_pending(try_answer)
        if self._default_claim and segment.evidence and segment.utterance:
            result = verify_speaker(segment.evidence, self._default_claim.speaker)
            answers.append(Answer.from_verification(result, claim=self._default_claim, utterance=segment.utterance))
        return answers

    def replace_gallery(self, gallery: Gallery) -> list[Answer]:
        """Applies the names and settings of `gallery` to past speech, and refuses claims whose name changed meaning."""
        relabel_gallery = cache(lambda earlier: earlier.relabel(gallery))

        @cache
        def relabel_segment(segment: ScoredSegment) -> ScoredSegment:
            if (evidence := segment.evidence) is None:
                return segment
            view = relabel_gallery(evidence.gallery)
            return ScoredSegment.from_evidence(evidence.with_gallery(view), segment.utterance)

        def try_answer(pending: _PendingClaim) -> Answer | None:
            index = gallery.find_index(pending.claim.speaker)
            if index is None or gallery.speakers[index].id != pending.speaker_id:
                return Answer("not_enrolled", claim=pending.claim)
            # Speech that was skipped as ignored counts once that voice is no longer ignored.
            skipped = [past for end_s, past in self._history if past.ignored and end_s > pending.start_s]
            revived = [new for new in map(relabel_segment, skipped) if not (new.ignored or pending.claim.utterance)]
            pending.segments = [*revived, *map(relabel_segment, pending.segments)]
            return None

        answers = self._resolve_pending(try_answer)
        self._history = deque(((end_s, relabel_segment(past)) for end_s, past in self._history), MAX_SEGMENTS)
        return answers

    def advance_time(self, now_s: float, activity: SpeechActivity) -> list[Answer]:
        """Answers the claims that have no more speech to wait for, and those whose deadline has passed."""

        def try_answer(pending: _PendingClaim) -> Answer | None:
            if now_s < pending.deadline_s:
                return _verify_if_idle(pending, activity)
            if activity.utterance or not pending.segments:
                return Answer("timeout", claim=pending.claim)
            return _verify_claim(pending.claim, pending.segments)

        return self._resolve_pending(try_answer)

    def reset(self, reason: str) -> list[Answer]:
        """Rejects every pending claim with `reason`, and clears the segment history."""
        self._history.clear()
        return self._resolve_pending(lambda pending: Answer(reason, claim=pending.claim))

    def _resolve_pending(self, try_answer: Callable[[_PendingClaim], Answer | None]) -> list[Answer]:
        """Removes the claims for which `try_answer` returns an answer, and returns those answers."""
        answers = [try_answer(pending) for pending in self._pending]
        self._pending = [pending for pending, answer in zip(self._pending, answers, strict=True) if answer is None]
        return [answer for answer in answers if answer]
