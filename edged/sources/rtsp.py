"""Audio from an RTSP camera, with reconnection when the camera is unreachable, stalled or sends no audio."""

import errno
import threading
import time
from dataclasses import replace

import av
import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.convert import AudioConverter
from edged.audio.pcm import validate_samples
from edged.config.addresses import CameraUrl
from edged.config.settings import AudioSettings
from edged.errors import EdgedError
from edged.sources.base import BLOCK_S, NO_SAMPLES, STALL_TIMEOUT_S, Sound, ThreadedSource, create_converter
from edged.sources.batch_scheduler import BatchScheduler
from edged.sources.rtsp_tls import build_tls_options, diagnose_tls_failure

TIMEOUTS_S = 5.0, 2.6  # to open the stream, and to read a packet, which starts up to a batch after the previous one
RETRY_DELAYS_S = (1, 1, 2, 3, 5)
LOGIN_RETRY_DELAY_S = 60.0  # cameras lock an account after a few consecutive wrong passwords
MAX_BACKLOG_S = 5
MAX_LATENESS_S = 1.8  # a batch that is this late is stale
MAX_JITTER_S = 0.25  # a smaller jump in the timestamps comes from the camera's clock, and is not lost audio
NO_RESPONSE_ERRORS = av.error.ExitError, av.error.InvalidDataError
FFMPEG_OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "audio",
    "protocol_whitelist": "rtsp,rtsps,rtp,tcp,tls",
    "probesize": "4096",  # the SDP already gives the audio format
    "analyzeduration": "100000",
}


class _NoAudioError(EdgedError):
    """The camera responds, but has no audio track that can be decoded."""


def _describe_error(error: Exception) -> str:
    """Returns the cause for the user. It never includes PyAV's message, which contains the URL and its password."""
    if isinstance(error, av.error.HTTPUnauthorizedError | av.error.HTTPForbiddenError):
        return "it refuses the user name or password"
    if isinstance(error, av.error.HTTPNotFoundError):
        return "it has no stream at that path"
    if isinstance(error, av.FFmpegError | OSError):
        return "it does not answer, or not in RTSP" if isinstance(error, NO_RESPONSE_ERRORS) else str(error.strerror)
    return str(error) if isinstance(error, EdgedError) else "its audio cannot be decoded"


