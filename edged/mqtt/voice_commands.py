"""Publishes the decisions on voice commands, and answers requests for the speaker of a given transcript."""

import json
import threading
import time
from collections.abc import Collection
from dataclasses import replace

from paho.mqtt.client import MQTTMessage

from edged.daemon.bus import Envelope
from edged.daemon.decision_cache import DecisionCache, build_unnamed_response
from edged.daemon.delivery import DeliveryTracker
from edged.daemon.payloads import build_command_payload, encode_json
from edged.errors import EdgedError
from edged.events import Transcribed
from edged.mqtt.client import MessageHandler
from edged.mqtt.home_assistant import get_heard_topic
from edged.mqtt.request_handler import ignore_retained
from edged.mqtt.requests import CommandRequest, extract_request_identity
from edged.mqtt.session import MqttSession
from edged.mqtt.topics import Topic
from edged.scoring.gallery import Gallery


class VoiceCommandPublisher:
    """Serves the `command` topics of `node`. Handlers run on the thread of `session`, the rest on the subscriber's."""

    def __init__(self, node: str, session: MqttSession, deliveries: DeliveryTracker) -> None:
        self._node, self._session, self._deliveries = node, session, deliveries
        self._cache, self._lock = DecisionCache(), threading.Lock()
        self._speaker: str | None = None
        self._gallery: Gallery | None = None
        session.register_state_topic(Topic.COMMAND_SPEAKER.for_node(node))

    def get_handlers(self) -> dict[str, MessageHandler]:
        """Returns the message handlers by topic."""
        handlers = {Topic.COMMAND: self._handle_echo, Topic.COMMAND_REQUEST: ignore_retained(self._handle_request)}
        return {topic.for_node(self._node): handler for topic, handler in handlers.items()}

    def publish_command(self, command: Transcribed, envelope: Envelope) -> None:
        """Publishes `command`. Delivery is acknowledged at the broker's echo, or at once with no connection."""
        if command.speaker and self._gallery and not self._gallery.confirms(command.speaker, command.evidence.gallery):
            command = replace(command, speaker=None, reason="unknown")  # the change overtook it in the queue
        with self._lock:
            self._cache.add_decision(command, envelope.monotonic_time)
        payload = encode_json(build_command_payload(command, self._node, envelope.wall_time))
        self._session.publish(Topic.COMMAND.for_node(self._node), payload, envelope.monotonic_time)
        self._publish_speaker(command.speaker, envelope.monotonic_time)
        if command.speaker:
            self._session.publish(get_heard_topic(self._node, command.speaker), "ON", envelope.monotonic_time)
        if not self._session.connected.is_set():
            self._deliveries.acknowledge(command.utterance)

    def replace_gallery(self, gallery: Gallery) -> None:
        """Erases the names that `gallery` no longer confirms."""
        earlier, self._gallery = self._gallery, gallery
        if earlier:
            self.clear_names(keep={name for name in earlier.names if gallery.confirms(name, earlier)})

    def clear_names(self, keep: Collection[str] = ()) -> None:
        """Erases every speaker who is not in `keep` from the cache and from `command/speaker`."""
        with self._lock:
            self._cache.erase_names(keep)
        if self._speaker and self._speaker not in keep:
            self._publish_speaker(None)

    def _publish_speaker(self, speaker: str | None, monotonic_time: float | None = None) -> None:
        self._speaker = speaker
        self._session.publish(Topic.COMMAND_SPEAKER.for_node(self._node), speaker or "", monotonic_time)

    def _handle_echo(self, message: MQTTMessage) -> None:
        """A message that the broker has sent back has gone to the other subscribers too."""
        for utterance in self._deliveries.list_pending():
            if json.dumps(utterance).encode() in message.payload:
                self._deliveries.acknowledge(utterance)

    def _handle_request(self, payload: bytes) -> None:
        try:
            request = CommandRequest.parse(payload)
        except EdgedError as error:
            request_id = extract_request_identity(payload)["id"]
            response = {"id": request_id, **build_unnamed_response("bad_request"), "error": str(error)}
        else:
            with self._lock:
                response = {
                    "id": request.id,
                    **self._cache.use_decision(request.sha256, request.asker, time.monotonic(), request.satellite),
                }
        self._session.publish(Topic.COMMAND_ANSWER.for_node(self._node), encode_json(response))
