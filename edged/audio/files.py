"""Streaming decoding of audio files with FFmpeg (PyAV). As in the `ffmpeg` program, a corrupt packet is skipped."""

import itertools
import logging
import os
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from io import BufferedReader
from pathlib import Path
from typing import IO

import av
import numpy as np
from av.container import InputContainer

from edged.audio import FloatArray
from edged.audio.convert import AudioConverter
from edged.audio.file_handles import AudioFile, get_file_name, is_path
from edged.audio.pcm import validate_samples
from edged.errors import EdgedError

log = logging.getLogger(__name__)

BATCH_FRAMES = 32_768
MIN_PLACEHOLDER_BYTES = 0x7E00_0000  # a recorder that writes to a pipe declares at least this size in its header


def stream_file(source: AudioFile, channel: int | None = None) -> Iterator[FloatArray]:
    """Yields the audio of `source`, a local path or an open binary file, as chunks of 16 kHz mono, in bounded memory.

    An open file is read from its start if it is seekable, and stays open. If `channel` is None or the file lacks it,
    the channel with speech is used. Raises `EdgedError`, naming the file, if it is unreadable, truncated or not audio.
    """
    name = get_file_name(source)
    try:
        with open(source, "rb") if is_path(source) else nullcontext(_require_binary(source)) as file:
            file_size = _validate_size(file)
            # With no protocol allowed, a playlist or a concat script cannot open the files and URLs that it names.
            with av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
                yield from _convert_frames(_decode_track(container, file_size, name), channel)
    except (av.FFmpegError, ValueError) as error:
        raise EdgedError(f"{name}: not audio, or damaged or cut off ({getattr(error, 'strerror', error)})") from error
    except (OSError, EdgedError) as error:
        raise EdgedError(f"{name}: {getattr(error, 'strerror', error)}") from error


def read_file(path: AudioFile, channel: int | None = None) -> FloatArray:
    """Returns the file `path`, or an open one, as one array of 16 kHz mono, (samples,). See `stream_file`."""
    return np.concatenate(list(stream_file(path, channel)))


def read_declared_duration(path: Path) -> float | None:
    """Returns the seconds that the header of `path` gives, or None if it gives none or cannot be read twice."""
    with suppress(av.FFmpegError, ValueError, OSError):
        if path.is_file():
            with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
                return container.duration / av.time_base if container.duration else None
    return None


def exceeds_duration(file: IO[bytes], max_s: float) -> bool:
    """Returns whether the packets of the seekable `file` hold over `max_s` of audio, and rewinds it.

    It decodes nothing, and does not trust the header, whose duration may be an estimate. A damaged file gives false.
    """
    is_longer = False
    with suppress(av.FFmpegError, ValueError), av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
        if stream := container.streams.best("audio"):
            max_ticks = max_s / float(stream.time_base or 1)
            totals = itertools.accumulate(packet.duration or 0 for packet in container.demux(stream))
            is_longer = any(total > max_ticks for total in totals)
    file.seek(0)
    return is_longer


def _require_binary(file: IO[bytes]) -> IO[bytes]:
    with suppress(ValueError):  # it is closed, or open for writing only
        if isinstance(file.read(0), bytes):
            return file
    raise EdgedError('it must be open for reading in binary mode, "rb"')


def _validate_size(file: IO[bytes]) -> int | None:
    """Rejects an empty file, and a truncated RIFF file (WAV or AVI), which FFmpeg would decode as a shorter one.

    Returns the size in bytes for the duration check in `_decode_track`, or None for a RIFF or unseekable file.
    """
    if not (hasattr(file, "seekable") and file.seekable()):
        if isinstance(file, BufferedReader) and not file.peek(1):
            raise EdgedError("the file is empty")
        return None
    file.seek(0)
    if not (header := file.read(8)):
        raise EdgedError("the file is empty")
    file.seek(0, os.SEEK_END)
    declared_size, size = int.from_bytes(header[4:], "little"), file.tell()
    file.seek(0)
    if header.startswith(b"RIFF") and size + 64 < declared_size < MIN_PLACEHOLDER_BYTES:
        raise EdgedError(f"cut off: it has {size} of its {declared_size + 8} bytes")
    return None if header.startswith(b"RIFF") else size


def _decode_track(container: InputContainer, file_size: int | None, name: str) -> Iterator[av.AudioFrame]:
    """Yields the frames of the audio track that a player would select. Raises at the end if the track is truncated."""
    if not isinstance(stream := container.streams.best("audio"), av.AudioStream):
        raise EdgedError("not audio: it has no audio track")
    if stream.codec_context is None:
        raise EdgedError("its audio track is in a format that cannot be decoded")
    declared_s = float((stream.duration or 0) * (stream.time_base or 0))
    implied_size = declared_s * sum(getattr(track.codec_context, "bit_rate", 0) or 0 for track in container.streams) / 8
    if file_size is None or (implied_size and not file_size / 0.95 < implied_size < MIN_PLACEHOLDER_BYTES):
        declared_s = 0  # a placeholder, or a duration estimated from the file size, is no evidence of truncation
    decoded_s, end_s, skipped_count = 0.0, 0.0, 0
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.FFmpegError:
            frames, skipped_count = [], skipped_count + 1
        for frame in frames:
            decoded_s += frame.samples / frame.sample_rate
            end_s = max(decoded_s, frame.time or 0)
            yield frame
    if not decoded_s:
        raise EdgedError("not audio: it holds no sound that can be read" if skipped_count else "it holds no sound")
    if end_s < 0.95 * declared_s - 0.25:
        raise EdgedError(f"cut off: it has {end_s:.1f} of its {declared_s:.1f} s")
    if skipped_count:
        log.warning("%r: skipped %d packet(s) that could not be decoded", name, skipped_count)


def _get_format(frame: av.AudioFrame) -> tuple[int, int, str, str]:
    """Returns the rate in Hz, channel count, layout and sample format, which can change in a concatenated file."""
    return frame.sample_rate, frame.layout.nb_channels, frame.layout.name, frame.format.name


def _convert_frames(frames: Iterator[av.AudioFrame], channel: int | None) -> Iterator[FloatArray]:
    for (rate_hz, channels, *_), same_format_frames in itertools.groupby(frames, _get_format):
        # `channel` is the microphone's setting, and must not make every mono file unreadable.
        converter = AudioConverter(rate_hz, channels, channel if (channel or 0) < channels else None)
        to_float = av.AudioResampler("flt", frame_size=BATCH_FRAMES)
        for frame in itertools.chain(same_format_frames, [None]):  # None flushes `to_float`
            for batch in to_float.resample(frame):
                validate_samples(samples := np.asarray(batch.to_ndarray(), np.float32).reshape(-1, channels))
                yield converter.push(samples)
        yield converter.finish()
