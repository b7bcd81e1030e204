"""The `hybrid` model: cosine scoring of the bundled encoder's embeddings with s-norm, fused with `cepstral` scores."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from edged.audio import FloatArray
from edged.backend import interface
from edged.backend.interface import AugmentedRecording, ScoreBatch, Scorer, SegmentFeatures, Voiceprint
from edged.backend.normalization import compute_top_n_mean, merge_exact_scores, select_top_n
from edged.config.settings import CodebookSettings, FeatureSettings
from edged.encoders.builtin import SpeakerEncoder, compute_embeddings
from edged.features.frontend import Chunk
from edged.features.levels import is_narrowband
from edged.features.linalg import l2_normalize, multiply_rows
from edged.models import acoustics, cepstral
from edged.models.acoustics import ACOUSTIC_STATISTICS_DIM, EnrollmentAcoustics, build_pooling_matrix, concatenate_field
from edged.models.distortion import extract_speech_vectors
from edged.models.embeddings import EmbeddingCodebooks, is_session, split_into_windows, train_embedding_codebook
from edged.weights import arrays

SNORM_TOP_N = 20  # cohort embeddings
SCORE_SCALE = np.float32(1 / 0.06)  # 0.06 is the typical spread of the top-n cohort cosines
CEPSTRAL_WEIGHT = np.float32(0.5)  # in the score fusion
NARROWBAND_BIAS = 6  # how much any cepstral score rises when both the enrollment and the test speech are narrowband
AUGMENTED_WEIGHT = 0.3  # of the reverberant copies, in an enrollment window's embedding
NON_SPEECH_WEIGHT = 0.1  # the pooling weight of a non-speech frame


def create_encoder_extractor(weights: arrays.NamedArrays) -> interface.StatisticsExtractor:
    """Returns a stateful extractor of the pooling statistics of a `SpeakerEncoder` with `weights`."""
    encoder = SpeakerEncoder(weights)

    def extract_statistics(chunks: Sequence[Chunk]) -> FloatArray:
        """Runs all `chunks` in one pass, because reading the weights from memory costs more than the arithmetic."""
        features = np.concatenate([chunk.features for chunk in chunks])
        return encoder.push(features, build_pooling_matrix(chunks, NON_SPEECH_WEIGHT))

    return extract_statistics


def compute_window_embeddings(chunks: Sequence[Chunk], weights: arrays.NamedArrays) -> FloatArray:
    """Returns the embedding of each window of about 3 s of `chunks`, (windows, dim), given the encoder's `weights`."""
    extract_statistics = create_encoder_extractor(weights)
    statistics = [extract_statistics(chunks[window]).sum(axis=0) for window in split_into_windows(chunks)]
    return compute_embeddings(np.stack(statistics), weights)


def _select_codebook_recordings(recordings: Sequence[AugmentedRecording]) -> Sequence[AugmentedRecording]:
    """Returns the `recordings` that train the MFCC codebook: if there is a session, all but the short wideband clips.

    Such clips are taught from one room. In the codebook, they would raise the score of every stranger in that room.
    """
    if not any(is_session(recording.unaugmented) for recording in recordings):
        return recordings
    return [each for each in recordings if is_session(each.unaugmented) or is_narrowband(each.unaugmented)]


@cache
def _load_cohort() -> FloatArray:
    """Returns (dim, cohort size). The model and enrollment validation share one copy."""
    return l2_normalize(arrays.load_arrays(arrays.WEIGHTS_DIRECTORY / "cohort.npz")["embeddings"]).T


class HybridModel:
    """The `Model` that trains an embedding codebook and a cepstral codebook per speaker."""

    def __init__(self, features: FeatureSettings, codebook: CodebookSettings) -> None:
        self.cepstral = cepstral.CepstralModel(features, codebook)
        self.weights, self._cohort = arrays.load_encoder_weights(), _load_cohort()
        self._codebook_settings = codebook

    def train(self, recordings: Sequence[AugmentedRecording]) -> Voiceprint:
        """Returns the cepstral voiceprint of `recordings`, extended with embeddings.

        The key "voice" holds the embedding codewords, and "narrowband_centroid" the narrowband copies' mean embedding.
        """
        codewords = train_embedding_codebook(
            list(map(self._embed_with_augmentation, recordings)), self._codebook_settings
        )
        copies = [recording.narrowband or recording.unaugmented for recording in recordings]
        embeddings = np.concatenate([compute_window_embeddings(chunks, self.weights) for chunks in copies])
        narrowband_centroid = l2_normalize(embeddings.mean(axis=0, keepdims=True))
        codebook_recordings = _select_codebook_recordings(recordings)
        return self.cepstral.train(recordings, coarse=False, codebook_recordings=codebook_recordings) | {
            "voice": codewords,
            "cohort_means": self.compute_cohort_mean(codewords),
            "narrowband_centroid": narrowband_centroid,
            "narrowband_cohort_mean": self.compute_cohort_mean(narrowband_centroid),
        }

    def create_scorer(self, voiceprints: Sequence[Voiceprint], shortlist: bool) -> HybridScorer:
        return HybridScorer(self, voiceprints, shortlist)

    def compute_cohort_mean(self, embeddings: FloatArray) -> FloatArray:
        """Returns (count,): the mean cosine of each of `embeddings` (count, dim) with its top-n cohort embeddings."""
        return compute_top_n_mean(multiply_rows(embeddings, self._cohort), SNORM_TOP_N)

    def _embed_with_augmentation(self, recording: AugmentedRecording) -> FloatArray:
        """Returns (windows, dim): each window's embedding, moved toward the mean of the reverberant copies."""
        original = compute_window_embeddings(recording.unaugmented, self.weights)
        copies = [compute_window_embeddings(chunks, self.weights) for chunks in recording.reverberant] or [original]
        mixed: FloatArray = (1 - AUGMENTED_WEIGHT) * original + AUGMENTED_WEIGHT * np.concatenate(copies).mean(axis=0)
        return mixed


