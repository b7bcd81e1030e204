"""The fitted parameters of adaptation, which `edged-tools fit-adaptation` writes to an adaptation file."""

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from edged.audio import FloatArray
from edged.backend.calibration import load_coefficients
from edged.backend.interface import QualityMeasures
from edged.config.settings import MODEL_NAMES, Settings
from edged.config.validation import decode_json
from edged.errors import EdgedError
from edged.weights import arrays

COHORT_RELEVANCE = 6  # a cohort of this many utterances has half of the full weight


def compute_cohort_weight(utterance_counts: FloatArray) -> FloatArray:
    """Returns the measure "cohort_weight", from 0 to 1, for cohorts of `utterance_counts`."""
    return utterance_counts / (utterance_counts + np.float32(COHORT_RELEVANCE))


class Regression(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A logistic regression over named measures, with the log odds at which a trial is accepted.

    A measure in `cohort_floors` counts by its excess over that floor, times the measure "cohort_weight". So a cohort
    that is unlike every voice in the room, such as a television, cannot raise the log odds without limit.
    """

    bias: float
    weights: dict[str, float]
    cohort_floors: dict[str, float]
    thresholds: Annotated[dict[int, float], msgspec.Meta(min_length=1)]  # log odds, by the number of speakers

    def get_threshold(self, speaker_count: int) -> float:
        """Returns the log odds that a trial must reach in a gallery of `speaker_count`, by linear interpolation."""
        counts, log_odds = zip(*sorted(self.thresholds.items()), strict=True)
        return float(np.interp(speaker_count, counts, log_odds))

    def compute_input(self, name: str, measures: QualityMeasures) -> FloatArray:
        """Returns the values that the weight of the measure `name` multiplies."""
        if name not in self.cohort_floors:
            return measures[name]
        excess: FloatArray = np.maximum(measures[name] - self.cohort_floors[name], 0)
        return measures["cohort_weight"] * excess

    def compute_log_odds(self, measures: QualityMeasures) -> FloatArray:
        """Returns the log odds of each trial, in the broadcast shape of `measures`."""
        terms = (weight * self.compute_input(name, measures) for name, weight in self.weights.items())
        return sum(terms, np.array(self.bias, np.float32))


class AdaptationCoefficients(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The contents of an adaptation file."""

    link_similarity: float  # clusters merge while the mean similarity of their utterances reaches it
    cluster: Regression  # whether a cluster is from its top-scoring speaker, given only their enrollment
    utterance: Regression  # whether an utterance is from a speaker who has a profile

    def to_json(self) -> str:
        """Returns the text of the adaptation file."""
        return msgspec.json.format(msgspec.json.encode(self).decode()) + "\n"


def get_adaptation_file(model: str) -> Path:
    """Returns the path of the adaptation file: bundled if `model` is a name, or next to it if it is an ONNX path."""
    bundled_path = arrays.WEIGHTS_DIRECTORY / f"adaptation-{model}.json"
    return bundled_path if model in MODEL_NAMES else Path(model).with_suffix(".adaptation.json")


def load_adaptation_coefficients(settings: Settings) -> AdaptationCoefficients | None:
    """Returns the coefficients for `settings`, or None if adaptation is off or was not fitted for this model.

    Raises `EdgedError` if the file is unreadable or invalid.
    """
    path = get_adaptation_file(settings.model)
    if not (settings.adaptation.enabled and path.exists() and load_coefficients(settings)):
        return None
    try:
        return decode_json(path.read_bytes(), AdaptationCoefficients)
    except OSError as error:
        raise EdgedError(f"cannot read {path}: {error.strerror}") from error
    except EdgedError as error:
        raise EdgedError(f"{path} is not an adaptation file from `edged-tools fit-adaptation`: {error}") from error
