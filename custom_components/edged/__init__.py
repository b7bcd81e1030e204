"""Tells Assist who spoke each command. All recognition happens in the edged daemon."""

from homeassistant.const import Platform
from homeassistant.core import HomeAssistant
from homeassistant.helpers import config_validation as cv
from homeassistant.helpers.typing import ConfigType

from .const import DOMAIN
from .daemon import Daemon, EdgedConfigEntry
from .llm_api import SpeakerApi
from .services import register_services
from .turns import DATA_TRACKER, TurnTracker

CONFIG_SCHEMA = cv.config_entry_only_config_schema(DOMAIN)
PLATFORMS = (Platform.STT,)


async def async_setup(hass: HomeAssistant, config: ConfigType) -> bool:
    """Sets up the parts that all config entries share."""
    tracker = hass.data[DATA_TRACKER] = TurnTracker(hass)
    tracker.start()
    SpeakerApi(hass).register()
    register_services(hass)
    return True


async def async_setup_entry(hass: HomeAssistant, entry: EdgedConfigEntry) -> bool:
    """Sets up `entry` even if its daemon is away or refuses the token, so that pipelines keep their speech-to-text."""
    daemon = entry.runtime_data = Daemon(hass, entry)
    await daemon.try_request(daemon.client.fetch_info())
    await hass.config_entries.async_forward_entry_setups(entry, PLATFORMS)
    return True


async def async_unload_entry(hass: HomeAssistant, entry: EdgedConfigEntry) -> bool:
    """Unloads `entry`."""
    return await hass.config_entries.async_unload_platforms(entry, PLATFORMS)
