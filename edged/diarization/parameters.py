"""The diarizer's fitted parameters. `edged-tools fit-diarizer` writes them, and docs/method.md explains each."""

from collections.abc import Mapping
from functools import cache

import msgspec
import numpy as np

from edged.audio import FloatArray
from edged.weights import arrays

PARAMETERS_PATH = arrays.WEIGHTS_DIRECTORY / "diarizer.json"


class LogisticModel(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A logistic regression: its log odds are `bias` plus the named measures times their `weights`."""

    weights: dict[str, float]
    bias: float

    def compute_log_odds(self, measures: Mapping[str, FloatArray | float]) -> FloatArray:
        """Returns the log odds for `measures`, which broadcast against each other."""
        terms = (weight * measures[name] for name, weight in self.weights.items())
        return np.asarray(sum(terms, self.bias), np.float32)


class Fusion(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The test of a speaker change that also reads both sides' scores against an enrolled speaker."""

    model: LogisticModel
    change_log_odds: float  # below these same-speaker log odds, an utterance is split


class ConversationParameters(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """For recordings with many turns. Costs are in seconds of speech times a squared distance or a cosine."""

    boundary_penalty: float  # the scatter that a segment boundary must remove
    transition_cost: float  # of a speaker change in resegmentation
    cepstral_weight: float  # there, of a frame's cepstral log-likelihood beside its window's cosine
    builtin_max_cost: float  # the most scatter that merging two clusters may add
    pretrained_max_cost: float


class DiarizerParameters(msgspec.Struct, forbid_unknown_fields=True):
    """The contents of diarizer.json. Every threshold is on the log odds that two segments have the same speaker."""

    similarity: LogisticModel
    segmentation_log_odds: float  # below these, a boundary is proposed
    builtin_fusion: Fusion
    pretrained_fusion: Fusion
    conversation: ConversationParameters


@cache
def load_parameters() -> DiarizerParameters:
    """Returns the bundled parameters. All callers share one instance, which only the fit may modify."""
    return msgspec.json.decode(PARAMETERS_PATH.read_bytes(), type=DiarizerParameters)
