"""Finds the decision on a recent voice command by its transcript."""

import hashlib
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field

from edged.daemon.payloads import Payload
from edged.events import Transcribed

DECISION_TTL_S = 5.0
MAX_DECISIONS = MAX_ASKERS = 256  # in the cache, and for each decision


@dataclass(slots=True)
class _CachedDecision:
    """A recent voice command's decision, which is found by the `digest` of its text."""

    monotonic_time: float
    digest: str
    satellite: str | None
    response: Payload
    used_by: set[str] = field(default_factory=set)
    disputed_for: set[str] = field(default_factory=set)


def hash_transcript(text: str) -> str:
    """Returns the hexadecimal SHA-256 of `text` without its outer white space."""
    return hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()


def build_unnamed_response(reason: str) -> Payload:
    """Returns a response with `reason` and no speaker."""
    return {"speaker": None, "reason": reason, "utterance": None}


class DecisionCache:
    """Recent decisions by the SHA-256 of their transcript. Each lasts `DECISION_TTL_S`, and serves each asker once."""

    def __init__(self) -> None:
        self._entries: deque[_CachedDecision] = deque(maxlen=MAX_DECISIONS)

    def add_decision(self, command: Transcribed, now: float, details: Payload | None = None) -> None:
        """Caches `command` at monotonic time `now`, without its text. Its response gains the keys of `details`."""
        response = {"speaker": command.speaker, "reason": command.reason, "utterance": command.utterance}
        self._entries.append(
            _CachedDecision(now, hash_transcript(command.text), command.satellite, response | (details or {}))
        )

    def use_decision(self, digest: str, asker: str, now: float, satellite: str | None = None) -> Payload:
        """Returns the decision for `digest`. Equal transcripts by different speakers are all `disputed`.

        With `satellite`, the commands that are known to be from another one are left out.
        """
        valid = [
            entry for entry in self._entries if entry.digest == digest and now - entry.monotonic_time <= DECISION_TTL_S
        ]
        valid = [entry for entry in valid if not satellite or entry.satellite in (None, satellite)]
        if not (unused := [entry for entry in valid if asker not in entry.used_by and len(entry.used_by) < MAX_ASKERS]):
            return build_unnamed_response("no_such_command")
        unused[0].used_by.add(asker)
        speaker = unused[0].response["speaker"]
        if all(entry.response["speaker"] == speaker and asker not in entry.disputed_for for entry in unused):
            return unused[0].response
        for entry in unused:
            entry.disputed_for.add(asker)
        return build_unnamed_response("disputed")

    def erase_names(self, keep: Collection[str]) -> None:
        """Erases the names that are not in `keep`. The entries stay, so they still dispute an equal transcript."""
        for entry in self._entries:
            if entry.response["speaker"] and entry.response["speaker"] not in keep:
                entry.response = build_unnamed_response("no_such_command")
