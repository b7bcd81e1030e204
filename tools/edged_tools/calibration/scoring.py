"""Runs a scenario through a model, with the daemon's own stages, so that any clip can be scored against any speaker."""

import hashlib
import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from edged.audio import FloatArray
from edged.backend.interface import Model, QualityMeasures, Voiceprint
from edged.backend.quality_measures import MIN_EFFECTIVE_S
from edged.config.settings import Settings
from edged.errors import EdgedError
from edged.features.levels import count_speech_seconds
from edged.scoring.gallery import EnrolledSpeaker, Gallery
from edged.scoring.segments import extract_clip_chunks, score_clip
from edged_tools.calibration.scenarios import Scenario
from edged_tools.evaluation.trials import augment_enrollment

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ScoredCondition:
    """One set of test clips against one set of enrollments. `scores` and each of `measures` are (clips, speakers)."""

    group: str
    name: str
    false_accept_limit: float  # the fraction of impostors' clips that a household may accept
    weight: float  # in the fit
    is_penalty_test: bool
    room_fold: int | None  # 0 or 1 for a room that is in only one fold
    scores: FloatArray
    measures: QualityMeasures
    speaker_indices: np.ndarray  # the columns that households are sampled from
    speaker_folds: np.ndarray  # 0 or 1 for each speaker, enrolled or not
    labels: np.ndarray  # (clips,): the speaker's column; past the last column for a speaker who is not enrolled
    speech_s: FloatArray  # (clips,)
    weight_s: FloatArray  # (clips,): the weighted duration of speech

    def select_fold(self, fold: int) -> ScoredCondition:
        """Returns the condition with only the speakers and the clips of `fold` (0 or 1); none for another's room."""
        in_fold = (self.speaker_folds == fold) & (self.room_fold in (fold, None))
        rows = in_fold[self.labels]
        return replace(
            self,
            scores=self.scores[rows],
            measures={name: values[rows] for name, values in self.measures.items()},
            speaker_indices=self.speaker_indices[in_fold[self.speaker_indices]],
            labels=self.labels[rows],
            speech_s=self.speech_s[rows],
            weight_s=self.weight_s[rows],
        )


class ScenarioScorer:
    """Scores the scenarios of one `group` under `model`. The speakers in `second_fold_names` are in fold 1."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        group: str,
        false_accept_limit: float,
        second_fold_names: Collection[str],
    ) -> None:
        self._model, self._settings, self._group = model, settings, group
        self._false_accept_limit, self._second_fold_names = false_accept_limit, second_fold_names
        self._voiceprints: dict[bytes, Voiceprint | None] = {}  # by content, since scenarios share enrollments

    def score_scenario(self, scenario: Scenario) -> Iterator[ScoredCondition]:
        """Yields each test set of `scenario` against each of its enrollment sets. Each clip is embedded once."""
        voiceprints = {
            (label, name): voiceprint
            for label, enroll in scenario.enrollments.items()
            for name, recordings in enroll.items()
            if (voiceprint := self._train_voiceprint(name, recordings))
        }
        speakers = [EnrolledSpeaker(str(key), False, voiceprint) for key, voiceprint in voiceprints.items()]
        gallery = Gallery(self._settings, self._model, speakers, coefficient_loader=lambda _: None)
        for test_name, test in scenario.tests.items():
            clip_names, segments = [], []
            for name, clips in test.items():
                for clip in clips:
                    chunks = list(extract_clip_chunks([clip], self._settings.speech))
                    if count_speech_seconds(chunks) >= MIN_EFFECTIVE_S:
                        clip_names.append(name)
                        segments.append(score_clip(chunks, gallery))
            if not segments or not speakers:
                continue
            features = {key: np.concatenate([each.features[key] for each in segments]) for key in segments[0].features}
            batch = gallery.scorer.compute_scores(features)
            measures = gallery.scorer.enrollment_measures | batch.quality_measures
            for label in scenario.enrollments:
                columns = {name: index for index, (each, name) in enumerate(voiceprints) if each == label}
                names, indices = list(dict.fromkeys([*columns, *clip_names])), list(columns.values())
                yield ScoredCondition(
                    group=self._group,
                    name=f"{scenario.name}, {test_name}, {label}".removesuffix(", "),
                    false_accept_limit=self._false_accept_limit,
                    weight=scenario.weight,
                    is_penalty_test=scenario.is_penalty_test,
                    room_fold=scenario.room_fold,
                    scores=batch.scores[:, indices],
                    measures={key: np.broadcast_to(v, batch.scores.shape)[:, indices] for key, v in measures.items()},
                    speaker_indices=np.arange(len(columns)),
                    speaker_folds=np.array([name in self._second_fold_names for name in names], int),
                    labels=np.array([names.index(name) for name in clip_names]),
                    speech_s=np.array([segment.speech_s for segment in segments], np.float32),
                    weight_s=np.array([segment.weight_s for segment in segments], np.float32),
                )

    def _train_voiceprint(self, name: str, recordings: list[FloatArray]) -> Voiceprint | None:
        """Returns None, with a warning, if `recordings` have too little speech."""
        digest = hashlib.sha256(b"".join(samples.tobytes() for samples in recordings)).digest()
        if digest not in self._voiceprints:
            try:
                self._voiceprints[digest] = self._model.train(augment_enrollment(name, recordings))
            except EdgedError as error:
                log.warning("%s is not enrolled: %s", name, error)
                self._voiceprints[digest] = None
        return self._voiceprints[digest]
