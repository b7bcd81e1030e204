"""Validates requests from the broker and sends them to a node. All of it runs on the MQTT session's thread."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from paho.mqtt.client import MQTTMessage

from edged.daemon.node import Node
from edged.daemon.payloads import Payload, build_verification_fields, encode_json, format_timestamp
from edged.errors import EdgedError
from edged.events import Record
from edged.mqtt.client import MessageHandler
from edged.mqtt.late_responses import replace_late_command_answer, replace_late_enrollment, replace_late_verification
from edged.mqtt.mute import RetainedReceived, parse_mute_command
from edged.mqtt.requests import EnrollRequest, VerifyRequest, extract_request_identity
from edged.mqtt.session import MqttSession
from edged.mqtt.topics import Topic
from edged.scoring.decisions import Verification
from edged.store.names import MAX_NAME_LENGTH

if TYPE_CHECKING:
    from edged.mqtt.challenges import ChallengeResponder

log = logging.getLogger(__name__)


def ignore_retained(handle_payload: Callable[[bytes], None]) -> MessageHandler:
    """Returns a handler that passes on the payloads of live messages only, because a retained request is an old one."""
    return lambda message: None if message.retain else handle_payload(bytes(message.payload))


class RequestHandler:
    """Serves the verify, mute and enroll requests of `node`. Without `allow_enroll`, it refuses the last.

    `challenges` takes the claims that ask for a challenge. It is None if the node gets no transcripts.
    """

    def __init__(
        self, node: Node, session: MqttSession, allow_enroll: bool, challenges: ChallengeResponder | None
    ) -> None:
        self._node, self._session, self._allow_enroll = node, session, allow_enroll
        self._challenges = challenges
        session.on_retained_received = lambda: node.publish_event(RetainedReceived())
        session.register_response_topic(Topic.VERIFY.for_node(node.name), replace_late_verification)
        session.register_response_topic(Topic.COMMAND_ANSWER.for_node(node.name), replace_late_command_answer)
        session.register_response_topic(Topic.ENROLL.for_node(node.name), replace_late_enrollment)
        if allow_enroll:
            self._handle_name(b"")

    def get_handlers(self) -> dict[str, MessageHandler]:
        """Returns the message handlers by topic."""
        handlers = {
            Topic.MUTE_SET: self._handle_mute,  # first, so that no other retained message delays a retained ON
            Topic.VERIFY_REQUEST: ignore_retained(self._handle_verify),
            Topic.ENROLL_REQUEST: ignore_retained(self._handle_enroll),
        }
        if self._allow_enroll:
            handlers[Topic.ENROLL_NAME_SET] = ignore_retained(self._handle_name)
        return {topic.for_node(self._node.name): handler for topic, handler in handlers.items()}

    def _publish_refusal(self, topic: Topic, request: bytes, response: Payload) -> None:
        self._session.publish(
            topic.for_node(self._node.name), encode_json(extract_request_identity(request) | response)
        )

    def _handle_verify(self, payload: bytes) -> None:
        try:
            request = VerifyRequest.parse(payload)
            if not request.challenge:
                self._node.send_request(request.to_claim())
            elif self._challenges:
                self._challenges.submit_claim(request.to_claim())
            else:
                raise EdgedError("a challenge needs a transcript: send it to the node that publishes `command`")
        except EdgedError as error:
            details = {"utterance": None, "time": format_timestamp(), "error": str(error)}
            self._publish_refusal(
                Topic.VERIFY, payload, build_verification_fields(Verification("bad_request")) | details
            )

    def _handle_mute(self, message: MQTTMessage) -> None:
        if not message.payload:  # the echo of the deletion below
            return
        if (command := parse_mute_command(message.payload)) is None:
            log.warning("a message on %s was neither ON nor OFF", Topic.MUTE_SET)
        elif command.on or not message.retain:  # a retained OFF may be older than the last mute
            self._node.send_request(command)
        # A bridge can replay a retained message as a live one, and a live one does not show whether it was retained.
        self._session.publish_retained(message.topic, "")

    def _handle_name(self, payload: bytes) -> None:
        # One character over the limit is kept, so that a long name is refused and not silently truncated.
        self._enroll_name = payload[: 8 * MAX_NAME_LENGTH].decode(errors="replace")[: MAX_NAME_LENGTH + 1]
        topic = Topic.ENROLL_NAME_STATE.for_node(self._node.name)
        self._session.publish_retained(topic, encode_json({"speaker": self._enroll_name}))

    def _handle_enroll(self, payload: bytes) -> None:
        try:
            if not self._allow_enroll:
                raise EdgedError("enrollment over MQTT is off; mqtt.allow_enroll turns it on")
            request = EnrollRequest.parse(payload)
            self._node.send_request(Record(request.speaker or self._enroll_name, request.id, request.ignore))
        except EdgedError as error:
            self._publish_refusal(Topic.ENROLL, payload, {"state": "refused", "progress": 0, "message": str(error)})
