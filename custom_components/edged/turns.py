"""Links each turn of a conversation to the spoken command that it came from, and to that command's satellite.

Home Assistant passes speech-to-text neither the satellite nor the conversation. But each pipeline has an asyncio task
whose context holds the chat session, and the listeners below are called synchronously in that context: when its
satellite starts to listen, when its speech-to-text starts, and when the transcript enters the chat log. So context
variables tell concurrent pipelines apart, even if their transcripts are equal.
"""

import asyncio
import time
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from homeassistant.components.conversation.chat_log import async_subscribe_chat_logs
from homeassistant.components.conversation.const import ChatLogEventType
from homeassistant.const import EVENT_STATE_CHANGED
from homeassistant.core import Event, EventStateChangedData, HomeAssistant, callback
from homeassistant.helpers.chat_session import current_session
from homeassistant.util.hass_dict import HassKey

from .const import DOMAIN
from .daemon import NOT_SPOKEN, Decision, fire_command_event, list_daemons, look_up_decision
from .entities import get_area_id, is_proxy

DECISION_TTL_S = 5.0  # from a transcript to its turn
TURN_ASKER = "home-assistant-turn"
DATA_TRACKER: HassKey[TurnTracker] = HassKey(DOMAIN)


@dataclass(frozen=True, slots=True, eq=False)
class Origin:
    """The `satellite` (an entity id) and `area` (an area id) of one pipeline run, in `conversation_id`."""

    conversation_id: str | None = None
    satellite: str | None = None
    area: str | None = None


@dataclass(frozen=True, slots=True)
class Turn:
    """A user's message `text` in `conversation_id`, whether it was spoken or typed."""

    conversation_id: str
    text: str
    task: asyncio.Task[Decision]

    async def get_decision(self) -> Decision:
        """Returns who spoke the message. Cancelling one caller does not affect the others."""
        return await asyncio.shield(self.task)


@dataclass(frozen=True, slots=True)
class _WrappedCommand:
    origin: Origin
    text: str
    decision: Decision
    monotonic_time: float


@dataclass(frozen=True, slots=True)
class _ProxiedCommand:
    origin: Origin


NO_ORIGIN = Origin()
_current_origin: ContextVar[Origin] = ContextVar("edged_origin", default=NO_ORIGIN)
current_turn: ContextVar[Turn | None] = ContextVar("edged_turn", default=None)


def get_origin() -> Origin:
    """Returns the origin of the calling pipeline, or `NO_ORIGIN` if it has no satellite."""
    origin, session = _current_origin.get(), current_session.get()
    return origin if session and session.conversation_id == origin.conversation_id else NO_ORIGIN


def get_user_text(event_type: ChatLogEventType, data: dict[str, Any]) -> str | None:
    """Returns the user's message that the chat log event of `event_type` with `data` adds, if any."""
    if event_type is ChatLogEventType.CREATED:
        content = data["chat_log"]["content"][-1]
    elif event_type is ChatLogEventType.CONTENT_ADDED:
        content = data["content"]
    else:
        return None
    return str(content["content"]).strip() if content["role"] == "user" else None


@callback
def _is_voice_state_change(data: EventStateChangedData) -> bool:
    old_state, new_state = data["old_state"], data["new_state"]
    is_voice_entity = data["entity_id"].startswith(("assist_satellite.", "stt."))
    return bool(is_voice_entity and old_state and new_state and old_state.state != new_state.state)


class TurnTracker:
    """Sets `current_turn` for each user message in `hass`. A command serves only its conversation's next turn."""

    def __init__(self, hass: HomeAssistant) -> None:
        self._hass = hass
        self._commands: dict[str, _WrappedCommand | _ProxiedCommand] = {}  # by conversation id

    def start(self) -> None:
        """Subscribes to state changes and chat logs, for as long as Home Assistant runs."""
        self._hass.bus.async_listen(EVENT_STATE_CHANGED, self._handle_state_change, _is_voice_state_change)
        async_subscribe_chat_logs(self._hass, self._handle_chat_log_event)

    def add_wrapped_command(self, text: str, decision: Decision) -> None:
        """Records that the calling pipeline's speech-to-text has `decision` for the transcript `text`."""
        self._add_command(_WrappedCommand(get_origin(), text.strip(), decision, time.monotonic()))

    def _add_command(self, command: _WrappedCommand | _ProxiedCommand) -> None:
        if not (session := current_session.get()):  # a call of the speech-to-text API, outside any pipeline
            return
        self._commands[session.conversation_id] = command

        def forget_command() -> None:
            self._commands.pop(session.conversation_id, None)

        session.async_on_cleanup(forget_command)

    @callback
    def _handle_state_change(self, event: Event[EventStateChangedData]) -> None:
        if not ((session := current_session.get()) and (state := event.data["new_state"])):
            return
        if state.domain == "assist_satellite" and state.state == "listening":
            area = get_area_id(self._hass, state.entity_id)
            _current_origin.set(Origin(session.conversation_id, state.entity_id, area))
        elif state.domain == "stt" and is_proxy(self._hass, state.entity_id):  # its state is the time of its last use
            origin = get_origin()
            self._add_command(_ProxiedCommand(origin))
            for daemon in list_daemons(self._hass):
                request = daemon.try_request(daemon.client.send_hint(origin.satellite, origin.area))
                self._hass.async_create_background_task(request, "edged hint")

    @callback
    def _handle_chat_log_event(self, conversation_id: str, event_type: ChatLogEventType, data: dict[str, Any]) -> None:
        if (text := get_user_text(event_type, data)) is not None:
            resolution = self._resolve_turn(text, get_origin(), self._commands.pop(conversation_id, None))
            task = self._hass.async_create_background_task(resolution, "edged turn")
            current_turn.set(Turn(conversation_id, text, task))

    async def _resolve_turn(
        self, text: str, origin: Origin, command: _WrappedCommand | _ProxiedCommand | None
    ) -> Decision:
        if not command or command.origin is not origin:
            return Decision(reason=NOT_SPOKEN)
        if isinstance(command, _WrappedCommand):
            is_transcript = command.text == text and time.monotonic() - command.monotonic_time <= DECISION_TTL_S
            return command.decision if is_transcript else Decision(reason=NOT_SPOKEN)
        decision = await look_up_decision(self._hass, text, TURN_ASKER, origin.satellite)
        # The daemon knows no satellite for commands that began together, but their pipelines do.
        decision = replace(decision, satellite=origin.satellite, area=origin.area)
        fire_command_event(self._hass, decision)
        return decision
