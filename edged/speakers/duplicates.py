"""One speaker under several names: what replication leaves when a rename and another change are concurrent."""

import shlex
from collections.abc import Iterable

from edged.scoring.gallery import EnrolledSpeaker


def drop_duplicates(speakers: Iterable[EnrolledSpeaker]) -> tuple[list[EnrolledSpeaker], list[str]]:
    """Returns one of `speakers` for each id, and a message about each of the others.

    With both in a gallery, every decision about them would be ambiguous. The one with more speech is kept, so every
    machine chooses alike.
    """
    kept, messages = dict[str, EnrolledSpeaker](), []
    for speaker in sorted(speakers, key=lambda speaker: (-sum(dict(speaker.recordings).values()), speaker.name)):
        if (first := kept.setdefault(speaker.identity, speaker)) is not speaker:
            command = shlex.join(["edged", "speakers", "merge", first.name, speaker.name])
            messages.append(
                f"{first.name} and {speaker.name} are one speaker, who was renamed on one machine and changed on"
                f" another, and only {first.name} is in use: run `{command}`, which keeps the second name"
            )
    return list(kept.values()), messages
