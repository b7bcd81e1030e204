"""The `cepstral` model: VQ codebooks over MFCC frames, with mean-only adaptive t-norm and z-norm against a cohort."""

from collections.abc import Sequence

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.backend import interface
from edged.backend.interface import AugmentedRecording, QualityMeasures, ScoreBatch, Scorer, SegmentFeatures, Voiceprint
from edged.backend.normalization import CepstralCohort, compute_top_n_mean, merge_exact_scores, select_top_n
from edged.config.settings import CodebookSettings, FeatureSettings
from edged.features.frontend import Chunk
from edged.features.linalg import l2_normalize
from edged.models import acoustics
from edged.models.acoustics import ACOUSTIC_STATISTICS_DIM, EnrollmentAcoustics, concatenate_field
from edged.models.distortion import CodebookSet, SpeechFrameExtractor, extract_chunk_vectors, extract_speech_vectors
from edged.quantizers.codebook import train_codebook

FRAME_STRIDE = 4  # adjacent frames share most of their samples, so scoring every fourth is as accurate
POWER_EXPONENT = 0.2  # a frame's weight is its power to this exponent, because noise corrupts quiet frames first
TNORM_TOP_N = 16  # cohort codebooks
ZNORM_TOP_N = 40  # impostors
COARSE_CODEBOOK_SIZE = 8
SCORE_SCALE = 20
MAX_RELIABLE_SCORE = 4  # a shared room or noise can raise any impostor's score far above it


def _get_score_scale(features: FeatureSettings) -> float:
    """Returns the factor that equalizes the spread of impostor scores: deltas narrow it, and 8 kHz widens it."""
    return SCORE_SCALE * (1 + 0.85 * features.deltas) * (1 if features.rate_hz == RATE_HZ else 0.9)


