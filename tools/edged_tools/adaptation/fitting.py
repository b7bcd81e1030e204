"""Fits the regression that verifies clusters, and then the one that decides for a speaker who has a profile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from edged.adaptation.adapter import Adapter
from edged.adaptation.clusters import MIN_CLUSTER_SIZE, score_clusters
from edged.adaptation.coefficients import AdaptationCoefficients, Regression
from edged.adaptation.observations import Observation
from edged.adaptation.profiles import compute_codebook_gains
from edged.adaptation.scoring import GAIN_KEY, MAX_ADDED_LOG_ODDS, AdaptedScorer
from edged.backend.interface import QualityMeasures
from edged.errors import EdgedError
from edged.scoring.decisions import Identification
from edged_tools.adaptation.homes import HOUSEHOLD_SIZES, Home
from edged_tools.calibration.fitting import fit_logistic_regression
from edged_tools.progress import track_progress
from edged_tools.tables import Table

# The link similarity for the bundled encoder, and for a pretrained one. With the second, a member's utterances are more
# alike, so a stricter link loses few of them, and it keeps similar voices at one microphone in separate clusters.
BUILTIN_LINK_SIMILARITY, PRETRAINED_LINK_SIMILARITY = 0.6, 0.75
MIN_PURITY = 0.7  # a cluster is a target if this much of it is its speaker's, and a non-target if this much is not
MAX_VISITOR_FRACTION = 0.035  # of the nearest voice's utterances may be learned as a silent member's
FLOOR_QUANTILE = 0.2  # of each cohort measure
MEAN_LIMIT_FRACTION = 0.4  # of the false-accept limit may be used on average, because some homes are far harder
CANDIDATE_THRESHOLDS = np.arange(0, 12, 0.05).round(2)
MIN_CLUSTER_LOG_ODDS = 2.0  # however few visitors are learned in the fit's homes


def _fit_regression(measures: QualityMeasures, is_target: np.ndarray, sample_weights: np.ndarray) -> Regression:
    """Returns the regression whose prior is the targets' share of `sample_weights`. Its threshold is 0."""
    if is_target[sample_weights > 0].all() or not is_target[sample_weights > 0].any():
        raise EdgedError("too few members were learned to fit adaptation; give more speakers, or more of their speech")
    has_cohort = measures["cohort_weight"] > 0
    cohort_names = [name for name in measures if name.startswith("cohort_") and name != "cohort_weight"]
    floors = {name: round(float(np.quantile(measures[name][has_cohort], FLOOR_QUANTILE)), 3) for name in cohort_names}
    regression = Regression(0, {}, floors, {1: 0})
    design = np.column_stack([regression.compute_input(name, measures) for name in measures])
    *slopes, bias = fit_logistic_regression(design, is_target, sample_weights).tolist()
    bias += math.log(sample_weights[is_target].sum() / sample_weights[~is_target].sum())
    weights = {name: round(slope, 3) for name, slope in zip(measures, slopes, strict=True)}
    return replace(regression, bias=round(bias, 3), weights=weights)


