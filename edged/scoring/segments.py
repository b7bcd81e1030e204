"""Scoring of speech segments: any part of a buffer of chunks, or a whole clip."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.backend.interface import SegmentFeatures, StatisticsExtractor
from edged.config.settings import SpeechSettings
from edged.diarization.similarity import compute_window_statistics, discount_weak_speech, embed_segments
from edged.features.frontend import OUTPUT_FRAME_S, OUTPUT_FRAME_SIZE, Chunk
from edged.features.levels import count_speech_seconds, is_narrowband
from edged.features.linalg import l2_normalize
from edged.models.hybrid import create_encoder_extractor
from edged.scoring.evidence import Evidence, compute_evidence, merge_evidence
from edged.scoring.gallery import Gallery
from edged.vad.detector import ChunkAnalyzer, find_speech
from edged.weights import arrays

FULL_WEIGHT_POWER_RATIO = 0.15  # a chunk with this fraction of the segment's peak power has weight 1
MIN_CHUNK_WEIGHT = 0.05
MIN_EMBEDDED_WEIGHT = 0.3  # the pretrained encoder skips leading and trailing chunks of lower weight
MIN_EMBEDDED_S = 0.3  # it also skips the remainder of a partly embedded segment if that has less speech
# The mean of the embeddings of a segment's parts scores lower than the embedding of the whole. So the whole is embedded
# again if it has less speech than this, or if the mean misses the threshold by less than these log odds.
MIN_AVERAGED_S, NEAR_MISS_LOG_ODDS = 2.0, 2.0
MAX_SEGMENT_CHUNKS = 25  # 10 s. A longer clip is scored in segments and merged, which bounds memory use.
FALLBACK_SAMPLE_COUNT = 3 * RATE_HZ  # how much of a clip without speech is scored

Segment = Sequence[int]


def _compute_level_weights(peak_energies: list[float]) -> list[float]:
    """Down-weights quiet chunks, such as a television behind a command.

    The reference is the second-highest peak, because the highest may be an impact noise.
    """
    full_weight_energy = FULL_WEIGHT_POWER_RATIO * sorted(peak_energies)[-2:][0] + 1e-30
    return [min(1.0, max(MIN_CHUNK_WEIGHT, energy / full_weight_energy)) for energy in peak_energies]


def _trim_quiet_chunks(segment: Segment, weights: FloatArray) -> list[int]:
    """Returns `segment` without its leading and trailing chunks whose `weights` are below `MIN_EMBEDDED_WEIGHT`."""
    loud = [index for index in segment if weights[index] >= MIN_EMBEDDED_WEIGHT]
    return [index for index in segment if loud and loud[0] <= index <= loud[-1]]


@dataclass(frozen=True, slots=True, eq=False)
class _EmbeddedRun:
    """The pretrained encoder's `embedding` of `chunk_count` chunks."""

    embedding: FloatArray
    chunk_count: int


