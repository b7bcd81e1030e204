"""Microphone capture with PortAudio, which recovers from a device that is absent, unplugged or stalled."""

import itertools
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from edged.audio import RATE_HZ
from edged.audio.convert import AudioConverter
from edged.audio.pcm import convert_to_float
from edged.config.settings import AudioSettings
from edged.errors import EdgedError, import_extra
from edged.sources.base import (
    BLOCK_S,
    NO_SAMPLES,
    POLL_INTERVAL_S,
    STALL_TIMEOUT_S,
    Sound,
    ThreadedSource,
    create_converter,
)
from edged.sources.devices import Device, list_input_devices, open_portaudio, select_device
from edged.sources.ring_buffer import RingBuffer

RING_BUFFER_S, RETRY_DELAY_S = 5, 1.0
START_TIMEOUT_S = 3.0  # some devices take this long to deliver their first block
HANG_TIMEOUT_S, HEARTBEAT_INTERVAL_S = 60.0, 15.0


@dataclass(slots=True)
class _InputStream:
    """The state of one open PortAudio stream."""

    rate_hz: int
    channels: int
    buffer: RingBuffer
    converter: AudioConverter
    callback_time: float | None = None  # when the callback last stored audio


class MicrophoneSource(ThreadedSource):
    """Captures from the device in `settings`. `read` raises `EdgedError` if PortAudio hangs for `HANG_TIMEOUT_S`."""

    def __init__(self, settings: AudioSettings) -> None:
        self._pyaudio, self._settings = import_extra("pyaudio", "mic"), settings
        self._stream: _InputStream | None = None
        self._last_read_stream: _InputStream | None = None
        self._delivery_time = self._heartbeat_time = time.monotonic()
        super().__init__("capture", join_timeout_s=0.3)

    def read(self) -> Sound:
        self._audio_ready.wait(self.max_buffer_s + POLL_INTERVAL_S)
        self._audio_ready.clear()
        now, stream = time.monotonic(), self._stream
        if now - self._heartbeat_time > HANG_TIMEOUT_S:
            raise EdgedError(f"the sound system has not responded for {HANG_TIMEOUT_S:.0f} s; restart edged to free it")
        if not stream or now - (stream.callback_time or now) > STALL_TIMEOUT_S:
            if stream:
                self.reopen()  # the capture thread reports the stall
            discontinuity, self._last_read_stream = self._last_read_stream is not None, None
            return Sound(NO_SAMPLES, discontinuity=discontinuity)
        frames, lost_count = stream.buffer.read()
        if not len(frames):
            return Sound(NO_SAMPLES)
        reopened, self._last_read_stream = stream is not self._last_read_stream, stream
        outage_s = max(0, now - self._delivery_time - len(frames) / stream.rate_hz)
        lost_s = outage_s if reopened and self.state != "starting" else lost_count / stream.rate_hz
        self.state, self._delivery_time = "ok", now
        return Sound(stream.converter.push(convert_to_float(frames)), lost_s, discontinuity=reopened or lost_count > 0)

    def reopen(self) -> None:
        self._interrupt_capture()

    def _reset_delivery(self) -> None:
        self._delivery_time = time.monotonic()

    def _capture_unless_muted(self) -> float:
        if self._muted:
            self.state = "starting"
        else:
            try:
                with open_portaudio() as portaudio:  # leaving this block closes the stream
                    self._capture(portaudio)
            except (EdgedError, OSError) as error:
                self.state, self.detail = "absent", str(error)
        self._heartbeat_time = time.monotonic()
        return HEARTBEAT_INTERVAL_S if self._muted else RETRY_DELAY_S

    def _capture(self, portaudio: Any) -> None:
        """Opens a stream, and returns when it has stalled or must be closed."""
        device = select_device(list_input_devices(portaudio), self._settings.device)
        stream = self._open_stream(portaudio, device)
        self.detail, self._stream = f"{device.name}, {stream.rate_hz} Hz, {stream.channels} channel(s)", stream
        start_deadline, interrupted = time.monotonic() + START_TIMEOUT_S, False
        while not (self._muted or self._closed):
            self._heartbeat_time = now = time.monotonic()
            if now > (stream.callback_time + STALL_TIMEOUT_S if stream.callback_time else start_deadline):
                self.state, self.detail = "stalled", f"{device.name} stopped sending audio"
                break
            if interrupted:
                break
            interrupted = self._interrupted.wait(HEARTBEAT_INTERVAL_S if stream.callback_time else STALL_TIMEOUT_S / 2)
        self._stream = None

    def _open_stream(self, portaudio: Any, device: Device) -> _InputStream:
        """Tries the cheapest formats first. Sound servers report dozens of channels, and downmix to any count."""
        settings, last_error = self._settings, None
        rates_hz = [settings.rate_hz] if settings.rate_hz else [RATE_HZ, 48_000, device.rate_hz]
        min_channels = (settings.channel or 0) + 1
        max_channels = device.channels if device.channels <= 8 else min_channels
        channel_counts = [settings.channels] if settings.channels else [max_channels, min_channels]
        open_input = partial(portaudio.open, format=self._pyaudio.paInt16, input=True, input_device_index=device.index)
        for rate_hz, channels in itertools.product(rates_hz, channel_counts):
            converter = create_converter(settings, rate_hz, channels)
            stream = _InputStream(rate_hz, channels, RingBuffer(RING_BUFFER_S * rate_hz, channels), converter)
            callback = partial(self._store_block, stream)
            try:
                open_input(rate_hz, channels, frames_per_buffer=rate_hz // 10, stream_callback=callback)
                return stream
            except OSError as error:
                last_error = error
        raise EdgedError(f"cannot open {device.name}: {last_error}")

    def _store_block(self, stream: _InputStream, data: bytes, frames: int, _: Any, flags: int) -> tuple[None, int]:
        """The PortAudio callback. Audio that a sound server kept during a stall is stale, and is dropped."""
        now = time.monotonic()
        if (elapsed_s := now - (stream.callback_time or now)) <= STALL_TIMEOUT_S:  # otherwise `read` reopens the device
            # After a shorter stall, audio can be lost without the overflow flag.
            overflowed = flags & self._pyaudio.paInputOverflow or elapsed_s > STALL_TIMEOUT_S / 2
            stream.callback_time = now
            stream.buffer.write(data, max(1, int(elapsed_s * stream.rate_hz) - frames) if overflowed else 0)
            if overflowed or len(stream.buffer) / stream.rate_hz >= self.max_buffer_s - BLOCK_S / 2:
                self._audio_ready.set()
        return None, self._pyaudio.paContinue
