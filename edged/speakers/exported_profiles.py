"""Exported profiles: one speaker's settings and voiceprint, without audio. Adaptation's profiles are in `profiles`.

A profile is `SIGNATURE`, one byte of `PROFILE_VERSION`, and an entry in the format of the cache.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np

from edged.audio import RATE_HZ
from edged.backend.interface import Model, Voiceprint
from edged.config.settings import Settings
from edged.errors import EdgedError
from edged.scoring.gallery import EnrolledSpeaker, Gallery
from edged.scoring.segments import extract_clip_chunks, score_clip
from edged.speakers.cache import attach_voiceprint, pack_arrays, unpack_arrays
from edged.store.names import clean_name, get_speaker_key, validate_new_name
from edged.store.records import (
    MAX_SPEECH_S,
    MAX_STRICTNESS,
    MAX_VOICEPRINT_BYTES,
    SPEAKER_ID_BYTES,
    Speaker,
    StoredVoiceprint,
    generate_speaker_id,
)
from edged.store.store import Store

SIGNATURE, PROFILE_VERSION = b"edged-profile", 1

_INVALID_DATA_ERRORS = (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError, RecursionError)


class _Header(msgspec.Struct, frozen=True):
    name: str
    id: Annotated[str, msgspec.Meta(pattern=rf"\A[0-9a-f]{{{2 * SPEAKER_ID_BYTES}}}\Z")]
    ignored: bool
    strictness: Annotated[float, msgspec.Meta(ge=-MAX_STRICTNESS, le=MAX_STRICTNESS)]
    speech_s: Annotated[float, msgspec.Meta(gt=0, le=MAX_SPEECH_S)]
    model: str
    fingerprint: str


def encode_profile(speaker: EnrolledSpeaker, model_name: str, fingerprint: str) -> bytes:
    """Returns the profile of `speaker`, who was trained under the model with `fingerprint`."""
    speech_s = sum(sample_count for _, sample_count in speaker.recordings) / RATE_HZ
    header = _Header(speaker.name, speaker.id, speaker.ignored, speaker.strictness, speech_s, model_name, fingerprint)
    profile = SIGNATURE + PROFILE_VERSION.to_bytes() + pack_arrays(msgspec.structs.asdict(header), speaker.voiceprint)
    if len(profile) > MAX_VOICEPRINT_BYTES:
        cause = f"the profile of {speaker.name} would have {len(profile)} bytes, over {MAX_VOICEPRINT_BYTES}"
        raise EdgedError(f"{cause}; lower codebook.size")
    return profile


def decode_profile(profile: bytes) -> Speaker:
    """Returns the speaker in `profile`. Raises `EdgedError` if it is damaged or has a newer version."""
    if not isinstance(profile, bytes | bytearray | memoryview):
        raise EdgedError(f"a profile is the bytes from export_profile, got {type(profile).__name__}")
    if len(profile) <= len(SIGNATURE) or profile[: len(SIGNATURE)] != SIGNATURE:
        raise EdgedError("this is not an edged profile: those come from export_profile")
    if (version := profile[len(SIGNATURE)]) > PROFILE_VERSION:
        raise EdgedError(f"the profile is from a newer edged (version {version}, not {PROFILE_VERSION}); upgrade edged")
    if len(profile) > MAX_VOICEPRINT_BYTES:
        raise EdgedError(f"the profile is damaged: it has {len(profile)} bytes, over {MAX_VOICEPRINT_BYTES}")
    try:
        fields, arrays = unpack_arrays(bytes(profile[len(SIGNATURE) + 1 :]))
        if not fields or version != PROFILE_VERSION:
            raise ValueError("its checksum or version is wrong")
        header = msgspec.convert(fields, _Header)
    except (msgspec.ValidationError, *_INVALID_DATA_ERRORS) as error:
        raise EdgedError(f"the profile is damaged or cut off: {error}") from error
    voiceprint = StoredVoiceprint(header.model, header.fingerprint, header.speech_s, pack_arrays({}, arrays))
    return Speaker(clean_name(header.name), header.ignored, [], header.strictness, header.id, voiceprint=voiceprint)


def load_stored_voiceprint(speaker: Speaker, model: Model, model_name: str, fingerprint: str) -> Voiceprint:
    """Returns the voiceprint of `speaker`, who has no audio. Raises `EdgedError` unless `model` can score it."""
    stored, subject = speaker.voiceprint, f"the profile of {speaker.name}"
    assert stored, "speaker must have a stored voiceprint"
    if stored.fingerprint != fingerprint:
        cause = f"is for the model {stored.model}, not {model_name}"
        if stored.model == model_name:
            cause = f"is for another version of {model_name}, or for other feature or codebook settings"
        raise EdgedError(f"{subject} {cause}; it has no audio to train on, so export it again under this model")
    try:
        _, voiceprint = unpack_arrays(stored.data)
        if not all(np.isfinite(array).all() for array in voiceprint.values()):
            raise ValueError("it has a value that is not finite")
        # An array of the wrong shape would otherwise fail in the gallery, and so stop everyone's recognition.
        gallery = Gallery(settings := Settings(), model, [attach_voiceprint(speaker, voiceprint)])
        noise = np.random.default_rng(0).standard_normal(RATE_HZ // 2, np.float32)
        score_clip(extract_clip_chunks([noise], settings.speech), gallery).margins.reshape(1)
    except _INVALID_DATA_ERRORS as error:
        raise EdgedError(f"{subject} is damaged ({error})") from error
    return voiceprint


def store_profile(store: Store, speaker: Speaker, overwrite: bool) -> Speaker:
    """Stores `speaker` from `decode_profile`, and returns them. `overwrite` replaces a speaker of that name."""
    key = get_speaker_key(speaker.name)

    def get_changes() -> tuple[Iterable[Speaker], Collection[str]]:
        nonlocal speaker
        if not store.has_key(key):
            validate_new_name(speaker.name)
        elif not overwrite:
            if (stored := store.load_by_key(key, load_samples=False)).voiceprint != speaker.voiceprint:
                raise EdgedError(f"{stored.name} is already enrolled; give another name, or replace=True")
            speaker = stored
            return [], []
        if (owner := store.find_current_name(speaker.id, speaker.name)) and get_speaker_key(owner) != key:
            speaker = replace(speaker, id=generate_speaker_id())
        return [speaker], [key] * store.has_key(key)

    store.apply_changes(get_changes)
    return speaker
