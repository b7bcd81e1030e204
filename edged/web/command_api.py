"""The routes under `/v1/commands`: the WebSocket that takes a voice command, and the hints and lookups of a source."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from edged.audio import RATE_HZ
from edged.commands.audio_format import AudioFormat
from edged.commands.context import CommandContext, Hint
from edged.commands.errors import CommandError
from edged.commands.publisher import DecisionPublisher
from edged.commands.request import SttRequest
from edged.commands.scorer import create_empty_decision
from edged.config.settings import Settings
from edged.config.validation import decode_json
from edged.daemon.events import DecisionTimed
from edged.daemon.node import Node
from edged.daemon.payloads import COMMAND_KEYS, Payload, build_decision_payload, build_recognition_fields, encode_json
from edged.errors import EdgedError
from edged.events import Decision
from edged.web.auth import TOKEN_KEY, Authenticator, require_source
from edged.web.errors import ApiError, convert_error
from edged.web.limits import ConcurrencyLimit, enforce_timeout
from edged.web.serialization import Label, StrictStruct, Transcript, create_json_response

MAX_COMMANDS = 16  # at a time, of sources, and as many again of other tokens
MAX_MESSAGE_BYTES = 2 << 20
IDLE_TIMEOUT_S, AUDIO_TIMEOUT_S, TRANSCRIPT_TIMEOUT_S = 20.0, 120.0, 120.0
SOURCE_SCORING_THREADS = 2


class _CommandMessage(StrictStruct):
    """`satellite` and `area` replace those of an earlier message, if they are present."""

    satellite: Label | msgspec.UnsetType | None = msgspec.UNSET
    area: Label | msgspec.UnsetType | None = msgspec.UNSET

    def update_context(self, context: CommandContext) -> None:
        context.satellite = context.satellite if self.satellite is msgspec.UNSET else self.satellite
        context.area = context.area if self.area is msgspec.UNSET else self.area


class StartMessage(_CommandMessage, tag="start"):
    rate: int = RATE_HZ
    width: int = 2
    channels: int = 1
    language: Label | None = None


class EndMessage(_CommandMessage, tag="end"):
    pass


class TranscriptMessage(_CommandMessage, tag="transcript", kw_only=True):
    text: Transcript


class HintBody(StrictStruct):
    satellite: Label | None
    area: Label | None = None


class LookupBody(StrictStruct):
    text: Transcript
    asker: Label
    satellite: Label | None = None


async def _receive_message(socket: web.WebSocketResponse) -> bytes | _CommandMessage:
    """Returns PCM bytes or a decoded text message. Raises `ConnectionError` once the socket is closed."""
    message = await socket.receive()
    if message.type is WSMsgType.BINARY:
        return bytes(message.data)
    if message.type is WSMsgType.TEXT:
        message_type = cast(Any, StartMessage | EndMessage | TranscriptMessage)
        return cast(_CommandMessage, decode_json(message.data.encode(), message_type))
    raise ConnectionError


def _require_type[Expected: _CommandMessage](message: object, expected_type: type[Expected]) -> Expected:
    if not isinstance(message, expected_type):
        raise ApiError("bad_request", f"expected a message of type {expected_type.__struct_config__.tag!r}")
    return message


class CommandApi:
    """Scores commands as the proxy does. Those of a source's token go to `publisher`, whose node is `node`."""

    def __init__(
        self, settings: Settings, node: Node, publisher: DecisionPublisher, authenticator: Authenticator
    ) -> None:
        self._settings, self._node = settings, node
        self._publisher, self._authenticator = publisher, authenticator
        # Sources have their own limit and threads, so that other tokens can neither exclude nor delay them.
        self._source_limit = ConcurrencyLimit(MAX_COMMANDS, "commands of sources")
        self._plain_limit = ConcurrencyLimit(MAX_COMMANDS, "commands")
        self._source_executor = ThreadPoolExecutor(SOURCE_SCORING_THREADS, "source-scoring")
        self._plain_executor = ThreadPoolExecutor(1, "plain-scoring")

    def get_routes(self) -> list[web.RouteDef]:
        """Returns the routes."""
        return [
            web.get("/v1/commands", self._serve_socket, allow_head=False),
            web.post("/v1/commands/hints", self._add_hint),
            web.post("/v1/commands/lookup", self._look_up_command),
        ]

    def create_context(self, source: str, language: str | None) -> CommandContext:
        """Returns the context of a command of `source` that starts now."""
        return self._publisher.create_context(source, language)

    async def publish_recording(
        self, audio_format: AudioFormat, pcm: bytes, context: CommandContext, text: str
    ) -> Payload:
        """Publishes the complete audio `pcm` as a source's command, and returns its decision."""
        with self._open_request(audio_format, context) as request:
            request.add_audio(audio_format, pcm)
            return self._build_payload(await self._publisher.publish_command(request, context, text), context)

    async def _add_hint(self, request: web.Request) -> web.Response:
        require_source(request)
        body = decode_json(await request.read(), HintBody)
        self._publisher.satellite_matcher.add_hint(Hint(body.satellite, body.area, time.monotonic()))
        return web.Response(status=204)

    async def _look_up_command(self, request: web.Request) -> web.Response:
        require_source(request)
        body = decode_json(await request.read(), LookupBody)
        return create_json_response(self._publisher.look_up_command(body.text, body.asker, body.satellite))

    async def _serve_socket(self, request: web.Request) -> web.StreamResponse:
        socket = web.WebSocketResponse(max_msg_size=MAX_MESSAGE_BYTES, compress=False)
        if not socket.can_prepare(request):
            raise ApiError("bad_request", "this route is a WebSocket")
        with (self._source_limit if request[TOKEN_KEY].source else self._plain_limit).admit_request():
            await socket.prepare(request)
            try:
                try:
                    await self._serve_command(request, socket)
                except (ApiError, CommandError, EdgedError) as error:
                    await socket.send_json({"type": "error"} | convert_error(error).to_payload(), dumps=encode_json)
                    await socket.close(code=WSCloseCode.POLICY_VIOLATION)
            except ConnectionError:  # the client has disconnected
                pass
        await socket.close()
        return socket

    async def _serve_command(self, http_request: web.Request, socket: web.WebSocketResponse) -> None:
        async with enforce_timeout(IDLE_TIMEOUT_S, "the start message"):
            start = _require_type(await _receive_message(socket), StartMessage)
        audio_format, source = AudioFormat.from_fields(msgspec.structs.asdict(start)), http_request[TOKEN_KEY].source
        context = self.create_context(source or "", start.language)
        start.update_context(context)
        with self._open_request(audio_format, context) as request:
            async with enforce_timeout(AUDIO_TIMEOUT_S, "the end message"):
                (await self._receive_audio(socket, request, context)).update_context(context)
            await request.end_audio()
            decision = None if self._is_muted(context) else await request.get_decision()
            await socket.send_json({"type": "decision"} | self._build_payload(decision, context), dumps=encode_json)
            if not source:
                assert decision
                self._node.publish_event(DecisionTimed("http", decision.reason, request.latency_s))
                return
            if not decision:
                request.cancel()
            async with enforce_timeout(TRANSCRIPT_TIMEOUT_S, "the transcript"):
                transcript = _require_type(await _receive_message(socket), TranscriptMessage)
            self._authenticator.authenticate(http_request)  # the token may have been revoked since the handshake
            transcript.update_context(context)
            command = await self._publisher.publish_command(request, context, transcript.text)
            await socket.send_json({"type": "command"} | self._build_payload(command, context), dumps=encode_json)

    async def _receive_audio(
        self, socket: web.WebSocketResponse, request: SttRequest, context: CommandContext
    ) -> EndMessage:
        while True:
            async with enforce_timeout(IDLE_TIMEOUT_S, "more audio"):
                message = await _receive_message(socket)
            if not isinstance(message, bytes):
                return _require_type(message, EndMessage)
            if self._is_muted(context):
                request.cancel()
            request.add_audio(request.format, message)

    def _is_muted(self, context: CommandContext) -> bool:
        return bool(context.source) and self._publisher.muted

    @contextmanager
    def _open_request(self, audio_format: AudioFormat, context: CommandContext) -> Iterator[SttRequest]:
        """`wyoming.speaker_only` does not apply: the client transcribes all the audio, so all of it is scored."""
        publisher = self._publisher
        get_gallery = partial(publisher.get_gallery, context) if context.source else publisher.get_static_gallery
        executor = self._source_executor if context.source else self._plain_executor
        request = SttRequest(
            audio_format,
            get_gallery,
            self._settings,
            executor=executor,
            wait_for_live_audio=publisher.wait_for_live_audio,
        )
        try:
            yield request
        finally:
            request.cancel()

    def _build_payload(self, decision: Decision | None, context: CommandContext) -> Payload:
        """`decision` is None if the node was muted."""
        described = decision or create_empty_decision(self._publisher.get_static_gallery(), "no_speech")
        payload = build_decision_payload(described, self._node.name, time.time()) | build_recognition_fields(described)
        payload |= {key: getattr(context, key) or None for key in COMMAND_KEYS}
        payload |= {"speaker_id": described.speaker_id, "utterance": context.utterance if context.source else None}
        return payload if decision else payload | {"reason": "muted", "utterance": None, "scores": {}}
