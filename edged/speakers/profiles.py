"""Stores and loads adaptation's profiles: one file for each speaker and source, in the format of the cache."""

from contextlib import suppress

import numpy as np

from edged.adaptation.profiles import TARGET_FIELDS, Profile
from edged.errors import EdgedError
from edged.speakers.cache import pack_arrays, unpack_arrays
from edged.store.store import Store

PROFILE_REVISION = 1  # increment it when a stored profile would mean something else
HEADER_FIELDS = ("speaker_id", "reset_token", "recording_ids", *TARGET_FIELDS)
ARRAY_FIELDS = ("utterance_counts", "embeddings", "codebook")


def save_profile(store: Store, profile: Profile, source: str, fingerprint: str) -> None:
    """Stores the `profile` that `source` has learned under the model with `fingerprint`."""
    header = {name: getattr(profile, name) for name in HEADER_FIELDS}
    header |= {"source": source, "fingerprint": fingerprint, "revision": PROFILE_REVISION}
    entry = pack_arrays(header, {name: getattr(profile, name) for name in ARRAY_FIELDS})
    store.adaptation.write_profile(profile.speaker_id, profile.reset_token, source, entry)


def load_profiles(store: Store, source: str, fingerprint: str) -> list[Profile]:
    """Returns the stored profiles of `source`, and deletes those that are damaged or are for another model."""
    profiles = []
    for speaker_id, entry in store.adaptation.read_profiles(source):
        header, arrays = unpack_arrays(entry)
        identity = header.get("revision"), header.get("fingerprint"), header.get("speaker_id")
        if identity == (PROFILE_REVISION, fingerprint, speaker_id) and all(
            np.isfinite(a).all() for a in arrays.values()
        ):
            header |= arrays | {"recording_ids": tuple(header["recording_ids"])}
            profiles.append(Profile(**{name: header[name] for name in HEADER_FIELDS + ARRAY_FIELDS}))
        else:
            with suppress(EdgedError):  # it is overwritten when that speaker is learned again
                store.adaptation.delete_profile(speaker_id, source)
    return profiles


def count_learned_utterances(store: Store) -> dict[str, dict[str, int]]:
    """Returns how many utterances each stored profile stands for, by speaker id and then by source."""
    counts: dict[str, dict[str, int]] = {}
    for speaker_id, entry in store.adaptation.read_profiles():
        header, arrays = unpack_arrays(entry)
        if header.get("revision") == PROFILE_REVISION:
            counts.setdefault(speaker_id, {})[header["source"]] = round(float(arrays["utterance_counts"].sum()))
    return counts
