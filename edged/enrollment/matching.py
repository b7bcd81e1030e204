"""Decides which stored speaker each speaker of an export is: by id, else by shared recordings, else by name."""

from collections.abc import Sequence

from edged.errors import EdgedError, RefusedError
from edged.messages import Message
from edged.store.names import get_speaker_key
from edged.store.records import Speaker

Matches = dict[str, Speaker | None]  # by the key of each imported speaker


def _get_key(speaker: Speaker) -> str:
    return get_speaker_key(speaker.name)


def _compute_shared_fraction(speaker: Speaker, other: Speaker) -> float:
    """Returns the fraction of `speaker`'s speech that is in recordings that `other` has too."""
    other_ids = {recording.id for recording in other.recordings}
    return sum(recording.speech_s for recording in speaker.recordings if recording.id in other_ids) / speaker.speech_s


def _create_clash_error(cause: str, name: str) -> EdgedError:
    return EdgedError(Message(f"nothing was imported: {cause}; rename {name} first", "import_name_clash", name=name))


class SpeakerMatcher:
    """Matches against `stored`. Only metadata is read. With `force`, a speaker whose match is unclear goes by name."""

    def __init__(self, stored: Sequence[Speaker], force: bool) -> None:
        self._force = force
        self._by_key = {_get_key(speaker): speaker for speaker in stored}
        self._by_id = {former_id: speaker for speaker in stored for former_id in speaker.former_ids}
        self._by_id |= {speaker.id: speaker for speaker in stored}
        self._keys_by_recording: dict[str, list[str]] = {}
        for key, speaker in self._by_key.items():
            for recording in speaker.recordings:
                self._keys_by_recording.setdefault(recording.id, []).append(key)

    def match_speakers(self, imported: Sequence[Speaker], overwrite: bool) -> Matches:
        """Returns the stored speaker whom each of `imported` joins or, with `overwrite`, replaces; None for a new one.

        Raises `EdgedError` if two people would get one name, and `RefusedError` if a match is unclear.
        """
        matches = {_get_key(speaker): self._find_same_person(speaker) for speaker in imported}
        if overwrite:
            self._keep_one_match_each(imported, matches)
        matched_keys = {_get_key(match) for match in matches.values() if match}
        for speaker in imported:
            match, namesake = matches[key := _get_key(speaker)], self._by_key.get(key)
            if match and namesake and overwrite and key not in matched_keys:
                cause = f"the imported {speaker.name} is the stored {match.name}, and {namesake.name} is somebody else"
                raise _create_clash_error(cause, namesake.name)
            if namesake and not match and key not in matched_keys:
                matches[key] = namesake
            elif namesake and not (match or overwrite):
                cause = f"the imported {speaker.name} is new, and the stored {namesake.name} is somebody else"
                raise _create_clash_error(cause, namesake.name)
        return matches

    def _find_same_person(self, speaker: Speaker) -> Speaker | None:
        """Returns None if only the name is left to go by."""
        by_id = {match.id: match for id in (speaker.id, *speaker.former_ids) if (match := self._by_id.get(id))}
        if len(by_id) > 1:  # they were merged in the exporting store, and not in this one
            self._refuse_unclear(speaker, list(by_id.values()))
        if by_id:
            return next(iter(by_id.values()))
        keys = {key for recording in speaker.recordings for key in self._keys_by_recording.get(recording.id, ())}
        candidates, key = [self._by_key[key] for key in sorted(keys)], _get_key(speaker)
        majority = [other for other in candidates if _compute_shared_fraction(speaker, other) > 0.5]
        if keys == {key} or key in map(_get_key, majority):
            return self._by_key[key]
        if len(majority) == 1 and key not in keys:
            return majority[0]
        # Somebody with another id who shares only a clip or two is another person.
        has_overlap = majority or any(_compute_shared_fraction(other, speaker) > 0.5 for other in candidates)
        if has_overlap or (candidates and not speaker.id):
            self._refuse_unclear(speaker, candidates)
        return None

    def _keep_one_match_each(self, imported: Sequence[Speaker], matches: Matches) -> None:
        """After a merge, several imported speakers match one stored speaker, whom only one of them can replace."""

        def get_strength(speaker: Speaker) -> tuple[bool, bool]:
            match = matches[_get_key(speaker)]
            return (speaker.id == match.id, _get_key(speaker) == _get_key(match)) if match else (False, False)

        taken_ids = set()
        for speaker in sorted(imported, key=get_strength, reverse=True):
            if match := matches[_get_key(speaker)]:
                # Somebody of another name and id may have speech of another person, by a merge, which would be lost.
                is_renamed = _compute_shared_fraction(match, speaker) > (0.999 if match.former_ids else 0.5)
                is_certain = any(get_strength(speaker)) or is_renamed
                if match.id not in taken_ids and not is_certain:
                    self._refuse_unclear(speaker, [match])
                if match.id in taken_ids or not is_certain:
                    matches[_get_key(speaker)] = None
                taken_ids.add(match.id)

    def _refuse_unclear(self, speaker: Speaker, candidates: Sequence[Speaker]) -> None:
        if not self._force:
            names = " or ".join(candidate.name for candidate in candidates)
            cause = f"it is unclear whether the imported {speaker.name} is {names}, with whom they share recordings"
            text = f"nothing was imported: {cause}; if so, first rename or merge them into {speaker.name}"
            others = ", ".join(candidate.name for candidate in candidates)
            raise RefusedError(Message(text, "import_unclear", name=speaker.name, others=others))
