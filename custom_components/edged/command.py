"""The copy of one command's audio that goes to the daemon."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import suppress

from homeassistant.components import stt
from homeassistant.core import HomeAssistant

from .client import REQUEST_TIMEOUT_S, EdgedError
from .daemon import UNAVAILABLE, Daemon, Decision
from .turns import Origin

MESSAGE_BYTES = 3_200  # 0.1 s of a pipeline's audio, whose own chunks are 10 ms


class CommandCopy:
    """Streams a command in the format `metadata` from `origin` to `daemon`, in a task that the audio never waits for.

    Audio that is not PCM, which no pipeline sends, is not copied.
    """

    def __init__(self, hass: HomeAssistant, daemon: Daemon, metadata: stt.SpeechMetadata, origin: Origin) -> None:
        self._daemon, self._buffer = daemon, bytearray()
        self._messages: asyncio.Queue[bytes] = asyncio.Queue()
        self._transcript: asyncio.Future[str] = hass.loop.create_future()
        self._task = hass.async_create_background_task(self._stream_command(metadata, origin), "edged command")
        self._task.add_done_callback(lambda _task: self._messages.shutdown(immediate=True))

    async def forward_audio(self, stream: AsyncIterable[bytes]) -> AsyncGenerator[bytes]:
        """Yields each chunk of `stream` at once, and queues a copy."""
        async for chunk in stream:
            self._buffer += chunk
            if len(self._buffer) >= MESSAGE_BYTES:
                self._flush_buffer()
            yield chunk
        self._end_audio()

    async def fetch_decision(self, text: str) -> Decision:
        """Sends the transcript `text`, and waits up to `REQUEST_TIMEOUT_S` for the published decision."""
        self._end_audio()  # an engine that detects the end of speech itself does not read the stream to its end
        self._transcript.set_result(text)
        await asyncio.wait([self._task], timeout=REQUEST_TIMEOUT_S)
        if self._task.done():
            return self._task.result()
        self._daemon.report_error(EdgedError(f"no decision came within {REQUEST_TIMEOUT_S:.0f} s of the transcript"))
        return Decision(reason=UNAVAILABLE)

    def cancel(self) -> None:
        """Closes the connection. The daemon publishes nothing for a command without a transcript."""
        self._task.cancel()

    def _flush_buffer(self) -> None:
        with suppress(asyncio.QueueShutDown):
            self._messages.put_nowait(bytes(self._buffer))
        self._buffer.clear()

    def _end_audio(self) -> None:
        self._flush_buffer()
        self._messages.shutdown()

    async def _read_messages(self) -> AsyncGenerator[bytes]:
        with suppress(asyncio.QueueShutDown):
            while True:
                yield await self._messages.get()

    async def _stream_command(self, metadata: stt.SpeechMetadata, origin: Origin) -> Decision:
        if metadata.codec != stt.AudioCodecs.PCM:
            return Decision(reason=UNAVAILABLE)
        fields = {
            "rate": metadata.sample_rate,
            "width": metadata.bit_rate // 8,
            "channels": metadata.channel,
            "language": metadata.language,
            "satellite": origin.satellite,
            "area": origin.area,
        }
        client = self._daemon.client
        return await self._daemon.fetch_decision(client.stream_command(fields, self._read_messages(), self._transcript))
