"""The JSON API behind the page. A speaker's name travels in a body or a query, never in a path."""

import asyncio
import hashlib
import io
import os
import threading
import time
import zlib
from collections.abc import Callable
from dataclasses import asdict, is_dataclass
from typing import Any, get_type_hints

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from edged import __version__
from edged.audio.pcm import PcmArray
from edged.config.validation import decode_json
from edged.daemon.adaptation import AdapterRegistry
from edged.daemon.history import RETENTION_S, DecisionHistory
from edged.daemon.payloads import Payload, format_timestamp
from edged.enrollment.speech import MIN_ENROLLMENT_S, RECOMMENDED_ENROLLMENT_S
from edged.errors import EdgedError
from edged.household import Household
from edged.messages import encode_messages
from edged.store.archive import write_wav
from edged.store.records import MAX_SPEECH_S, Person
from edged.store.store import ChangeDetector
from edged.web.guided_enrollment import GuidedEnrollments
from edged.web.live_state import LiveState
from edged.web.serialization import create_json_response
from edged.web.speaker_api import MAX_UPLOAD_BYTES

KEEP_AUDIO_VARIABLE = "EDGED_REVIEW__KEEP_AUDIO"


def _create_handler(function: Callable[..., Any]) -> Handler:
    """The parameters of `function` are the fields of the JSON body, validated by type. It runs on a worker thread."""
    fields = [(name, annotation) for name, annotation in get_type_hints(function).items() if name != "return"]
    body_type = msgspec.defstruct("Body", fields, forbid_unknown_fields=True)

    async def handle_request(request: web.Request) -> web.Response:
        body = decode_json(await request.read(), body_type)
        result = await asyncio.to_thread(function, **msgspec.structs.asdict(body))
        if isinstance(result, web.Response):
            return result
        return create_json_response(
            asdict(result) if is_dataclass(result) and not isinstance(result, type) else result or {}
        )

    return handle_request


def _create_wav_response(samples: PcmArray) -> web.Response:
    write_wav(buffer := io.BytesIO(), samples)
    return web.Response(body=buffer.getvalue(), content_type="audio/wav")


class PageApi:
    """The routes `POST /api/<action>`. Each handler's parameter names are the JSON keys that static/*.js sends.

    `settings_file` is the path from which the daemon's settings came, if any.
    """

    def __init__(
        self,
        household: Household,
        history: DecisionHistory,
        live: LiveState,
        enrollments: GuidedEnrollments,
        adapters: AdapterRegistry,
        settings_file: str | None,
    ) -> None:
        self._household, self._history, self._live, self._adapters = household, history, live, adapters
        self._enrollments, self._settings_file = enrollments, settings_file
        self._instance_id = f"{time.time_ns():x}"  # so that the page detects a restart
        self._change_detector, self._lock = ChangeDetector(household.store), threading.Lock()
        self._store_state: tuple[dict[str, str], str] = {}, ""

    def get_routes(self) -> list[web.RouteDef]:
        """Returns a route for each action."""
        actions: dict[str, Callable[..., Any]] = {
            "now": self._get_status,
            "about": self._get_configuration,
            "recent": lambda: {"decisions": self._history.list_decisions()},
            "play_recent": self._get_utterance_audio,
            "play_recording": self._get_recording_audio,
            "teach": self._teach_utterances,
            "unteach": self._history.undo_teaching,
            "remove_recording": self._remove_recording,
            "move": self._move_recording,
            "merge": self._household.merge,
            "rename": self._rename_speaker,
            "ignore": self._household.set_ignored,
            "strictness": self._household.set_strictness,
            "reset_adaptation": self._household.reset_adaptation,
            "mute": self._live.set_muted,
            "start_enrollment": self._enrollments.start_enrollment,
            "enrollment": self._enrollments.describe_enrollment,
            "confirm_enrollment": self._enrollments.confirm_enrollment,
            "cancel_enrollment": self._enrollments.cancel_enrollment,
        }
        return [web.post(f"/api/{action}", _create_handler(function)) for action, function in actions.items()]

    def _get_status(self, levels: bool) -> Payload:
        """An unreadable store is part of the status, so that the page can still show the sources and their health."""
        snapshot, store_error = self._household.gallery_loader.get_snapshot(), None
        try:
            file_versions, digest = self._read_store_state()
        except EdgedError as error:
            file_versions, digest, store_error = snapshot.file_versions, "", encode_messages(str(error))
        history_revision = f"{self._instance_id}-{self._history.revision}-{digest}"
        people_revision = f"{digest}-{zlib.crc32(repr(self._adapters.count_learned_utterances()).encode())}"
        return {
            "time": format_timestamp(),
            "nodes": self._live.describe_nodes(levels),
            "learning": snapshot.file_versions != file_versions or bool(snapshot.pending),
            "store_version": digest,
            "store_error": store_error,
            "revisions": {"about": self._instance_id, "people": people_revision, "recent": history_revision},
        }

    def _get_configuration(self) -> Payload:
        settings = self._household.settings
        return {
            "version": __version__,
            "model": settings.model,
            "app": bool(settings.web.ingress),
            "has_proxy": bool(settings.wyoming.listen),
            "adapts": self._adapters.is_active,
            "keep_audio": settings.review.keep_audio,
            "has_keep_audio_variable": KEEP_AUDIO_VARIABLE in os.environ,  # which overrides the file
            "settings_file": self._settings_file,
            "min_enrollment_s": MIN_ENROLLMENT_S,
            "recommended_enrollment_s": RECOMMENDED_ENROLLMENT_S,
            "max_speech_s": MAX_SPEECH_S,
            "retention_s": RETENTION_S,
            "max_upload_bytes": MAX_UPLOAD_BYTES,
        }

    def _teach_utterances(self, name: str, utterances: list[str], ignore: bool, force: bool) -> Payload:
        result = self._history.teach_utterances(name, utterances, ignore, force)
        return asdict(result) | {"details": encode_messages(*result.messages)}

    def _get_utterance_audio(self, utterance: str) -> web.Response:
        return _create_wav_response(self._history.get_audio(utterance))

    def _get_recording_audio(self, name: str, recording: str) -> web.Response:
        return _create_wav_response(self._household.samples(name, recording))

    def _remove_recording(self, name: str, recording: str) -> Person:
        return self._household.remove_recordings(name, recording)

    def _move_recording(self, name: str, to: str, recording: str, force: bool) -> Person:
        return self._household.move(name, to, recording, force=force)

    def _rename_speaker(self, name: str, to: str) -> None:
        self._household.rename(name, to)

    def _read_store_state(self) -> tuple[dict[str, str], str]:
        """Returns the file versions by key, and their digest. It is cached, because the page polls at 5 Hz."""
        with self._lock:
            try:
                if self._change_detector.may_have_changed():
                    versions = self._household.store.list_file_versions()
                    self._store_state = versions, hashlib.sha256(repr(versions).encode()).hexdigest()[:16]
            except EdgedError:
                self._change_detector.reset()
                raise
            return self._store_state
