"""A client's connection to the proxy: forwards its events to the upstream server, and the server's events back."""

import asyncio
import logging
import time
from functools import partial
from typing import Literal

from wyoming.audio import AudioStop
from wyoming.event import Event

from edged.audio import RATE_HZ
from edged.commands.audio_format import AudioFormat
from edged.commands.context import CommandContext
from edged.commands.errors import CommandError
from edged.commands.publisher import DecisionPublisher
from edged.commands.request import SttRequest
from edged.config.settings import Settings, WyomingSettings
from edged.events import PROXY_SOURCE
from edged.proxy.endpointing import Endpointer
from edged.proxy.protocol import ProxyError, WyomingSocket, build_chunk_events
from edged.proxy.upstream import Upstream, hides_streamed_text, restore_program_name
from edged.store.names import escape_name

log = logging.getLogger(__name__)

IDLE_TIMEOUT_S = 20.0  # for each read from and write to the client
MAX_REQUEST_S, MAX_EVENTS = 120.0, 30_000  # limits on the client between two transcripts
STREAMING_EVENT_TYPES = ("transcript-start", "transcript-chunk", "transcript-stop")
DEFAULT_FORMAT = AudioFormat(RATE_HZ, 2, 1)  # of a request without audio


def format_transcript(text: str, speaker: str | None, settings: WyomingSettings) -> str:
    """Returns `text` as the client gets it: emptied by `members_only`, or prefixed by `name_before_text`."""
    if settings.members_only and not speaker:
        return ""
    if settings.name_before_text and text.strip():  # a single line, so that a second line cannot forge a name prefix
        return f"{escape_name(speaker or 'unknown')}: {' '.join(text.split())}"
    return text


