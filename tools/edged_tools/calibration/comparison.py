"""Fits and validates the confidence of `compare_speakers`, on pairs of clips of random durations."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.augmentation import generate_colored_noise, simulate_rir
from edged.backend.interface import Model
from edged.config.settings import SpeechSettings
from edged.errors import EdgedError, InsufficientSpeechError
from edged.models.clip_embeddings import ClipEmbedding, embed_clip
from edged.scoring.comparison import ComparisonCoefficients, compare_embeddings, compute_pair_measures
from edged_tools.calibration.fitting import DECIMALS, fit_logistic_regression
from edged_tools.data.dataset import Transform, create_room_transform, read_speakers
from edged_tools.progress import track_progress
from edged_tools.tables import Table

CLIP_COUNT = 6  # per speaker and directory
MIN_CLIP_S, MAX_CLIP_S = 1.0, 10.0
# Speakers share these few rooms, as those of one home do, because a shared room raises an impostor's score.
ROOM_COUNT, ROOM_FRACTION = 4, 1 / 3
MAX_IMPOSTOR_PAIRS = 100_000  # per group
MIN_SPEAKER_COUNT = 3  # per group
CONFIDENCE_EDGES = (0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, math.inf)
SHORT_CLIP_S = 1.5  # of speech


@dataclass(frozen=True, slots=True)
class PairTrials:
    """The `pairs` of clips of one group of speakers. The arrays have shape (pairs,)."""

    label: str
    pairs: list[tuple[ClipEmbedding, ClipEmbedding]]
    is_target: np.ndarray
    weights: np.ndarray  # each class sums to the number of speakers


def _sample_room(rng: np.random.Generator) -> Transform:
    rir = simulate_rir(rng, rng.uniform(0.2, 0.8), rng.uniform(-6, 10))
    return create_room_transform(rng, rir, generate_colored_noise(rng, 4 * RATE_HZ), rng.uniform(12, 26))


def _cut_random_clips(rng: np.random.Generator, recordings: list[FloatArray]) -> Iterator[FloatArray]:
    """Yields up to `CLIP_COUNT` disjoint clips, of log-uniform duration, from the concatenated `recordings`."""
    remaining = np.concatenate([recordings[index] for index in rng.permutation(len(recordings))])
    for duration_s in np.exp(rng.uniform(math.log(MIN_CLIP_S), math.log(MAX_CLIP_S), CLIP_COUNT)):
        clip, remaining = np.split(remaining, [round(duration_s * RATE_HZ)])
        if len(clip) >= MIN_CLIP_S * RATE_HZ:
            yield clip


def sample_pair_trials(
    rng: np.random.Generator, directories: Sequence[Path], settings: SpeechSettings, model: Model
) -> PairTrials:
    """Returns the trials of one group of speakers, whose speech is in `directories`."""
    rooms, clips, seen_digests = [_sample_room(rng) for _ in range(ROOM_COUNT)], [], set[bytes]()
    for directory in directories:
        for name, recordings in track_progress(read_speakers(directory, seen_digests).items(), "Embedding"):
            for clip in _cut_random_clips(rng, recordings):
                samples = rooms[rng.integers(ROOM_COUNT)](clip) if rng.random() < ROOM_FRACTION else clip
                with suppress(InsufficientSpeechError):
                    clips.append((name, embed_clip([samples], settings, model, name)))
    label, speaker_count = ",".join(map(str, directories)), len({name for name, _ in clips})
    targets, impostors = list[tuple[ClipEmbedding, ClipEmbedding]](), list[tuple[ClipEmbedding, ClipEmbedding]]()
    for (first_name, first), (second_name, second) in combinations(clips, 2):
        (targets if first_name == second_name else impostors).append((first, second))
    if speaker_count < MIN_SPEAKER_COUNT or not targets:
        raise EdgedError(f"{label} needs {MIN_SPEAKER_COUNT} speakers with 10 s of speech each, got {speaker_count}")
    impostors = [impostors[index] for index in rng.permutation(len(impostors))[:MAX_IMPOSTOR_PAIRS]]
    is_target = np.arange(len(targets) + len(impostors)) < len(targets)
    weights = speaker_count / np.where(is_target, len(targets), len(impostors))
    return PairTrials(label, targets + impostors, is_target, weights)


def fit_comparison_coefficients(groups: Sequence[PairTrials]) -> ComparisonCoefficients:
    """Returns the logistic regression of target against impostor pairs in `groups`."""
    design = np.array([compute_pair_measures(*pair) for group in groups for pair in group.pairs])
    is_target = np.concatenate([group.is_target for group in groups])
    weights = np.concatenate([group.weights for group in groups])
    return ComparisonCoefficients(*fit_logistic_regression(design, is_target, weights).round(DECIMALS).tolist())


def _format_rate(events: np.ndarray, weights: np.ndarray) -> str:
    return f"{np.average(events, weights=weights):.1%}" if weights.any() else "-"


def build_validation_tables(groups: Sequence[PairTrials], coefficients: ComparisonCoefficients) -> list[Table]:
    """Returns the error rates of each of `groups`, and how often each confidence is right in all of them."""
    rate_rows, columns = [], []
    for group in groups:
        comparisons = [compare_embeddings(*pair, coefficients) for pair in group.pairs]
        confidences = np.array([comparison.confidence for comparison in comparisons])
        is_short = np.array([min(comparison.speech_s) < SHORT_CLIP_S for comparison in comparisons])
        is_error = np.array([comparison.same_speaker for comparison in comparisons]) != group.is_target
        masks = [length & side for length in (is_short, ~is_short) for side in (group.is_target, ~group.is_target)]
        rate_rows.append([group.label, *(_format_rate(is_error, mask) for mask in masks)])
        columns.append((confidences, group.is_target, group.weights))
    confidences, is_target, weights = map(np.concatenate, zip(*columns, strict=True))
    confidence_rows = []
    for low, high in pairwise(CONFIDENCE_EDGES):
        in_bin = (low <= confidences) & (confidences < high)
        rates = (_format_rate(values, weights * in_bin) for values in (confidences, is_target))
        confidence_rows.append([f"{low:g} to {min(high, 1):g}", _format_rate(in_bin, weights), *rates])
    rate_columns = [
        "group",
        f"missed, under {SHORT_CLIP_S} s",
        "false accepts",
        "missed, longer",
        "false accepts",
    ]
    return [
        Table("Errors of same_speaker", rate_columns, rate_rows),
        Table("Reliability, with equal priors", ["confidence", "pairs", "mean", "same speaker"], confidence_rows),
    ]
