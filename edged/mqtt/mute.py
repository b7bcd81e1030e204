"""Keeps a node from listening before it has seen a mute command that the broker retained while it was down."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from edged.config.settings import MqttSettings
from edged.daemon.bus import Envelope, Subscriber
from edged.daemon.component import Component
from edged.daemon.node import Node, get_node
from edged.errors import EdgedError
from edged.events import Mute
from edged.mqtt.client import Broker
from edged.mqtt.retained import fetch_retained
from edged.mqtt.topics import Topic
from edged.problems import ProblemCode
from edged.store.names import make_slug
from edged.store.store import Store

log = logging.getLogger(__name__)


class RetainedReceived:
    """An event: a node's session has subscribed, and has handled the messages that the broker retains."""


def parse_mute_command(payload: bytes | bytearray) -> Mute | None:
    """Returns the command in a `payload` of `mute/set`, or None if it is neither ON nor OFF."""
    return {b"ON": Mute(True), b"OFF": Mute(False)}.get(bytes(payload[:16]).strip().upper())


class RetainedMuteReader(Component, Subscriber):
    """Mutes each of `nodes` that has a retained ON. `start` blocks until the broker has responded or failed.

    If it fails, the live nodes stay muted until their sessions connect. That applies only to a broker that a flag in
    `store` marks as reached before, so a daemon that has never had a broker still listens.
    """

    def __init__(self, settings: MqttSettings, store: Store, nodes: Sequence[Node]) -> None:
        self._broker, self._store, self._nodes = Broker(settings), store, nodes
        self._flag = f"broker-{make_slug(self._broker.address)}"

    def start(self) -> None:
        try:
            for node in self._nodes:
                self._apply_retained_command(node)
        except EdgedError, OSError:  # each node's session reports the cause
            self.event_types = (RetainedReceived,)
            if self._store.has_flag(self._flag):
                self._mute_live_nodes()
        else:
            self._save_flag()

    def handle_event(self, envelope: Envelope) -> None:
        get_node(self._nodes, envelope.node).release_mute(ProblemCode.MUTE_AWAITS_BROKER)
        self._save_flag()

    def _apply_retained_command(self, node: Node) -> None:
        topic = Topic.MUTE_SET.for_node(node.name)
        with self._broker.connect(f"edged-{node.name}") as connection:
            payload = fetch_retained(connection, [topic]).get(topic, b"")
        if parse_mute_command(payload) == Mute(True):
            log.warning("muted by a retained ON on %s", topic)
            node.send(Mute(True))

    def _mute_live_nodes(self) -> None:
        message = (
            f"muted until the broker at {self._broker.address} responds, because it may retain an ON for mute/set;"
            f" if that broker no longer exists, delete {self._store.directory / self._flag} and restart"
        )
        for node in self._nodes:
            if node.source.is_live and not node.muted:
                node.mute_provisionally(ProblemCode.MUTE_AWAITS_BROKER, message)

    def _save_flag(self) -> None:
        with suppress(EdgedError):  # the store may be read-only or full
            if not self._store.has_flag(self._flag):
                self._store.set_flag(self._flag)