def _concatenate_columns(tables: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def fit_cluster_regression(homes: Sequence[Home], link_similarity: float) -> Regression:
    """Returns the regression of clusters, with the lowest threshold that keeps to `MAX_VISITOR_FRACTION`."""
    all_measures, rows, visitor_count = [], [], 0
    for home in track_progress(homes, "Clustering"):
        labels = home.get_labels(home.heard)
        evidence, cepstra = home.score_heard(home.gallery), home.get_cepstra(home.heard)
        observations = list(map(Observation.from_evidence, evidence, cepstra, strict=True))
        label_by_observation = dict(zip(observations, labels, strict=True))
        scored = score_clusters(observations, home.gallery, link_similarity)
        all_measures.append(scored.measures)
        visitor_count += int(np.count_nonzero(labels == home.nearest_visitor))
        for cluster, index in zip(scored.clusters, scored.speaker_indices, strict=True):
            speakers = np.array([label_by_observation[observation] for observation in cluster])
            is_at_risk = home.nearest_visitor is not None and index == 0 and len(cluster) >= MIN_CLUSTER_SIZE
            rows.append((len(cluster), np.mean(speakers == home.members[index]), is_at_risk))
    measures, (sizes, purities, is_at_risk) = _concatenate_columns(all_measures), map(np.array, zip(*rows, strict=True))
    is_clear = (np.maximum(purities, 1 - purities) >= MIN_PURITY) & (sizes > 1)
    regression = _fit_regression(measures, purities > 0.5, sizes * is_clear)
    learned_counts = (regression.compute_log_odds(measures) >= CANDIDATE_THRESHOLDS[:, None]) @ (sizes * is_at_risk)
    is_safe = (learned_counts <= MAX_VISITOR_FRACTION * visitor_count) & (CANDIDATE_THRESHOLDS >= MIN_CLUSTER_LOG_ODDS)
    return replace(regression, thresholds={1: float(CANDIDATE_THRESHOLDS[is_safe].min(initial=99))})


@dataclass(frozen=True, slots=True)
class Trials:
    """Each tested utterance against its top-scoring member: once with the cohort, and once as after a restart."""

    measures: QualityMeasures  # 0 where `is_adapted` is false
    scenario_names: np.ndarray
    false_accept_limits: np.ndarray
    household_sizes: np.ndarray
    is_restarted: np.ndarray
    is_adapted: np.ndarray  # the top-scoring member has a profile
    is_accepted_statically: np.ndarray
    has_lead: np.ndarray
    is_member: np.ndarray
    is_target: np.ndarray  # the speaker is the top-scoring member
    is_worst_case: np.ndarray  # the home has a silent member
    is_nearest_visitor: np.ndarray

    def compute_log_odds(self, regression: Regression) -> np.ndarray:
        """Returns the adapted log odds, which are infinite where the static margin passes any adapted threshold."""
        is_certain = self.measures["static_log_odds"] >= MAX_ADDED_LOG_ODDS
        return np.where(is_certain, np.inf, regression.compute_log_odds(self.measures))

    def decide_trials(self, log_odds: np.ndarray, threshold: float | np.ndarray) -> np.ndarray:
        """Returns whether each trial gets a name, given the adapted `log_odds`."""
        return np.asarray(self.has_lead & np.where(self.is_adapted, log_odds >= threshold, self.is_accepted_statically))


def _run_trials(home: Home, adapter: Adapter, is_restarted: bool) -> tuple[QualityMeasures, dict[str, np.ndarray]]:
    """Returns the measures of the adapted trials, and the other fields of `Trials` for all."""
    scorer, thresholds, labels = adapter.get_gallery().scorer, home.gallery.thresholds, home.get_labels(home.tested)
    assert isinstance(scorer, AdaptedScorer) and thresholds.coefficients
    (features, weight_s), learned = home.pool_features(home.tested), scorer.learned
    features[GAIN_KEY] = np.zeros_like(features["cepstral"])
    if learned:
        gains = compute_codebook_gains(learned.codebooks, home.get_cepstra(home.tested))
        features[GAIN_KEY][:, learned.speaker_indices] = gains
    batch = scorer.compute_scores(features)
    margins, best = batch.scores - thresholds.compute_base_thresholds(batch, weight_s), batch.scores.argmax(axis=1)
    measures, is_best = {}, best[:, None] == (learned.speaker_indices if learned else np.empty(0))
    if learned:
        all_measures = learned.compute_measures(batch, weight_s, thresholds.coefficients.slope * margins)
        measures = {name: np.broadcast_to(values, is_best.shape)[is_best] for name, values in all_measures.items()}
    columns = {
        "scenario_names": home.scenario.name,
        "false_accept_limits": home.scenario.false_accept_limit,
        "household_sizes": len(home.members),
        "is_restarted": is_restarted,
        "is_adapted": is_best.any(axis=1),
        "is_accepted_statically": margins[np.arange(len(best)), best] >= 0,
        "has_lead": (batch.scores >= batch.scores.max(axis=1, keepdims=True) - thresholds.min_lead).sum(axis=1) == 1,
        "is_member": np.isin(labels, home.members),
        "is_target": labels == np.array(home.members)[best],
        "is_worst_case": home.nearest_visitor is not None,
        "is_nearest_visitor": labels == home.nearest_visitor,
    }
    return measures, {name: np.full(len(best), values) for name, values in columns.items()}


def collect_trials(homes: Sequence[Home], link_similarity: float, cluster: Regression) -> Trials:
    """Lets an `Adapter` learn from each home's heard utterances, and returns the trials of its tested ones."""
    coefficients, results = AdaptationCoefficients(link_similarity, cluster, Regression(0, {}, {}, {1: 0})), []
    for home in track_progress(homes, "Adapting"):
        adapter = Adapter(lambda gallery=home.gallery: gallery, coefficients)  # type: ignore[misc]
        for evidence, cepstra in zip(
            home.score_heard(adapter.get_gallery()), home.get_cepstra(home.heard), strict=True
        ):
            adapter.add_utterance(Identification(None, "unknown"), evidence, cepstra)
        adapter.update_profiles()
        results.append(_run_trials(home, adapter, is_restarted=False))
        adapter.clear_utterances()
        results.append(_run_trials(home, adapter, is_restarted=True))
    if not (adapted := [measures for measures, _ in results if measures]):
        raise EdgedError("no member was learned, so adaptation cannot be fitted; give more speech of each speaker")
    columns, measures = _concatenate_columns([columns for _, columns in results]), {}
    for name, values in _concatenate_columns(adapted).items():
        measures[name] = np.zeros(len(columns["is_adapted"]), np.float32)
        measures[name][columns["is_adapted"]] = values
    return Trials(measures, **columns)


def _find_threshold(trials: Trials, log_odds: np.ndarray, size: int) -> float:
    """Returns the lowest threshold for households of `size` that keeps to the limits, before and after a restart.

    Each scenario may reach its limit, and all together `MEAN_LIMIT_FRACTION` of it. Any may reach its static rate.
    """
    is_stranger = (trials.household_sizes == size) & ~trials.is_member & ~trials.is_worst_case
    subsets = [(is_stranger & (trials.scenario_names == name), 1.0) for name in np.unique(trials.scenario_names)]
    is_safe = np.ones(len(CANDIDATE_THRESHOLDS), bool)
    for subset, limit_fraction in [*subsets, (is_stranger, MEAN_LIMIT_FRACTION)]:
        for mask in (subset & trials.is_restarted, subset & ~trials.is_restarted):
            is_static = (trials.is_accepted_statically & trials.has_lead)[mask]
            limit = max(is_static.sum(), limit_fraction * trials.false_accept_limits[mask].sum())
            counts = (log_odds[mask & trials.is_adapted & trials.has_lead] >= CANDIDATE_THRESHOLDS[:, None]).sum(axis=1)
            is_safe &= counts + is_static[~trials.is_adapted[mask]].sum() <= limit
    return float(CANDIDATE_THRESHOLDS[is_safe].min(initial=99))


def fit_utterance_regression(trials: Trials) -> Regression:
    """Returns the regression of utterances. Its log odds hold if half of all speech is strangers'."""
    sample_weights = np.zeros(len(trials.is_member))
    for size, is_member in ((size, flag) for size in HOUSEHOLD_SIZES for flag in (False, True)):
        mask = (trials.household_sizes == size) & (trials.is_member == is_member) & ~trials.is_worst_case
        sample_weights[mask] = 1 / mask.sum()
    measures = {name: values[trials.is_adapted] for name, values in trials.measures.items()}
    regression = _fit_regression(measures, trials.is_target[trials.is_adapted], sample_weights[trials.is_adapted])
    log_odds = trials.compute_log_odds(regression)
    return replace(regression, thresholds={size: _find_threshold(trials, log_odds, size) for size in HOUSEHOLD_SIZES})


def build_table(trials: Trials, regression: Regression) -> Table:
    """Returns the rates on `trials`, without and with adaptation."""
    thresholds = np.array([regression.thresholds[size] for size in trials.household_sizes.tolist()])
    adapted = trials.decide_trials(trials.compute_log_odds(regression), thresholds)
    static, rows = trials.is_accepted_statically & trials.has_lead, []

    def format_rates(is_named: np.ndarray, mask: np.ndarray) -> str:
        masks = [mask & ~trials.is_worst_case & (trials.household_sizes == size) for size in HOUSEHOLD_SIZES]
        members = [f"{100 * (is_named & trials.is_target)[each & trials.is_member].mean():.0f}" for each in masks]
        strangers = max(is_named[each & ~trials.is_member].mean() for each in masks)
        return f"{', '.join(members)} / {100 * strangers:.1f}"

    for name in dict.fromkeys(trials.scenario_names.tolist()):
        mask, restarted = ((trials.scenario_names == name) & (trials.is_restarted == flag) for flag in (False, True))
        nearest = [f"{100 * is_named[mask & trials.is_nearest_visitor].mean():.1f}" for is_named in (static, adapted)]
        rates = format_rates(static, mask), format_rates(adapted, mask), format_rates(adapted, restarted)
        rows.append([name, *rates, ", ".join(nearest)])
    columns = ["scenario", "static", "adapted", "after a restart", "a silent member's nearest voice: static, adapted"]
    return Table(
        "Members named in households of 1, 2 and 5 / most strangers named, %, on the fit's data", columns, rows
    )
