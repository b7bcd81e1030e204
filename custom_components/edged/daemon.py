"""A configured daemon: its client, its reachability, and its speakers' links to persons."""

import asyncio
import logging
from collections.abc import Awaitable
from dataclasses import asdict, dataclass

from homeassistant.config_entries import ConfigEntry
from homeassistant.const import CONF_TOKEN, CONF_URL
from homeassistant.core import HomeAssistant
from homeassistant.helpers.aiohttp_client import async_get_clientsession

from .client import AuthenticationError, EdgedClient, EdgedError, JsonObject
from .const import CONF_PERSON, DOMAIN, EVENT_COMMAND
from .entities import resolve_reference

_LOGGER = logging.getLogger(__name__)

NOT_SPOKEN, UNAVAILABLE = "no_such_command", "unavailable"

type EdgedConfigEntry = ConfigEntry[Daemon]


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """Who spoke a command, and where. `person` and `satellite` are entity ids, and `area` is an area id."""

    speaker: str | None = None
    person: str | None = None
    satellite: str | None = None
    area: str | None = None
    reason: str


class Daemon:
    """The daemon of the config entry `entry`. It may be unreachable at any time, which must not fail a command."""

    def __init__(self, hass: HomeAssistant, entry: EdgedConfigEntry) -> None:
        self._hass, self._entry = hass, entry
        self.client = EdgedClient(async_get_clientsession(hass), entry.data[CONF_URL], entry.data[CONF_TOKEN])
        self.last_error: str | None = None

    async def try_request[T](self, request: Awaitable[T]) -> T | None:
        """Returns the result of `request`, or None if it fails. Logs only the first failure, and the recovery."""
        try:
            result = await request
        except EdgedError as error:
            self.report_error(error)
            return None
        if self.last_error:
            _LOGGER.info("%s is available again", self._entry.title)
        self.last_error = None
        return result

    def report_error(self, error: EdgedError) -> None:
        """Logs `error` unless the previous request failed too. A refused token starts re-authentication."""
        if not self.last_error:
            _LOGGER.warning("%s is unavailable, so commands get no speaker: %s", self._entry.title, error)
        self.last_error = str(error)
        if isinstance(error, AuthenticationError):
            self._entry.async_start_reauth(self._hass)

    async def fetch_decision(self, request: Awaitable[JsonObject]) -> Decision:
        """Returns the decision in the response to `request`, with the person who is linked to its speaker."""
        if (response := await self.try_request(request)) is None:
            return Decision(reason=UNAVAILABLE)
        fields = {key: response[key] for key in ("speaker", "satellite", "area", "reason")}
        return Decision(**fields, person=self._find_person(response["speaker_id"]))

    def _find_person(self, speaker_id: str | None) -> str | None:
        for link in self._entry.subentries.values():
            if link.unique_id == speaker_id:
                return resolve_reference(self._hass, link.data[CONF_PERSON])
        return None


def list_daemons(hass: HomeAssistant) -> list[Daemon]:
    """Returns the daemon of each loaded config entry."""
    return [entry.runtime_data for entry in hass.config_entries.async_loaded_entries(DOMAIN)]


async def look_up_decision(hass: HomeAssistant, text: str, asker: str, satellite: str | None) -> Decision:
    """Returns the decision on the recent command `text`, from whichever daemon heard it."""
    decisions = await asyncio.gather(
        *(daemon.fetch_decision(daemon.client.look_up_command(text, asker, satellite)) for daemon in list_daemons(hass))
    )
    if found := [decision for decision in decisions if decision.reason not in (NOT_SPOKEN, UNAVAILABLE)]:
        return found[0] if len(found) == 1 else Decision(reason="disputed")
    return Decision(reason=NOT_SPOKEN if {decision.reason for decision in decisions} == {NOT_SPOKEN} else UNAVAILABLE)


def fire_command_event(hass: HomeAssistant, decision: Decision) -> None:
    """Fires `EVENT_COMMAND` if a daemon has scored the command. The event's context has no user."""
    if decision.reason not in (NOT_SPOKEN, UNAVAILABLE, "muted"):
        hass.bus.async_fire(EVENT_COMMAND, asdict(decision))
