"""The routes that list, enroll, remove, export and import speakers."""

import asyncio
import os
from contextlib import ExitStack
from dataclasses import asdict

import msgspec
from aiohttp import web

from edged.daemon.adaptation import AdapterRegistry
from edged.daemon.payloads import Payload
from edged.errors import EdgedError
from edged.household import Household
from edged.store.names import clean_name
from edged.web.auth import PAGE_TOKEN, TOKEN_KEY, require_admin
from edged.web.errors import ApiError
from edged.web.jobs import JobRunner
from edged.web.limits import ConcurrencyLimit
from edged.web.serialization import StrictStruct, create_json_response, parse_query
from edged.web.uploads import BUFFER_BYTES, UploadLimits, create_temp_file, receive_on_disk

MAX_UPLOAD_BYTES = 200 << 20
ENROLL_LIMITS = UploadLimits(MAX_UPLOAD_BYTES, max_files=100, timeout_s=600)
IMPORT_LIMITS = UploadLimits(MAX_UPLOAD_BYTES, max_files=1, timeout_s=600)
MAX_TRANSFERS = 4
SEND_TIMEOUT_S = 120  # for each `BUFFER_BYTES` of an export
SOURCE_KEYS = ("id", "name", "ignored")  # what a source's token may know of a speaker


class EnrollQuery(StrictStruct):
    name: str
    ignore: bool = False
    force: bool = False


class ImportQuery(StrictStruct):
    replace: bool = False
    force: bool = False


class ExportQuery(StrictStruct):
    name: tuple[str, ...] = ()


def require_speaker(household: Household, name: str) -> None:
    """Raises a 404 unless `name` is enrolled in `household`."""
    if not household.store.has_speaker(name):
        raise ApiError("unknown_speaker", f"{name!r} is not enrolled")


class SpeakerApi:
    """Changes `household`, through `jobs` wherever audio is decoded. `adapters` tells what each source has learned."""

    def __init__(self, household: Household, jobs: JobRunner, adapters: AdapterRegistry) -> None:
        self._household, self._jobs, self._adapters = household, jobs, adapters
        self._limit = ConcurrencyLimit(MAX_TRANSFERS, "enrollments, imports and exports")
        self._speaker_cache: dict[tuple[str, str], Payload] = {}  # by key and file version

    def get_routes(self) -> list[web.RouteDef]:
        """Returns the routes."""
        return [
            web.get("/v1/speakers", self._list_speakers, allow_head=False),
            web.post("/v1/speakers", self._enroll_upload),
            web.delete("/v1/speakers/{id}", self._remove_speaker),
            web.get("/v1/export", self._send_export, allow_head=False),
            web.post("/v1/import", self._import_upload),
        ]

    async def _list_speakers(self, request: web.Request) -> web.Response:
        if not ((token := request[TOKEN_KEY]).admin or token.source):
            raise ApiError("forbidden", "this needs a token that was created with --source or --admin")
        speakers, errors = await asyncio.to_thread(self._describe_speakers)
        if not token.admin:
            speakers, errors = [{key: speaker[key] for key in SOURCE_KEYS} for speaker in speakers], []
        return create_json_response({"speakers": speakers, "damaged": errors})

    def _describe_speakers(self) -> tuple[list[Payload], list[str]]:
        """Returns the speakers in order of name, and an error for each file that cannot be read."""
        speakers, errors = {}, []
        for key, version in self._household.store.list_file_versions().items():
            try:
                speakers[key, version] = self._speaker_cache.get((key, version)) or self._describe_speaker(key)
            except EdgedError as error:
                errors.append(str(error))
        self._speaker_cache = speakers
        learned = self._adapters.count_learned_utterances()
        described = [speaker | {"learned": learned.get(speaker["id"], {})} for speaker in speakers.values()]
        return sorted(described, key=lambda speaker: speaker["name"].casefold()), errors

    def _describe_speaker(self, key: str) -> Payload:
        person, recordings = self._household.store.read_metadata(key)
        return asdict(person) | {"recordings": list(map(asdict, recordings))}

    async def _remove_speaker(self, request: web.Request) -> web.Response:
        require_admin(request)
        speaker_id, (speakers, _) = request.match_info["id"], await asyncio.to_thread(self._describe_speakers)
        # Not by a former id: a stale request must not remove the speaker into whom that one was merged.
        if not (name := next((speaker["name"] for speaker in speakers if speaker["id"] == speaker_id), None)):
            raise ApiError("unknown_speaker", f"no speaker has the id {speaker_id!r}")
        await asyncio.to_thread(self._household.remove, name)
        return web.Response(status=204)

    async def _enroll_upload(self, request: web.Request) -> web.Response:
        require_admin(request)
        clean_name((query := parse_query(request, EnrollQuery)).name)  # fails before the upload
        return await self._run_upload_job(request, "enroll", query, ENROLL_LIMITS)

    async def _import_upload(self, request: web.Request) -> web.Response:
        require_admin(request)
        return await self._run_upload_job(request, "import", parse_query(request, ImportQuery), IMPORT_LIMITS)

    async def _run_upload_job(
        self, request: web.Request, job: str, arguments: StrictStruct, limits: UploadLimits
    ) -> web.Response:
        """The files are in the data directory, because /tmp may be memory."""
        with self._limit.admit_request(), ExitStack() as stack:
            files = await receive_on_disk(request, limits, self._household.settings.data_dir, stack)
            paths = {label: f"/proc/self/fd/{file.fileno()}" for label, file in files.items()}
            result = await self._jobs.run_job(
                job, list(files.values()), files=paths, **msgspec.structs.asdict(arguments)
            )
        self._household.gallery_loader.invalidate()
        if request[TOKEN_KEY] is not PAGE_TOKEN:
            result.pop("details", None)
        return create_json_response(result)

    async def _send_export(self, request: web.Request) -> web.StreamResponse:
        """A stalled client is disconnected, which frees the file's disk space."""
        require_admin(request)
        for name in (names := parse_query(request, ExportQuery, lists=["name"]).name):
            require_speaker(self._household, name)
        with self._limit.admit_request(), create_temp_file(self._household.settings.data_dir) as file:
            await self._jobs.run_job("export", [file], names=names, fd=file.fileno())
            response = web.StreamResponse(headers={"Content-Type": "application/zip"})
            response.content_length = file.seek(0, os.SEEK_END)
            file.seek(0)
            await response.prepare(request)
            try:
                while data := file.read(BUFFER_BYTES):
                    await asyncio.wait_for(response.write(data), SEND_TIMEOUT_S)
            except TimeoutError:
                if request.transport:
                    request.transport.abort()
            return response
