"""Score calibration: a logistic regression on the score and a few quality measures, and the thresholds that follow.

    log odds = slope · score + bias + Σ weight · measure - Σ penalty · hazard

A speaker is accepted from `threshold_log_odds`. `edged-tools fit-decision` writes the coefficients to a decision file.
"""

import math
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from edged.audio import FloatArray
from edged.backend.hazards import HAZARD_MESSAGES
from edged.backend.interface import QualityMeasures, ScoreBatch, Scorer
from edged.backend.migration import migrate_decision_file
from edged.backend.quality_measures import compute_test_measures
from edged.config.settings import MODEL_NAMES, CodebookSettings, FeatureSettings, Settings
from edged.config.validation import decode_json
from edged.errors import EdgedError
from edged.weights import arrays

# The extra margin, and extra lead, to accept a speaker before the utterance ends. They keep early false accepts rarer
# than final ones. A pretrained encoder's log odds vary more with the words.
EARLY_LOG_ODDS, PRETRAINED_EARLY_LOG_ODDS = 0.6, 1.25
LEAD_LOG_ODDS = 0.5  # minimum lead over the second-best speaker
# The threshold rises by this times the logarithm of the speaker count. At 1, the false-accept rate would be constant.
# Less keeps small households stricter, since they have no other speakers' scores to reveal an unfamiliar room.
SPEAKER_COUNT_WEIGHT = 0.5
MAX_EFFECTIVE_SPEAKER_COUNT = 10  # the threshold stops rising here, so that a large gallery still accepts its speakers
ENROLLMENT_PENALTIES = (*HAZARD_MESSAGES, "high_pitch")  # the penalized measures that depend only on the enrollment

LinearWeights = dict[str, float]  # by quality measure


def compute_weighted_sum(weights: LinearWeights, measures: QualityMeasures) -> FloatArray:
    """Returns the broadcast sum of `measures` times their `weights`. A missing weight or measure counts as 0."""
    terms = [weights[name] * values for name, values in measures.items() if name in weights]
    return sum(terms[1:], terms[0]) if terms else np.zeros(1, np.float32)


