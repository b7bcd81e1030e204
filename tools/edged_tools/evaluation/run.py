"""`edged-tools evaluate`: from a dataset to its results, and their tables and CSV."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from edged.backend.calibration import Coefficients
from edged.backend.offsets import read_calibration
from edged.config.settings import Settings
from edged.errors import EdgedError
from edged.features.linalg import l2_normalize
from edged.household import Household
from edged.scoring.decisions import UNCALIBRATED_MESSAGE
from edged.scoring.evidence import Evidence
from edged.scoring.gallery import Gallery
from edged.weights.onnx_files import get_campplus_path
from edged_tools.baselines import EmbeddingFunction, load_baseline
from edged_tools.data.dataset import ClipOrigin, Dataset
from edged_tools.evaluation.conditions import CONDITIONS, Experiment
from edged_tools.evaluation.households import (
    RATE_DENOMINATORS,
    HouseholdCounts,
    HouseholdPlan,
    HouseholdResults,
    compute_results,
)
from edged_tools.evaluation.metrics import Costs, Estimate, Scores
from edged_tools.evaluation.trials import ClipResults, PreparedDataset, compute_clip_results
from edged_tools.progress import track_progress
from edged_tools.tables import Table

MAX_CONFUSION_ROWS = 10


@dataclass(frozen=True, slots=True)
class Results:
    """All results of one evaluation. The field names are `--json` keys."""

    model: str
    clips: ClipResults
    peers: dict[str, dict[str, Estimate]]  # the metrics of each baseline
    households: HouseholdResults | None  # on the unmodified clips; None if not requested or uncalibrated
    conditions: dict[str, HouseholdResults]


def _score_baseline(extract_embedding: EmbeddingFunction, prepared: PreparedDataset) -> Scores:
    """Returns the cosine of each test clip's embedding with each speaker's mean enrollment embedding."""
    dataset = prepared.dataset
    centroids = [
        l2_normalize(np.mean([l2_normalize(extract_embedding(samples)) for samples in dataset.enroll[name]], axis=0))
        for name in prepared.enrollments
    ]
    test_clips = [clip for clips in dataset.test.values() for clip in clips]
    embeddings = [l2_normalize(extract_embedding(clip)) for clip in track_progress(test_clips, "Baseline")]
    return Scores(np.stack(embeddings) @ np.stack(centroids).T, prepared.labels)


def validate_conditions(names: Sequence[str]) -> None:
    """Raises `EdgedError` if any of `names` is not a key of `CONDITIONS`."""
    if unknown := [name for name in names if name not in CONDITIONS]:
        raise EdgedError(f"--condition must be one of {', '.join(CONDITIONS)}, got {unknown[0]!r}")


def _escape_formula(cell: str) -> str:
    """Prefixes an apostrophe if a spreadsheet would evaluate `cell` as a formula."""
    return f"'{cell}" if cell.lstrip()[:1] in tuple("=+-@'") else cell


def _format_trials_csv(
    prepared: PreparedDataset, clip_evidence: Sequence[Evidence], origins: Sequence[ClipOrigin]
) -> str:
    """Returns CSV text with one row for each test clip and enrolled speaker. `origins` has an item for each clip."""
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(["clip", "speaker", "enrolled", "target", "score", "threshold", "speech_s", "file", "start_s"])
    clips = zip(prepared.labels, clip_evidence, origins, strict=True)
    for clip_number, (label, evidence, origin) in enumerate(clips, 1):
        location = [_escape_formula("|".join(map(str, origin.paths))), f"{origin.start_s:.2f}"]
        speaker = _escape_formula(prepared.speaker_names[label])
        trials = zip(evidence.gallery.names, evidence.scores, evidence.get_thresholds(), strict=True)
        for speaker_index, (name, score, threshold) in enumerate(trials):
            threshold_text = f"{threshold:.4f}" if evidence.thresholds.calibrated else ""
            values = [int(speaker_index == label), f"{score:.4f}", threshold_text, f"{evidence.speech_s:.2f}"]
            writer.writerow([clip_number, speaker, _escape_formula(name), *values, *location])
    return output.getvalue()


def run_evaluation(
    settings: Settings,
    dataset: Dataset,
    costs: Costs,
    baseline_names: Sequence[str],
    plan: HouseholdPlan,
    conditions: Sequence[str] = (),
    fold_coefficients: Sequence[Coefficients] = (),
) -> tuple[Results, dict[str, Scores], Callable[[Sequence[ClipOrigin]], str]]:
    """Returns the results, the scores of edged and of each baseline, and a function that formats the trials as CSV.

    `fold_coefficients`, if given, holds the coefficients fitted to each of the two folds of speakers; each is applied
    to the households of the other fold. Only the calibration is read from the store.
    """
    household = Household(settings)
    model, threshold_offset = household.gallery_loader.model, read_calibration(household.store, settings).offset
    baselines = {name: load_baseline(name, get_campplus_path(settings)) for name in baseline_names}
    prepared = PreparedDataset(dataset, settings.speech)
    speakers = prepared.train_speakers(model)
    gallery = Gallery(settings, model, speakers, threshold_offset)
    calibrated = gallery.thresholds.calibrated
    if conditions and not calibrated:
        raise EdgedError(UNCALIBRATED_MESSAGE)
    clip_evidence = prepared.score_clips(gallery)
    baseline_scores = {name: _score_baseline(baseline, prepared) for name, baseline in baselines.items()}
    experiment = Experiment(settings, model, threshold_offset, dataset, speakers, plan)
    folds = [experiment.select_fold(1 - fold, coefficients) for fold, coefficients in enumerate(fold_coefficients)]

    def run_condition(condition: Callable[[Experiment], HouseholdCounts]) -> HouseholdResults:
        return compute_results([counts for fold in folds or [experiment] for counts in condition(fold)])

    results = Results(
        model=settings.model,
        clips=compute_clip_results(prepared, clip_evidence, costs),
        peers={
            name: {"identified": scores.estimate_accuracy(), "eer": scores.estimate_eer()}
            for name, scores in baseline_scores.items()
        },
        households=run_condition(Experiment.run_unmodified) if plan.size and calibrated else None,
        conditions={name: run_condition(CONDITIONS[name]) for name in conditions},
    )
    scores_by_system = {"edged": prepared.build_scores(clip_evidence)} | baseline_scores
    return results, scores_by_system, partial(_format_trials_csv, prepared, clip_evidence)


def build_tables(results: Results) -> list[Table]:
    """Returns a table of the clip metrics, one for each condition, and one of the most frequent confusions."""
    clips, min_dcf, uncalibrated = results.clips, results.clips.least_cost, "no thresholds: calibrate"
    rows = [
        ["identified", clips.identified.format_percent()],
        ["equal error rate", clips.eer.format_percent(2)],
        ["least detection cost", f"{min_dcf.value:.3f} ({min_dcf.low:.3f} to {min_dcf.high:.3f})"],
        ["verification misses", clips.misses.format_percent() if clips.misses else uncalibrated],
        ["verification false accepts", clips.false_accepts.format_percent(2) if clips.false_accepts else uncalibrated],
    ]
    for baseline, metrics in results.peers.items():
        rows.append([f"{baseline}: identified", metrics["identified"].format_percent()])
        rows.append([f"{baseline}: equal error rate", metrics["eer"].format_percent(2)])
    columns = ["measure", "value (95% interval)"]
    tables = [Table(f"{results.model}: {clips.clips} clips against {clips.speakers} speakers", columns, rows)]
    for condition, result in ({"streamed": results.households} | results.conditions).items():
        if result:
            rows = [
                [key.replace("_", " "), rate.format_percent(2), str(result.counts[RATE_DENOMINATORS[key]])]
                for key, rate in result.rates.items()
            ]
            if result.latency_s:
                rows.append(["identification latency, median", f"{result.latency_s:.1f} s", ""])
            title = f"{result.households} households of {result.size}, {condition}"
            tables.append(Table(title, [*columns, "of"], rows))
    if confusions := clips.confusions[:MAX_CONFUSION_ROWS]:
        rows = [[pair.speaker, pair.taken_for, str(pair.clips), str(pair.named)] for pair in confusions]
        tables.append(Table("Most confused", ["speaker", "scored best as", "clips", "named so"], rows))
    return tables
