"""The streaming voice activity detector (VAD), with endpointing. Frames are output frames of 50 ms, unless stated."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache

import numpy as np
from numpy.typing import NDArray

from edged.audio import BLOCK_SIZE, RATE_HZ, FloatArray
from edged.config.settings import SpeechSettings
from edged.encoders.builtin import VadNetwork
from edged.features.frontend import OUTPUT_FRAME_SIZE, PITCH_BIN_COUNT, Chunk, FeatureExtractor
from edged.features.spectrum import PowerSpectrogram
from edged.vad.energy_gate import EnergyGate
from edged.weights import arrays

CHUNK_BLOCKS = 4  # a stage's cost is dominated by its number of numpy calls, so blocks are batched
GATE_BATCH_SIZE = 8 * BLOCK_SIZE
ONSET_LOG_ODDS, OFFSET_LOG_ODDS = 1.0, -0.5  # hysteresis: speech starts above the first and ends below the second
CONFIDENT_LOG_ODDS = 3.0  # a frame with higher log odds of speech is "confident"
MIN_UTTERANCE_FRAMES = 5  # confident frames
MIN_WORD_FRAMES = 2  # confident frames; a click or a musical note has fewer
MIN_PITCH_SALIENCE, MIN_VOICED_FEATURE_FRAMES = 0.2, 3  # a word reaches both, and a cough does not
LEAD_IN_FRAMES = 2
MAX_DELAY = BLOCK_SIZE  # samples of buffering delay; the shortest utterance is still reported within 0.5 s of its end
MAX_TENTATIVE_CHUNKS = 4  # chunks from before an utterance was confirmed that are kept as its beginning


class Pause:
    """The endpoint of an utterance."""


@dataclass(frozen=True, slots=True)
class Fragment:
    """A word that is too short to be an utterance."""

    chunks: list[Chunk]


VadEvent = Chunk | Pause | Fragment


class VadState(Enum):
    """The state of a `VoiceActivityDetector`."""

    IDLE = auto()  # only the energy gate runs
    ACTIVE = auto()  # the network runs and has found no speech; a whole chunk with the gate closed returns to IDLE
    TENTATIVE = auto()  # there is speech, but fewer than MIN_UTTERANCE_FRAMES confident frames
    SPEAKING = auto()  # an utterance is in progress


@cache
def _load_vad_weights() -> arrays.NamedArrays:
    return arrays.load_arrays(arrays.WEIGHTS_DIRECTORY / "speech.npz")


class ChunkAnalyzer:
    """The stages behind the energy gate: STFT, front end and VAD network. `weights` overrides the bundled network's."""

    def __init__(self, weights: arrays.NamedArrays | None = None) -> None:
        self._spectrogram, self._frontend = PowerSpectrogram(), FeatureExtractor()
        self._network = VadNetwork(weights or _load_vad_weights())
        self._is_speech = False  # of the last frame, before padding

    def push(self, samples: FloatArray, start: int) -> tuple[Chunk, FloatArray]:
        """Takes whole frames of `samples` at offset `start`; returns their chunk and each frame's speech log odds."""
        samples = samples - np.float32(samples.sum() / len(samples))  # a DC offset would leak into the lowest bands
        power = self._spectrogram.push(samples)
        features = self._frontend.push(samples, power)
        log_odds = self._network.push(features)
        speech_mask = self._binarize_log_odds(log_odds)
        return Chunk(start, samples, power, features, speech_mask, int(np.count_nonzero(speech_mask))), log_odds

    def _binarize_log_odds(self, log_odds: FloatArray) -> NDArray[np.bool_]:
        """Returns the speech mask. Each run is padded by a frame at both ends, for weak consonants and closures."""
        is_speech = [self._is_speech]
        for value in log_odds.tolist():
            is_speech.append(value > (OFFSET_LOG_ODDS if is_speech[-1] else ONSET_LOG_ODDS))
        self._is_speech, padded = is_speech[-1], np.array([*is_speech, False])
        speech_mask: NDArray[np.bool_] = padded[:-2] | padded[1:-1] | padded[2:]
        return speech_mask


def _label_as_speech(chunk: Chunk, frames: slice) -> Chunk:
    speech_mask = chunk.speech_mask.copy()
    speech_mask[frames] = True
    return replace(chunk, speech_mask=speech_mask, speech_frame_count=int(np.count_nonzero(speech_mask)))