@cache
def load_default_model() -> HybridModel:
    """Returns a shared `HybridModel` with the default settings, for its encoder and cohort under any other model."""
    return HybridModel(FeatureSettings(), CodebookSettings())


class HybridScorer(Scorer):
    """The `Scorer` of `HybridModel`. With `shortlist`, the embedding scores alone rank the speakers.

    Its adaptive s-norm (AS-norm) subtracts the top-n cohort means of both sides. It does not divide by the cohort's
    standard deviation, which is small for an unseen channel and would inflate impostor scores there. Narrowband speech
    is scored against the narrowband copy of each enrollment.
    """

    def __init__(self, model: HybridModel, voiceprints: Sequence[Voiceprint], shortlist: bool) -> None:
        self._model, self._voiceprints = model, voiceprints
        self._search = None if shortlist else cepstral.CodebookSearch(model.cepstral, voiceprints)
        self._acoustics = EnrollmentAcoustics(voiceprints)
        self._codebooks = EmbeddingCodebooks([voiceprint["voice"] for voiceprint in voiceprints])
        self._snorm_offsets = concatenate_field(voiceprints, "cohort_means") * np.float32(0.5)
        self._narrowband_centroids = concatenate_field(voiceprints, "narrowband_centroid").T
        self._narrowband_offsets = concatenate_field(voiceprints, "narrowband_cohort_mean") / 2
        self._encoder_end = ACOUSTIC_STATISTICS_DIM + len(model.weights["embedding"]) + 1  # a column of the statistics
        measures = self._acoustics.enrollment_measures | cepstral.compute_znorm_measure(voiceprints)
        super().__init__(self._codebooks.centroids, measures | {"high_pitch": self._acoustics.high_pitch})

    def create_extractor(self) -> interface.StatisticsExtractor:
        extractors = [acoustics.compute_acoustic_statistics, create_encoder_extractor(self._model.weights)]
        if self._search:
            extractors.append(self._search.create_extractor())
        return lambda chunks: np.concatenate([extract(chunks) for extract in extractors], axis=1)

    def get_encoder_statistics(self, statistics: FloatArray) -> FloatArray:
        return statistics[:, ACOUSTIC_STATISTICS_DIM : self._encoder_end]

    def compute_features(self, statistics: FloatArray) -> SegmentFeatures:
        features = acoustics.compute_acoustic_features(statistics[:, :ACOUSTIC_STATISTICS_DIM])
        features["embedding"] = compute_embeddings(self.get_encoder_statistics(statistics), self._model.weights)
        if self._search:
            features["cepstral"] = self._search.compute_scores(statistics[:, self._encoder_end :])
        return features

    def extract_cepstra(self, chunks: Sequence[Chunk]) -> FloatArray:
        model = self._model.cepstral
        return model.cohort.standardize(extract_speech_vectors(chunks, model.features, cepstral.FRAME_STRIDE))

    def refine_features(
        self, features: SegmentFeatures, chunks: Sequence[Chunk], weights: FloatArray
    ) -> SegmentFeatures:
        if self._search:
            return features
        scores = self._compute_snorm_scores(features)[0][0]
        indices = select_top_n(scores, interface.SHORTLIST_SIZE // 3)  # embeddings rank far better than coarse VQ
        shortlist = [self._voiceprints[index] for index in indices]
        exact_scores = cepstral.compute_exact_scores(self._model.cepstral, shortlist, chunks, weights)
        return features | {"cepstral": merge_exact_scores(np.full_like(scores, np.inf), indices, exact_scores)[None]}

    def compute_scores(self, features: SegmentFeatures) -> ScoreBatch:
        scores, cohort_means = self._compute_snorm_scores(features)
        measures = self._acoustics.compute_test_measures(features)
        # Both scores have the same scale, so the embedding score is the best estimate of a missing cepstral score.
        cepstral_scores = scores
        if "cepstral" in features:
            cepstral_scores = features["cepstral"] - NARROWBAND_BIAS * measures["narrowband_match"]
            # A wideband codebook over MFCC tells little about narrowband speech, so that score counts as missing.
            cepstral_scores += measures["narrowband_mismatch"] * (scores - cepstral_scores)
        cepstral_scores = np.minimum(cepstral_scores, cepstral.MAX_RELIABLE_SCORE)
        measures |= {"subsystem_score": cepstral_scores, "test_cohort_mean": cohort_means}
        return ScoreBatch(scores + CEPSTRAL_WEIGHT * cepstral_scores, measures)

    def _compute_snorm_scores(self, features: SegmentFeatures) -> tuple[FloatArray, FloatArray]:
        """Returns the embedding scores, (segments, speakers), and the test cohort means, (segments, 1)."""
        embeddings, narrowband = l2_normalize(features["embedding"]), features["narrowband"]
        cosines = multiply_rows(embeddings, self._codebooks.codewords.T)
        scores = self._codebooks.reduce_max(cosines - self._snorm_offsets)
        if narrowband.any():
            scores += narrowband * (embeddings @ self._narrowband_centroids - self._narrowband_offsets - scores)
        cohort_means = self._model.compute_cohort_mean(embeddings)[:, None]
        return SCORE_SCALE * (scores - np.float32(0.5) * cohort_means), cohort_means
