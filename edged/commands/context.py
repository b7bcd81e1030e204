"""Where a voice command comes from, and the matching of the proxy's commands to the satellites that heard them."""

import threading
import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from edged.events import PROXY_SOURCE

HINT_TOLERANCE_S = 1.0  # between a hint and the start of its command
MAX_RECENT = 256  # hints, and commands


@dataclass(slots=True)
class CommandContext:
    """The fields of `Transcribed` that do not depend on the audio. `satellite` and `area` may be set late."""

    utterance: str
    source: str = PROXY_SOURCE
    satellite: str | None = None
    area: str | None = None
    language: str | None = None
    started_at: float = field(default_factory=time.monotonic)


class Hint(NamedTuple):
    """`satellite`, in `area`, began to listen at `monotonic_time`."""

    satellite: str | None  # None for a client that is no satellite, such as a phone
    area: str | None
    monotonic_time: float


class SatelliteMatcher:
    """Sets a command's satellite if it and a hint are each other's only candidate within `HINT_TOLERANCE_S`.

    Wyoming does not name the satellite, so the time is the only link. Either may arrive first. Thread-safe.
    """

    def __init__(self) -> None:
        self._hints: deque[Hint] = deque(maxlen=MAX_RECENT)
        self._contexts: deque[CommandContext] = deque(maxlen=MAX_RECENT)
        self._lock = threading.Lock()

    def add_hint(self, hint: Hint) -> None:
        """Records `hint`, and updates the commands that it affects."""
        with self._lock:
            self._hints.append(hint)
            self._update_contexts(hint.monotonic_time)

    def add_command(self, context: CommandContext) -> None:
        """Keeps `context.satellite` and `context.area` up to date from now on."""
        with self._lock:
            self._contexts.append(context)
            self._update_contexts(context.started_at)

    def _find_contexts(self, monotonic_time: float, tolerance_s: float) -> list[CommandContext]:
        return [context for context in self._contexts if abs(context.started_at - monotonic_time) <= tolerance_s]

    def _update_contexts(self, now: float) -> None:
        for context in self._find_contexts(now, 2 * HINT_TOLERANCE_S):
            hints = [hint for hint in self._hints if abs(hint.monotonic_time - context.started_at) <= HINT_TOLERANCE_S]
            is_certain = len(hints) == 1 and len(self._find_contexts(hints[0].monotonic_time, HINT_TOLERANCE_S)) == 1
            context.satellite, context.area = (hints[0].satellite, hints[0].area) if is_certain else (None, None)
