"""Look-ups of other integrations' entities in the entity registry."""

from homeassistant.core import HomeAssistant
from homeassistant.helpers import entity_registry as er

from .const import DOMAIN

PROXY_NAME_PREFIX = "edged ("  # of the program that the daemon's Wyoming proxy describes


def get_reference(hass: HomeAssistant, entity_id: str) -> str:
    """Returns the registry's id of `entity_id`, which survives a rename, or `entity_id` if it is not registered."""
    entry = er.async_get(hass).async_get(entity_id)
    return entry.id if entry else entity_id


def resolve_reference(hass: HomeAssistant, reference: str) -> str | None:
    """Returns the entity id for a result of `get_reference`, or None if the entity was removed."""
    return er.async_resolve_entity_id(er.async_get(hass), reference)


def get_area_id(hass: HomeAssistant, entity_id: str) -> str | None:
    """Returns the area of `entity_id`, or else of its device."""
    entry = er.async_get(hass).async_get(entity_id)
    return er.async_get_effective_area_id(hass, entry) if entry else None


def is_proxy(hass: HomeAssistant, entity_id: str) -> bool:
    """Returns whether the speech-to-text entity `entity_id` is a daemon's Wyoming proxy."""
    entry = er.async_get(hass).async_get(entity_id)
    return bool(entry and entry.platform == "wyoming" and (entry.original_name or "").startswith(PROXY_NAME_PREFIX))


def list_wrappable_engines(hass: HomeAssistant) -> dict[str, str]:
    """Returns the names, by entity id, of the speech-to-text entities whose audio does not reach edged already."""
    registry = er.async_get(hass)
    return {
        state.entity_id: state.name
        for state in hass.states.async_all("stt")
        if not is_proxy(hass, state.entity_id)
        and not ((entry := registry.async_get(state.entity_id)) and entry.platform == DOMAIN)
    }
