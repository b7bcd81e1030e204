"""Fits the `Coefficients` of a decision file: the logistic regression, then its threshold, then the penalties."""

import math
from collections.abc import Collection, Sequence

import msgspec
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from edged.backend.calibration import ENROLLMENT_PENALTIES, Coefficients, LinearWeights
from edged.backend.hazards import HAZARD_MESSAGES
from edged.errors import EdgedError
from edged_tools.calibration.trials import Trials

MEASURE_NAMES = (  # of all models
    "enroll_log_magnitude",
    "enroll_log_mel_std",
    "inverse_speaker_count",
    "log_test_duration",
    "others_mean_score",
    "subsystem_score",
    "test_cohort_mean",
    "test_std_deficit",
    "znorm_offset",
)
PENALIZED_MEASURES = (*ENROLLMENT_PENALTIES, "narrowband_match", "narrowband_mismatch")
TARGET_PRIOR = 0.05  # of the regression's loss, which makes it most accurate at low false-accept rates
L2_PENALTY = 1e-5  # on the standardized coefficients; it only keeps separable data finite
PENALTY_FALSE_ACCEPT_LIMIT = 0.015  # the fraction of impostors' clips that penalized speakers may accept
MIN_HAZARD_PENALTY = 1.0  # log odds
FIXED_PENALTIES = {"high_pitch": 3.0}  # log odds, not fitted: no group has enough young children for a quantile
DECIMALS = 4


def get_measure_names(trial_sets: Sequence[Trials]) -> list[str]:
    """Returns the quality measures in `trial_sets` that the regression may use."""
    return sorted({name for trials in trial_sets for name in trials.measures} - set(PENALIZED_MEASURES))


def fit_logistic_regression(
    design: np.ndarray, is_target: np.ndarray, weights: np.ndarray, target_prior: float = TARGET_PRIOR
) -> np.ndarray:
    """Returns a coefficient for each column of `design` (trials, columns), then the bias of equal-prior log odds.

    `weights` are relative within each class. The loss is the cross-entropy at `target_prior`.
    """
    mean, std = design.mean(axis=0, dtype=float), design.std(axis=0, dtype=float)
    scale = np.where(std > 1e-6, 1 / (std + 1e-12), 0)  # a constant measure gets the coefficient 0
    signs = np.where(is_target, 1.0, -1.0)
    signed_design = signs[:, None] * np.c_[(design - mean) * scale, np.ones(len(design))]
    class_weights = target_prior / weights[is_target].sum(), (1 - target_prior) / weights[~is_target].sum()
    weights = weights * np.where(is_target, *class_weights)

    def compute_loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = signed_design @ coefficients
        loss = L2_PENALTY / 2 * coefficients @ coefficients - weights @ log_expit(log_odds)
        return loss, L2_PENALTY * coefficients - (weights * expit(-log_odds)) @ signed_design

    initial, options = np.zeros(signed_design.shape[1]), {"gtol": 1e-7, "ftol": 1e-12}
    result = minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", options=options)
    raw = result.x[:-1] * scale
    coefficients: np.ndarray = np.r_[raw, result.x[-1] - raw @ mean - math.log(target_prior / (1 - target_prior))]
    return coefficients


def fit_regression(trial_sets: Sequence[Trials], measure_names: Collection[str]) -> Coefficients:
    """Returns the regression on `measure_names`, of target against impostor trials, with a threshold of 0.

    Trials with a penalized measure are left out, so that no other speaker's threshold allows for them.
    """
    designs, labels, weights = [], [], []
    for trials in trial_sets:
        if not trials.is_penalty_test:
            zeros = np.zeros_like(trials.scores)
            design = np.stack([trials.scores, *(trials.measures.get(name, zeros) for name in measure_names)], axis=-1)
            is_unpenalized = sum((trials.measures.get(name, zeros) for name in PENALIZED_MEASURES), zeros) == 0
            for is_target, mask in ((True, trials.is_target), (False, trials.is_impostor[:, None])):
                designs.append(design[mask & is_unpenalized])
                labels.append(np.full(count := len(designs[-1]), is_target))
                weights.append(np.full(count, trials.weight / max(count, 1)))
    fitted = fit_logistic_regression(np.concatenate(designs), np.concatenate(labels), np.concatenate(weights))
    slope, *measure_weights, bias = fitted.round(DECIMALS).tolist()
    return Coefficients(slope, bias, dict(zip(measure_names, measure_weights, strict=True)), {}, 0)


