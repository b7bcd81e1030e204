"""A layer over the static calibration that moves the final thresholds of the speakers who have a profile.

Scores stay as they are, so the top-scoring speaker is the same with and without adaptation.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from edged.adaptation.coefficients import Regression, compute_cohort_weight
from edged.adaptation.observations import Observation, correct_attenuation, get_unit_embeddings, sample_cepstra
from edged.adaptation.profiles import Profile, compute_codebook_gains
from edged.audio import FloatArray
from edged.backend.calibration import Thresholds
from edged.backend.interface import QualityMeasures, ScoreBatch, Scorer, SegmentFeatures, StatisticsExtractor
from edged.backend.normalization import compute_top_n_mean
from edged.backend.quality_measures import compute_log_duration
from edged.features.frontend import Chunk
from edged.models.distortion import CodebookSet
from edged.models.embeddings import EmbeddingCodebooks
from edged.scoring.gallery import Gallery

TNORM_TOP_N = 3  # cohort utterances
# A threshold rises by at most this above the static one, because a member may speak unlike all that was learned.
MAX_ADDED_LOG_ODDS = 1.0
GAIN_KEY = "codebook_gain"  # a segment feature, (segments, speakers)
EMBEDDING_KEY, CEPSTRAL_KEY = "unit_embedding", "adapted_cepstral"  # passed from the scorer to the thresholds

Cohort = Sequence[tuple[Observation, int | None]]  # oldest first, each with its speaker's index, or None for nobody


class LearnedModel:
    """An immutable snapshot of one source's `profiles`, by speaker index in `gallery`, and of its `cohort`.

    A speaker's impostors are the cohort without that speaker's own utterances. `profiles` must not be empty.
    """

    def __init__(self, gallery: Gallery, profiles: Mapping[int, Profile], cohort: Cohort) -> None:
        self.speaker_indices = np.array(list(profiles))
        self._codewords = EmbeddingCodebooks([profile.compute_codewords() for profile in profiles.values()])
        pairs = [(gallery.speakers[i].voiceprint["codebook"], profile.codebook) for i, profile in profiles.items()]
        self.codebooks = CodebookSet(np.concatenate(pairs))
        embeddings = np.array([item.embedding for item, _ in cohort], np.float32)
        self._cohort_embeddings = embeddings.reshape(len(cohort), self._codewords.codewords.shape[1])
        self._is_impostor = np.array([[owner != index for _, owner in cohort] for index in profiles], bool)
        impostor_counts = self._is_impostor.sum(axis=1, dtype=np.float32)
        margins = np.array([item.evidence.margins[self.speaker_indices] for item, _ in cohort], np.float32)
        margin_sums = np.vecdot(margins.reshape(len(cohort), len(profiles)).T, self._is_impostor)

        def collect_field(name: str) -> FloatArray:
            return np.array([getattr(profile, name) for profile in profiles.values()], np.float32)

        self._target_cepstral = collect_field("target_cepstral")
        self._profile_measures = {
            "target_similarity": collect_field("target_similarity"),
            "inverse_count": 1 / collect_field("utterance_count"),
            "log_speaker_count": np.log(np.array([len(gallery.names)], np.float32)),
            "cohort_weight": compute_cohort_weight(impostor_counts),
            "cohort_margin": margin_sums / np.maximum(impostor_counts, 1),
        }

    def compute_measures(self, batch: ScoreBatch, speech_s: FloatArray, static_log_odds: FloatArray) -> QualityMeasures:
        """Returns the inputs of the utterance regression. Each broadcasts to (segments, profiles).

        `batch` is from `AdaptedScorer`, and `speech_s` is (segments,).
        `static_log_odds`, (segments, speakers), counts from the static threshold.
        """
        embeddings, indices = correct_attenuation(batch.quality_measures[EMBEDDING_KEY], speech_s), self.speaker_indices
        cohort_similarities = (embeddings @ self._cohort_embeddings.T)[:, None] * self._is_impostor
        padding = np.zeros((len(embeddings), len(indices), TNORM_TOP_N), np.float32)
        return self._profile_measures | {
            "static_log_odds": static_log_odds[:, indices],
            "similarity": self._codewords.reduce_max(embeddings @ self._codewords.codewords.T),
            "cepstral": batch.quality_measures[CEPSTRAL_KEY][:, indices] - self._target_cepstral,
            "log_test_duration": compute_log_duration(speech_s[:, None]),
            "cohort_similarity": compute_top_n_mean(np.concatenate([cohort_similarities, padding], 2), TNORM_TOP_N),
        }


class AdaptedScorer(Scorer):
    """Scores as `static` does, and adds to final features what the adapted codebooks gain, under `GAIN_KEY`.

    `learned` is None while no speaker has a profile. Any thread may replace it.
    """

    def __init__(self, static: Scorer) -> None:
        super().__init__(static.centroids, static.enrollment_measures)
        self.weights_by_level, self.has_pretrained_encoder = static.weights_by_level, static.has_pretrained_encoder
        self.learned: LearnedModel | None = None
        self._static = static

    @property
    def first_pass_scorer(self) -> Scorer:
        return self._static.first_pass_scorer

    def create_extractor(self) -> StatisticsExtractor:
        return self._static.create_extractor()

    def get_encoder_statistics(self, statistics: FloatArray) -> FloatArray | None:
        return self._static.get_encoder_statistics(statistics)

    def compute_features(self, statistics: FloatArray) -> SegmentFeatures:
        return self._static.compute_features(statistics)

    def extract_embedding(self, chunks: Sequence[Chunk]) -> FloatArray:
        return self._static.extract_embedding(chunks)

    def extract_cepstra(self, chunks: Sequence[Chunk]) -> FloatArray:
        return self._static.extract_cepstra(chunks)

    def refine_features(
        self, features: SegmentFeatures, chunks: Sequence[Chunk], weights: FloatArray
    ) -> SegmentFeatures:
        gains = np.zeros((1, len(self.centroids)), np.float32)
        if learned := self.learned:
            cepstra = sample_cepstra(self, chunks)
            gains[:, learned.speaker_indices] = compute_codebook_gains(learned.codebooks, [cepstra])
        return self._static.refine_features(features, chunks, weights) | {GAIN_KEY: gains}

    def compute_scores(self, features: SegmentFeatures) -> ScoreBatch:
        batch, cepstral_scores = self._static.compute_scores(features), features["cepstral"] + features[GAIN_KEY]
        inputs = {EMBEDDING_KEY: get_unit_embeddings(features), CEPSTRAL_KEY: cepstral_scores}
        return replace(batch, quality_measures=batch.quality_measures | inputs)


class AdaptedThresholds(Thresholds):
    """The thresholds of `static`, except that `regression` decides for each speaker in `scorer.learned`."""

    def __init__(self, static: Thresholds, scorer: AdaptedScorer, regression: Regression) -> None:
        assert static.coefficients, "static must be calibrated"
        super().__init__(scorer, static.coefficients, static.offsets)
        self._adapted_scorer, self._regression, self._slope = scorer, regression, static.coefficients.slope
        self._adapted_threshold = regression.get_threshold(len(scorer.centroids))

    def compute_base_thresholds(self, batch: ScoreBatch, speech_s: FloatArray) -> FloatArray:
        thresholds = super().compute_base_thresholds(batch, speech_s)
        if learned := self._adapted_scorer.learned:
            measures = learned.compute_measures(batch, speech_s, self._slope * (batch.scores - thresholds))
            log_odds = self._regression.compute_log_odds(measures) - self._adapted_threshold
            margins = np.maximum(log_odds, measures["static_log_odds"] - MAX_ADDED_LOG_ODDS) / self._slope
            indices, thresholds = learned.speaker_indices, thresholds.copy()
            # The regression was not fitted on telephone enrollments, whose penalty must hold in full.
            keeps_static = batch.quality_measures["narrowband_match"][:, indices] > 0
            thresholds[:, indices] = np.where(keeps_static, thresholds[:, indices], batch.scores[:, indices] - margins)
        return thresholds

    def compute_log_odds(self, margins: FloatArray) -> FloatArray:
        log_odds = super().compute_log_odds(margins)
        if learned := self._adapted_scorer.learned:
            # The regression's log odds include each speaker's share of the prior, and the result must not.
            indices, offset = learned.speaker_indices, self._adapted_threshold + math.log(margins.shape[-1])
            log_odds[..., indices] = self._slope * margins[..., indices] + offset
        return log_odds


def create_adapted_gallery(static: Gallery, scorer: AdaptedScorer, regression: Regression) -> Gallery:
    """Returns a copy of `static` whose final decisions use `scorer`. The first pass stays static."""
    gallery = copy.copy(static)
    gallery.scorer, gallery.thresholds = scorer, AdaptedThresholds(static.thresholds, scorer, regression)
    return gallery


def sample_adaptation_cepstra(gallery: Gallery, chunks: Sequence[Chunk]) -> FloatArray | None:
    """Returns `sample_cepstra` of `chunks`, or None if `gallery` does not adapt."""
    return sample_cepstra(gallery.scorer, chunks) if isinstance(gallery.scorer, AdaptedScorer) else None
