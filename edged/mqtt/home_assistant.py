"""Home Assistant's MQTT discovery. A speaker's name is only ever a JSON value, never part of a topic or a template."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from paho.mqtt.client import MQTTMessage

from edged import __version__
from edged.config.settings import Settings
from edged.daemon.payloads import Payload, encode_json
from edged.mqtt.client import MessageHandler
from edged.mqtt.session import HEARTBEAT_INTERVAL_S, MqttSession
from edged.mqtt.topics import Topic
from edged.store.names import MAX_NAME_LENGTH, get_speaker_key, make_slug

MAX_SPEAKERS = 50  # a larger store is not a household, and gets no per-speaker entities
LOCATION_KEY_PREFIX = "place-"  # followed by the speaker key
EVENT_TYPES = ["match", "unknown", "ambiguous", "too_short", "ignored"]
EVENT_TEMPLATE = (
    "{{ {'event_type': value_json.reason, 'speaker': value_json.speaker, 'score': value_json.score,"
    " 'utterance': value_json.utterance} | to_json }}"
)
# Disabled by default: a measurement changes with every health report, and would fill Home Assistant's recorder.
_MEASUREMENT = {"state_class": "measurement", "enabled_by_default": False}
DIAGNOSTICS: dict[str, Payload] = {
    "microphone": {"name": "Microphone", "icon": "mdi:microphone"},
    "level_dbfs": {"name": "Level", "unit_of_measurement": "dBFS", **_MEASUREMENT},
    "lost_audio_s": {"name": "Lost audio", "unit_of_measurement": "s", "state_class": "total_increasing"},
    "dropped_messages": {"name": "Dropped messages", "state_class": "total_increasing"},
    "cpu_percent": {"name": "CPU", "unit_of_measurement": "%", **_MEASUREMENT},
    "memory_mib": {"name": "Memory", "unit_of_measurement": "MiB", **_MEASUREMENT},
    "speakers": {"name": "Speakers"},
    "named_percent": {"name": "Utterances named", "unit_of_measurement": "%", "state_class": "measurement"},
}

Entities = dict[tuple[str, str], Payload | None]  # (component, key) -> discovery fields


@dataclass(frozen=True, slots=True)
class NodeRole:
    """The functions of a node within its daemon, which determine its entities."""

    is_primary: bool = True  # publishes the speakers' locations for all nodes
    has_commands: bool = False  # publishes the decisions on voice commands
    has_source: bool = True  # has an audio source


def get_location_topic(node: str, name: str) -> str:
    """Returns the topic on which `node` publishes where the speaker `name` was last recognized."""
    return f"{Topic.PLACE.for_node(node)}/{get_speaker_key(name)}"


def get_heard_topic(node: str, name: str) -> str:
    """Returns the topic on which `node` publishes `ON` when it recognizes the speaker `name`."""
    return f"{Topic.HEARD.for_node(node)}/{get_speaker_key(name)}"


def get_config_topic(settings: Settings, node: str, component: str, key: str) -> str:
    """Returns the discovery topic of the entity `key` of `node`. `component` is its type, such as "sensor"."""
    return f"{settings.mqtt.discovery_prefix}/{component}/edged-{make_slug(node)}/{key}/config"


def _build_history_template(attribute: str, *keys: str) -> str:
    """Returns a template that keeps the `id` and `keys` of the last 16 responses in the list `attribute`.

    A blueprint waits on that attribute, since it would subscribe to the topic too late.
    """
    entry = "{" + ", ".join(f"'{key}': value_json.{key}" for key in ("id", *keys)) + "}"
    earlier = f"this.attributes.get('{attribute}', [])"
    history = f"({earlier}[-15:] + [{entry}]) if value_json.id is not none else {earlier}"
    return f"{{{{ {{'{attribute}': {history}}} | to_json }}}}"


def build_entities(settings: Settings, node: str, speakers: Sequence[str], role: NodeRole) -> Entities:
    """Returns the entities of `node` for the enrolled names `speakers`. An entity that must not exist maps to None."""
    entities: Entities = {}

    def add_entity(component: str, key: str, name: str, exists: bool = True, **fields: object) -> None:
        topics = {field: topic.for_node(node) for field, topic in fields.items() if isinstance(topic, Topic)}
        entities[component, key] = {"name": name} | fields | topics if exists else None

    common: Payload = {"icon": "mdi:account-voice", "value_template": "{{ value or None }}"}
    common["json_attributes_template"] = _build_history_template("answers", "speaker", "reason")
    # The sensor expires if the daemon dies and its will is lost. While it has no name, each heartbeat renews it.
    fields: Payload = common | {"expire_after": round(settings.decisions.forget_s + 2 * HEARTBEAT_INTERVAL_S)}
    fields["json_attributes_topic"] = Topic.VERIFY
    add_entity("sensor", "speaker", "Speaker", role.has_source, state_topic=Topic.SPEAKER, **fields)
    fields = common | {"json_attributes_topic": Topic.COMMAND_ANSWER}
    add_entity(
        "sensor", "command_speaker", "Command speaker", role.has_commands, state_topic=Topic.COMMAND_SPEAKER, **fields
    )
    fields = {"state_topic": Topic.VERIFY_CHALLENGE, "json_attributes_topic": Topic.VERIFY_CHALLENGE}
    fields |= {"device_class": "timestamp", "value_template": "{{ value_json.time }}"}
    fields["json_attributes_template"] = _build_history_template("challenges", "prompt")
    add_entity("sensor", "challenge", "Last challenge", role.has_commands, **fields)
    fields = {"state_topic": Topic.VERIFY, "json_attributes_topic": Topic.VERIFY}
    fields |= {"icon": "mdi:account-key", "value_template": "{{ value_json.reason }}"}
    fields["json_attributes_template"] = _build_history_template("verifications", "speaker", "reason")
    add_entity("sensor", "verification", "Last verification", role.has_commands, **fields)
    fields = {"event_types": EVENT_TYPES, "value_template": EVENT_TEMPLATE}
    add_entity("event", "recognition", "Recognition", role.has_source, state_topic=Topic.IDENTIFY, **fields)
    fields = {"command_topic": Topic.MUTE_SET, "state_topic": Topic.MUTE_STATE}
    add_entity("switch", "mute", "Mute", icon="mdi:microphone-off", **fields)

    for key, diagnostic in DIAGNOSTICS.items():
        fields = diagnostic | {"value_template": f"{{{{ value_json.{key} }}}}", "entity_category": "diagnostic"}
        add_entity("sensor", key, exists=role.has_source or key != "level_dbfs", state_topic=Topic.HEALTH, **fields)

    for name in speakers if len(speakers) <= MAX_SPEAKERS else ():
        key = get_speaker_key(name)
        fields = {"state_topic": get_heard_topic(node, name), "off_delay": round(settings.decisions.forget_s)}
        add_entity("binary_sensor", key, f"{name} heard recently", device_class="sound", **fields)
        if role.is_primary:
            fields = {"icon": "mdi:map-marker-account", "state_topic": get_location_topic(node, name)}
            add_entity("sensor", LOCATION_KEY_PREFIX + key, f"{name} last heard", **fields)

    can_enroll = role.has_source and settings.mqtt.allow_enroll
    fields = {"command_topic": Topic.ENROLL_NAME_SET, "state_topic": Topic.ENROLL_NAME_STATE, "max": MAX_NAME_LENGTH}
    add_entity("text", "enroll_name", "Name to enroll", can_enroll, value_template="{{ value_json.speaker }}", **fields)
    add_entity("button", "enroll", "Enroll", can_enroll, command_topic=Topic.ENROLL_REQUEST, payload_press="{}")
    fields = {"state_topic": Topic.ENROLL, "value_template": "{{ value_json.message[:250] }}"}
    add_entity("sensor", "enrollment", "Enrollment", can_enroll, **fields)
    return entities


class Discovery:
    """Publishes the entities of `node` through `session`, and deletes the entities of removed speakers."""

    def __init__(self, settings: Settings, node: str, session: MqttSession, role: NodeRole) -> None:
        self._settings, self._node, self._session, self._role = settings, node, session, role
        self._speaker_topics: set[str] = set()  # the discovery topics of stored speakers

    def get_handlers(self) -> dict[str, MessageHandler]:
        """Returns the message handlers by topic filter, for `MqttSession.open`."""
        return {
            f"{self._settings.mqtt.discovery_prefix}/status": self._on_status,
            self._get_topic("binary_sensor", "+"): self._on_speaker_config,
            self._get_topic("sensor", "+"): self._on_sensor_config,
        }

    def publish(self, speakers: Sequence[str], stored_keys: Collection[str]) -> None:
        """Publishes all entities, for the enrolled names `speakers`.

        `stored_keys` has the key of every speaker in the store, so that one who is being retrained keeps the entities.
        """
        topics = {self._get_topic("binary_sensor", key) for key in stored_keys}
        topics |= {self._get_topic("sensor", LOCATION_KEY_PREFIX + key) for key in stored_keys if self._role.is_primary}
        removed_topics, self._speaker_topics = self._speaker_topics - topics, topics
        for topic in removed_topics:
            self._session.publish_retained(topic, "")
        node, device_id = self._node, f"edged-{make_slug(self._node)}"
        # The blueprints derive their topics from `serial_number`.
        device = {"identifiers": [device_id], "name": f"edged {node}", "model": "edged", "serial_number": node}
        common = {
            "availability_topic": Topic.AVAILABLE.for_node(node),
            "device": device | {"sw_version": __version__},
            "origin": {"name": "edged", "sw_version": __version__},
        }
        for (component, key), fields in build_entities(self._settings, node, speakers, self._role).items():
            payload = encode_json(fields | common | {"unique_id": f"{device_id}-{key}"}) if fields else ""
            self._session.publish_retained(self._get_topic(component, key), payload)

    def _get_topic(self, component: str, key: str) -> str:
        return get_config_topic(self._settings, self._node, component, key)

    def _on_status(self, message: MQTTMessage) -> None:
        if message.payload == b"online" and not message.retain:
            self._session.republish_state()

    def _on_sensor_config(self, message: MQTTMessage) -> None:
        if message.topic.split("/")[-2].startswith(LOCATION_KEY_PREFIX):
            self._on_speaker_config(message)

    def _on_speaker_config(self, message: MQTTMessage) -> None:
        """Deletes an entity that the broker retains for a speaker who was removed while the daemon was down."""
        if message.payload and message.topic not in self._speaker_topics:
            self._session.publish_retained(message.topic, "")
