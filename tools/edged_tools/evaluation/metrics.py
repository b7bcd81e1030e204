"""Error rates from scored trials (EER, minDCF, identification accuracy), with bootstrap confidence intervals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

RESAMPLE_COUNT = 300


@dataclass(frozen=True, slots=True)
class Costs:
    """The parameters of the detection cost function (DCF): C_miss, C_fa and P_target."""

    miss: float = 10.0
    false_accept: float = 1.0
    target_prior: float = 0.01


@dataclass(frozen=True, slots=True)
class Estimate:
    """A point estimate with its 95% confidence interval. The field names are `--json` keys."""

    value: float
    low: float
    high: float

    def format_percent(self, digits: int = 1) -> str:
        """Returns text such as "5.0% (3.1 to 7.2)", with `digits` decimals."""
        return f"{self.value:.{digits}%} ({100 * self.low:.{digits}f} to {100 * self.high:.{digits}f})"


@dataclass(frozen=True, slots=True)
class DetCurve:
    """The false-accept and miss rates, from 0 to 1, when scores at or above each threshold are accepted.

    All arrays have shape (thresholds,). `thresholds` descends from infinity.
    """

    thresholds: np.ndarray
    false_accepts: np.ndarray
    misses: np.ndarray

    def compute_eer(self) -> float:
        """Returns the equal error rate, interpolated between thresholds."""
        return float(np.interp(0, self.false_accepts - self.misses, self.false_accepts))

    def compute_dcf(self, costs: Costs) -> np.ndarray:
        """Returns the DCF at each threshold, normalized so that the better of accepting all and rejecting all is 1."""
        miss, false_accept = costs.miss * costs.target_prior, costs.false_accept * (1 - costs.target_prior)
        dcf: np.ndarray = (miss * self.misses + false_accept * self.false_accepts) / min(miss, false_accept)
        return dcf


def draw_bootstrap_counts(item_count: int) -> np.ndarray:
    """Returns how often each item occurs in each resample, shape (RESAMPLE_COUNT, item_count). The seed is fixed."""
    return np.random.default_rng(0).multinomial(item_count, [1 / item_count] * item_count, RESAMPLE_COUNT)


class RankedTrials:
    """Trials in descending order of score. `scores` and `is_target` have shape (trials,)."""

    def __init__(self, scores: np.ndarray, is_target: np.ndarray) -> None:
        self._order = np.argsort(-scores)
        sorted_scores, self._is_target = scores[self._order], is_target[self._order]
        self._last_of_ties = np.flatnonzero(np.append(sorted_scores[1:] != sorted_scores[:-1], True))
        self._thresholds = np.concatenate([[np.inf], sorted_scores[self._last_of_ties]])

    def compute_curve(self, weights: np.ndarray | None = None) -> DetCurve:
        """Returns the DET curve, with trial i counted `weights[i]` times (default: once)."""
        sorted_weights = 1 if weights is None else weights[self._order]
        hits, false_accepts = (
            np.append(0, np.cumsum(sorted_weights * mask)[self._last_of_ties])
            for mask in (self._is_target, ~self._is_target)
        )
        return DetCurve(self._thresholds, false_accepts / false_accepts[-1], 1 - hits / hits[-1])


class Scores:
    """The trials of every clip against every enrolled speaker.

    `matrix` and `is_target` have shape (clips, enrolled speakers). `labels`, shape (clips,), holds each clip's speaker
    index; speakers who are not enrolled have indices after those of the enrolled ones.
    """

    def __init__(self, matrix: np.ndarray, labels: np.ndarray) -> None:
        self.matrix, self.labels = matrix, labels
        self.is_target = labels[:, None] == np.arange(matrix.shape[1])
        self._speaker_count = max(matrix.shape[1], labels.max() + 1)
        self._ranked = RankedTrials(matrix.ravel(), self.is_target.ravel())

    def compute_curve(self, speaker_counts: np.ndarray | None = None) -> DetCurve:
        """Returns the DET curve of a resample in which speaker i occurs `speaker_counts[i]` times (default: once)."""
        return self._ranked.compute_curve(self._compute_trial_weights(speaker_counts).ravel())

    def estimate_rate(self, event_mask: np.ndarray, trial_mask: np.ndarray) -> Estimate:
        """Returns the fraction of the trials in `trial_mask` that are in `event_mask`. Both are shaped as `matrix`."""

        def compute_rate(speaker_counts: np.ndarray | None) -> float:
            weights = self._compute_trial_weights(speaker_counts) * trial_mask
            return float(weights[event_mask].sum() / weights.sum())

        return self._run_bootstrap(compute_rate)

    def estimate_accuracy(self) -> Estimate:
        """Returns the closed-set identification accuracy, over the clips of enrolled speakers."""
        is_best = self.matrix.argmax(axis=1)[:, None] == np.arange(self.matrix.shape[1])
        return self.estimate_rate(is_best, self.is_target)

    def estimate_eer(self) -> Estimate:
        """Returns the equal error rate, with one threshold for all trials."""
        return self._run_bootstrap(lambda counts: self.compute_curve(counts).compute_eer())

    def estimate_min_dcf(self, costs: Costs) -> Estimate:
        """Returns the minimum over all thresholds of the normalized DCF with `costs`."""
        return self._run_bootstrap(lambda counts: self.compute_curve(counts).compute_dcf(costs).min())

    def _compute_trial_weights(self, speaker_counts: np.ndarray | None) -> np.ndarray:
        counts = np.ones(self._speaker_count) if speaker_counts is None else speaker_counts
        weights: np.ndarray = counts[self.labels, None] * np.where(self.is_target, 1, counts[: self.matrix.shape[1]])
        return weights

    def _run_bootstrap(self, metric: Callable[[np.ndarray | None], float]) -> Estimate:
        """Resamples speakers rather than clips, because the errors on one speaker's clips are correlated."""
        resamples = draw_bootstrap_counts(self._speaker_count)
        with np.errstate(invalid="ignore"):  # a resample of few speakers may have no target or no non-target trial
            low, high = np.nanpercentile([metric(counts) for counts in resamples], [2.5, 97.5])
        return Estimate(float(metric(None)), float(low), float(high))
