"""Verification of one clip against another: the cosine of their embeddings, calibrated by a logistic regression.

`edged-tools fit-comparison` writes the coefficients.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from edged.config.settings import MODEL_NAMES
from edged.config.validation import decode_json
from edged.errors import EdgedError
from edged.models.clip_embeddings import ClipEmbedding
from edged.weights import arrays

MIN_FITTED_S, MAX_FITTED_S = 0.3, 8.0  # the range of speech durations in which the regression is fitted

UNFITTED_MESSAGE = "this model's comparisons have a score but no confidence: run `edged-tools fit-comparison`"


@dataclass(frozen=True, slots=True)
class Comparison:
    """Whether two clips have the same speaker. The first two fields are None for a model without coefficients."""

    same_speaker: bool | None  # whether `confidence` is at least 0.5
    confidence: float | None  # the posterior probability of one speaker, with a prior of 0.5
    score: float  # the cosine of the two embeddings
    speech_s: tuple[float, float]

    def to_dict(self) -> dict[str, Any]:
        """Returns the fields, rounded for JSON."""
        return {
            "same_speaker": self.same_speaker,
            "confidence": None if self.confidence is None else round(self.confidence, 4),
            "score": round(self.score, 4),
            "speech_s": [round(duration_s, 2) for duration_s in self.speech_s],
        }


class ComparisonCoefficients(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The weight of each of `compute_pair_measures`, in order, and the bias, in log odds with equal priors."""

    score: float
    log_shorter_duration: float
    log_longer_duration: float
    cohort_mean: float
    bias: float


def get_comparison_file(model: str) -> Path:
    """Returns the path of the coefficients: bundled if `model` is a name, or next to it if it is an ONNX path."""
    if model not in MODEL_NAMES:
        return Path(model).with_suffix(".comparison.json")
    return arrays.WEIGHTS_DIRECTORY / f"comparison-{'hybrid' if model == 'cepstral' else model}.json"


def load_comparison_coefficients(model: str) -> ComparisonCoefficients | None:
    """Returns the coefficients of `model`, or None if it has no file. Raises `EdgedError` if the file is invalid."""
    if not (path := get_comparison_file(model)).exists():
        return None
    try:
        return decode_json(path.read_bytes(), ComparisonCoefficients)
    except (OSError, EdgedError) as error:
        raise EdgedError(f"{path} is not a readable file from `edged-tools fit-comparison`: {error}") from error


def compute_pair_measures(first: ClipEmbedding, second: ClipEmbedding) -> tuple[float, ...]:
    """Returns the regression's inputs, which do not depend on the order of the clips. The first is the score."""
    log_durations = sorted(math.log(min(max(clip.speech_s, MIN_FITTED_S), MAX_FITTED_S)) for clip in (first, second))
    score = min(max(float(first.vector @ second.vector), -1.0), 1.0)
    return score, *log_durations, (first.cohort_mean + second.cohort_mean) / 2


def compare_embeddings(
    first: ClipEmbedding, second: ClipEmbedding, coefficients: ComparisonCoefficients | None
) -> Comparison:
    """Returns whether `first` and `second` are from one speaker."""
    measures, speech_s = compute_pair_measures(first, second), (first.speech_s, second.speech_s)
    if coefficients is None:
        return Comparison(None, None, measures[0], speech_s)
    log_odds = math.sumprod(msgspec.structs.astuple(coefficients), (*measures, 1))
    return Comparison(log_odds >= 0, 0.5 + 0.5 * math.tanh(log_odds / 2), measures[0], speech_s)
