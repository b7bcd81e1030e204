"""`edged-tools fit-diarizer`: fits the diarizer's regressions and thresholds on simulated speaker changes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.augmentation import generate_colored_noise, simulate_rir
from edged.backend.quality_measures import MIN_SPEECH_S
from edged.config.settings import Settings
from edged.diarization.clustering import Labels, sum_by_label
from edged.diarization.diarizer import diarize_windows, find_outlier_span
from edged.diarization.parameters import DiarizerParameters, Fusion, LogisticModel, load_parameters
from edged.diarization.similarity import compute_similarity_measures, embed_segments
from edged.errors import EdgedError
from edged.features.frontend import Chunk
from edged.models.factory import load_model
from edged.scoring.commands import MAX_COMMAND_S
from edged.scoring.decisions import identify_speaker
from edged.scoring.gallery import Gallery
from edged.scoring.segments import SegmentBuffer, compute_speech_durations
from edged.scoring.speaker_changes import compute_fusion_measures, find_reference, score_clusters
from edged.vad.detector import find_speech
from edged_tools.calibration.fitting import fit_logistic_regression
from edged_tools.data.corpus import sample_excerpt, shorten_pauses
from edged_tools.data.dataset import Dataset, Transform, create_room_transform
from edged_tools.data.mixtures import match_level, split_utterances
from edged_tools.evaluation.proxy import PADDING_SAMPLES
from edged_tools.evaluation.trials import PreparedDataset
from edged_tools.progress import track_progress

HOUSEHOLD_SIZE, COMMANDS_PER_SPEAKER, EXCERPTS_PER_SPEAKER = 5, 8, 4
EXCERPT_RANGE_S = (4, 14)  # of the enrollment recordings, for pairs that are longer than a command
IMPOSTOR_GAINS_DB = (0, 0, 5, -5, -10, -10, -15)
PROPOSAL_RATE = 0.5  # the share of one-speaker commands that are segmented, and then scored in parts


@dataclass(frozen=True, slots=True)
class Trial:
    """Speech of the enrolled speaker `speaker_index`. Its chunks with label 1 are an impostor's unless `is_same`."""

    buffer: SegmentBuffer
    labels: Labels
    speaker_index: int
    is_same: bool
    is_command: bool  # from a test clip, and not from the enrollment


