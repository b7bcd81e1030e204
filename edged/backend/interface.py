"""The interface that every speaker model implements, and the types that it exchanges.

A segment's data flows: chunks → `StatisticsExtractor` → statistics, summed over the segment → `compute_features` →
`refine_features` → `compute_scores`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from edged.audio import FloatArray
from edged.features.frontend import Chunk
from edged.weights.arrays import NamedArrays

MAX_FULL_SEARCH_SPEAKERS = 24  # with more speakers, live scoring is approximate until a decision is due
SHORTLIST_SIZE = 24  # the number of speakers that are then rescored exactly

Voiceprint = NamedArrays  # one speaker's codebooks and statistics; it is cached, so its keys are fixed
StatisticsExtractor = Callable[[Sequence[Chunk]], FloatArray]  # maps the next chunks to additive (chunks, statistics)
SegmentFeatures = NamedArrays  # one row per segment, and no audio; rows are pooled by their weighted mean
QualityMeasures = NamedArrays  # calibration inputs, each with one column per speaker or one column for all


@dataclass(frozen=True, slots=True)
class AugmentedRecording:
    """The speech chunks of one enrollment recording, and of its augmented copies."""

    unaugmented: list[Chunk]
    reverberant: list[list[Chunk]]  # one copy per simulated room impulse response (RIR)
    narrowband: list[Chunk] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ScoreBatch:
    """The scores of a batch of segments against every enrolled speaker."""

    scores: FloatArray  # (segments, speakers)
    quality_measures: QualityMeasures = field(default_factory=dict)


class Scorer(ABC):
    """A model with its enrolled speakers loaded."""

    weights_by_level = True  # whether the caller weights each chunk's statistics by its level
    has_pretrained_encoder = False  # if so, final scores need the feature "pretrained", from `extract_embedding`

    def __init__(self, centroids: FloatArray, enrollment_measures: QualityMeasures) -> None:
        self.centroids = centroids  # (speakers, dim), of unit length, for the similarity between speakers
        self.enrollment_measures = enrollment_measures  # the quality measures that depend only on the enrollment

    @property
    def first_pass_scorer(self) -> Scorer:
        """The scorer that runs on every chunk between decisions."""
        return self

    @abstractmethod
    def create_extractor(self) -> StatisticsExtractor:
        """Returns a stateful extractor for one sequence of consecutive chunks."""

    @abstractmethod
    def compute_features(self, statistics: FloatArray) -> SegmentFeatures:
        """Returns the features of summed `statistics`, (segments, statistics). It is cheap enough to run per chunk."""

    def get_encoder_statistics(self, statistics: FloatArray) -> FloatArray | None:
        """Returns the bundled speaker encoder's columns of `statistics`, or None if this model does not run it."""
        return None

    def extract_embedding(self, chunks: Sequence[Chunk]) -> FloatArray:
        """Returns the pretrained encoder's embedding of `chunks`, shape (dim,). Requires `has_pretrained_encoder`."""
        raise NotImplementedError(f"{type(self).__name__} has no pretrained encoder")

    def extract_cepstra(self, chunks: Sequence[Chunk]) -> FloatArray:
        """Returns the MFCC vectors of the speech in `chunks`, (frames, dim), standardized like the codebooks."""
        raise NotImplementedError(f"{type(self).__name__} does not support adaptation")

    def refine_features(
        self, features: SegmentFeatures, chunks: Sequence[Chunk], weights: FloatArray
    ) -> SegmentFeatures:
        """Returns one segment's `features` with its shortlist rescored exactly, or the same object if already exact.

        `weights` has one value for each of the segment's `chunks`.
        """
        return features

    @abstractmethod
    def compute_scores(self, features: SegmentFeatures) -> ScoreBatch:
        """Scores each row of `features` against every speaker. A higher score means more similar."""


class Model(Protocol):
    """A speaker model: it trains voiceprints, and creates scorers from them."""

    def train(self, recordings: Sequence[AugmentedRecording]) -> Voiceprint:
        """Returns the voiceprint of one speaker's enrollment `recordings`."""

    def create_scorer(self, voiceprints: Sequence[Voiceprint], shortlist: bool) -> Scorer:
        """Returns a scorer for `voiceprints`. With `shortlist`, its scores are approximate until `refine_features`."""