def _is_voiced(chunks: list[Chunk]) -> bool:
    saliences = [chunk.features[chunk.speech_mask.repeat(2), -PITCH_BIN_COUNT:].max(axis=1) for chunk in chunks]
    return bool(np.sort(np.concatenate(saliences))[-MIN_VOICED_FEATURE_FRAMES:].mean() >= MIN_PITCH_SALIENCE)


def _add_lead_in(previous: Chunk | None, chunk: Chunk, onset_index: int) -> list[Chunk]:
    """Labels the `LEAD_IN_FRAMES` before `onset_index` in `chunk` as speech, since the causal network is late."""
    start = onset_index - LEAD_IN_FRAMES
    lead_in = [_label_as_speech(previous, slice(start, None))] if previous and start < 0 else []
    return [*lead_in, _label_as_speech(chunk, slice(max(start, 0), start + LEAD_IN_FRAMES))]


class VoiceActivityDetector:
    """Converts samples to events: the chunks of each utterance and then a `Pause`, or a `Fragment` for a short word.

    It processes a fixed grid of blocks, so its output does not depend on how the input is split. `start` is the stream
    offset of the first sample, and `weights` overrides the bundled network's.
    """

    def __init__(self, settings: SpeechSettings, start: int = 0, weights: arrays.NamedArrays | None = None) -> None:
        self.state = VadState.IDLE
        self._pause_samples = round(settings.pause_s * RATE_HZ)
        self._weights = weights
        self._gate = EnergyGate(settings.gate_db)
        self._block_end = start  # stream offset of the end of the last whole block
        self._remainder = np.empty(0, np.float32)
        self._pending: list[FloatArray] = []  # unanalyzed blocks; in IDLE, the last block, which may hold an onset
        self._gate_open = False  # whether the gate passed any pending block
        self._analyzer: ChunkAnalyzer  # recreated on leaving IDLE
        self._chunks: list[Chunk] = []  # in ACTIVE, the last chunk; in TENTATIVE, the segment so far
        self._confident_count = 0  # confident frames in the current segment
        self._speech_end = 0  # stream offset of the end of the last speech frame, before padding

    @property
    def position(self) -> int:
        """The stream offset of the next input sample."""
        return self._block_end + len(self._remainder)

    @property
    def max_buffer_samples(self) -> int:
        """The number of further samples needed before an utterance can end, or its next chunk can be complete."""
        if self.state in (VadState.IDLE, VadState.ACTIVE):
            block_count = (MIN_UTTERANCE_FRAMES * OUTPUT_FRAME_SIZE + self._pause_samples + MAX_DELAY) // BLOCK_SIZE
            block_count -= len(self._pending) * (self.state is VadState.ACTIVE)  # they may contain an onset
        else:
            blocks_to_pause = -(-(self._speech_end + self._pause_samples - self._block_end) // BLOCK_SIZE)
            block_count = min(blocks_to_pause, CHUNK_BLOCKS - len(self._pending))
        return max(0, BLOCK_SIZE * block_count - len(self._remainder))

    def push(self, samples: FloatArray) -> Iterator[VadEvent]:
        """Yields the events that the next 16 kHz `samples` complete. The caller must exhaust the iterator."""
        if len(self._remainder):
            samples = np.concatenate([self._remainder, samples])
        end = len(samples) - len(samples) % BLOCK_SIZE
        self._remainder = samples[:0]
        energies: list[list[float]] = []  # precomputed for the upcoming blocks
        for start in range(0, end, BLOCK_SIZE):
            if self.state is not VadState.SPEAKING:
                energies = energies or self._gate.compute_energies(samples[start : min(end, start + GATE_BATCH_SIZE)])
                self._gate_open = self._gate.push(energies[0]) or self._gate_open
            del energies[:1]
            if self._enqueue_block(samples[start : start + BLOCK_SIZE]):
                yield from self._analyze_pending()
        self._remainder = samples[end:]

    def finish(self) -> Iterator[VadEvent]:
        """Ends the stream and any utterance, and yields the remaining events. The detector cannot be reused."""
        if self.state is not VadState.IDLE:
            if len(self._remainder) >= OUTPUT_FRAME_SIZE:
                self._pending.append(self._remainder[:OUTPUT_FRAME_SIZE])
                self._block_end += OUTPUT_FRAME_SIZE
                self._remainder = self._remainder[OUTPUT_FRAME_SIZE:]
            if self._pending:
                yield from self._analyze_pending()
        yield from self._end_segment()

    def _enqueue_block(self, block: FloatArray) -> bool:
        """Queues `block`, and returns whether the pending blocks must be analyzed now."""
        self._block_end += BLOCK_SIZE
        if self.state is VadState.ACTIVE and not self._gate_open and len(self._pending) == CHUNK_BLOCKS - 1:
            self.state, self._chunks = VadState.IDLE, []
        if self.state is VadState.IDLE:
            if not self._gate_open:
                self._pending = [block]
                return False
            self.state, self._analyzer = VadState.ACTIVE, ChunkAnalyzer(self._weights)
        self._pending.append(block)
        return len(self._pending) >= CHUNK_BLOCKS or self._is_endpoint()

    def _is_endpoint(self) -> bool:
        in_segment = self.state in (VadState.TENTATIVE, VadState.SPEAKING)
        return in_segment and self._block_end - self._speech_end >= self._pause_samples

    def _analyze_pending(self) -> Iterator[VadEvent]:
        samples = np.concatenate(self._pending)
        self._pending, self._gate_open = [], False
        chunk, log_odds = self._analyzer.push(samples, self._block_end - len(samples))
        speech_indices = np.flatnonzero(chunk.speech_mask & (log_odds > OFFSET_LOG_ODDS))  # omits trailing padding
        if self.state is VadState.ACTIVE:
            if not len(speech_indices):
                self._chunks = [chunk]
                return
            previous = self._chunks[-1] if self._chunks else None
            *self._chunks, chunk = _add_lead_in(previous, chunk, int((log_odds > ONSET_LOG_ODDS).argmax()))
            self.state, self._confident_count = VadState.TENTATIVE, 0
        if len(speech_indices):
            self._speech_end = chunk.start + OUTPUT_FRAME_SIZE * (int(speech_indices[-1]) + 1)
        self._chunks = [*self._chunks[-MAX_TENTATIVE_CHUNKS:], chunk]
        if self.state is VadState.TENTATIVE:
            self._confident_count += int(np.count_nonzero(log_odds > CONFIDENT_LOG_ODDS))
            if self._confident_count >= MIN_UTTERANCE_FRAMES:
                self.state = VadState.SPEAKING
        if self.state is VadState.SPEAKING:
            yield from self._chunks
            self._chunks = []
        if self._is_endpoint():
            yield from self._end_segment()

    def _end_segment(self) -> Iterator[VadEvent]:
        state, speech = self.state, [chunk for chunk in self._chunks if chunk.speech_frame_count]
        self._chunks = [chunk for chunk in self._chunks[-1:] if not chunk.speech_frame_count]
        if state is not VadState.IDLE:
            self.state = VadState.ACTIVE
        if state is VadState.SPEAKING:
            yield Pause()
        elif state is VadState.TENTATIVE and speech and self._confident_count >= MIN_WORD_FRAMES and _is_voiced(speech):
            yield Fragment(speech)


def generate_vad_events(
    stream: Iterable[FloatArray], settings: SpeechSettings, weights: arrays.NamedArrays | None = None
) -> Iterator[VadEvent]:
    """Yields every event of a new `VoiceActivityDetector` on a whole `stream` of 16 kHz arrays."""
    detector = VoiceActivityDetector(settings, weights=weights)
    for samples in stream:
        yield from detector.push(samples)
    yield from detector.finish()


def find_speech(
    stream: Iterable[FloatArray], settings: SpeechSettings | None = None, weights: arrays.NamedArrays | None = None
) -> Iterator[Chunk]:
    """Runs the VAD over a `stream` of 16 kHz arrays, and yields the utterances' chunks that contain speech."""
    events = generate_vad_events(stream, settings or SpeechSettings(), weights)
    return (event for event in events if isinstance(event, Chunk) and event.speech_frame_count)


def find_speech_with_fragments(stream: Iterable[FloatArray], settings: SpeechSettings) -> Iterator[Chunk]:
    """Like `find_speech`, but also yields the words that are too short to be utterances."""
    for event in generate_vad_events(stream, settings):
        if isinstance(event, Fragment):
            yield from event.chunks
        elif isinstance(event, Chunk) and event.speech_frame_count:
            yield event