def find_threshold(trial_sets: Sequence[Trials], margins: Sequence[np.ndarray]) -> float:
    """Returns the margin at which the false-accept rates of `trial_sets`, over their limits, have a weighted mean of 1.

    `margins` has one array for each set, (clips,).
    """
    impostor_margins = [values[trials.is_impostor] for trials, values in zip(trial_sets, margins, strict=True)]
    counts = list(map(len, impostor_margins))
    costs = np.repeat([trials.weight / trials.false_accept_limit for trials in trial_sets] / np.array(counts), counts)
    values = np.concatenate(impostor_margins)
    order = np.argsort(-values)
    index = np.searchsorted(np.cumsum(costs[order]), sum(trials.weight for trials in trial_sets))
    return float(values[order[min(int(index), len(order) - 1)]])


def _find_strictest_threshold(trial_sets: Sequence[Trials], coefficients: Coefficients) -> float:
    """Returns how far the threshold of `coefficients` must rise to meet each group's limit at each household size."""
    keys = {(trials.group, trials.household_size) for trials in trial_sets}
    groups = ([trials for trials in trial_sets if (trials.group, trials.household_size) == key] for key in keys)
    return max(find_threshold(group, [trials.compute_margins(coefficients) for trials in group]) for group in groups)


def _fit_penalties(trial_sets: Sequence[Trials], coefficients: Coefficients) -> LinearWeights:
    """Returns the least further penalties that hold each of `trial_sets` to `PENALTY_FALSE_ACCEPT_LIMIT`.

    That of "narrowband_mismatch" may be negative, since the mismatch lowers impostors' scores too.
    """
    names = [name for name in PENALIZED_MEASURES if name not in FIXED_PENALTIES]
    required = {name: [MIN_HAZARD_PENALTY] if name in HAZARD_MESSAGES else [] for name in names}
    for trials in trial_sets:
        margins = trials.compute_margins(coefficients)[trials.is_impostor]
        for name in required.keys() & trials.measures.keys():
            is_penalized = trials.select_best(trials.measures[name])[trials.is_impostor] > 0
            if is_penalized.mean() > 0.5:  # a few detections in another condition are too few for a quantile
                quantile = np.quantile(margins[is_penalized], 1 - PENALTY_FALSE_ACCEPT_LIMIT, method="higher")
                required[name].append(float(quantile))
    return {name: round(max(values, default=0), DECIMALS) for name, values in required.items()}


def fit_coefficients(trial_sets: Sequence[Trials]) -> Coefficients:
    """Returns the contents of a decision file for `trial_sets`."""
    regression = fit_regression(trial_sets, get_measure_names(trial_sets))
    if not regression.slope > 0:
        raise EdgedError(f"this model's scores do not tell these speakers apart: the slope is {regression.slope}")
    fixed_penalties = {name: penalty for name, penalty in FIXED_PENALTIES.items() if name in trial_sets[0].measures}
    regression = msgspec.structs.replace(regression, penalties=fixed_penalties)
    threshold = _find_strictest_threshold([trials for trials in trial_sets if trials.sets_threshold], regression)
    coefficients = msgspec.structs.replace(regression, threshold_log_odds=round(threshold, DECIMALS))
    penalties = _fit_penalties([trials for trials in trial_sets if trials.is_penalty_test], coefficients)
    return msgspec.structs.replace(coefficients, penalties=coefficients.penalties | penalties)
