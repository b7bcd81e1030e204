"""A voice that says nothing, for a satellite's announcements and questions."""

import io
import wave

from homeassistant.components import tts


class FakeTextToSpeech(tts.TextToSpeechEntity):
    entity_id, _attr_unique_id, _attr_name = "tts.fake", "tts", "Fake"
    _attr_default_language, _attr_supported_languages = "en", ("en",)

    def get_tts_audio(self, message, language, options):
        buffer = io.BytesIO()
        with wave.open(buffer, "wb") as writer:
            writer.setparams((1, 2, 16_000, 0, "NONE", ""))
            writer.writeframes(bytes(3_200))
        return "wav", buffer.getvalue()


async def async_setup_entry(hass, entry, add_entities):
    add_entities([FakeTextToSpeech()])