class Coefficients(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The contents of a decision file, in log odds that a segment is one given speaker's, with equal priors.

    Field names and order are part of the key of stored calibrations.
    """

    slope: Annotated[float, msgspec.Meta(gt=0)]  # per unit of score
    bias: float
    weights: LinearWeights
    penalties: LinearWeights  # for each hazard, for a high pitch, and for telephone-band speech
    threshold_log_odds: float  # with one enrolled speaker
    is_migrated: bool = False  # converted from the decision file of an earlier version

    def get_signed_weights(self) -> LinearWeights:
        """Returns `weights` with the negated `penalties`."""
        return self.weights | {name: -penalty for name, penalty in self.penalties.items()}

    def compute_threshold_log_odds(self, speaker_count: int) -> float:
        """Returns the log odds from which a speaker is accepted, in a gallery of `speaker_count`."""
        effective_count = min(max(speaker_count, 1), MAX_EFFECTIVE_SPEAKER_COUNT)
        return self.threshold_log_odds + SPEAKER_COUNT_WEIGHT * math.log(effective_count)

    def to_json(self) -> str:
        """Returns the text of the decision file."""
        return msgspec.json.format(msgspec.json.encode(self).decode()) + "\n"


def get_decision_file(model: str) -> Path:
    """Returns the path of the decision file: bundled if `model` is a name, or next to it if it is an ONNX path."""
    bundled_path = arrays.WEIGHTS_DIRECTORY / f"decision-{model}.json"
    return bundled_path if model in MODEL_NAMES else Path(model).with_suffix(".decision.json")


def has_default_score_scale(settings: Settings) -> bool:
    """Returns whether the decision files apply to `settings`. Raw distortion or other features change the scale."""
    features, codebook = settings.features, settings.codebook
    supported = FeatureSettings(filter=features.filter, rate_hz=features.rate_hz, deltas=features.deltas)
    is_supported_codebook = codebook.fuzziness == CodebookSettings().fuzziness and codebook.size >= 16
    return features == supported and is_supported_codebook and codebook.scoring == "normalised"


def read_coefficients(path: Path) -> Coefficients:
    """Parses the decision file at `path`. Raises `EdgedError` if it is unreadable or invalid."""
    try:
        return decode_json(migrate_decision_file(path.read_bytes()), Coefficients)
    except OSError as error:
        raise EdgedError(f"cannot read {path}: {error.strerror}") from error
    except EdgedError as error:
        raise EdgedError(f"{path} is not a decision file from `edged-tools fit-decision`: {error}") from error


def load_coefficients(settings: Settings) -> Coefficients | None:
    """Returns the coefficients for `settings`, or None if no decision file applies."""
    path = get_decision_file(settings.model)
    return read_coefficients(path) if has_default_score_scale(settings) and path.exists() else None


class Thresholds:
    """The decision thresholds of one `scorer` and its speakers.

    `offsets`, (speakers,), is in score units. With neither it nor `coefficients`, no speaker can be accepted.
    `is_penalized`, (speakers,), marks the speakers who get over half of one of the `ENROLLMENT_PENALTIES`.
    """

    def __init__(self, scorer: Scorer, coefficients: Coefficients | None, offsets: FloatArray | None) -> None:
        self.scorer, self.coefficients = scorer, coefficients
        self.calibrated = coefficients is not None or offsets is not None
        speaker_count, measures = len(scorer.centroids), scorer.enrollment_measures
        zeros = np.zeros(speaker_count, np.float32)
        self.offsets = zeros if offsets is None else offsets
        self.is_penalized = sum((measures.get(name, zeros) for name in ENROLLMENT_PENALTIES), zeros) > 0.5
        self.early_log_odds = PRETRAINED_EARLY_LOG_ODDS if scorer.has_pretrained_encoder else EARLY_LOG_ODDS
        self.early_margin = self.early_log_odds / coefficients.slope if coefficients else math.inf
        self.min_lead = LEAD_LOG_ODDS / coefficients.slope if coefficients else 0.0
        if coefficients:
            slope = coefficients.slope
            self._threshold_log_odds = coefficients.compute_threshold_log_odds(speaker_count)
            self._weights = {name: -weight / slope for name, weight in coefficients.get_signed_weights().items()}
            constant = (self._threshold_log_odds - coefficients.bias) / slope
            self._enrollment_thresholds = constant + compute_weighted_sum(self._weights, measures)

    def compute_base_thresholds(self, batch: ScoreBatch, speech_s: FloatArray) -> FloatArray:
        """Returns (segments, speakers) thresholds for `batch`, without `offsets`. `speech_s` is (segments,)."""
        if self.coefficients is None:
            return np.zeros_like(batch.scores)
        test_terms = compute_weighted_sum(self._weights, compute_test_measures(batch, speech_s))
        return np.broadcast_to(self._enrollment_thresholds + test_terms, batch.scores.shape)

    def compute_log_odds(self, margins: FloatArray) -> FloatArray:
        """Maps `margins` (scores minus base thresholds), (..., speakers), to log odds. Requires `coefficients`."""
        assert self.coefficients, "log odds require coefficients"
        return self.coefficients.slope * margins + self._threshold_log_odds

    def compute_confidences(self, margins: FloatArray) -> FloatArray | None:
        """Maps `margins` to each speaker's posterior; None without `coefficients`."""
        return compute_posteriors(self.compute_log_odds(margins)) if self.coefficients else None


def compute_posteriors(log_odds: FloatArray) -> FloatArray:
    """Returns the posteriors of `log_odds` (..., speakers). The speakers share a prior of 0.5; impostors have 0.5."""
    impostor = math.log(log_odds.shape[-1])
    posteriors: FloatArray = np.exp(log_odds - np.logaddexp.reduce(log_odds, axis=-1, keepdims=True, initial=impostor))
    return posteriors
