"""The routes that take audio files and change nothing: identify, verify, compare, embeddings and diarize."""

import time
from typing import Annotated, Literal

import msgspec
from aiohttp import web

from edged.audio import RATE_HZ
from edged.commands.audio_format import AudioFormat
from edged.commands.request import MAX_AUDIO_S
from edged.daemon.component import Component
from edged.daemon.events import DecisionTimed
from edged.daemon.node import Node
from edged.daemon.payloads import Payload
from edged.household import Household
from edged.web.auth import TOKEN_KEY
from edged.web.command_api import CommandApi
from edged.web.errors import ApiError
from edged.web.limits import ConcurrencyLimit
from edged.web.recognition_process import RecognitionProcess
from edged.web.serialization import Label, StrictStruct, Transcript, create_json_response, parse_query
from edged.web.speaker_api import require_speaker
from edged.web.uploads import BODY_LABEL, UploadLimits, receive_in_memory

CLIP_LIMITS = UploadLimits(12 << 20, max_files=1, timeout_s=30)  # 60 s at 48 kHz in 16-bit stereo
PAIR_LIMITS = UploadLimits(12 << 20, max_files=2, timeout_s=30)
RECORDING_LIMITS = UploadLimits(64 << 20, max_files=1, timeout_s=120)
MAX_RECORDING_S = 3600
MAX_CLIP_REQUESTS, MAX_RECORDING_REQUESTS = 16, 2
CLIP_TIMEOUT_S, RECORDING_TIMEOUT_S = 120.0, 1800.0  # of processing; the first may have to train a new speaker
DECODED_FORMAT = AudioFormat(RATE_HZ, 4, 1)  # of the worker's action "decode"
CONTENT_TYPES = {"json": "application/json", "rttm": "text/plain", "srt": "text/plain", "vtt": "text/vtt"}


class IdentifyQuery(StrictStruct):
    """What a source knows about its command."""

    text: Transcript | None = None
    language: Label | None = None
    satellite: Label | None = None
    area: Label | None = None


class VerifyQuery(StrictStruct):
    speaker: str


class DiarizeQuery(StrictStruct):
    format: Literal["json", "rttm", "srt", "vtt"] = "json"
    speaker_count: Annotated[int, msgspec.Meta(ge=1, le=100)] | None = None


def _describe_file(files: dict[str, bytearray]) -> Payload:
    return {"file": None if BODY_LABEL in files else next(iter(files))}


class RecognitionApi(Component):
    """Runs the methods of `household` in child processes. `node` counts decisions, and `commands` takes a source's."""

    def __init__(self, household: Household, node: Node, commands: CommandApi) -> None:
        self._household, self._node, self._commands = household, node, commands
        # A recording can take minutes, so it has a process of its own, and no clip waits for it.
        self._clip_process = RecognitionProcess(household.settings, CLIP_TIMEOUT_S)
        self._recording_process = RecognitionProcess(household.settings, RECORDING_TIMEOUT_S)
        self._clip_limit = ConcurrencyLimit(MAX_CLIP_REQUESTS, "requests with clips")
        self._recording_limit = ConcurrencyLimit(MAX_RECORDING_REQUESTS, "diarizations")

    def close(self, timeout_s: float) -> None:
        self._clip_process.kill()
        self._recording_process.kill()

    def get_routes(self) -> list[web.RouteDef]:
        """Returns the routes."""
        return [
            web.post("/v1/identify", self._identify_clip),
            web.post("/v1/verify", self._verify_clip),
            web.post("/v1/compare", self._compare_clips),
            web.post("/v1/embeddings", self._embed_clip),
            web.post("/v1/diarize", self._diarize_recording),
        ]

    async def _identify_clip(self, request: web.Request) -> web.Response:
        query, source = parse_query(request, IdentifyQuery), request[TOKEN_KEY].source
        if source:
            return await self._publish_clip(request, source, query)
        if query != IdentifyQuery():
            raise ApiError("forbidden", "a command's parameters need a token that was created with --source")
        with self._clip_limit.admit_request():
            files, start_time = await receive_in_memory(request, CLIP_LIMITS), time.monotonic()
            fields, _ = await self._clip_process.run_action("identify", files, MAX_AUDIO_S)
        self._node.publish_event(DecisionTimed("http", fields["reason"], time.monotonic() - start_time))
        return create_json_response(_describe_file(files) | fields)

    async def _publish_clip(self, request: web.Request, source: str, query: IdentifyQuery) -> web.Response:
        context = self._commands.create_context(source, query.language)
        context.satellite, context.area = query.satellite, query.area
        with self._clip_limit.admit_request():
            files = await receive_in_memory(request, CLIP_LIMITS)
            _, pcm = await self._clip_process.run_action("decode", files, MAX_AUDIO_S)
            fields = await self._commands.publish_recording(DECODED_FORMAT, pcm, context, query.text or "")
        return create_json_response(_describe_file(files) | fields)

    async def _verify_clip(self, request: web.Request) -> web.Response:
        require_speaker(self._household, speaker := parse_query(request, VerifyQuery).speaker)
        with self._clip_limit.admit_request():
            files = await receive_in_memory(request, CLIP_LIMITS)
            fields, _ = await self._clip_process.run_action("verify", files, MAX_AUDIO_S, speaker=speaker)
        return create_json_response(_describe_file(files) | {"speaker": speaker} | fields)

    async def _compare_clips(self, request: web.Request) -> web.Response:
        with self._clip_limit.admit_request():
            if len(files := await receive_in_memory(request, PAIR_LIMITS)) != 2:
                raise ApiError("bad_request", "send two audio files as multipart/form-data")
            fields, _ = await self._clip_process.run_action("compare", files, MAX_AUDIO_S)
        return create_json_response(fields)

    async def _embed_clip(self, request: web.Request) -> web.Response:
        with self._clip_limit.admit_request():
            files = await receive_in_memory(request, CLIP_LIMITS)
            fields, _ = await self._clip_process.run_action("embed", files, MAX_AUDIO_S)
        return create_json_response(fields)

    async def _diarize_recording(self, request: web.Request) -> web.Response:
        query = parse_query(request, DiarizeQuery)
        with self._recording_limit.admit_request():
            files, arguments = await receive_in_memory(request, RECORDING_LIMITS), msgspec.structs.asdict(query)
            _, body = await self._recording_process.run_action("diarize", files, MAX_RECORDING_S, **arguments)
        return web.Response(body=body, content_type=CONTENT_TYPES[query.format], charset="utf-8")
