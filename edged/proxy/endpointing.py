"""Detects the end of a voice command whose client waits for a transcript instead of sending `audio-stop`."""

import asyncio

from edged.audio.convert import AudioConverter
from edged.commands.audio_format import AudioFormat
from edged.config.settings import SpeechSettings
from edged.vad.detector import Pause, VoiceActivityDetector

# Both exceed the limits of Home Assistant's own endpointing (1.25 s on "relaxed", and 15 s), so that it acts first.
END_SILENCE_S, MAX_COMMAND_S = 2.0, 16.0
MIN_BATCH_S = 0.2  # of audio for each job on a worker thread


class Endpointer:
    """Finds the endpoint of PCM audio in `audio_format`: `END_SILENCE_S` after an utterance, or `MAX_COMMAND_S`."""

    def __init__(self, audio_format: AudioFormat) -> None:
        self._format, self._converter = audio_format, AudioConverter(audio_format.rate, 1)
        self._detector = VoiceActivityDetector(SpeechSettings(pause_s=END_SILENCE_S))
        self._pending, self._received_bytes = b"", 0

    async def detect_endpoint(self, data: bytes) -> bool:
        """Takes the next PCM bytes `data`, and returns whether the command has ended."""
        self._pending += data
        self._received_bytes += len(data)
        if self._received_bytes >= self._format.count_bytes(MAX_COMMAND_S):
            return True
        if len(self._pending) < self._format.count_bytes(MIN_BATCH_S):
            return False
        end = len(self._pending) - len(self._pending) % self._format.frame_size
        batch, self._pending = self._pending[:end], self._pending[end:]
        return await asyncio.to_thread(self._detect_pause, batch)

    def _detect_pause(self, batch: bytes) -> bool:
        samples = self._converter.push(self._format.decode_mono(batch)[:, None])
        return any(isinstance(event, Pause) for event in list(self._detector.push(samples)))
