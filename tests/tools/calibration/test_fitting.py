import numpy as np
import pytest

from edged.backend.calibration import compute_posteriors
from edged.errors import EdgedError
from edged_tools.calibration.fitting import PENALTY_FALSE_ACCEPT_LIMIT, fit_coefficients
from edged_tools.calibration.trials import Trials
from edged_tools.calibration.validation import build_ablation_table

LIMIT = 0.02


def generate_trials(rng, shift, size=1, scale=1.0, hazard=None, clip_count=8000, group="1", separation=4):
    """Targets score `separation` standard deviations above impostors, and `shift` raises both.

    The measure "room" is `shift`, unless the measure `hazard` marks the trials instead.
    """
    is_target = rng.integers(2 * size, size=clip_count)[:, None] == np.arange(size)
    scores = np.float32(scale * (rng.standard_normal(is_target.shape) + separation * is_target + shift))
    measures = {"room": np.full_like(scores, 0 if hazard else shift), "noise": rng.permuted(scores)}
    measures |= {hazard: np.ones_like(scores)} if hazard else {}
    return Trials(group, "", LIMIT, 1, bool(hazard), scores, measures, is_target, np.ones(clip_count, bool))


def generate_rooms(rng, **options):
    return [generate_trials(rng, shift, size, **options) for shift in (0, 1, 2) for size in (1, 5)]


def compute_rates(trials, coefficients):
    return trials.compute_rates(trials.compute_margins(coefficients))


@pytest.mark.parametrize("scale", [0.01, 1, 100])
def test_false_accept_rate_is_at_limit_in_unseen_rooms(scale):
    rng = np.random.default_rng(0)
    coefficients = fit_coefficients(generate_rooms(rng, scale=scale))
    for shift in (0.2, 1.8, 2.5):
        named, false_accepts = compute_rates(generate_trials(rng, shift, 5, scale), coefficients)
        assert false_accepts == pytest.approx(LIMIT, abs=0.008)
        assert named > 0.85


def test_strictest_group_sets_threshold():
    rng = np.random.default_rng(0)
    hard = generate_trials(rng, 0, group="2")
    hard.scores[:] += 1
    coefficients = fit_coefficients([*generate_rooms(rng), hard])
    assert compute_rates(hard, coefficients)[1] == pytest.approx(LIMIT, abs=0.001)
    assert compute_rates(generate_trials(rng, 2), coefficients)[1] < LIMIT / 2


def test_limit_holds_at_every_household_size():
    rng = np.random.default_rng(0)
    rooms = [generate_trials(rng, 0, size, separation=2) for size in (1, 2, 5)]
    coefficients = fit_coefficients(rooms)
    assert max(compute_rates(trials, coefficients)[1] for trials in rooms) == pytest.approx(LIMIT, abs=0.001)


def test_confidence_matches_fraction_of_correct_trials():
    rng = np.random.default_rng(0)
    coefficients = fit_coefficients(generate_rooms(rng, separation=3))
    trials = generate_trials(rng, 1, size=3, clip_count=100_000, separation=3)
    confidences = trials.select_best(compute_posteriors(trials.compute_log_odds(coefficients)))
    for expected in (0.5, 0.9):
        is_correct = trials.select_best(trials.is_target)[abs(confidences - expected) < 0.03]
        assert is_correct.mean() == pytest.approx(expected, abs=0.04)


def test_hazard_gets_penalty_and_changes_no_other_coefficient():
    rng = np.random.default_rng(0)
    rooms = generate_rooms(rng)
    plain, coefficients = map(fit_coefficients, (rooms, [*rooms, generate_trials(rng, 3, hazard="whispered")]))
    assert (coefficients.weights, coefficients.threshold_log_odds) == (plain.weights, plain.threshold_log_odds)
    held_out = generate_trials(rng, 3, hazard="whispered")
    assert compute_rates(held_out, plain)[1] > 0.2
    assert compute_rates(held_out, coefficients)[1] == pytest.approx(PENALTY_FALSE_ACCEPT_LIMIT, abs=0.008)


def test_ablation_separates_informative_measure_from_noise():
    rng = np.random.default_rng(0)
    rows = build_ablation_table([generate_rooms(rng, clip_count=2000) for _ in range(2)]).rows
    named = {label: float(value.removesuffix("%")) for label, value in rows}
    assert named["without noise"] == pytest.approx(named["all"], abs=1)
    assert named["without room"] < named["all"] - 10


def test_scores_that_favor_impostors_are_rejected():
    with pytest.raises(EdgedError, match="do not tell these speakers apart"):
        fit_coefficients(generate_rooms(np.random.default_rng(0), separation=-1))