class ProxyConnection:
    """Connects `client` to `upstream`, and passes the decision on each request to `publisher`.

    It serves one request at a time: after `audio-stop`, the client is not read until it has been sent the transcript.
    """

    def __init__(self, client: WyomingSocket, upstream: Upstream, publisher: DecisionPublisher, settings: Settings):
        self._client, self._upstream, self._publisher, self._settings = client, upstream, publisher, settings
        self._server: asyncio.Future[WyomingSocket] = asyncio.Future()
        self._request: SttRequest | None = None
        self._context: CommandContext | None = None  # set with `_request`
        self._language: str | None = None
        self._expects_transcript = False  # the server has been sent an event since its last transcript
        self._endpointer: Endpointer | None = None
        self._ended_by: Literal["server", "proxy"] | None = None  # who ended the audio before the client's `audio-stop`
        self._audio_stopped, self._event_count = False, 0
        self._transcript_received, self._transcript_sent = asyncio.Event(), asyncio.Event()
        self._request_start = self._last_event_time = time.monotonic()

    @property
    def eviction_key(self) -> tuple[bool, bool, float]:
        """The eviction key, highest first: (is finished, has no request, seconds since the client's last event)."""
        idle_s = 0 if self._audio_stopped else time.monotonic() - self._last_event_time
        return self._client.finished, not self._request, idle_s

    async def run(self) -> None:
        """Forwards events until either side ends. The client is sent a `CommandError` as an `error` event."""
        proxy_error = None
        try:
            await self._forward_events()
        except CommandError as error:
            proxy_error = error
            if not error.code.startswith("upstream"):  # `Upstream` logs its own errors
                log.warning("a client was refused: %s", error)
        except OSError:  # the client has disconnected, or does not read
            return
        await self._client.finish(proxy_error)

    async def _forward_events(self) -> None:
        tasks = [asyncio.create_task(self._forward_server_events()), asyncio.create_task(self._forward_client_events())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if errors := [error for task in tasks if task in done and (error := task.exception())]:
                raise errors[0]
        finally:
            for task in tasks:
                task.cancel()
            if self._request:
                self._request.cancel()
            if self._server.done() and not self._server.cancelled():
                self._server.result().close()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _forward_client_events(self) -> None:
        while event := await self._read_client_event():
            self._last_event_time = time.monotonic()
            if event.type == "describe":
                await self._send_to_client(await self._upstream.fetch_info())
            elif event.type in ("audio-start", "audio-chunk"):
                await self._on_audio(event)
            elif event.type == "transcribe":
                self._language = language if isinstance(language := event.data.get("language"), str) else None
                await self._send_to_server(event)
            elif event.type == "select-program":
                await self._send_to_server(restore_program_name(event))
            elif event.type == "audio-stop" and self._ended_by != "server":
                if not self._ended_by:  # otherwise the server already has the proxy's `audio-stop`
                    await self._on_audio_stop(event)
            else:
                await self._send_to_server(event)

    async def _read_client_event(self) -> Event | None:
        self._event_count += 1
        if self._event_count > MAX_EVENTS or time.monotonic() > self._request_start + MAX_REQUEST_S:
            raise ProxyError("too-long", f"a command must end within {MAX_REQUEST_S:.0f} s and {MAX_EVENTS} events")
        if not self._event_count % 16:  # reading buffered events never yields to the event loop
            await asyncio.sleep(0)
        try:
            async with asyncio.timeout(IDLE_TIMEOUT_S):
                return await self._client.read()
        except TimeoutError:
            raise ProxyError("idle", f"the client sent nothing for {IDLE_TIMEOUT_S:.0f} s") from None

    async def _on_audio(self, event: Event) -> None:
        audio_format, is_chunk = AudioFormat.from_fields(event.data), event.type == "audio-chunk"
        self._ended_by = self._ended_by if is_chunk else None
        if self._ended_by:
            return
        request = self._get_or_create_request(audio_format)
        if self._publisher.muted:
            await self._send_to_server(*build_chunk_events(request.format, request.cancel()))
        request.add_audio(audio_format, data := event.payload or b"" if is_chunk else b"")
        if not (is_chunk and request.is_buffering):
            await self._send_to_server(event)
        elif self._upstream.ends_commands:
            # The server cannot end audio that it is not sent. The client may not end it either: Home Assistant reads
            # `requires_external_vad` only when its integration is loaded, which may precede `speaker_only`.
            self._endpointer = self._endpointer or Endpointer(audio_format)
            if await self._endpointer.detect_endpoint(data) and not self._ended_by:
                await self._on_audio_stop(AudioStop().event())
                self._ended_by = "proxy"

    async def _on_audio_stop(self, event: Event) -> None:
        request, self._audio_stopped = self._get_or_create_request(), True
        self._transcript_received.clear()
        self._transcript_sent.clear()
        buffered = request.cancel() if self._publisher.muted else await request.end_audio()
        await self._send_to_server(*build_chunk_events(request.format, buffered), event)
        await self._upstream.wait_for_response(self._transcript_received)
        await self._transcript_sent.wait()
        self._audio_stopped = False

    def _get_or_create_request(self, audio_format: AudioFormat = DEFAULT_FORMAT) -> SttRequest:
        if not self._request:
            self._context = self._publisher.create_context(PROXY_SOURCE, self._language)
            get_gallery = partial(self._publisher.get_gallery, self._context)
            self._request = SttRequest(
                audio_format,
                get_gallery,
                self._settings,
                self._settings.wyoming.speaker_only,
                wait_for_live_audio=self._publisher.wait_for_live_audio,
            )
        return self._request

    async def _send_to_server(self, *events: Event) -> None:
        if events:  # set once, because a server that ends commands itself may respond before the last of `events`
            self._expects_transcript = not self._ended_by
        for event in events:
            if not self._server.done():
                self._server.set_result(await self._upstream.connect())
            await self._upstream.write(self._server.result(), event)

    async def _send_to_client(self, event: Event) -> None:
        async with asyncio.timeout(IDLE_TIMEOUT_S):
            await self._client.write(event)

    async def _forward_server_events(self) -> None:
        server = await self._server
        while event := await self._upstream.read(server):
            self._upstream.record_progress()
            if event.type == "transcript":
                await self._on_transcript(event)
            elif event.type == "error":
                return await self._send_to_client(event)
            elif not (event.type in STREAMING_EVENT_TYPES and hides_streamed_text(self._settings.wyoming)):
                await self._send_to_client(event)
        if self._expects_transcript:
            raise self._upstream.create_error("away", "closed the connection before its transcript")

    async def _on_transcript(self, event: Event) -> None:
        if not isinstance(text := event.data.get("text"), str):
            raise self._upstream.create_error("bad", "sent a transcript without text")
        request = self._get_or_create_request()
        self._expects_transcript, self._ended_by = False, None if self._audio_stopped else "server"
        self._transcript_received.set()
        assert self._context
        command = await self._publisher.publish_command(request, self._context, text)
        text = format_transcript(text, command.speaker if command else None, self._settings.wyoming)
        await self._send_to_client(Event(event.type, event.data | {"text": text}, event.payload))
        request.cancel()
        self._request = self._context = self._endpointer = self._language = None
        self._request_start, self._event_count = time.monotonic(), 0
        self._transcript_sent.set()
