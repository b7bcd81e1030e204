"""The gallery: the enrolled speakers, with the scorer and the thresholds that are built from their voiceprints."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edged.audio import FloatArray
from edged.backend import interface
from edged.backend.calibration import Coefficients, Thresholds, get_decision_file, load_coefficients, read_coefficients
from edged.backend.interface import Model, ScoreBatch, Scorer, SegmentFeatures, StatisticsExtractor, Voiceprint
from edged.config.settings import Settings
from edged.store.names import normalize_name


@dataclass(frozen=True, slots=True)
class EnrolledSpeaker:
    """A trained speaker. An `ignored` one is scored but never accepted; `strictness` is added to the threshold."""

    name: str
    ignored: bool
    voiceprint: Voiceprint
    strictness: float = 0
    id: str = ""
    recordings: tuple[tuple[str, int], ...] = ()  # the id and the sample count of each one behind `voiceprint`
    reset_token: str = ""  # changes whenever what adaptation has learned of this speaker is reset

    @property
    def identity(self) -> str:
        """The id, or the name of a speaker who is in no store."""
        return self.id or self.name

    def is_valid_for(self, current: EnrolledSpeaker) -> bool:
        """Returns whether `current` is the same speaker, and has lost none of the recordings behind this voiceprint."""
        same_speaker = self.identity == current.identity
        return same_speaker and dict(self.recordings).keys() <= dict(current.recordings).keys()


class _EmptyScorer(Scorer):
    """The scorer of an empty gallery. Its statistics, features and scores all have shape (segments, 0)."""

    def create_extractor(self) -> StatisticsExtractor:
        return lambda chunks: np.empty((len(chunks), 0), np.float32)

    def compute_features(self, statistics: FloatArray) -> SegmentFeatures:
        return {"empty": statistics}

    def compute_scores(self, features: SegmentFeatures) -> ScoreBatch:
        return ScoreBatch(features["empty"])


class Gallery:
    """`speakers`, loaded into `model` for scoring. A speaker index is a position in `speakers` and in `names`.

    `calibration` is the threshold offset from `edged-tools calibrate`, if that was run. With `live`, a large gallery
    is searched by shortlist; otherwise every score is exact. `coefficient_loader` returns the calibration.
    """

    def __init__(
        self,
        settings: Settings,
        model: Model,
        speakers: Sequence[EnrolledSpeaker],
        calibration: float | None = None,
        live: bool = False,
        coefficient_loader: Callable[[Settings], Coefficients | None] = load_coefficients,
    ) -> None:
        self.speakers = speakers
        self.names = [speaker.name for speaker in speakers]
        self.ignored = [speaker.ignored for speaker in speakers]
        self._index_by_name = {normalize_name(name): index for index, name in enumerate(self.names)}
        self.scorer: Scorer = _EmptyScorer(np.empty((0, 1), np.float32), {})
        if voiceprints := [speaker.voiceprint for speaker in speakers]:
            self.scorer = model.create_scorer(voiceprints, live and len(speakers) > interface.MAX_FULL_SEARCH_SPEAKERS)
        coefficients = coefficient_loader(settings)
        offsets = np.full(len(speakers), settings.decisions.strictness + (calibration or 0), np.float32)
        offsets += [speaker.strictness for speaker in speakers]
        is_calibrated = coefficients is not None or calibration is not None
        self.thresholds = Thresholds(self.scorer, coefficients, offsets if is_calibrated else None)
        self.first_pass_thresholds = self.thresholds  # these only trigger an early decision or a segment boundary
        if self.scorer.first_pass_scorer is not self.scorer:
            hybrid_coefficients = read_coefficients(get_decision_file("hybrid"))
            self.first_pass_thresholds = Thresholds(self.scorer.first_pass_scorer, hybrid_coefficients, None)

    def find_index(self, name: str) -> int | None:
        """Returns the index of the speaker `name`, compared after `normalize_name`, or None if it is not enrolled."""
        return self._index_by_name.get(normalize_name(name))

    def confirms(self, name: str, earlier: Gallery) -> bool:
        """Returns whether speech that the gallery `earlier` accepted as `name` may still be reported as `name`."""
        index, earlier_index = self.find_index(name), earlier.find_index(name)
        if index is None or earlier_index is None or self.ignored[index]:
            return False
        is_stricter = self.thresholds.offsets[index] > earlier.thresholds.offsets[earlier_index]
        return not is_stricter and earlier.speakers[earlier_index].is_valid_for(self.speakers[index])

    def relabel(self, current: Gallery) -> Gallery:
        """Returns this gallery with the names, `ignored` flags and offsets of `current`, to decide on earlier scores.

        A speaker who has been removed since, or has lost a recording, still competes but cannot be found by name.
        """
        view, indices = copy.copy(self), {speaker.identity: i for i, speaker in enumerate(current.speakers)}
        view.names, view.ignored, view._index_by_name = [""] * len(self.names), [False] * len(self.names), {}
        view.thresholds = copy.copy(self.thresholds)
        view.thresholds.offsets = self.thresholds.offsets.copy()
        for index, speaker in enumerate(self.speakers):
            new_index = indices.get(speaker.identity)
            if new_index is not None and speaker.is_valid_for(current.speakers[new_index]):
                view.names[index], view.ignored[index] = current.names[new_index], current.ignored[new_index]
                view.thresholds.offsets[index] = current.thresholds.offsets[new_index]
                view._index_by_name[normalize_name(view.names[index])] = index
        return view
