"""Diagnostics, which hold no token, address, speaker's name or transcript."""

from typing import Any

from homeassistant.components.diagnostics import async_redact_data
from homeassistant.const import CONF_TOKEN, CONF_URL
from homeassistant.core import HomeAssistant

from .const import CONF_ENGINES
from .daemon import EdgedConfigEntry
from .entities import resolve_reference


async def async_get_config_entry_diagnostics(hass: HomeAssistant, entry: EdgedConfigEntry) -> dict[str, Any]:
    """Returns the configuration of `entry`, and what its daemon reports now (None if it is unavailable)."""
    daemon = entry.runtime_data
    return {
        "data": async_redact_data(entry.data, (CONF_TOKEN, CONF_URL)),
        "engines": [resolve_reference(hass, reference) for reference in entry.options[CONF_ENGINES]],
        "linked_speaker_count": len(entry.subentries),
        "daemon": await daemon.try_request(daemon.client.fetch_info()),
    }
