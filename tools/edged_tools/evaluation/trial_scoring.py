"""`edged-tools evaluate-trials`: cosine scoring of a trial list, with each file embedded once."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from edged.audio import FloatArray
from edged.config.settings import Settings
from edged.errors import InsufficientSpeechError
from edged.features.linalg import l2_normalize
from edged.household import Household
from edged_tools.evaluation.metrics import Costs, RankedTrials
from edged_tools.progress import track_progress
from edged_tools.tables import Table

log = logging.getLogger(__name__)

NO_SPEECH_SCORE = -1.0  # the lowest cosine: edged rejects a clip without speech


@dataclass(frozen=True, slots=True)
class TrialListResults:
    """The metrics of a trial list. The field names are `--json` keys."""

    model: str
    trial_count: int
    target_count: int
    file_count: int
    no_speech_file_count: int
    eer_percent: float
    eer_threshold: float  # the highest score at which false accepts are at least as frequent as misses
    min_dcf: float

    def build_table(self) -> Table:
        """Returns the results as a table."""
        rows = [
            ["equal error rate", f"{self.eer_percent:.2f}%, at a score of {self.eer_threshold:.3f}"],
            ["least detection cost", f"{self.min_dcf:.4f}"],
            ["target trials", str(self.target_count)],
            ["files without speech", str(self.no_speech_file_count)],
        ]
        return Table(f"{self.model}: {self.trial_count} trials of {self.file_count} files", ["measure", "value"], rows)


_get_household = cache(Household)  # one instance per worker process


def _embed_file(settings: Settings, path: Path) -> FloatArray | None:
    try:
        return _get_household(settings).extract_embedding(path)
    except InsufficientSpeechError:
        return None


def embed_files(settings: Settings, paths: Sequence[Path], job_count: int) -> dict[Path, FloatArray]:
    """Returns the embedding of each of `paths` that has speech. `job_count` is joblib's `n_jobs`."""
    results = Parallel(job_count, return_as="generator")(delayed(_embed_file)(settings, path) for path in paths)
    embeddings = {}
    for path, embedding in zip(paths, track_progress(results, "Embedding", len(paths)), strict=True):
        if embedding is None:
            log.warning("%s has too little speech, so its trials are rejected", path)
        else:
            embeddings[path] = embedding
    return embeddings


def score_trials(
    trial_files: Sequence[tuple[tuple[Path, ...], Path]], embeddings: dict[Path, FloatArray]
) -> FloatArray:
    """Returns (trials,): the cosine of each trial's test embedding with the mean of its enrollment embeddings."""

    @cache
    def compute_centroid(paths: tuple[Path, ...]) -> FloatArray | None:
        vectors = [embeddings[path] for path in paths if path in embeddings]
        return l2_normalize(np.mean(vectors, axis=0)) if vectors else None

    pairs = ((compute_centroid(enroll_paths), embeddings.get(test_path)) for enroll_paths, test_path in trial_files)
    scores = (NO_SPEECH_SCORE if enroll is None or test is None else enroll @ test for enroll, test in pairs)
    return np.fromiter(scores, np.float32).clip(-1, 1)


def evaluate_trial_files(
    settings: Settings,
    trial_files: Sequence[tuple[tuple[Path, ...], Path]],
    is_target: Sequence[bool],
    costs: Costs,
    job_count: int,
) -> tuple[TrialListResults, FloatArray]:
    """Returns the metrics and the scores of the trials, each of which is its enrollment files and its test file."""
    paths = list(dict.fromkeys(path for enroll_paths, test_path in trial_files for path in (*enroll_paths, test_path)))
    embeddings = embed_files(settings, paths, job_count)
    scores = score_trials(trial_files, embeddings)
    curve = RankedTrials(scores, np.array(is_target)).compute_curve()
    results = TrialListResults(
        model=settings.model,
        trial_count=len(scores),
        target_count=sum(is_target),
        file_count=len(paths),
        no_speech_file_count=len(paths) - len(embeddings),
        eer_percent=100 * curve.compute_eer(),
        eer_threshold=float(curve.thresholds[np.argmax(curve.false_accepts >= curve.misses)]),
        min_dcf=float(curve.compute_dcf(costs).min()),
    )
    return results, scores
