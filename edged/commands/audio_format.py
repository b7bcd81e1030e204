"""The PCM format of a voice command."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from edged.audio import FloatArray
from edged.audio.convert import MIN_RATE_HZ
from edged.audio.pcm import decode_pcm
from edged.commands.errors import CommandError

FORMAT_RANGES = {"rate": (MIN_RATE_HZ, 192_000), "width": (1, 4), "channels": (1, 8)}


@dataclass(frozen=True, slots=True)
class AudioFormat:
    """A PCM format with Wyoming's field names: `rate` in Hz, `width` in bytes per sample, and `channels`."""

    rate: int
    width: int
    channels: int

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """Returns the format in `fields`. Raises `CommandError` for a field that is outside `FORMAT_RANGES`."""
        for key, (low, high) in FORMAT_RANGES.items():
            if type(value := fields.get(key)) is not int or not low <= value <= high:
                actual = value if type(value) is int else type(value).__name__
                raise CommandError("bad-audio", f"audio {key} must be an integer from {low} to {high}, got {actual}")
        return cls(*(fields[key] for key in FORMAT_RANGES))

    @property
    def frame_size(self) -> int:
        """The size in bytes of one sample of every channel."""
        return self.width * self.channels

    def count_bytes(self, duration_s: float) -> int:
        """Returns the size in bytes of `duration_s` of audio, rounded to whole frames."""
        return self.frame_size * round(duration_s * self.rate)

    def decode_mono(self, data: bytes | bytearray) -> FloatArray:
        """Returns PCM `data` as (frames,) at `rate`. Downmixes as STT servers do, so that no speech escapes scoring."""
        return decode_pcm(data, self.width, self.channels).mean(axis=1)
