"""The cache format of a trained speaker: a CRC-32, a line of JSON, and its little-endian float32 values."""

import hashlib
import json
import math
import zlib
from typing import Any

import numpy as np

from edged.audio import RATE_HZ
from edged.backend.interface import Voiceprint
from edged.scoring.gallery import EnrolledSpeaker
from edged.store.records import Speaker
from edged.weights.arrays import NamedArrays


def pack_arrays(header: dict[str, Any], arrays: NamedArrays) -> bytes:
    """Returns an entry that holds the JSON object `header` and `arrays`."""
    line = json.dumps(header | {"shapes": {name: array.shape for name, array in arrays.items()}})
    body = line.encode() + b"\n" + b"".join(array.astype("<f4").tobytes() for array in arrays.values())
    return zlib.crc32(body).to_bytes(4) + body


def unpack_arrays(entry: bytes) -> tuple[dict[str, Any], NamedArrays]:
    """Returns the header and the arrays in `entry`. Both are empty if it is empty or corrupt."""
    checksum, body = entry[:4], entry[4:]
    if not body or checksum != zlib.crc32(body).to_bytes(4):
        return {}, {}
    line, data = body.split(b"\n", 1)
    header, values, arrays = json.loads(line), np.frombuffer(data, "<f4"), {}
    for name, shape in header["shapes"].items():
        size = math.prod(shape)
        arrays[name], values = values[:size].reshape(shape), values[size:]
    return header, arrays


def serialize_speaker(speaker: EnrolledSpeaker, file_version: str) -> bytes:
    """Returns the cache entry of `speaker`, who was trained from version `file_version` of their file."""
    header = {name: getattr(speaker, name) for name in ("name", "ignored", "strictness", "id", "recordings")}
    return pack_arrays(header | {"stamp": file_version}, speaker.voiceprint)


def deserialize_speaker(entry: bytes) -> tuple[EnrolledSpeaker, str] | tuple[None, None]:
    """Returns the speaker in `entry` and their file version, or None twice if it is empty or corrupt.

    An entry from before ids has neither `id` nor `recordings`.
    """
    header, voiceprint = unpack_arrays(entry)
    if not header:
        return None, None
    identity = header.get("id", ""), tuple(map(tuple, header.get("recordings", ())))
    speaker = EnrolledSpeaker(header["name"], header["ignored"], voiceprint, header.get("strictness", 0), *identity)
    return speaker, header["stamp"]


def attach_voiceprint(speaker: Speaker, voiceprint: Voiceprint) -> EnrolledSpeaker:
    """Returns the metadata of the stored `speaker` with `voiceprint`, which stands for all of their recordings."""
    recordings = tuple((recording.id, len(recording.samples)) for recording in speaker.recordings)
    if stored := speaker.voiceprint:  # it counts as one recording, so that replacing it invalidates the cache
        recordings = ((hashlib.sha256(stored.data).hexdigest()[:10], round(stored.speech_s * RATE_HZ)),)
    return EnrolledSpeaker(speaker.name, speaker.ignored, voiceprint, speaker.strictness, speaker.id, recordings)
