"""Cross-validation of a calibration: each of two folds of voices and rooms is decided by the fit to the other."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from edged.backend.calibration import Coefficients, compute_posteriors
from edged_tools.calibration.fitting import find_threshold, fit_regression, get_measure_names
from edged_tools.calibration.trials import ROUNDS_BY_SIZE, Trials
from edged_tools.tables import Table

Folds = Sequence[Sequence[Trials]]  # the trials of each of the two folds

ABLATION_FALSE_ACCEPT_RATE = 0.01  # the weighted mean over all conditions
CONFIDENCE_RANGES = ((0.4, 0.6), (0.6, 0.8), (0.85, 0.95), (0.97, 0.99))


def _pair_with_other_fit(folds: Folds, fits: Sequence[Coefficients]) -> list[tuple[Trials, Coefficients]]:
    return [(trials, fit) for fold, fit in zip(folds, fits[::-1], strict=True) for trials in fold]


def build_rate_table(folds: Folds, fits: Sequence[Coefficients]) -> Table:
    """Returns the accept rates by condition and household size. `fits[i]` was fitted to `folds[i]`."""
    rates: dict[str, dict[int, list[tuple[float, float]]]] = {}
    for trials, fit in _pair_with_other_fit(folds, fits):
        by_size = rates.setdefault(f"{trials.group}: {trials.name}", {size: [] for size in ROUNDS_BY_SIZE})
        by_size[trials.household_size].append(trials.compute_rates(trials.compute_margins(fit)))
    rows = [
        [name, *("{:.0%} / {:.1%}".format(*np.mean(pairs, axis=0)) if pairs else "" for pairs in by_size.values())]
        for name, by_size in rates.items()
    ]
    columns = ["condition", *(f"households of {size}" for size in ROUNDS_BY_SIZE)]
    return Table("Members named / strangers named, each half of the voices and rooms by the other's fit", columns, rows)


def build_confidence_table(folds: Folds, fits: Sequence[Coefficients]) -> Table:
    """Returns how often the top-scoring speaker is correct at each confidence, if half of the clips are impostors'."""
    batches = []
    for trials, fit in _pair_with_other_fit(folds, fits):
        if trials.sets_threshold:
            confidences = trials.select_best(compute_posteriors(trials.compute_log_odds(fit)))
            class_sizes = np.where(trials.is_impostor, trials.is_impostor.sum(), (~trials.is_impostor).sum())
            batches.append([confidences, trials.select_best(trials.is_target), trials.weight / class_sizes])
    confidences, is_correct, weights = np.concatenate(batches, axis=1)
    rows = [
        [f"{np.average(values[mask], weights=weights[mask]):.1%}" for values in (confidences, is_correct)]
        for low, high in CONFIDENCE_RANGES
        if (mask := (low <= confidences) & (confidences < high)).any()
    ]
    return Table("Confidence, cross-validated in the same way", ["mean confidence", "correct"], rows)


def _compute_named_fraction(folds: Folds, measure_names: Collection[str]) -> float:
    """Returns the weighted fraction of members named, with each household size's threshold at one strangers' rate."""
    pairs = _pair_with_other_fit(folds, [fit_regression(fold, measure_names) for fold in folds])
    rates, weights = [], []
    for size in {trials.household_size for trials, _ in pairs}:
        selected = [(trials, fit) for trials, fit in pairs if trials.household_size == size and trials.sets_threshold]
        trial_sets = [replace(trials, false_accept_limit=ABLATION_FALSE_ACCEPT_RATE) for trials, _ in selected]
        margins = [trials.compute_margins(fit) for trials, fit in selected]
        threshold = find_threshold(trial_sets, margins)
        for trials, values in zip(trial_sets, margins, strict=True):
            rates.append(trials.compute_rates(values - threshold)[0])
            weights.append(trials.weight)
    return float(np.average(rates, weights=weights))


def build_ablation_table(folds: Folds) -> Table:
    """Returns the members named with all quality measures, without each one, and with none."""
    names = get_measure_names(folds[0])
    subsets = {f"without {name}": [other for other in names if other != name] for name in names}
    subsets = {"all": names} | subsets | {"none": []}
    rows = [[label, f"{_compute_named_fraction(folds, subset):.1%}"] for label, subset in subsets.items()]
    title = f"Ablation, cross-validated, with {ABLATION_FALSE_ACCEPT_RATE:.0%} of strangers named"
    return Table(title, ["quality measures", "members named"], rows)
