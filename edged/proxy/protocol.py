"""Wyoming protocol I/O, with the size limits and validation that the `wyoming` library lacks."""

import asyncio
import io
from contextlib import suppress
from dataclasses import asdict
from typing import cast

from wyoming.error import Error
from wyoming.event import Event, async_read_event, write_event

from edged.commands.audio_format import AudioFormat
from edged.commands.errors import CommandError

MAX_HEADER_BYTES = 1 << 16
MAX_PAYLOAD_BYTES = 1 << 21  # applies separately to an event's data and to its payload
LINGER_S = 20.0
CHUNK_S = 0.1  # of each `audio-chunk` event that is made from buffered audio


class ProxyError(CommandError):
    """A violation of the Wyoming protocol or of the proxy's limits, or a failure of the upstream server."""


def build_chunk_events(audio_format: AudioFormat, audio: bytes) -> list[Event]:
    """Returns the PCM bytes `audio` as `audio-chunk` events."""
    size = audio_format.count_bytes(CHUNK_S)
    return [Event("audio-chunk", asdict(audio_format), audio[i : i + size]) for i in range(0, len(audio), size)]


class _LimitedReader:
    """Enforces the size limits and records EOF: `wyoming` trusts any declared length, and reports bad JSON as EOF."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader, self.at_eof = reader, False

    async def readline(self) -> bytes:
        try:
            line = await self._reader.readline()
        except ValueError:
            raise ProxyError("too-large", f"an event's header is over {MAX_HEADER_BYTES} bytes") from None
        self.at_eof = not line
        return line

    async def readexactly(self, size: int) -> bytes:
        if size > MAX_PAYLOAD_BYTES:
            raise ProxyError("too-large", f"an event's data or payload is over {MAX_PAYLOAD_BYTES} bytes, got {size}")
        return await self._reader.readexactly(size)


class WyomingSocket:
    """Reads and writes the events of one connection. `reader` must have been created with `limit=MAX_HEADER_BYTES`."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._limited_reader = reader, writer, _LimitedReader(reader)
        self.finished = False

    async def read(self) -> Event | None:
        """Returns the next event, or None once the peer has disconnected. Raises `ProxyError` for an invalid event."""
        try:
            event = await async_read_event(cast(asyncio.StreamReader, self._limited_reader))
        except OSError, asyncio.IncompleteReadError:
            return None
        except AttributeError, KeyError, TypeError, RecursionError:
            event = None
        if self._limited_reader.at_eof:
            return None
        if event and isinstance(event.type, str) and isinstance(event.data or {}, dict):
            return Event(event.type, event.data or {}, event.payload)
        raise ProxyError("bad-event", "not a Wyoming event: expected a line of JSON with a type")

    async def write(self, event: Event) -> None:
        """Sends `event` in one write, so that the peer does not wake separately for its header, data and payload."""
        try:
            write_event(event, buffer := io.BytesIO())
        except UnicodeEncodeError:
            raise ProxyError("bad-event", "an event contains text that is not valid Unicode") from None
        self._writer.write(buffer.getvalue())
        await self._writer.drain()

    async def finish(self, error: CommandError | None = None, linger_s: float = LINGER_S) -> None:
        """Sends `error`, if any, and then EOF, since some versions of Home Assistant ignore errors and wait for EOF.

        Then discards input for up to `linger_s`, because a client that is still sending would lose the last event.
        """
        if self.finished:
            return
        self.finished = True
        with suppress(OSError, TimeoutError):
            async with asyncio.timeout(linger_s):
                if error:
                    await self.write(Error(f"edged: {error}", error.code).event())
                self._writer.write_eof()
                while await self._reader.read(MAX_HEADER_BYTES):
                    await asyncio.sleep(0.002)

    def close(self) -> None:
        """Aborts the connection, dropping any output that is still buffered."""
        self._writer.transport.abort()
