"""Samples households from scored conditions, and gives their trials with the daemon's own quality measures."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edged.audio import FloatArray
from edged.backend.calibration import Coefficients, compute_weighted_sum
from edged.backend.interface import QualityMeasures, ScoreBatch
from edged.backend.quality_measures import MIN_SPEECH_S, compute_test_measures
from edged_tools.calibration.scoring import ScoredCondition

ROUNDS_BY_SIZE = {1: 1, 2: 2, 5: 5}  # how often the speakers are partitioned into households of each size
IMPOSTOR_CLIP_COUNT = 60  # per household


@dataclass(frozen=True)
class Trials:
    """The trials of the households of one size in one condition. `scores` and `measures` are (clips, size)."""

    group: str
    name: str
    false_accept_limit: float
    weight: float  # in the fit
    is_penalty_test: bool  # the condition sets a penalty, and is not in the regression
    scores: FloatArray
    measures: QualityMeasures
    is_target: np.ndarray  # (clips, size)
    is_long_enough: np.ndarray  # (clips,): a shorter clip is never accepted, but the diarizer needs its log odds

    @property
    def household_size(self) -> int:
        return int(self.scores.shape[1])

    @property
    def sets_threshold(self) -> bool:
        return not self.is_penalty_test and self.is_long_enough.mean() > 0.5

    @cached_property
    def is_impostor(self) -> np.ndarray:
        """(clips,): the clip's speaker is not in the household."""
        return np.logical_not(self.is_target.any(axis=1))

    def select_best(self, values: np.ndarray) -> np.ndarray:
        """Returns (clips,): the top-scoring speaker's entry of `values`, (clips, size)."""
        return np.take_along_axis(values, self.scores.argmax(axis=1)[:, None], axis=1)[:, 0]

    def compute_log_odds(self, coefficients: Coefficients) -> FloatArray:
        """Returns (clips, size)."""
        weighted_sum = compute_weighted_sum(coefficients.get_signed_weights(), self.measures)
        return coefficients.slope * self.scores + coefficients.bias + weighted_sum

    def compute_margins(self, coefficients: Coefficients) -> np.ndarray:
        """Returns (clips,): how far the top-scoring speaker's log odds are over the threshold; -inf if too short."""
        threshold = coefficients.compute_threshold_log_odds(self.household_size)
        return np.where(self.is_long_enough, self.select_best(self.compute_log_odds(coefficients)) - threshold, -np.inf)

    def compute_rates(self, margins: np.ndarray) -> tuple[float, float]:
        """Returns the fractions of target clips that get the correct name, and of impostor clips that get any."""
        is_correct = (margins > 0) & self.select_best(self.is_target)
        return float(is_correct[~self.is_impostor].mean()), float((margins > 0)[self.is_impostor].mean())


def _score_household(
    condition: ScoredCondition, speaker_indices: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Returns the fields of `Trials` and each measure, for all the household's clips and a sample of the others."""
    is_target = condition.labels[:, None] == speaker_indices
    is_enrolled = is_target.any(axis=1)
    clips = np.r_[np.flatnonzero(is_enrolled), rng.permutation(np.flatnonzero(~is_enrolled))[:IMPOSTOR_CLIP_COUNT]]
    cells = np.ix_(clips, speaker_indices)
    batch = ScoreBatch(condition.scores[cells], {name: values[cells] for name, values in condition.measures.items()})
    measures = compute_test_measures(batch, condition.weight_s[clips])
    return {name: np.broadcast_to(values, batch.scores.shape) for name, values in measures.items()} | {
        "scores": batch.scores,
        "is_target": is_target[clips],
        "is_long_enough": condition.speech_s[clips] >= MIN_SPEECH_S,
    }


def _sample_condition_trials(condition: ScoredCondition, rng: np.random.Generator) -> Iterator[Trials]:
    """Yields the trials of each household size, unless they lack a target trial or an impostor trial."""
    speakers = condition.speaker_indices
    for size, round_count in ROUNDS_BY_SIZE.items():
        if size >= len(speakers):
            continue
        shape = -(-len(speakers) // size), size  # the last household is filled up from the first
        partitions = [np.resize(rng.permutation(speakers), shape) for _ in range(round_count)]
        households = [_score_household(condition, indices, rng) for indices in np.concatenate(partitions)]
        measures = {name: np.concatenate([household[name] for household in households]) for name in households[0]}
        scores, is_target, is_long_enough = map(measures.pop, ("scores", "is_target", "is_long_enough"))
        header = condition.group, condition.name, condition.false_accept_limit, condition.weight
        trials = Trials(*header, condition.is_penalty_test, scores, measures, is_target, is_long_enough)
        if is_target.any() and trials.is_impostor.any():
            yield trials


def sample_trials(conditions: Sequence[ScoredCondition], excluded_measures: Collection[str] = ()) -> list[Trials]:
    """Returns the trials of random households, for each of `conditions` and each household size. The seed is fixed."""
    rng = np.random.default_rng(0)
    return [
        replace(trials, measures={name: trials.measures[name] for name in trials.measures.keys() - excluded_measures})
        for condition in conditions
        for trials in _sample_condition_trials(condition, rng)
    ]