class SegmentBuffer:
    """Undecided speech chunks, with cached encoder outputs. A segment is any ascending sequence of their indices."""

    def __init__(self, gallery: Gallery, chunks: Iterable[Chunk] = ()) -> None:
        self.gallery = gallery
        self.chunks: list[Chunk] = []
        self._extract_statistics = gallery.scorer.create_extractor()
        self._extract_encoder_statistics: StatisticsExtractor | None = None  # for a model without the encoder
        self._peak_energies: list[float] = []  # per chunk, the energy of its loudest speech frame
        self._statistics: list[FloatArray] = []  # for a prefix of `chunks`; extended in one batch when scoring
        self._window_statistics: list[FloatArray] = []  # the diarizer's, likewise
        self._runs: list[_EmbeddedRun | None] = []  # per chunk, the latest run that included it
        self._evidence_cache: dict[tuple[int, ...], Evidence] = {}  # first-pass results, by segment
        for chunk in chunks:
            self.add_chunk(chunk)

    @property
    def indices(self) -> range:
        """The segment of all the chunks."""
        return range(len(self.chunks))

    def add_chunk(self, chunk: Chunk) -> None:
        """Appends `chunk`. No encoder runs until a score is requested."""
        self.chunks.append(chunk)
        frames = chunk.samples.reshape(-1, OUTPUT_FRAME_SIZE)
        self._peak_energies.append(float((np.vecdot(frames, frames) * chunk.speech_mask).max()))
        self._runs.append(None)
        self._evidence_cache = {}

    def drop_chunks(self, count: int) -> None:
        """Removes the first `count` chunks."""
        del self.chunks[:count], self._peak_energies[:count], self._runs[:count]
        del self._statistics[:count], self._window_statistics[:count]
        self._evidence_cache = {}

    def get_window_statistics(self) -> FloatArray:
        """Returns the diarizer's statistics, with one row per chunk."""
        if chunks := self.chunks[(start := len(self._window_statistics)) :]:
            encoder_statistics = self.gallery.scorer.get_encoder_statistics(self._get_statistics()[start:])
            if encoder_statistics is None:
                extract = self._extract_encoder_statistics or create_encoder_extractor(arrays.load_encoder_weights())
                self._extract_encoder_statistics, encoder_statistics = extract, extract(chunks)
            self._window_statistics += list(discount_weak_speech(compute_window_statistics(chunks, encoder_statistics)))
        return np.array(self._window_statistics)

    def score_first_pass(self, *segments: Segment) -> list[Evidence]:
        """Returns first-pass evidence for each of `segments`. It is cheap enough to call after every chunk.

        A batch costs little more than one segment, so the whole buffer is always scored and cached too.
        """
        gallery, cache = self.gallery, self._evidence_cache
        keys = [tuple(segment) for segment in (*segments, self.indices)]
        if new_keys := [key for key in dict.fromkeys(keys) if key not in cache]:
            weights = self._compute_weights(new_keys)
            features = gallery.scorer.compute_features(weights @ self._get_statistics())
            speech_s = [count_speech_seconds(self._select_chunks(key)) for key in new_keys]
            weight_s = weights @ compute_speech_durations(self.chunks)
            evidence = compute_evidence(gallery, gallery.first_pass_thresholds, features, speech_s, weight_s)
            cache.update(zip(new_keys, evidence, strict=True))
        return [cache[key] for key in keys[:-1]]

    def score_final(self, segment: Segment) -> Evidence:
        """Returns exact evidence for a decision on `segment`. It runs the pretrained encoder, if any."""
        scorer, (first_pass,) = self.gallery.scorer, self.score_first_pass(segment)
        (weights,) = self._compute_weights([segment])
        features = scorer.refine_features(first_pass.features, self._select_chunks(segment), weights[list(segment)])
        if not scorer.has_pretrained_encoder:
            return first_pass if features is first_pass.features else self._rescore(first_pass, features)
        may_average = first_pass.speech_s >= MIN_AVERAGED_S
        embedding = self._embed_pretrained(segment, weights, may_average)
        evidence = self._rescore(first_pass, features | {"pretrained": embedding})
        if may_average and -NEAR_MISS_LOG_ODDS < evidence.excess_log_odds < 0:
            embedding = self._embed_pretrained(segment, weights, may_average=False)
            evidence = self._rescore(first_pass, features | {"pretrained": embedding})
        return evidence

    def score_turn(self, segment: Segment) -> Evidence:
        """Returns `score_final`'s evidence, with what is needed to compare `segment` with the speech around it."""
        evidence = self.score_final(segment)
        if not self.gallery.names:
            return evidence
        statistics = self.get_window_statistics()[list(segment)].sum(axis=0, keepdims=True)
        return replace(evidence, diarization_embedding=embed_segments(statistics)[0])

    def _rescore(self, first_pass: Evidence, features: SegmentFeatures) -> Evidence:
        weight_s = np.array([first_pass.weight_s], np.float32)
        return compute_evidence(self.gallery, self.gallery.thresholds, features, [first_pass.speech_s], weight_s)[0]

    def _select_chunks(self, segment: Segment) -> list[Chunk]:
        return [self.chunks[index] for index in segment]

    def _get_statistics(self) -> FloatArray:
        if chunks := self.chunks[len(self._statistics) :]:
            self._statistics += list(self._extract_statistics(chunks))
        return np.array(self._statistics)

    def _compute_weights(self, segments: Sequence[Segment]) -> FloatArray:
        """Returns the pooling weights, shape (segments, chunks). A chunk outside a segment has weight 0."""
        weights, scorer = np.zeros((len(segments), len(self.chunks)), np.float32), self.gallery.scorer
        for row, segment in zip(weights, segments, strict=True):
            peak_energies = [self._peak_energies[index] for index in segment]
            row[list(segment)] = _compute_level_weights(peak_energies) if scorer.weights_by_level else 1
        return weights

    def _embed_pretrained(self, segment: Segment, weights: FloatArray, may_average: bool) -> FloatArray:
        """Returns the pretrained encoder's embedding of `segment`, (1, dim).

        An earlier run within it is reused if it covers all of it, or with `may_average`.
        """
        counts = Counter(self._runs[index] for index in segment)
        reused = [index for index in segment if (run := self._runs[index]) and counts[run] == run.chunk_count]
        new = _trim_quiet_chunks([index for index in segment if index not in reused], weights)
        if not reused or (not may_average and (new or len({self._runs[index] for index in reused}) > 1)):
            reused, new = [], _trim_quiet_chunks(segment, weights) or list(segment)
        elif count_speech_seconds(self._select_chunks(new)) < MIN_EMBEDDED_S:
            new = []
        if new:
            new_run = _EmbeddedRun(self.gallery.scorer.extract_embedding(self._select_chunks(new)), len(new))
            self._runs = [new_run if index in new else run for index, run in enumerate(self._runs)]
        weights_s = weights * compute_speech_durations(self.chunks) + np.float32(1e-6)
        weighted = [weights_s[index] * run.embedding for index in reused + new if (run := self._runs[index])]
        return l2_normalize(np.sum(weighted, axis=0, keepdims=True))


