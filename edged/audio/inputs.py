"""The forms in which the Python API takes a recording: a path, an open binary file, an array or raw PCM."""

import re
from collections.abc import Iterator

from numpy.typing import ArrayLike

from edged.audio import FloatArray
from edged.audio.convert import stream_array
from edged.audio.file_handles import AudioFile, is_file
from edged.audio.pcm import is_raw_pcm
from edged.errors import EdgedError

AudioInput = AudioFile | ArrayLike

_FILE_SIGNATURE = re.compile(rb"RIFF|RF64|FORM|OggS|fLaC|ID3[\2-\4]\0|\x1a\x45\xdf\xa3|.{4}ftyp", re.DOTALL)


def stream_audio(audio: AudioInput, rate_hz: int, channel: int | None) -> Iterator[FloatArray]:
    """Yields `audio` as 16 kHz mono blocks. `rate_hz` applies only to samples, and `channel` only to a file."""
    if is_file(audio):
        from edged.audio.files import stream_file  # PyAV is large, and a daemon may never need it

        return stream_file(audio, channel)
    if is_raw_pcm(audio) and _FILE_SIGNATURE.match(audio):
        raise EdgedError("bytes are raw int16 samples, but these start with a file header: wrap them in io.BytesIO")
    return stream_array(audio, rate_hz)