def extract_enrollment_vectors(
    recordings: Sequence[AugmentedRecording], features: FeatureSettings
) -> tuple[FloatArray, int]:
    """Returns MFCCs (frames, dim), the unaugmented half before the reverberant half, and the unaugmented count."""
    vectors = [extract_speech_vectors(recording.unaugmented, features, FRAME_STRIDE // 2) for recording in recordings]
    copies = [chunks for recording in recordings for chunks in recording.reverberant]
    augmented = [extract_speech_vectors(chunks, features, FRAME_STRIDE) for chunks in copies]
    return np.concatenate(vectors + augmented), sum(map(len, vectors))


class CepstralModel:
    """The `Model` that trains one MFCC codebook per speaker, with the given `features` and `codebook` settings."""

    def __init__(self, features: FeatureSettings, codebook: CodebookSettings) -> None:
        self.features, self._codebook_settings = features, codebook
        self.cohort = CepstralCohort(features)
        self.cohort_codebooks = CodebookSet(self.cohort.codebooks)
        self._impostor_tnorm: FloatArray | None = None

    def train(
        self,
        recordings: Sequence[AugmentedRecording],
        coarse: bool = True,
        codebook_recordings: Sequence[AugmentedRecording] = (),
    ) -> Voiceprint:
        """Returns the voiceprint of `recordings`. `coarse` adds the small codebook that selects the shortlist.

        If `codebook_recordings` is not empty, only those train the codebooks.
        The key "default_znorm_offset" is the offset, in score units, that the default codebook settings would give.
        """
        vectors, unaugmented_count = extract_enrollment_vectors(codebook_recordings or recordings, self.features)
        vectors = self.cohort.standardize(vectors)
        codewords = train_codebook(vectors, self._codebook_settings).codewords
        offset = default_offset = self._compute_znorm_offset(codewords)
        # A channel unlike the cohort's lowers the offset. So does a smaller codebook, which the measure must ignore.
        if self._codebook_settings != CodebookSettings():
            default_offset = self._compute_znorm_offset(train_codebook(vectors, CodebookSettings()).codewords)
        voiceprint = acoustics.train_acoustics(recordings) | {
            "codebook": codewords,
            "znorm_offset": offset,
            "default_znorm_offset": SCORE_SCALE * default_offset,
            "cepstral_mean": vectors[:unaugmented_count, : self.features.cepstra].mean(axis=0, keepdims=True),
        }
        if coarse:
            coarse_settings = CodebookSettings(quantizer="kmeans", size=COARSE_CODEBOOK_SIZE)
            voiceprint["coarse"] = train_codebook(vectors[::4], coarse_settings).codewords
        return voiceprint

    def create_scorer(self, voiceprints: Sequence[Voiceprint], shortlist: bool) -> CepstralScorer:
        return CepstralScorer(self, voiceprints, shortlist)

    def _compute_znorm_offset(self, codewords: FloatArray) -> FloatArray:
        """Returns (1,): the top-n mean of t-normed impostor scores. It compensates for codebook size and quantizer."""
        if self._impostor_tnorm is None:
            self._impostor_tnorm = compute_top_n_mean(self._score_impostors(self.cohort_codebooks), TNORM_TOP_N)
        scores = self._score_impostors(CodebookSet(codewords[None])).T - self._impostor_tnorm
        return compute_top_n_mean(scores, ZNORM_TOP_N)

    def _score_impostors(self, codebooks: CodebookSet) -> FloatArray:
        """Returns the negated mean log distortions, (impostors, codebooks)."""
        impostor_count, frame_count, dim = self.cohort.impostor_frames.shape
        distances = codebooks.compute_min_distances(self.cohort.impostor_frames.reshape(-1, dim))
        return -np.log(distances).reshape(-1, impostor_count, frame_count).mean(axis=2, dtype=np.float32).T


class CodebookSearch:
    """Scores speech against `voiceprints`: negated mean log distortion, minus the top-n cohort mean and z-norm offset.

    A `coarse` search uses the small codebooks, with the enrolled speakers as the cohort.
    """

    def __init__(self, model: CepstralModel, voiceprints: Sequence[Voiceprint], coarse: bool = False) -> None:
        self._model, self._scale, self._coarse = model, np.float32(_get_score_scale(model.features)), coarse
        self._znorm_offsets = concatenate_field(voiceprints, "znorm_offset")
        enrolled = CodebookSet(np.stack([voiceprint["coarse" if coarse else "codebook"] for voiceprint in voiceprints]))
        self._groups = [enrolled] if coarse else [enrolled, model.cohort_codebooks]

    def create_extractor(self) -> interface.StatisticsExtractor:
        """Returns an extractor of (chunks, codebooks + 1): weighted sums of log distortion, then the weight sum."""
        extractor = SpeechFrameExtractor(self._model.features, FRAME_STRIDE)

        def extract_statistics(chunks: Sequence[Chunk]) -> FloatArray:
            vectors, powers, pooling = extract_chunk_vectors(extractor, chunks)
            vectors = self._model.cohort.standardize(vectors)
            pooling *= powers**POWER_EXPONENT
            log_distortions = np.log(np.concatenate([group.compute_min_distances(vectors) for group in self._groups]))
            return np.concatenate([pooling @ log_distortions.T, pooling.sum(axis=1, keepdims=True)], axis=1)

        return extract_statistics

    def compute_scores(self, statistics: FloatArray) -> FloatArray:
        """Maps summed `statistics` to normalized scores, (segments, speakers)."""
        raw_scores = statistics[:, :-1] / (np.float32(-1e-12) - statistics[:, -1:])
        speaker_count = len(self._znorm_offsets)
        scores = raw_scores[:, :speaker_count]
        cohort, top_n = (scores, speaker_count // 6) if self._coarse else (raw_scores[:, speaker_count:], TNORM_TOP_N)
        return self._scale * (scores - compute_top_n_mean(cohort, top_n)[:, None] - self._znorm_offsets)


def compute_exact_scores(
    model: CepstralModel, shortlist: Sequence[Voiceprint], chunks: Sequence[Chunk], weights: FloatArray
) -> FloatArray:
    """Returns the scores, (shortlist,), of one segment's `chunks` with per-chunk `weights`.

    Only the shortlist's codebooks are stacked on each call; `model` holds the cohort's.
    """
    search = CodebookSearch(model, shortlist)
    scores: FloatArray = search.compute_scores(weights[None] @ search.create_extractor()(chunks))[0]
    return scores


def compute_znorm_measure(voiceprints: Sequence[Voiceprint]) -> QualityMeasures:
    """Returns each speaker's z-norm offset, (speakers,). A channel that is unlike the cohort's lowers it."""
    return {"znorm_offset": concatenate_field(voiceprints, "default_znorm_offset")}


class CepstralScorer(Scorer):
    """The `Scorer` of `CepstralModel`. With `shortlist`, the coarse codebooks rank the speakers."""

    def __init__(self, model: CepstralModel, voiceprints: Sequence[Voiceprint], shortlist: bool) -> None:
        self._model, self._voiceprints, self._shortlist = model, voiceprints, shortlist
        self._search = CodebookSearch(model, voiceprints, coarse=shortlist)
        self._acoustics = EnrollmentAcoustics(voiceprints)
        measures = self._acoustics.enrollment_measures | compute_znorm_measure(voiceprints)
        super().__init__(l2_normalize(concatenate_field(voiceprints, "cepstral_mean")), measures)

    def create_extractor(self) -> interface.StatisticsExtractor:
        extractors = acoustics.compute_acoustic_statistics, self._search.create_extractor()
        return lambda chunks: np.concatenate([extract(chunks) for extract in extractors], axis=1)

    def compute_features(self, statistics: FloatArray) -> SegmentFeatures:
        features = acoustics.compute_acoustic_features(statistics[:, :ACOUSTIC_STATISTICS_DIM])
        return features | {"cepstral": self._search.compute_scores(statistics[:, ACOUSTIC_STATISTICS_DIM:])}

    def refine_features(
        self, features: SegmentFeatures, chunks: Sequence[Chunk], weights: FloatArray
    ) -> SegmentFeatures:
        if not self._shortlist:
            return features
        indices = select_top_n(features["cepstral"][0], interface.SHORTLIST_SIZE)
        scores = compute_exact_scores(self._model, [self._voiceprints[index] for index in indices], chunks, weights)
        return features | {"cepstral": merge_exact_scores(features["cepstral"][0], indices, scores)[None]}

    def compute_scores(self, features: SegmentFeatures) -> ScoreBatch:
        scores, measures = features["cepstral"], self._acoustics.compute_test_measures(features)
        return ScoreBatch(scores, measures | {"subsystem_score": np.minimum(scores, MAX_RELIABLE_SCORE)})
