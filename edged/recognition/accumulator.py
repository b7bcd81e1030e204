"""Online scoring of speech against the whole gallery, and its segmentation into utterances."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from edged.audio import RATE_HZ
from edged.config.settings import SpeechSettings
from edged.diarization.diarizer import find_turns
from edged.features.frontend import OUTPUT_FRAME_SIZE, Chunk
from edged.features.levels import count_speech_seconds, measure_level_and_snr_db
from edged.recognition.sequential_test import SequentialTest
from edged.scoring.decisions import Identification, identify_speaker
from edged.scoring.evidence import Evidence
from edged.scoring.gallery import Gallery
from edged.scoring.segments import SegmentBuffer
from edged.scoring.speaker_changes import diarize_buffer, merge_if_same_speaker
from edged.vad.detector import Pause

FIRST_CHECK_S = 1.0  # seconds of speech before the first check for a speaker change
RECENT_CHUNKS = 3  # the interval between checks, and what is carried over when an utterance is too long
MAX_CONTINUATION_GAP_S = 1.0  # after a longer pause, an utterance is independent of the previous one


@dataclass(frozen=True, slots=True)
class Utterance:
    """An early or `final` decision on one utterance. Times are seconds since the stream began."""

    number: int
    final: bool
    identification: Identification
    evidence: Evidence
    start_s: float
    end_s: float
    level_dbfs: float
    snr_db: float
    chunks: Sequence[Chunk]


def _get_speech_start_s(chunk: Chunk) -> float:
    return (chunk.start + OUTPUT_FRAME_SIZE * int(chunk.speech_mask.argmax())) / RATE_HZ


def _get_speech_end_s(chunk: Chunk) -> float:
    return (chunk.start + len(chunk.samples) - OUTPUT_FRAME_SIZE * int(chunk.speech_mask[::-1].argmax())) / RATE_HZ


class ScoreAccumulator:
    """Turns VAD events into decisions: for each utterance, at most one early decision and exactly one final one.

    An utterance ends at a pause, at a speaker change, or after `settings.max_utterance_s`.
    """

    def __init__(self, gallery: Gallery, settings: SpeechSettings) -> None:
        self.gallery = gallery
        self.utterance_number = 1  # of the current utterance, or of the next if there is none
        self._max_sample_count = settings.max_utterance_s * RATE_HZ
        self._buffer = SegmentBuffer(gallery)
        self._noise_chunks: list[Chunk] = []  # the latest non-speech chunk, used only for the noise level
        self._next_check_length = RECENT_CHUNKS  # the buffer length at which the next check is due
        self._early_test = SequentialTest()
        self._previous: tuple[float, Evidence] | None = None  # the previous utterance's end_s and evidence

    def push(self, event: Chunk | Pause) -> Iterator[Utterance]:
        """Processes one VAD event and yields the decisions that it causes."""
        chunks = self._buffer.chunks
        if isinstance(event, Pause):
            if chunks:
                yield from self._finalize_completed_turns(is_last_check=True)
                yield self._finalize_utterance(len(chunks))
            self._buffer = SegmentBuffer(self.gallery)
        elif not event.speech_frame_count:
            self._noise_chunks = [event]
        else:
            self._buffer.add_chunk(event)
            is_too_long = event.start + len(event.samples) - chunks[0].start > self._max_sample_count
            is_due = len(chunks) >= self._next_check_length and count_speech_seconds(chunks) >= FIRST_CHECK_S
            if is_due or is_too_long:
                self._next_check_length = len(chunks) + RECENT_CHUNKS
                if utterances := self._finalize_completed_turns(is_last_check=is_too_long):
                    yield from utterances
                elif is_too_long:
                    yield self._finalize_utterance(max(1, len(chunks) - RECENT_CHUNKS))
            if evidence := self._early_test.test_buffer(self._buffer):
                yield self._create_utterance(evidence, chunks[:], final=False)

    @property
    def pending_chunks(self) -> Sequence[Chunk]:
        """The speech chunks of the current utterance."""
        return self._buffer.chunks

    def replace_gallery(self, gallery: Gallery) -> None:
        """Switches to `gallery`. The current utterance is rescored against it, so no speech is lost."""
        self.gallery, self._buffer = gallery, SegmentBuffer(gallery, self._buffer.chunks)
        self._previous = None

    def reset(self) -> None:
        """Discards the current utterance without a decision, and the previous utterance's evidence."""
        self._drop_chunks(len(self._buffer.chunks))
        self._buffer, self._previous = SegmentBuffer(self.gallery), None

    def get_partial_evidence(self) -> Evidence | None:
        """Returns first-pass evidence for the current utterance, for display, or None if there is no utterance."""
        return self._buffer.score_first_pass(self._buffer.indices)[0] if self._buffer.chunks else None

    def _finalize_completed_turns(self, is_last_check: bool) -> list[Utterance]:
        """Diarizes the buffer, and returns the final decision on each turn but the last, which may go on."""
        turns = find_turns(diarize_buffer(self._buffer, is_last_check))
        return [self._finalize_utterance(turn.stop - turn.start) for turn in turns[:-1]]

    def _finalize_utterance(self, chunk_count: int) -> Utterance:
        """Returns the final decision on the first `chunk_count` chunks, and removes them from the buffer."""
        chunks, previous = self._buffer.chunks[:chunk_count], self._previous
        evidence = self._buffer.score_turn(range(chunk_count))
        if previous and _get_speech_start_s(chunks[0]) - previous[0] <= MAX_CONTINUATION_GAP_S:
            evidence = merge_if_same_speaker(evidence, previous[1])
        utterance = self._create_utterance(evidence, chunks, final=True)
        self._previous = utterance.end_s, evidence
        self._drop_chunks(chunk_count)
        return utterance

    def _drop_chunks(self, count: int) -> None:
        self._buffer.drop_chunks(count)
        self.utterance_number += count > 0
        self._noise_chunks = []
        self._next_check_length, self._early_test = RECENT_CHUNKS, SequentialTest()

    def _create_utterance(self, evidence: Evidence, chunks: list[Chunk], final: bool) -> Utterance:
        level_and_snr_db = measure_level_and_snr_db(chunks + self._noise_chunks)
        identification = identify_speaker(evidence, early=not final)
        span_s = _get_speech_start_s(chunks[0]), _get_speech_end_s(chunks[-1])
        return Utterance(self.utterance_number, final, identification, evidence, *span_s, *level_and_snr_db, chunks)
