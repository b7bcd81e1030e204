"""Listing and removal of the retained topics of nodes, which include their Home Assistant entities."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from edged.config.settings import Settings
from edged.errors import EdgedError
from edged.mqtt.client import Broker, Connection
from edged.mqtt.home_assistant import get_config_topic
from edged.mqtt.topics import Topic


@contextmanager
def _open_connection(settings: Settings) -> Iterator[Connection]:
    broker = Broker(settings.mqtt)
    try:
        with broker.connect(f"edged-nodes-{os.urandom(4).hex()}") as connection:
            yield connection
    except EdgedError as error:
        raise EdgedError(f"the broker at {broker.address}: {error}") from error


def fetch_retained(connection: Connection, topic_filters: Iterable[str]) -> dict[str, bytes]:
    """Subscribes `connection` to `topic_filters`, and returns the retained payloads by topic."""
    payloads: dict[str, bytes] = {}
    connection.client.on_message = lambda _client, _userdata, message: (
        payloads.update({message.topic: bytes(message.payload)}) if message.retain else None
    )
    for topic_filter in topic_filters:
        connection.client.subscribe(topic_filter)
    topic_count = -1
    while topic_count != len(payloads):  # a broker may complete a round trip before it has sent all retained messages
        topic_count = len(payloads)
        connection.run_round_trip()
        connection.run_round_trip()
    return payloads


def list_broker_nodes(settings: Settings) -> dict[str, bool]:
    """Returns whether each node on the broker in `settings` is online, by node name."""
    with _open_connection(settings) as connection:
        states = fetch_retained(connection, [Topic.AVAILABLE.for_node("+")])
    return {topic.split("/")[1]: payload == b"online" for topic, payload in sorted(states.items())}


def remove_node(settings: Settings, node: str, force: bool = False) -> int:
    """Deletes the retained topics of `node`, and returns their count. An online node needs `force`."""
    if not node or not node.isprintable() or set(node) & set("/+#"):
        raise EdgedError(f"a node's name cannot be empty or contain /, +, # or control characters, got {node!r}")
    topic_filters = [get_config_topic(settings, node, "+", "+"), f"edged/{node}/#"]
    with _open_connection(settings) as connection:
        if not (retained := fetch_retained(connection, topic_filters)):
            raise EdgedError(f"no retained topics for node {node!r}; `edged nodes` lists the nodes")
        if retained.get(Topic.AVAILABLE.for_node(node)) == b"online" and not force:
            raise EdgedError(f"node {node!r} is online: stop it first, or use --force if it no longer exists")
        for topic in retained:
            connection.client.publish(topic, "", retain=True)
        if remaining := fetch_retained(connection, topic_filters):
            raise EdgedError(f"{len(remaining)} topic(s) remain, such as {min(remaining)}: check write access there")
    return len(retained)
