"""The action `edged.get_speaker`."""

from dataclasses import asdict

import probatio
from homeassistant.core import HomeAssistant, ServiceCall, ServiceResponse, SupportsResponse
from homeassistant.exceptions import ServiceValidationError
from homeassistant.helpers import config_validation as cv

from .const import DOMAIN
from .daemon import list_daemons, look_up_decision
from .turns import current_turn

ACTION_ASKER = "home-assistant-action"
SCHEMA = probatio.Schema(
    {
        probatio.Required("sentence"): cv.string,
        probatio.Optional("satellite"): probatio.Any(None, cv.entity_domain("assist_satellite")),
    }
)


async def _get_speaker(call: ServiceCall) -> ServiceResponse:
    """Without a `satellite`, the sentence that triggered the caller is that turn's, and not another with equal text."""
    if not list_daemons(call.hass):
        raise ServiceValidationError(translation_domain=DOMAIN, translation_key="not_loaded")
    sentence, satellite, turn = call.data["sentence"].strip(), call.data.get("satellite"), current_turn.get()
    if turn and turn.text == sentence and not satellite:
        return asdict(await turn.get_decision())
    return asdict(await look_up_decision(call.hass, sentence, ACTION_ASKER, satellite))


def register_services(hass: HomeAssistant) -> None:
    """Registers the action in `hass`."""
    hass.services.async_register(DOMAIN, "get_speaker", _get_speaker, SCHEMA, SupportsResponse.ONLY)
