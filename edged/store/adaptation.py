"""What adaptation has learned on this machine: a profile for each speaker and source, and each speaker's last reset."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress

from edged.errors import EdgedError
from edged.store.names import make_slug
from edged.store.storage import Storage

STATE_NAME = "adaptation"  # of the JSON file of reset tokens, and of the directory of profiles


def _get_profile_path(speaker_id: str, source: str) -> str:
    return f"{STATE_NAME}/{speaker_id}/{make_slug(source)}"


class AdaptationStore:
    """The profiles in `storage`. `is_enrolled` takes a speaker id.

    A reset gives the speaker a new random token. That tells running daemons of it, and voids their late writes.
    """

    def __init__(self, storage: Storage, is_enrolled: Callable[[str], bool]) -> None:
        self._storage, self._is_enrolled = storage, is_enrolled

    def read_profiles(self, source: str | None = None) -> list[tuple[str, bytes]]:
        """Returns the speaker id and the content of every readable profile of `source`, or of all sources."""
        profiles = []
        for speaker_id in self._list_names(STATE_NAME):
            for name in self._list_names(f"{STATE_NAME}/{speaker_id}"):
                if "." not in name and (source is None or name == make_slug(source)):  # a temporary file has a suffix
                    with suppress(EdgedError):
                        if (data := self._storage.read_file(f"{STATE_NAME}/{speaker_id}/{name}")) is not None:
                            profiles.append((speaker_id, data))
        return profiles

    def write_profile(self, speaker_id: str, reset_token: str, source: str, data: bytes) -> None:
        """Stores `data` as the speaker's profile on `source`, unless they were removed or `reset_token` is outdated."""
        with self._storage.lock_for_writing():
            if self.read_reset_tokens().get(speaker_id, "") == reset_token and self._is_enrolled(speaker_id):
                self._storage.write_file(_get_profile_path(speaker_id, source), data, durable=False)

    def delete_profile(self, speaker_id: str, source: str) -> None:
        """Deletes the speaker's profile on `source`, if there is one."""
        self._storage.delete_path(_get_profile_path(speaker_id, source))

    def read_reset_tokens(self) -> dict[str, str]:
        """Returns the token of each speaker's last reset, by id. A damaged file gives none, which is another reset."""
        with suppress(EdgedError):
            return {speaker_id: str(token) for speaker_id, token in self._storage.read_json(STATE_NAME).items()}
        return {}

    def list_speaker_ids(self) -> set[str]:
        """Returns the id of every speaker who has profiles or a reset token."""
        return {*self._list_names(STATE_NAME), *self.read_reset_tokens()}

    def reset_speakers(self, speaker_ids: Collection[str]) -> None:
        """Deletes the profiles of `speaker_ids`, and renews their tokens. The caller holds the write lock.

        Call it after the change that needs it, so that a failed change loses nothing.
        """
        if speaker_ids:
            self._delete_profiles(speaker_ids)
            tokens = self.read_reset_tokens() | dict.fromkeys(speaker_ids, os.urandom(8).hex())
            self._storage.write_json(STATE_NAME, tokens)

    def delete_speakers(self, speaker_ids: Collection[str]) -> None:
        """Deletes the profiles and the reset tokens of `speaker_ids`. The caller holds the write lock."""
        self._delete_profiles(speaker_ids)
        tokens = self.read_reset_tokens()
        if (kept := {key: token for key, token in tokens.items() if key not in speaker_ids}) != tokens:
            with suppress(EdgedError):  # a full disk must not prevent a removal
                self._storage.write_json(STATE_NAME, kept)

    def _delete_profiles(self, speaker_ids: Collection[str]) -> None:
        for name in self._list_names(STATE_NAME):  # an id from the token file is never used as a path
            if name in speaker_ids:
                self._storage.delete_path(f"{STATE_NAME}/{name}")

    def _list_names(self, path: str) -> list[str]:
        with suppress(EdgedError):
            return self._storage.list_directory(path)
        return []
