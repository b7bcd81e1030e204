"""Converts a decision file of version 0.2 to stricter current coefficients. No other module knows that form.

Its threshold, in score units, is a bias plus a weighted sum of about 30 quality measures. Each measure that no longer
exists is replaced by its mean, and a margin covers its variation.
"""

import math
from typing import Annotated

import msgspec

from edged.backend.hazards import HAZARD_MESSAGES

MIGRATED_MESSAGE = (
    "this model's decision file is from an earlier version, so stricter thresholds are in force; "
    "run `edged-tools fit-decision` again"
)
MARGIN_STD_COUNT = 3  # in standard deviations of the sum of the removed terms
HAZARD_PENALTY = 4.0  # log odds

# The (mean, standard deviation) of each removed measure, by its key, over simulated homes.
REMOVED_MEASURES = {
    "pitch": (0.47, 0.16),
    "scant": (0.23, 0.042),
    "dullness": (0.34, 0.38),
    "colour": (0.18, 0.14),
    "roominess": (0.0059, 0.012),
    "commonness": (0.086, 0.052),
    "colour × alone": (0.15, 0.14),
    "dullness × alone": (0.28, 0.36),
    "size": (0.9, 0.38),
    "alone": (0.83, 0.31),
    "kinship": (0.027, 0.073),
    "commonness × kinship": (0.0018, 0.0053),
    "shortfall": (2.8, 2.5),
    "excess": (0.31, 1.3),
    "glut": (0.074, 0.59),
    "nearness": (0.31, 0.039),
    "excess × alone": (0.23, 1.0),
    "glut × alone": (0.053, 0.48),
    "cepstral": (0.8, 3.6),
    "brevity": (0.8, 0.14),
    "likest's lift": (0.22, 0.99),
    "housemates' cepstral": (0.048, 0.86),
    "housemates' hybrid": (-0.21, 0.59),
}


class _OldCoefficients(msgspec.Struct):
    threshold: dict[str, float]
    slope: Annotated[float, msgspec.Meta(gt=0)]
    confidence: dict[str, float]


def migrate_decision_file(content: bytes) -> bytes:
    """Returns the JSON `content` in the current form. Anything but a decision file of version 0.2 is unchanged."""
    try:
        old = msgspec.json.decode(content, type=_OldCoefficients)
    except ValueError, RecursionError:
        return content
    # The old "hybrid" measure is today's "subsystem_score" plus half of the old "cepstral".
    old.threshold["cepstral"] = old.threshold.get("cepstral", 0) + old.threshold.get("hybrid", 0) / 2
    terms = [(old.threshold.get(key, 0), mean, std) for key, (mean, std) in REMOVED_MEASURES.items()]
    margin = MARGIN_STD_COUNT * math.hypot(*(weight * std for weight, _, std in terms))
    threshold = old.threshold.get("base", 0) + sum(weight * mean for weight, mean, _ in terms) + margin

    def convert_weights(*keys: str) -> float:
        """Returns the sum of the threshold's weights under `keys`, in log odds."""
        return old.slope * sum(old.threshold.get(key, 0) for key in keys)

    weights = {
        "others_mean_score": -convert_weights("housemates' score"),
        "subsystem_score": -convert_weights("hybrid"),
        "test_std_deficit": -convert_weights("flattening"),
        "znorm_offset": convert_weights("strangeness", "strangeness × alone"),
    }
    penalties = dict.fromkeys(HAZARD_MESSAGES, HAZARD_PENALTY) | {
        "narrowband_match": convert_weights("narrow", "both narrow") + HAZARD_PENALTY,
        "narrowband_mismatch": convert_weights("narrow"),
    }
    # The margin is caution, not evidence, so it is part of the threshold and leaves the confidence as it was.
    log_odds = old.confidence.get("base", 0) + old.slope * margin
    regression = {"slope": old.slope, "bias": log_odds - old.slope * threshold, "weights": weights}
    decision = {"penalties": penalties, "threshold_log_odds": log_odds, "is_migrated": True}
    return msgspec.json.encode(regression | decision)