def compute_speech_durations(chunks: Sequence[Chunk]) -> FloatArray:
    """Returns the seconds of speech in each chunk, shape (chunks,)."""
    return np.array([OUTPUT_FRAME_S * chunk.speech_frame_count for chunk in chunks], np.float32)


def extract_clip_chunks(blocks: Iterable[FloatArray], settings: SpeechSettings) -> Iterator[Chunk]:
    """Yields the speech chunks of a clip, which is given as `blocks` of 16 kHz mono samples.

    If the VAD finds no speech, yields the first 3 s with `speech_frame_count` 0, so that the clip still gets scores.
    """
    prefix = np.empty(0, np.float32)

    def read_blocks() -> Iterator[FloatArray]:
        nonlocal prefix
        for samples in blocks:
            if len(prefix) < FALLBACK_SAMPLE_COUNT:
                prefix = np.concatenate([prefix, samples[: FALLBACK_SAMPLE_COUNT - len(prefix)]])
            yield samples

    chunk = None
    for chunk in find_speech(read_blocks(), settings):
        yield chunk
    if chunk is None:
        padding = 2 * OUTPUT_FRAME_SIZE - len(prefix) % OUTPUT_FRAME_SIZE
        chunk, _ = ChunkAnalyzer().push(np.pad(prefix, (0, padding)), 0)
        yield replace(chunk, speech_mask=np.ones_like(chunk.speech_mask), speech_frame_count=0)


def generate_batch_buffers(chunks: Iterable[Chunk], gallery: Gallery) -> Iterator[SegmentBuffer]:
    """Yields one buffer repeatedly, with the next `MAX_SEGMENT_CHUNKS` of `chunks`. It keeps the encoder's state."""
    buffer = SegmentBuffer(gallery)
    for batch in batched(chunks, MAX_SEGMENT_CHUNKS, strict=False):
        for chunk in batch:
            buffer.add_chunk(chunk)
        yield buffer
        buffer.drop_chunks(len(batch))


def score_clip(chunks: Iterable[Chunk], gallery: Gallery) -> Evidence:
    """Returns final evidence for `chunks` (at least one) as one segment, holding `MAX_SEGMENT_CHUNKS` at a time."""
    merged = None
    for buffer in generate_batch_buffers(chunks, gallery):
        evidence = replace(buffer.score_final(buffer.indices), is_narrowband=is_narrowband(buffer.chunks))
        merged = merge_evidence([merged, evidence]) if merged else evidence
    assert merged is not None, "chunks must not be empty"
    return merged
