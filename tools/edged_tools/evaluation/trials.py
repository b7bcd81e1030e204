"""Scores every test clip against every enrolled speaker, with the stages of `edged enroll` and `edged identify`."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edged.audio import FloatArray
from edged.backend.interface import AugmentedRecording, Model
from edged.config.settings import SpeechSettings
from edged.enrollment.speech import MAX_ENROLLMENT_S, MIN_ADDED_S, collect_speech, create_speaker
from edged.errors import EdgedError
from edged.features.frontend import Chunk
from edged.scoring.decisions import identify_speaker, verify_speaker
from edged.scoring.evidence import Evidence
from edged.scoring.gallery import EnrolledSpeaker, Gallery
from edged.scoring.segments import extract_clip_chunks, score_clip
from edged.speakers.training import augment_speaker
from edged_tools.data.dataset import Dataset, Recordings
from edged_tools.evaluation.metrics import Costs, Estimate, Scores
from edged_tools.progress import track_progress

log = logging.getLogger(__name__)


def augment_enrollment(name: str, recordings: Sequence[FloatArray]) -> list[AugmentedRecording]:
    """Returns the speech that `edged enroll --force` would train on. Raises `EdgedError` if there is too little."""
    speech = [collect_speech([samples], MAX_ENROLLMENT_S) for samples in recordings]
    return augment_speaker(create_speaker(name, speech, min_s=MIN_ADDED_S))


class PreparedDataset:
    """A dataset after the model-independent stages: VAD, and augmentation of the enrollment recordings.

    `speaker_names` lists the enrolled speakers first. `labels`, shape (clips,), is each test clip's index in it.
    """

    def __init__(self, dataset: Dataset, settings: SpeechSettings) -> None:
        self.dataset, self._settings = dataset, settings
        self.enrollments: dict[str, list[AugmentedRecording]] = {}
        for name, recordings in track_progress(dataset.enroll.items(), "Finding speech"):
            try:
                self.enrollments[name] = augment_enrollment(name, recordings)
            except EdgedError as error:
                log.warning("%s is not enrolled: %s", name, error)
        self.speaker_names = list(dict.fromkeys([*self.enrollments, *dataset.test]))
        target_count = len(self.enrollments.keys() & dataset.test.keys())
        if len(self.speaker_names) < 2 or not target_count:
            raise EdgedError(
                "the dataset needs at least two speakers, one of them both enrolled and tested; "
                f"it has {len(self.speaker_names)}, with {target_count} both enrolled and tested"
            )
        self.labels = self.get_labels(dataset.test)

    def get_labels(self, test: Recordings) -> np.ndarray:
        """Returns the speaker index of each clip in `test`, shape (clips,)."""
        return np.array([self.speaker_names.index(name) for name, clips in test.items() for _ in clips])

    def extract_chunks(self, test: Recordings) -> list[list[Chunk]]:
        """Returns the speech chunks of each clip in `test`, in the order of `get_labels`."""
        clips = [clip for clips in test.values() for clip in clips]
        return [list(extract_clip_chunks([clip], self._settings)) for clip in track_progress(clips, "Finding speech")]

    @cached_property
    def _test_chunks(self) -> list[list[Chunk]]:
        return self.extract_chunks(self.dataset.test)

    def train_speakers(self, model: Model) -> list[EnrolledSpeaker]:
        """Returns the enrolled speakers, each with a voiceprint that `model` has trained."""
        enrollments = track_progress(self.enrollments.items(), "Training")
        return [EnrolledSpeaker(name, False, model.train(recordings)) for name, recordings in enrollments]

    def score_clips(self, gallery: Gallery) -> list[Evidence]:
        """Returns the evidence of each test clip against `gallery`."""
        return [score_clip(chunks, gallery) for chunks in track_progress(self._test_chunks, "Scoring")]

    def build_scores(self, clip_evidence: Sequence[Evidence]) -> Scores:
        """Returns the labeled score matrix of `clip_evidence`, which has one item per test clip."""
        return Scores(np.stack([evidence.scores for evidence in clip_evidence]), self.labels)


@dataclass(frozen=True, slots=True)
class Confusion:
    """An off-diagonal entry of the confusion matrix. The field names are `--json` keys."""

    speaker: str
    taken_for: str  # the predicted speaker
    clips: int  # the number of clips of `speaker` on which `taken_for` scored best
    named: int  # how many of those were accepted as `taken_for`


@dataclass(frozen=True, slots=True)
class ClipResults:
    """The metrics over isolated clips. The field names are `--json` keys."""

    speakers: int
    clips: int
    identified: Estimate  # identification accuracy
    eer: Estimate
    least_cost: Estimate  # minDCF
    misses: Estimate | None  # of verification, at the gallery's thresholds; None if the model is uncalibrated
    false_accepts: Estimate | None
    confusions: list[Confusion]  # the most frequent first


def compute_clip_results(prepared: PreparedDataset, clip_evidence: Sequence[Evidence], costs: Costs) -> ClipResults:
    """Returns the metrics of `clip_evidence`, which has one item per test clip of `prepared`."""
    scores, gallery = prepared.build_scores(clip_evidence), clip_evidence[0].gallery
    accepted = np.array(
        [[verify_speaker(evidence, name).accepted for name in gallery.names] for evidence in clip_evidence]
    )
    confusion_counts: Counter[tuple[str, str]] = Counter()
    accept_counts: Counter[tuple[str, str]] = Counter()
    for label, evidence in zip(prepared.labels, clip_evidence, strict=True):
        actual, predicted = prepared.speaker_names[label], gallery.names[evidence.scores.argmax()]
        if actual == predicted:
            continue
        is_accepted = identify_speaker(evidence).speaker is not None
        if is_accepted or label < len(gallery.names):  # a rejected impostor is not a confusion
            confusion_counts[actual, predicted] += 1
            accept_counts[actual, predicted] += is_accepted
    calibrated = gallery.thresholds.calibrated
    return ClipResults(
        speakers=len(gallery.names),
        clips=len(clip_evidence),
        identified=scores.estimate_accuracy(),
        eer=scores.estimate_eer(),
        least_cost=scores.estimate_min_dcf(costs),
        misses=scores.estimate_rate(~accepted, scores.is_target) if calibrated else None,
        false_accepts=scores.estimate_rate(accepted, ~scores.is_target) if calibrated else None,
        confusions=[Confusion(*pair, count, accept_counts[pair]) for pair, count in confusion_counts.most_common()],
    )
