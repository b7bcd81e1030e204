"""Validation of a move of stored recordings from one speaker to another."""

from collections.abc import Iterable
from dataclasses import replace

from edged.enrollment.service import find_rejection_reasons
from edged.enrollment.speech import MIN_ENROLLMENT_S
from edged.errors import EdgedError, RefusedError
from edged.messages import Message, join_messages
from edged.store.names import get_speaker_key
from edged.store.records import Speaker


def validate_move(speaker: Speaker, target: Speaker, recording_ids: Iterable[str], force: bool) -> None:
    """Checks that the recordings `recording_ids` of `speaker` may move to `target`, who has none if new.

    Raises `RefusedError` for speech in the wrong voice, unless `force` is set, and `EdgedError` for any other cause.
    """
    if get_speaker_key(speaker.name) == get_speaker_key(target.name):
        text = f"{speaker.name} and {target.name} are the same speaker"
        raise EdgedError(Message(text, "same_speaker", name=speaker.name))
    moved = list(dict.fromkeys(map(speaker.get_recording, recording_ids)))  # an id may be repeated
    moved_s = sum(recording.speech_s for recording in moved)
    if not target.recordings and moved_s < MIN_ENROLLMENT_S:
        text = f"{target.name} is new, and needs {MIN_ENROLLMENT_S:.0f} s of speech; this is {moved_s:.1f} s"
        raise EdgedError(Message(text, "too_little_to_move", name=target.name, limit=MIN_ENROLLMENT_S))
    label = speaker.name if len(moved) == len(speaker.recordings) else f"this speech of {speaker.name}'s"
    # An ignored voice takes any clip unchecked, but not most of somebody who would then never be named.
    would_ignore = target.ignored and not speaker.ignored and moved_s > speaker.speech_s / 2
    checked_target = replace(target, ignored=False) if would_ignore else target
    if not force and (reasons := find_rejection_reasons(checked_target, moved, label)):
        text = f"{target.name} is ignored, so this voice would no longer be named"
        reasons += [Message(text, "target_ignored", name=target.name)] * would_ignore
        raise RefusedError(join_messages(reasons))
