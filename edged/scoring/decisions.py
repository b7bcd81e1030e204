"""Open-set speaker identification and speaker verification: decisions from scores and thresholds."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from edged.backend.quality_measures import MIN_SPEECH_S
from edged.scoring.evidence import Evidence as Evidence

Reason = Literal[
    "match", "unknown", "ambiguous", "too_short", "ignored", "no_speech", "uncalibrated", "mixed", "failed"
]

UNCALIBRATED_MESSAGE = (
    "no thresholds are known for this model and these settings, so nobody can be named: "
    "run `edged-tools calibrate DIRECTORY` on recordings of your household and of others"
)


@dataclass(frozen=True, slots=True)
class Identification:
    """The result of open-set identification. `score`, `threshold` and `confidence` refer to the top-scoring speaker."""

    speaker: str | None  # None unless `reason` is "match"
    reason: Reason
    score: float | None = None  # None if the gallery is empty
    threshold: float | None = None
    runner_up: tuple[str, float] | None = None
    closest: str | None = None  # the top-scoring speaker, if `reason` is "unknown" or "ambiguous"
    confidence: float | None = None  # posterior probability, with an impostor prior of 0.5


@dataclass(frozen=True, slots=True)
class Verification:
    """The result of verifying a claimed identity. `score` and `threshold` refer to the claimed speaker."""

    reason: str  # "match", or the rejection reason
    score: float | None = None
    threshold: float | None = None

    @property
    def accepted(self) -> bool:
        return self.reason == "match"


def _decide_trial(evidence: Evidence, speaker_index: int, threshold: float, early: bool = False) -> Reason:
    score, thresholds = evidence.scores[speaker_index], evidence.thresholds
    if evidence.speech_s < MIN_SPEECH_S:
        return "too_short" if evidence.speech_s else "no_speech"
    if not thresholds.calibrated:
        return "uncalibrated"
    if not score >= threshold:  # also rejects NaN
        return "unknown"
    if np.count_nonzero(evidence.scores >= score - thresholds.min_lead - (thresholds.early_margin if early else 0)) > 1:
        return "ambiguous"
    return "ignored" if evidence.gallery.ignored[speaker_index] else "match"


def identify_speaker(evidence: Evidence, early: bool = False) -> Identification:
    """Accepts the top-scoring speaker if the score reaches the threshold and leads the runner-up by `min_lead`.

    `early` marks a decision before the utterance ends, which raises both requirements by `early_margin`.
    """
    names, scores, thresholds = evidence.gallery.names, evidence.scores, evidence.thresholds
    if not names:
        return Identification(None, "unknown")
    best_index, *runner_up_indices = np.argsort(-scores)[:2].tolist()
    threshold = float(evidence.get_thresholds(early)[best_index])
    reason = _decide_trial(evidence, best_index, threshold, early)
    confidences = thresholds.compute_confidences(evidence.margins) if evidence.speech_s >= MIN_SPEECH_S else None
    return Identification(
        speaker=names[best_index] if reason == "match" else None,
        reason=reason,
        score=float(scores[best_index]),
        threshold=threshold if thresholds.calibrated else None,
        runner_up=(names[runner_up_indices[0]], float(scores[runner_up_indices[0]])) if runner_up_indices else None,
        closest=names[best_index] if reason in ("unknown", "ambiguous") else None,
        confidence=None if confidences is None else float(confidences[best_index]),
    )


def verify_speaker(evidence: Evidence, name: str) -> Verification:
    """Verifies that `evidence` is from the speaker `name`. Also rejects if another speaker scores about as high."""
    if (speaker_index := evidence.gallery.find_index(name)) is None:
        return Verification("not_enrolled")
    score, threshold = float(evidence.scores[speaker_index]), float(evidence.get_thresholds()[speaker_index])
    reason = _decide_trial(evidence, speaker_index, threshold)
    return Verification("mismatch" if reason == "unknown" else reason, score, threshold)
