"""The model for `campplus` and other ONNX files: cosine scoring of a pretrained encoder's embeddings."""

from collections.abc import Sequence

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.backend import interface
from edged.backend.interface import AugmentedRecording, QualityMeasures, ScoreBatch, Scorer, SegmentFeatures, Voiceprint
from edged.config.settings import CodebookSettings
from edged.encoders.onnx import OnnxEncoder
from edged.features.frontend import OUTPUT_FRAME_SIZE, Chunk
from edged.features.linalg import l2_normalize
from edged.models.acoustics import concatenate_field
from edged.models.embeddings import EmbeddingCodebooks, split_into_windows, train_embedding_codebook
from edged.models.hybrid import CEPSTRAL_WEIGHT, HybridModel, HybridScorer

SCORE_SCALE = 10  # multiplies the cosine, so that `strictness` has about the same effect as with the other models
MAX_RUN_SAMPLES = 5 * RATE_HZ  # longer speech is embedded in parts, which score as well and need less memory
UNUSED_MEASURES = (
    "enroll_log_mel_std",
    "test_cohort_mean",
)  # they gain nothing with an encoder that is robust to noise


def _select_measures(first_pass_measures: QualityMeasures) -> QualityMeasures:
    return {name: values for name, values in first_pass_measures.items() if name not in UNUSED_MEASURES}


def _trim_samples(chunks: Sequence[Chunk]) -> FloatArray:
    """Returns the samples of `chunks`, from one frame before the first speech frame to one after the last."""
    indices = np.flatnonzero(np.concatenate([chunk.speech_mask for chunk in chunks])).tolist()
    start, end = max(0, indices[0] - 1) * OUTPUT_FRAME_SIZE, (indices[-1] + 2) * OUTPUT_FRAME_SIZE
    return np.concatenate([chunk.samples for chunk in chunks])[start:end]


def _embed_speech(encoder: OnnxEncoder, chunks: Sequence[Chunk]) -> FloatArray:
    samples = _trim_samples(chunks)
    parts = np.array_split(samples, -(-len(samples) // MAX_RUN_SAMPLES))
    return l2_normalize(np.sum(list(map(encoder.extract_embedding, parts)), axis=0))


class PretrainedModel:
    """A two-pass `Model`: `first_pass` scores every chunk, and the expensive `encoder` runs only for a decision."""

    def __init__(self, first_pass: HybridModel, encoder: OnnxEncoder, codebook: CodebookSettings) -> None:
        self._first_pass, self._encoder, self._codebook_settings = first_pass, encoder, codebook

    def train(self, recordings: Sequence[AugmentedRecording]) -> Voiceprint:
        embeddings = [self._extract_window_embeddings(recording.unaugmented) for recording in recordings]
        codewords = train_embedding_codebook(list(map(l2_normalize, embeddings)), self._codebook_settings)
        magnitudes = np.linalg.norm(np.concatenate(embeddings), axis=1)
        log_magnitude = np.array([np.log(magnitudes + 1e-9).mean()], np.float32)
        return self._first_pass.train(recordings) | {"pretrained": codewords, "log_magnitude": log_magnitude}

    def embed_chunks(self, chunks: Sequence[Chunk]) -> FloatArray:
        """Returns the pretrained encoder's unit-length embedding of `chunks`, shape (dim,)."""
        return _embed_speech(self._encoder, chunks)

    def create_scorer(self, voiceprints: Sequence[Voiceprint], shortlist: bool) -> PretrainedScorer:
        return PretrainedScorer(self._first_pass.create_scorer(voiceprints, shortlist), voiceprints, self._encoder)

    def _extract_window_embeddings(self, chunks: Sequence[Chunk]) -> FloatArray:
        """Returns (windows, dim), before length normalization."""
        windows = (_trim_samples(chunks[window]) for window in split_into_windows(chunks))
        return np.stack([self._encoder.extract_raw_embedding(samples) for samples in windows])


class PretrainedScorer(Scorer):
    """Scores by the scaled cosine alone. The scores and quality measures of `first_pass` are calibration inputs."""

    has_pretrained_encoder = True

    def __init__(self, first_pass: HybridScorer, voiceprints: Sequence[Voiceprint], encoder: OnnxEncoder) -> None:
        self._first_pass, self._encoder = first_pass, encoder
        self._codebooks = EmbeddingCodebooks([voiceprint["pretrained"] for voiceprint in voiceprints])
        measures = _select_measures(first_pass.enrollment_measures)
        measures["enroll_log_magnitude"] = concatenate_field(voiceprints, "log_magnitude")
        super().__init__(self._codebooks.centroids, measures)

    @property
    def first_pass_scorer(self) -> Scorer:
        return self._first_pass

    def create_extractor(self) -> interface.StatisticsExtractor:
        return self._first_pass.create_extractor()

    def get_encoder_statistics(self, statistics: FloatArray) -> FloatArray:
        return self._first_pass.get_encoder_statistics(statistics)

    def compute_features(self, statistics: FloatArray) -> SegmentFeatures:
        return self._first_pass.compute_features(statistics)

    def extract_embedding(self, chunks: Sequence[Chunk]) -> FloatArray:
        return _embed_speech(self._encoder, chunks)

    def extract_cepstra(self, chunks: Sequence[Chunk]) -> FloatArray:
        return self._first_pass.extract_cepstra(chunks)

    def refine_features(
        self, features: SegmentFeatures, chunks: Sequence[Chunk], weights: FloatArray
    ) -> SegmentFeatures:
        return self._first_pass.refine_features(features, chunks, weights)

    def compute_scores(self, features: SegmentFeatures) -> ScoreBatch:
        hybrid = self._first_pass.compute_scores(features)
        cosines = l2_normalize(features["pretrained"]) @ self._codebooks.codewords.T
        scores = SCORE_SCALE * self._codebooks.reduce_max(cosines)
        builtin_scores = hybrid.scores - CEPSTRAL_WEIGHT * hybrid.quality_measures["subsystem_score"]
        return ScoreBatch(scores, _select_measures(hybrid.quality_measures) | {"subsystem_score": builtin_scores})
