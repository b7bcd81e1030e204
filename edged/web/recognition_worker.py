"""The child process that decodes and scores the HTTP API's audio files.

It reads the settings as a line of JSON. Each request is then a line of JSON followed by files of the given `sizes`, and
each response a line of JSON followed by `size` bytes.
"""

import io
import json
import sys
from collections.abc import Sequence

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.audio.files import exceeds_duration
from edged.audio.inputs import stream_audio
from edged.audio.pcm import infer_full_scale
from edged.config.settings import Settings
from edged.daemon.payloads import Payload, build_recognition_fields, build_verification_fields
from edged.diarization.formats import FORMATTERS
from edged.errors import EdgedError
from edged.household import Household
from edged.system.memory_lock import lock_memory
from edged.system.terminal import cli_context
from edged.web.errors import ApiError, convert_error


def _create_too_long_error(file: io.BytesIO, max_s: float) -> ApiError:
    return ApiError("too_long", f"{file.name}: this route takes at most {max_s:g} s of audio")


def _decode_clip(household: Household, file: io.BytesIO, max_s: float) -> FloatArray:
    """Returns 16 kHz mono. It stops at `max_s`, because a small compressed file can hold hours."""
    blocks, sample_count = [], 0
    try:
        for block in stream_audio(file, RATE_HZ, household.settings.audio.channel):
            if (sample_count := sample_count + len(block)) > max_s * RATE_HZ:
                raise _create_too_long_error(file, max_s)
            blocks.append(block)
    except EdgedError as error:
        raise convert_error(error, "bad_audio") from error
    return np.concatenate(blocks)


def _diarize_file(household: Household, file: io.BytesIO, max_s: float, arguments: Payload) -> bytes:
    """Streams `file`, since an hour of samples takes 220 MiB."""

    def check_position(position_s: float) -> None:  # for a file whose packets understate their durations
        if position_s > max_s:
            raise _create_too_long_error(file, max_s)

    if exceeds_duration(file, max_s):
        raise _create_too_long_error(file, max_s)
    household.get_gallery()  # so that an error of the store or the model is not taken for the file's
    try:
        segments = household.diarize_audio(file, speaker_count=arguments["speaker_count"], on_progress=check_position)
    except EdgedError as error:
        raise convert_error(error, "bad_audio") from error
    return FORMATTERS[arguments["format"]](segments, file.name).encode(errors="backslashreplace")


def _run_action(household: Household, request: Payload, files: Sequence[io.BytesIO]) -> Payload | bytes:
    action, arguments, max_s = request["action"], request["arguments"], request["max_s"]
    if action == "diarize":
        return _diarize_file(household, files[0], max_s, arguments)
    clips = [_decode_clip(household, file, max_s) for file in files]
    match action:
        case "identify":
            return build_recognition_fields(household.identify(clips[0]))
        case "verify":
            return build_verification_fields(household.verify(arguments["speaker"], clips[0]))
        case "compare":
            return household.compare_speakers(clips[0], clips[1]).to_dict()
        case "embed":
            return {"embedding": household.extract_embedding(clips[0]).tolist()}
        case "decode":  # to 32-bit PCM, as a command's audio
            scale = max(infer_full_scale(clips[0]), float(abs(clips[0]).max(initial=0)))
            return (clips[0].astype(np.float64) * ((2**31 - 1) / scale)).astype("<i4").tobytes()
    raise ValueError(f"unknown action {action!r}")


def _read_file(label: str, size: int) -> io.BytesIO:
    file = io.BytesIO(sys.stdin.buffer.read(size))
    file.name = label  # for error messages
    return file


def _serve_request(household: Household, request: Payload) -> None:
    files = list(map(_read_file, request["labels"], request["sizes"], strict=True))
    try:
        result = _run_action(household, request, files)
    except (ApiError, EdgedError) as error:
        result = convert_error(error, "internal").to_payload()
    fields, data = ({}, result) if isinstance(result, bytes) else (result, b"")
    sys.stdout.buffer.write(json.dumps(fields | {"size": len(data)}).encode() + b"\n" + data)
    sys.stdout.buffer.flush()


def _serve_requests() -> None:
    lock_memory()
    household = Household(Settings.from_dict(json.loads(sys.stdin.buffer.readline())))
    while line := sys.stdin.buffer.readline():
        _serve_request(household, json.loads(line))


if __name__ == "__main__":
    with cli_context():
        _serve_requests()
