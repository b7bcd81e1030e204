"""An integration with fakes of what edged works beside: satellites, speech-to-text, a voice and an LLM agent."""

from homeassistant.components import assist_pipeline

PLATFORMS = ("assist_satellite", "conversation", "stt", "tts")


def get_entity(hass, entity_id):
    return hass.data["entity_components"][entity_id.split(".")[0]].get_entity(entity_id)


async def update_pipeline(hass, **changes):
    """Applies `changes` to the default pipeline, which every satellite uses."""
    await assist_pipeline.async_update_pipeline(hass, assist_pipeline.async_get_pipeline(hass), **changes)


async def async_setup_entry(hass, entry):
    await hass.config_entries.async_forward_entry_setups(entry, PLATFORMS)
    return True


async def async_unload_entry(hass, entry):
    return await hass.config_entries.async_unload_platforms(entry, PLATFORMS)
