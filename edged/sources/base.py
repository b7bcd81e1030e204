"""The `Source` interface, the base class of sources that capture on a thread, and the sources that need no device."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edged.audio import BLOCK_SIZE, RATE_HZ, FloatArray
from edged.audio.convert import AudioConverter
from edged.audio.pcm import convert_to_float, validate_array
from edged.config.settings import AudioSettings
from edged.errors import EdgedError

POLL_INTERVAL_S = 0.25  # the longest that `read` blocks beyond `max_buffer_s`
STALL_TIMEOUT_S = 1.0  # a source that delivers no audio for this long has stalled
BLOCK_S = BLOCK_SIZE / RATE_HZ
NO_SAMPLES = np.empty(0, np.float32)


@dataclass(frozen=True, slots=True)
class Sound:
    """A chunk of audio from a source, and how it relates to the previous chunk.

    One-dimensional float32 `samples` are not inspected. Other floats and int16 are validated and converted.
    """

    samples: FloatArray  # (samples,), 16 kHz mono
    lost_s: float = 0.0  # duration of the audio that is missing just before `samples`
    discontinuity: bool = False  # whether `samples` do not continue the previous chunk
    stale: bool = False  # whether the audio before the discontinuity is too old to be decided now

    def __post_init__(self) -> None:
        if isinstance(self.samples, np.ndarray) and self.samples.dtype == np.float32 and self.samples.ndim == 1:
            return
        if (samples := validate_array(self.samples)).ndim != 1:
            raise EdgedError(f"Sound takes mono samples of shape (samples,), got {samples.shape}; push takes channels")
        object.__setattr__(self, "samples", convert_to_float(samples))


class Source(ABC):
    """An audio input that one thread reads. It opens no device before the first `set_muted(False)`."""

    state = "ok"  # or "starting", "absent", "stalled", "no_audio" or "off"
    detail = ""  # describes the device, or the error
    is_live = True  # audio arrives in real time, so the reader must never apply backpressure
    is_finite = False  # the stream has an end, and reading can start once the daemon is ready
    is_file = False  # the audio is a recording, which says nothing about the room that the daemon listens to
    max_buffer_s = 0.0  # `read` may buffer up to this many seconds to reduce wake-ups without delaying a decision

    @abstractmethod
    def read(self) -> Sound | None:
        """Returns the audio since the last call, which may be empty, or None at the end of the stream."""

    def interrupt_read(self) -> bool:
        """From another thread: makes `read` return its buffered audio now. Returns False if the source buffers none."""
        return False

    def set_muted(self, muted: bool) -> None:  # noqa: B027
        """Releases the device, if any, while `muted`. The reader must discard audio that still arrives."""

    def reopen(self) -> None:  # noqa: B027
        """Closes the device, if any, and opens it again."""

    def close(self) -> None:  # noqa: B027
        """Releases the source, which must not be read again."""


class ThreadedSource(Source):
    """A source whose device belongs to a thread that reopens it after errors, and keeps it closed while muted.

    Device calls can hang, so `read` only waits on `_audio_ready` and drains a buffer, and `close` waits at most
    `join_timeout_s` for the thread. `_interrupted` tells the thread to close the device and start over. The thread
    starts in `__init__`, which a subclass must therefore call last.
    """

    def __init__(self, thread_name: str, join_timeout_s: float) -> None:
        self.state, self._muted, self._closed, self._join_timeout_s = "starting", True, False, join_timeout_s
        self._audio_ready, self._interrupted = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run_capture_loop, name=thread_name, daemon=True)
        self._thread.start()

    def interrupt_read(self) -> bool:
        self._audio_ready.set()
        return True

    def set_muted(self, muted: bool) -> None:
        if muted != self._muted:
            self._muted = muted
            self._reset_delivery()
            self._interrupt_capture()

    def close(self) -> None:
        self._closed = True
        self._interrupt_capture()
        self._thread.join(self._join_timeout_s)

    def _interrupt_capture(self) -> None:
        self._interrupted.set()

    def _run_capture_loop(self) -> None:
        while not self._closed:
            self._interrupted.clear()
            self._interrupted.wait(self._capture_unless_muted())

    @abstractmethod
    def _capture_unless_muted(self) -> float | None:
        """Captures until an error or `_interrupted`. Returns the seconds until the next call; None is no timeout."""

    @abstractmethod
    def _reset_delivery(self) -> None:
        """Called on mute and unmute, so that the muted interval does not count as lost audio."""


class FileSource(Source):
    """Delivers `chunks` of 16 kHz mono as fast as they are read. `detail` names the file."""

    is_live, is_finite, is_file = False, True, True

    def __init__(self, chunks: Iterator[FloatArray], detail: str) -> None:
        self._sounds, self.detail = map(Sound, chunks), detail

    def read(self) -> Sound | None:
        return next(self._sounds, None)


class RealtimeSource(Source):
    """Delivers the audio of `source` no faster than real time."""

    is_finite = True

    def __init__(self, source: Source) -> None:
        self._source, self.detail, self._buffered, self._due_time = source, source.detail, NO_SAMPLES, 0.0
        self.is_file = source.is_file

    def read(self) -> Sound | None:
        if not len(self._buffered):
            sound, self.state = self._source.read(), self._source.state
            if sound is None or not len(sound.samples):
                return sound
            self._buffered = sound.samples
        size, now = max(BLOCK_SIZE, round(min(self.max_buffer_s, 2 * POLL_INTERVAL_S) * RATE_HZ)), time.monotonic()
        samples, self._buffered = self._buffered[:size], self._buffered[size:]
        self._due_time = (self._due_time if self._due_time > now - POLL_INTERVAL_S else now) + len(samples) / RATE_HZ
        time.sleep(max(0, self._due_time - now))
        return Sound(samples)


class NullSource(Source):
    """The source of a node without a microphone. It delivers only empty chunks."""

    def __init__(self) -> None:
        self.state, self.detail, self._closed = "off", "no microphone", threading.Event()

    def read(self) -> Sound:
        self._closed.wait(STALL_TIMEOUT_S)
        return Sound(NO_SAMPLES)

    def close(self) -> None:
        self._closed.set()


def create_converter(settings: AudioSettings, rate_hz: int, channels: int) -> AudioConverter:
    """Returns the converter for a live input with `channels` at `rate_hz`, which selects `settings.channel`.

    With more than two channels the default is channel 0, since a microphone array's loudest may be its own playback.
    """
    return AudioConverter(rate_hz, channels, 0 if settings.channel is None and channels > 2 else settings.channel)
