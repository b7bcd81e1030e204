"""The live state that the page polls: each node's level, last decision and health."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

from edged.daemon.bus import Envelope, Subscriber
from edged.daemon.events import LiveStatus
from edged.daemon.node import Node, get_node
from edged.daemon.payloads import Payload, format_timestamp, round_optional
from edged.errors import EdgedError
from edged.events import Decision, Mute, Transcribed
from edged.household import Household
from edged.messages import encode_messages

LEVELS_TTL_S = 3.0  # levels are computed for this long after the page last requested them
BASE_EVENT_TYPES = (Decision, Transcribed, Mute)


class LiveState(Subscriber):
    """Follows the `nodes` of `household`. Apart from `handle_event`, it runs on the server's workers."""

    def __init__(self, household: Household, nodes: Sequence[Node]) -> None:
        self._household, self._nodes = household, nodes
        self._levels_deadline = 0.0
        self._levels: dict[str, tuple[float, float | None, bool]] = {}  # by node: (time, level in dBFS, in speech)
        self._last_decisions: dict[str, Payload] = {}

    @property
    def event_types(self) -> tuple[type, ...]:  # type: ignore[override]
        return (*BASE_EVENT_TYPES, LiveStatus) if time.monotonic() < self._levels_deadline else BASE_EVENT_TYPES

    def handle_event(self, envelope: Envelope) -> None:
        node = envelope.node
        match envelope.event:
            case LiveStatus(_, level_dbfs, speech):
                self._levels[node] = envelope.monotonic_time, level_dbfs, speech
            case Decision(speaker=speaker, reason=reason, final=final):
                timestamp = format_timestamp(envelope.wall_time)
                self._last_decisions[node] = {"speaker": speaker, "reason": reason, "final": final, "time": timestamp}
            case Mute(True):
                self._last_decisions.pop(node, None)

    def describe_nodes(self, with_levels: bool) -> list[Payload]:
        """Returns each node's state. `with_levels` keeps the nodes computing their levels."""
        now = time.monotonic()
        if with_levels:
            self._levels_deadline = now + LEVELS_TTL_S
        return [self._describe_node(node, now) for node in self._nodes]

    def set_muted(self, node: str, on: bool) -> None:
        """Sets the mute switch of the node named `node`."""
        get_node(self._nodes, node).send(Mute(on))

    def _get_last_decision(self, node: str) -> Payload | None:
        """Returns None if its speaker has been removed, or if the store cannot say."""
        decision = self._last_decisions.get(node)
        with suppress(EdgedError):
            if not (decision and decision["speaker"]) or self._household.store.has_speaker(decision["speaker"]):
                return decision
        return None

    def _describe_node(self, node: Node, now: float) -> Payload:
        level_time, level_dbfs, speech = self._levels.get(node.name, (0, None, False))
        is_current, health = now < level_time + 1 and not node.muted, node.health
        problems = zip(health.problem_codes, health.problems, strict=True) if health else ()
        return {
            "name": node.name,
            "state": node.state,
            "detail": node.source.detail,
            "can_record": node.source.state != "off",
            "level_dbfs": round_optional(level_dbfs, 1) if is_current else None,
            "speech": speech and is_current,
            "last": self._get_last_decision(node.name),
            "health": health and asdict(health),
            "problems": [{"code": code, "details": encode_messages(message)} for code, message in problems],
        }
