"""Speech-to-text entities that wrap another one, and send a copy of each command to the daemon."""

from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from typing import override

from homeassistant.components import stt
from homeassistant.core import Event, EventStateChangedData, HomeAssistant, callback
from homeassistant.helpers import entity_registry as er
from homeassistant.helpers.entity_platform import AddConfigEntryEntitiesCallback
from homeassistant.helpers.event import TrackStates, async_track_state_change_filtered

from .command import CommandCopy
from .const import CONF_ENGINES
from .daemon import EdgedConfigEntry, fire_command_event
from .entities import resolve_reference
from .turns import DATA_TRACKER, get_origin

PARALLEL_UPDATES = 0


async def async_setup_entry(
    hass: HomeAssistant, entry: EdgedConfigEntry, async_add_entities: AddConfigEntryEntitiesCallback
) -> None:
    """Adds a wrapper for each engine in the options of `entry`, and removes the wrappers of other engines."""
    wrappers = [SpeechToTextWrapper(entry, reference, name) for reference, name in entry.options[CONF_ENGINES].items()]
    registry = er.async_get(hass)
    for entity in er.async_entries_for_config_entry(registry, entry.entry_id):
        if all(wrapper.unique_id != entity.unique_id for wrapper in wrappers):
            registry.async_remove(entity.entity_id)
    async_add_entities(wrappers)


class SpeechToTextWrapper(stt.SpeechToTextEntity):
    """Behaves as the entity `reference`, whose name is `name`. It stays available while the daemon is not."""

    _attr_has_entity_name = True
    _attr_translation_key = "wrapper"

    def __init__(self, entry: EdgedConfigEntry, reference: str, name: str) -> None:
        self._entry, self._reference = entry, reference
        self._attr_unique_id = f"{entry.unique_id}-{reference}"
        self._attr_translation_placeholders = {"engine": name}

    @property
    def _engine(self) -> stt.SpeechToTextEntity | None:
        """The wrapped entity, which its integration may load later, reload or remove."""
        entity_id = resolve_reference(self.hass, self._reference)
        return stt.async_get_speech_to_text_entity(self.hass, entity_id) if entity_id else None

    @override
    async def async_added_to_hass(self) -> None:
        @callback
        def update_availability(_event: Event[EventStateChangedData]) -> None:
            self.async_write_ha_state()

        all_engines = TrackStates(all_states=False, entities=set(), domains={stt.DOMAIN})
        self.async_on_remove(
            async_track_state_change_filtered(self.hass, all_engines, update_availability).async_remove
        )

    @property
    @override
    def available(self) -> bool:
        return bool((engine := self._engine) and engine.available)

    @property
    @override
    def supported_languages(self) -> list[str]:
        return engine.supported_languages if (engine := self._engine) else []

    @property
    @override
    def supported_formats(self) -> list[stt.AudioFormats]:
        return engine.supported_formats if (engine := self._engine) else []

    @property
    @override
    def supported_codecs(self) -> list[stt.AudioCodecs]:
        return engine.supported_codecs if (engine := self._engine) else []

    @property
    @override
    def supported_bit_rates(self) -> list[stt.AudioBitRates]:
        return engine.supported_bit_rates if (engine := self._engine) else []

    @property
    @override
    def supported_sample_rates(self) -> list[stt.AudioSampleRates]:
        return engine.supported_sample_rates if (engine := self._engine) else []

    @property
    @override
    def supported_channels(self) -> list[stt.AudioChannels]:
        return engine.supported_channels if (engine := self._engine) else []

    @override
    def check_metadata(self, metadata: stt.SpeechMetadata) -> bool:
        return bool((engine := self._engine) and engine.check_metadata(metadata))

    @override
    def async_get_audio_processing(self, metadata: stt.SpeechMetadata) -> stt.SpeechAudioProcessing:
        return engine.async_get_audio_processing(metadata) if (engine := self._engine) else self.audio_processing

    @override
    async def async_process_audio_stream_with_progress(
        self, metadata: stt.SpeechMetadata, stream: AsyncIterable[bytes]
    ) -> AsyncGenerator[stt.PartialSpeechResult | stt.SpeechResult]:
        """Yields the engine's results unchanged. The final one waits until the daemon has published its decision."""
        if not (engine := self._engine):
            yield stt.SpeechResult(None, stt.SpeechResultState.ERROR)
            return
        origin = get_origin()
        copy = CommandCopy(self.hass, self._entry.runtime_data, metadata, origin)
        try:
            results = engine.async_process_audio_stream_with_progress(metadata, copy.forward_audio(stream))
            async with aclosing(results):
                async for result in results:
                    if isinstance(result, stt.SpeechResult) and result.result is stt.SpeechResultState.SUCCESS:
                        decision = await copy.fetch_decision(text := result.text or "")
                        self.hass.data[DATA_TRACKER].add_wrapped_command(text, decision)
                        fire_command_event(self.hass, decision)
                    yield result
        finally:
            copy.cancel()