class RtspSource(ThreadedSource):
    """Decodes the audio of the camera at `url` on the capture thread. `settings` gives the channel and TLS options."""

    def __init__(self, url: CameraUrl, settings: AudioSettings) -> None:
        self._url, self._settings, self.detail = url, settings, url.redacted
        self._buffered, self._lock, self._failure_count = Sound(NO_SAMPLES), threading.Lock(), 0
        self._delivery_time: float | None = None  # when audio was last buffered; None at the start and after a mute
        self._was_active = False  # whether audio was arriving at the previous `read`
        self._converter: AudioConverter | None = None
        self._scheduler = BatchScheduler()
        super().__init__("camera", join_timeout_s=0.1)

    def read(self) -> Sound:
        if not self._audio_ready.is_set():
            self._scheduler.request_batch(self.max_buffer_s)
            self._audio_ready.wait(self._scheduler.batch_s + STALL_TIMEOUT_S)
        self._audio_ready.clear()
        with self._lock:
            sound, self._buffered = self._buffered, Sound(NO_SAMPLES)
            late_s = time.monotonic() - (self._delivery_time or 0) - self._scheduler.batch_s
            is_active = len(sound.samples) > 0 or (self.state == "ok" and late_s < STALL_TIMEOUT_S)
        stalled, self._was_active = self._was_active and not is_active, is_active
        return Sound(NO_SAMPLES, discontinuity=True) if stalled else sound  # a stall ends the current utterance

    def interrupt_read(self) -> bool:
        return self._scheduler.interrupt_sleep() or super().interrupt_read()  # a woken thread first decodes its backlog

    def close(self) -> None:
        super().close()
        self._converter = None  # the thread may be blocked, and soxr warns about a resampler that outlives Python

    def _interrupt_capture(self) -> None:
        super()._interrupt_capture()
        self._scheduler.interrupt_sleep()

    def _reset_delivery(self) -> None:
        with self._lock:
            self._delivery_time, self._buffered = None, Sound(NO_SAMPLES)

    def _capture_unless_muted(self) -> float | None:
        if self._muted:
            self.state, self.detail = "starting", self._url.redacted
            return None
        try:
            with self._open_stream() as container:
                self._decode_audio(container)
            return 0
        except Exception as error:  # a traceback would show the password, and would end the retries
            self._failure_count = 1 if self.state == "ok" else min(self._failure_count + 1, len(RETRY_DELAYS_S))
            stalled = self.state in ("ok", "stalled") and isinstance(error, NO_RESPONSE_ERRORS)
            self.detail = f"{self._url.redacted}: {'it stopped sending' if stalled else _describe_error(error)}"
            self.state = "stalled" if stalled else "no_audio" if isinstance(error, _NoAudioError) else "absent"
            self._audio_ready.set()  # so that the node reports the new state at once
            unauthorized = isinstance(error, av.error.HTTPUnauthorizedError)
            return LOGIN_RETRY_DELAY_S if unauthorized else RETRY_DELAYS_S[self._failure_count - 1]

    def _open_stream(self) -> av.container.InputContainer:
        options = FFMPEG_OPTIONS | (build_tls_options(self._settings) if self._url.uses_tls else {})
        try:
            return av.open(self._url.full_url, "r", "rtsp", dict(options), timeout=TIMEOUTS_S)
        except av.FFmpegError as error:
            if not (self._url.uses_tls and (error.errno == errno.EIO or isinstance(error, EOFError))):
                raise
            if not (retry_options := diagnose_tls_failure(self._url, self._settings, TIMEOUTS_S[0])):
                raise
        return av.open(self._url.full_url, "r", "rtsp", options | retry_options, timeout=TIMEOUTS_S)

    def _decode_audio(self, container: av.container.InputContainer) -> None:
        """Decodes and buffers audio in batches. Returns only when `_interrupted` is set, and otherwise raises."""
        if not container.streams.audio:
            raise _NoAudioError("it sends no audio; turn its microphone on")
        if not (stream := container.streams.audio[0]).codec_context:
            raise _NoAudioError("its audio cannot be decoded; choose AAC or G.711 in the camera")
        self._converter, fifo, to_float = None, av.AudioFifo(), av.AudioResampler("flt")
        discontinuity, expected_s, batch_s, skipped_s = True, None, BLOCK_S, 0.0
        for frame in container.decode(stream):
            if self._interrupted.is_set():
                return
            rate_hz, start_s, frame.pts = frame.sample_rate, frame.time, None
            if start_s is not None:
                jump_s = 0 if expected_s is None else start_s - expected_s
                discontinuity |= abs(jump_s) > MAX_JITTER_S
                expected_s, skipped_s = start_s + frame.samples / rate_hz, skipped_s + jump_s
            fifo.write(frame)
            if fifo.samples < round(batch_s * rate_hz):
                continue
            channels = frame.layout.nb_channels
            if self._converter is None:
                self._converter = create_converter(self._settings, rate_hz, channels)
                self.detail = f"{self._url.redacted}, {stream.codec_context.name}, {rate_hz} Hz, {channels} channel(s)"
            (batch,) = to_float.resample(fifo.read())
            validate_samples(frames := np.asarray(batch.to_ndarray(), np.float32).reshape(-1, channels))
            self._buffer_samples(self._converter.push(frames), discontinuity)
            if discontinuity:
                self._scheduler.reset()
            batch_s = self._finish_batch(len(frames) / rate_hz + skipped_s)
            discontinuity, skipped_s = False, 0.0
        raise EdgedError("it ended the stream")

    def _finish_batch(self, duration_s: float) -> float:
        """Passes the `duration_s` just buffered to `read`, and sleeps until the next batch is due.

        Returns the seconds of audio to decode then, or 0 if `_interrupted` is set.
        """
        while True:
            self._scheduler.record_batch(duration_s)
            self._audio_ready.set()
            if self._interrupted.is_set():
                return 0
            if duration_s := self._scheduler.wait_for_batch():
                return duration_s

    def _buffer_samples(self, samples: FloatArray, discontinuity: bool) -> None:
        """Buffers `samples` for `read`."""
        with self._lock:
            now, buffered = time.monotonic(), self._buffered
            late_s = max(0, now - (self._delivery_time or now) - len(samples) / RATE_HZ)
            if late_s > MAX_LATENESS_S and not discontinuity:  # what the camera queued meanwhile is stale: reconnect
                self._interrupted.set()
            if self._interrupted.is_set() or self._muted:
                return
            if discontinuity or len(buffered.samples) > MAX_BACKLOG_S * RATE_HZ:  # no read may span a gap
                lost_s = buffered.lost_s + len(buffered.samples) / RATE_HZ + late_s
                buffered = Sound(NO_SAMPLES, lost_s, discontinuity=True)
            self.state, self._delivery_time = "ok", now
            self._buffered = replace(buffered, samples=np.concatenate([buffered.samples, samples]))
