"""Publishes the daemon's events. Each node has its own MQTT session, because a connection has only one last will."""

import time
from collections.abc import Callable, Sequence

from edged.daemon import payloads
from edged.daemon.bus import Envelope, Subscriber
from edged.daemon.component import Component
from edged.daemon.delivery import DeliveryTracker
from edged.daemon.events import Health, SpeakerList
from edged.daemon.node import Node
from edged.events import Answer, Decision, Enrolling, LastSpeaker, Mute, Transcribed
from edged.household import Household
from edged.mqtt.home_assistant import Discovery, NodeRole, get_heard_topic, get_location_topic
from edged.mqtt.location import LocationTracker
from edged.mqtt.request_handler import RequestHandler
from edged.mqtt.session import MqttSession
from edged.mqtt.topics import Topic
from edged.mqtt.voice_commands import VoiceCommandPublisher
from edged.problems import ProblemCode

CONNECT_TIMEOUT_S = 3.0  # before a file or a pipe is read
MIN_PROGRESS_INCREMENT = 0.1


class _NodePublisher:
    def __init__(self, household: Household, node: Node, is_primary: bool, deliveries: DeliveryTracker) -> None:
        self._name = name = node.name
        settings = household.settings
        has_commands = is_primary and bool(settings.wyoming.listen or settings.web.listen)
        role = NodeRole(is_primary, has_commands, node.source.state != "off")
        self.session: MqttSession = MqttSession(
            settings.mqtt, name, lambda: node.set_problems(ProblemCode.BROKER, *self.session.problems)
        )
        self._discovery = Discovery(settings, name, self.session, role) if settings.mqtt.discovery else None
        self._commands = VoiceCommandPublisher(name, self.session, deliveries) if role.has_commands else None
        self._challenges = None
        if role.has_commands:
            from edged.mqtt.challenges import ChallengeResponder

            self._challenges = ChallengeResponder(node, self.session, household)
        self._requests = RequestHandler(node, self.session, settings.mqtt.allow_enroll, self._challenges)
        self._published_progress = 0.0
        self.session.register_state_topic(Topic.SPEAKER.for_node(name))

    def publish_event(self, envelope: Envelope) -> None:
        node, session, created, wall_time = self._name, self.session, envelope.monotonic_time, envelope.wall_time

        def publish_json(topic: Topic, payload: payloads.Payload) -> None:
            session.publish(topic.for_node(node), payloads.encode_json(payload), created)

        if self._challenges:  # first, so that an answer is delivered by the time its command is acknowledged
            self._challenges.handle_event(envelope)
        match envelope.event:
            case Transcribed() as command if self._commands:
                self._commands.publish_command(command, envelope)
            case Decision() as decision:
                payload = payloads.build_decision_payload(decision, node, wall_time)
                publish_json(Topic.IDENTIFY if decision.final else Topic.EARLY, payload)
            case Answer() as answer:
                publish_json(Topic.VERIFY, payloads.build_answer_payload(answer, wall_time))
            case LastSpeaker(name):
                session.publish(Topic.SPEAKER.for_node(node), name or "", created)
                if name:
                    session.publish(get_heard_topic(node, name), "ON", created)
            case Enrolling() as enrolling if progress := self._build_progress_payload(enrolling):
                publish_json(Topic.ENROLL, progress)
            case Mute(on):
                session.publish_retained(Topic.MUTE_STATE.for_node(node), "ON" if on else "OFF")
                if on and self._commands:
                    self._commands.clear_names()
            case Health() as health:
                payload = payloads.build_health_payload(health, wall_time)
                session.publish_retained(Topic.HEALTH.for_node(node), payloads.encode_json(payload))
            case SpeakerList(names, stored_keys, gallery):
                handlers = self._requests.get_handlers()
                if self._discovery:
                    self._discovery.publish(names, stored_keys)
                    handlers |= self._discovery.get_handlers()
                if self._commands:
                    self._commands.replace_gallery(gallery)
                    handlers |= self._commands.get_handlers()
                # Not earlier: without the speaker list, discovery would delete every speaker's entity as obsolete.
                session.open(handlers)

    def close(self, timeout_s: float) -> None:
        if self._challenges:
            self._challenges.close()
        self.session.close(timeout_s)

    def _build_progress_payload(self, enrolling: Enrolling) -> payloads.Payload | None:
        """Returns None if the progress has grown by less than `MIN_PROGRESS_INCREMENT`."""
        request, progress, message = enrolling.request, enrolling.progress, enrolling.message
        if enrolling.state == "listening":
            if progress and progress < self._published_progress + MIN_PROGRESS_INCREMENT:
                return None
            self._published_progress = progress
            message = f"{progress:.0%}: {message or 'go on'}" if progress else message
        fields = {"state": enrolling.state, "progress": round(progress, 2), "message": message}
        return {"id": request.id, "speaker": request.speaker} | fields


class MqttSubscriber(Subscriber, Component):
    """Connects each of `nodes` to the broker. Commands and speakers' locations are published under `primary`."""

    event_types = (Decision, Transcribed, Answer, LastSpeaker, Enrolling, Mute, Health, SpeakerList)

    def __init__(self, household: Household, nodes: Sequence[Node], primary: Node, deliveries: DeliveryTracker) -> None:
        self._publishers = {node.name: _NodePublisher(household, node, node is primary, deliveries) for node in nodes}
        self._primary, self._locations = primary.name, LocationTracker()

    def wait_until_ready(self, is_stopping: Callable[[], bool]) -> None:
        deadline = time.monotonic() + CONNECT_TIMEOUT_S
        for publisher in self._publishers.values():
            while time.monotonic() < deadline and not (publisher.session.connected.wait(0.1) or is_stopping()):
                continue

    def handle_event(self, envelope: Envelope) -> None:
        self._publishers[envelope.node].publish_event(envelope)
        event, created = envelope.event, envelope.monotonic_time
        if isinstance(event, Decision) and event.speaker:
            topic = get_location_topic(self._primary, event.speaker)
            if location := self._locations.update_location(event, envelope.node, created):
                self._publishers[self._primary].session.publish(topic, location, created)

    def is_connected(self, node: str) -> bool:
        """Returns whether the node named `node` has a connection to the broker."""
        return self._publishers[node].session.connected.is_set()

    def count_dropped(self, node: str) -> int:
        return self._publishers[node].session.dropped_count

    def close(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        for publisher in self._publishers.values():
            publisher.close(max(0, deadline - time.monotonic()))
