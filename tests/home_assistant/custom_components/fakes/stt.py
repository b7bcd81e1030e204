"""A speech-to-text entity that is not Wyoming, as Home Assistant Cloud's is not."""

import asyncio

from homeassistant.components import stt

METADATA = stt.SpeechMetadata("en", stt.AudioFormats.WAV, stt.AudioCodecs.PCM, 16, 16_000, 1)


class FakeSpeechToText(stt.SpeechToTextEntity):
    """Takes `delay_s` to return the text of `transcripts` (by PCM) whose middle is in the audio, byte for byte.

    With `endpoint_bytes`, it ends the command itself after that much audio.
    """

    entity_id, _attr_unique_id, _attr_name = "stt.fake", "stt", "Fake"
    supported_languages = ("en",)
    supported_formats, supported_codecs = (stt.AudioFormats.WAV,), (stt.AudioCodecs.PCM,)
    supported_bit_rates, supported_sample_rates, supported_channels = (16,), (16_000,), (1,)

    def __init__(self):
        self.transcripts, self.delay_s, self.endpoint_bytes = {}, 0.0, None

    @property
    def audio_processing(self):
        return stt.SpeechAudioProcessing(not self.endpoint_bytes, True, True)

    async def async_process_audio_stream(self, metadata, stream):
        audio = b""
        async for chunk in stream:
            audio += chunk
            if self.endpoint_bytes and len(audio) >= self.endpoint_bytes:
                break
        await asyncio.sleep(self.delay_s)
        for pcm, text in self.transcripts.items():
            if pcm[len(pcm) // 2 :][:8_000] in audio:
                return stt.SpeechResult(text, stt.SpeechResultState.SUCCESS)
        return stt.SpeechResult(None, stt.SpeechResultState.ERROR)


async def async_setup_entry(hass, entry, add_entities):
    add_entities([FakeSpeechToText()])
