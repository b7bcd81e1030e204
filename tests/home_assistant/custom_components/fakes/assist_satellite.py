"""Satellites whose microphone is a PCM buffer. Everything else is Home Assistant's own satellite entity."""

import asyncio
import itertools

from homeassistant.components.assist_pipeline import PipelineStage
from homeassistant.components.assist_satellite import AssistSatelliteEntity, AssistSatelliteEntityFeature

CHUNK_BYTES = 1024  # as a satellite sends them


async def stream_audio(pcm):
    """Yields `pcm` (16-bit mono at 16 kHz) and then endless silence, in real time."""
    for start in itertools.count(0, CHUNK_BYTES):
        await asyncio.sleep(CHUNK_BYTES / 32_000)
        yield pcm[start : start + CHUNK_BYTES].ljust(CHUNK_BYTES, b"\0")


def get_reply(events):
    """Returns the reply or the error code in a pipeline's `events` (data by type), or None if it has neither."""
    if "error" in events:
        return events["error"]["code"]
    if "intent-end" not in events:
        return None
    return events["intent-end"]["intent_output"]["response"]["speech"].get("plain", {}).get("speech")


class FakeSatellite(AssistSatelliteEntity):
    """Appends what it announces or asks to `messages`. `await answer_question(text)` gives the PCM of the answer."""

    _attr_has_entity_name, _attr_name = True, None
    _attr_supported_features = AssistSatelliteEntityFeature.ANNOUNCE | AssistSatelliteEntityFeature.START_CONVERSATION

    def __init__(self, name):
        self.entity_id, self._attr_unique_id = f"assist_satellite.{name}", name
        self._attr_device_info = {"identifiers": {("fakes", name)}, "name": name, "suggested_area": name}
        self.messages, self.answer_question, self._events = [], None, {}

    async def run_pipeline(self, pcm):
        """Streams `pcm` as a command, and returns the reply or the error code. A question cancels it: None."""
        events = {}

        async def run():
            await self._cancel_running_pipeline()
            self._events = events
            await self.async_accept_pipeline_from_satellite(stream_audio(pcm), end_stage=PipelineStage.INTENT)

        task = asyncio.create_task(run())
        await asyncio.wait([task])
        return None if task.cancelled() else task.result() or get_reply(events)

    def on_pipeline_event(self, event):
        self._events[event.type] = event.data

    async def async_announce(self, announcement):
        self.messages.append(announcement.message)

    async def async_start_conversation(self, start_announcement):
        self.messages.append(start_announcement.message)
        pcm = await self.answer_question(start_announcement.message)
        self.hass.async_create_background_task(self.run_pipeline(pcm), "answer")

    def async_get_configuration(self):
        raise NotImplementedError

    async def async_set_configuration(self, config):
        raise NotImplementedError


async def async_setup_entry(hass, entry, add_entities):
    add_entities([FakeSatellite("kitchen"), FakeSatellite("garden")])