def _label_span(chunks: Sequence[Chunk], start: int, stop: int) -> Labels | None:
    """Returns 1 for the chunks that are centered in that range of samples, or None if either side is too short."""
    labels = np.array([start <= chunk.start + len(chunk.samples) // 2 < stop for chunk in chunks], np.intp)
    return labels if np.bincount(labels, compute_speech_durations(chunks), 2).min() >= MIN_SPEECH_S else None


def _splice_impostor(
    rng: np.random.Generator, samples: FloatArray, impostor: FloatArray, room: Transform
) -> Iterator[tuple[list[Chunk], Labels, bool]]:
    """Yields `samples`, and a copy in which `impostor` replaces a random span, so that durations tell nothing."""
    length = int(rng.uniform(MIN_SPEECH_S * RATE_HZ, max(MIN_SPEECH_S * RATE_HZ, 0.6 * len(samples))))
    if length >= len(samples):
        return
    start = int(rng.choice([0, len(samples) - length, *rng.integers(len(samples) - length, size=2)]))
    gain = np.float32(10 ** (rng.choice(IMPOSTOR_GAINS_DB) / 20))
    spliced = samples.copy()
    spliced[start : start + length] = gain * match_level(sample_excerpt(rng, impostor, length), samples)
    for version in (samples, spliced):
        chunks, offset = list(find_speech([room(np.pad(version, PADDING_SAMPLES))])), PADDING_SAMPLES[0] + start
        if chunks and (labels := _label_span(chunks, offset, offset + length)) is not None:
            yield chunks, labels, version is samples


def _split_into_commands(clip: FloatArray) -> list[FloatArray]:
    """Returns `clip`, or the utterances of a long one. Unlike cut clips, those end as sentences do."""
    return split_utterances(clip) if len(clip) > MAX_COMMAND_S * RATE_HZ else [clip]


def _sample_room(rng: np.random.Generator) -> Transform:
    rir = simulate_rir(rng, rng.uniform(0.2, 0.8), rng.uniform(-5, 10))
    return create_room_transform(rng, rir, generate_colored_noise(rng, 10 * RATE_HZ), rng.uniform(15, 30))


def generate_trials(settings: Settings, group: Dataset) -> Iterator[Trial]:
    """Yields the trials of `group` in households, once as recorded and once in a simulated room for each."""
    rng, model, names = np.random.default_rng(0), load_model(settings), sorted(group.enroll.keys() & group.test.keys())
    if len(names) <= HOUSEHOLD_SIZE:
        raise EdgedError(f"a group needs over {HOUSEHOLD_SIZE} speakers with both enrollment and test speech")
    speech = {name: shorten_pauses(np.concatenate(group.test[name])) for name in names}
    households = np.array_split(rng.permutation(names), max(2, len(names) // HOUSEHOLD_SIZE))
    for members in track_progress([household.tolist() for household in households], "Simulating"):
        for room in (np.asarray, _sample_room(rng)):
            enroll = {name: list(map(room, group.enroll[name])) for name in members}
            speakers = PreparedDataset(Dataset(enroll, group.test), settings.speech).train_speakers(model)
            gallery = Gallery(settings, model, speakers)
            for index, name in enumerate(gallery.names):
                clips = [command for clip in group.test[name] for command in _split_into_commands(clip)]
                recording = np.concatenate(group.enroll[name])
                commands = [clips[i] for i in rng.permutation(len(clips))[:COMMANDS_PER_SPEAKER]]
                excerpt_count = 0 if gallery.scorer.has_pretrained_encoder else EXCERPTS_PER_SPEAKER
                lengths = rng.uniform(*EXCERPT_RANGE_S, excerpt_count) * RATE_HZ
                excerpts = [sample_excerpt(rng, recording, min(int(length), len(recording))) for length in lengths]
                for position, samples in enumerate(commands + excerpts):
                    impostor = speech[str(rng.choice(sorted(set(names) - set(members))))]
                    for chunks, labels, is_same in _splice_impostor(rng, samples, impostor, room):
                        yield Trial(SegmentBuffer(gallery, chunks), labels, index, is_same, position < len(commands))


def fit_logistic_model(measures: Sequence[Mapping[str, FloatArray | float]], is_same: Sequence[bool]) -> LogisticModel:
    """Returns the regression of `is_same` on `measures`, with both classes weighted equally."""
    design, labels = np.array([list(row.values()) for row in measures], float), np.array(is_same)
    *slopes, bias = fit_logistic_regression(design, labels, np.ones(len(labels)), target_prior=0.5).round(3).tolist()
    return LogisticModel(dict(zip(measures[0], slopes, strict=True)), bias)


def _fit_similarity(parameters: DiarizerParameters, trials: Sequence[Trial]) -> None:
    statistics = [trial.buffer.get_window_statistics() for trial in trials]
    pairs = (embed_segments(sum_by_label(rows, trial.labels)) for rows, trial in zip(statistics, trials, strict=True))
    measures = [compute_similarity_measures(*pair) for pair in pairs]
    parameters.similarity = fit_logistic_model(measures, [trial.is_same for trial in trials])
    commands = [rows for rows, trial in zip(statistics, trials, strict=True) if trial.is_same and trial.is_command]
    log_odds = [find_outlier_span(rows)[2] for rows in commands]
    parameters.segmentation_log_odds = round(float(np.quantile(log_odds, PROPOSAL_RATE, method="lower")), 2)


def _compute_split_log_odds(trial: Trial, model: LogisticModel) -> float:
    """Returns the `change_log_odds` above which the command of `trial` would be split."""
    labels = diarize_windows(trial.buffer.get_window_statistics(), load_parameters().segmentation_log_odds)
    clusters = score_clusters(trial.buffer, labels, final=True)
    reference, index = find_reference(clusters), trial.speaker_index
    others = [cluster for cluster in clusters if cluster is not reference and not cluster.reaches_threshold(index)]
    log_odds = (float(model.compute_log_odds(compute_fusion_measures(other, reference, index))) for other in others)
    return min(log_odds, default=np.inf)


def _fit_fusion(commands: Sequence[Trial], false_split_rate: float) -> Fusion:
    measures = []
    accepted = [c for c in commands if c.is_same and identify_speaker(c.buffer.score_final(c.buffer.indices)).speaker]
    for trial in track_progress(commands, "Scoring"):
        reference, segment = score_clusters(trial.buffer, trial.labels, final=True)
        measures.append(compute_fusion_measures(segment, reference, trial.speaker_index))
    model = fit_logistic_model(measures, [trial.is_same for trial in commands])
    log_odds = [_compute_split_log_odds(trial, model) for trial in track_progress(accepted, "Diarizing")]
    return Fusion(model, round(min(0, float(np.quantile(log_odds, false_split_rate, method="lower"))), 2))


def fit_parameters(trials: Sequence[Trial], false_split_rate: float) -> DiarizerParameters:
    """Refits the loaded parameters, and returns them. With a pretrained encoder, only its own fusion is fitted.

    `false_split_rate` is the share of the accepted one-speaker commands that may be split.
    """
    parameters, commands = load_parameters(), [trial for trial in trials if trial.is_command]
    if trials[0].buffer.gallery.scorer.has_pretrained_encoder:
        parameters.pretrained_fusion = _fit_fusion(commands, false_split_rate)
    else:
        _fit_similarity(parameters, trials)
        parameters.builtin_fusion = _fit_fusion(commands, false_split_rate)
    return parameters
