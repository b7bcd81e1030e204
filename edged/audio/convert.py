"""Conversion of audio of any sample rate and channel count to 16 kHz mono."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from edged.audio import RATE_HZ, FloatArray
from edged.audio.channels import ChannelSelector
from edged.audio.pcm import convert_to_float, is_raw_pcm, validate_array
from edged.errors import EdgedError

MIN_RATE_HZ, MAX_RATE_HZ = 8_000, 384_000
MAX_CHANNELS = 32
BATCH_FRAMES = 1 << 17


def create_resampler(from_hz: int, to_hz: int, quality: str = "HQ") -> Any:
    """Returns a mono `soxr.ResampleStream`, or None if the rates are equal, in which case soxr is not imported."""
    if from_hz == to_hz:
        return None
    import soxr

    return soxr.ResampleStream(from_hz, to_hz, 1, quality=quality)


class AudioConverter:
    """Takes `channel` of `channels`, or with None the one that carries speech, and resamples `rate_hz` to 16 kHz."""

    def __init__(self, rate_hz: int, channels: int, channel: int | None = None) -> None:
        if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
            raise EdgedError(f"the sample rate must be between {MIN_RATE_HZ} and {MAX_RATE_HZ} Hz, got {rate_hz}")
        if channel is not None and channel >= channels:
            raise EdgedError(f"audio.channel is {channel}, but the input has channels 0 to {channels - 1}")
        self._channel, self._channels = channel or 0, channels
        self._selector = ChannelSelector(rate_hz, channels) if channel is None and channels > 1 else None
        self._resampler = create_resampler(rate_hz, RATE_HZ, "MQ")

    def push(self, frames: FloatArray, last: bool = False) -> FloatArray:
        """Converts `frames`, (frames, channels), to 16 kHz mono, (samples,). `last` also flushes the buffers."""
        mono = self._selector.push(frames, last) if self._selector else np.ascontiguousarray(frames[:, self._channel])
        return mono if self._resampler is None else self._resampler.resample_chunk(mono, last=last)

    def finish(self) -> FloatArray:
        """Ends the stream, and returns the samples that were still buffered."""
        return self.push(np.empty((0, self._channels), np.float32), last=True)


class ArrayConverter:
    """Validates a caller's arrays, sampled at `rate_hz`, and converts them to 16 kHz mono."""

    def __init__(self, rate_hz: int) -> None:
        self._rate_hz, self._channels, self._converter = rate_hz, 1, AudioConverter(rate_hz, 1)
        self._partial_sample = b""  # a socket can split raw PCM between the two bytes of a sample

    def push(self, samples: ArrayLike) -> Iterator[FloatArray]:
        """Takes floats or int16, (frames,) or (frames, channels), or raw PCM.

        It yields copies, so the caller may reuse `samples`.
        """
        if is_raw_pcm(samples):
            data = self._partial_sample + bytes(samples)
            end = len(data) - len(data) % 2
            samples, self._partial_sample = data[:end], data[end:]
        frames = validate_array(samples)
        frames = frames[:, None] if frames.ndim == 1 else frames
        if frames.ndim != 2 or not 0 < frames.shape[1] <= MAX_CHANNELS:
            raise EdgedError(f"samples must have the shape (samples,) or (samples, channels), got {frames.shape}")
        if frames.shape[1] != self._channels:
            self._channels = frames.shape[1]
            yield self.finish()
        for start in range(0, len(frames), BATCH_FRAMES):
            yield self._converter.push(convert_to_float(frames[start : start + BATCH_FRAMES]))

    def finish(self) -> FloatArray:
        """Returns the samples that were still buffered, and resets the converter for a new stream."""
        flushed, self._converter = self._converter.finish(), AudioConverter(self._rate_hz, self._channels)
        return flushed


def stream_array(samples: ArrayLike, rate_hz: int) -> Iterator[FloatArray]:
    """Yields a complete recording, in any form that `ArrayConverter.push` takes, as chunks of 16 kHz mono."""
    converter = ArrayConverter(rate_hz)
    yield from converter.push(validate_array(samples) if is_raw_pcm(samples) else samples)
    yield converter.finish()
