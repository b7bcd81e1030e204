"""Receives uploaded files: the parts of a multipart form, or else the whole body as one file."""

import asyncio
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from edged.errors import EdgedError
from edged.web.errors import ApiError
from edged.web.limits import enforce_timeout

BUFFER_BYTES = 1 << 18
FORM_OVERHEAD_BYTES = 1 << 16  # for boundaries and headers
BODY_LABEL = "the upload"  # of a file without a name


@dataclass(frozen=True, slots=True)
class UploadLimits:
    """`max_bytes` and `timeout_s` apply to all the files of a request together."""

    max_bytes: int
    max_files: int
    timeout_s: float

    def create_error(self) -> ApiError:
        """Returns the error for an upload that exceeds `max_bytes`."""
        return ApiError("too_large", f"this upload may have at most {self.max_bytes >> 20} MiB")


async def _read_chunks(request: web.Request) -> AsyncIterator[tuple[str, bytes]]:
    """Yields each file's label with each piece of its content."""
    if request.content_type != "multipart/form-data":
        async for data in request.content.iter_any():
            yield BODY_LABEL, data
        return
    labels: list[str] = []
    async for part in await request.multipart():
        if not isinstance(part, BodyPartReader):
            raise ValueError("a part is itself multipart")
        # Browsers and curl percent-encode these three characters in a file's name, and no others.
        label = re.sub("%22|%0D|%0A", lambda match: unquote(match[0]), part.filename or BODY_LABEL)[-120:]
        while label in labels:
            label = f"{label} ({len(labels) + 1})"
        labels.append(label)
        yield label, b""
        while data := await part.read_chunk(BUFFER_BYTES):
            yield label, data


async def _read_within_limits(request: web.Request, limits: UploadLimits) -> AsyncIterator[tuple[str, bytes]]:
    if (request.content_length or 0) > limits.max_bytes + FORM_OVERHEAD_BYTES:
        raise limits.create_error()
    labels, byte_count = set(), 0
    try:
        async for label, data in _read_chunks(request):
            labels.add(label)
            if len(labels) > limits.max_files:
                raise EdgedError(f"this form may have {limits.max_files} file(s); parameters go in the URL's query")
            if (byte_count := byte_count + len(data)) > limits.max_bytes:
                raise limits.create_error()
            yield label, data
    except (ValueError, HttpProcessingError, web.RequestPayloadError) as error:
        raise EdgedError(f"the upload is damaged ({error})") from error
    if not labels:
        raise EdgedError("no file was sent")


async def receive_in_memory(request: web.Request, limits: UploadLimits) -> dict[str, bytearray]:
    """Returns the files' contents by the client's file names, which serve only as labels. Nothing touches a disk."""
    files: dict[str, bytearray] = {}
    async with enforce_timeout(limits.timeout_s, "the upload"):
        async for label, data in _read_within_limits(request, limits):
            files.setdefault(label, bytearray()).extend(data)
    return files


def create_temp_file(directory: Path) -> IO[bytes]:
    """The file has no name, so a crash leaves nothing behind."""
    try:
        return tempfile.TemporaryFile(buffering=0, dir=directory)
    except OSError as error:
        raise EdgedError(f"cannot write in {directory}: {error.strerror}") from error


async def receive_on_disk(
    request: web.Request, limits: UploadLimits, directory: Path, stack: ExitStack
) -> dict[str, IO[bytes]]:
    """Like `receive_in_memory`, but returns temporary files in `directory`, which `stack` closes."""
    files: dict[str, IO[bytes]] = {}
    async with enforce_timeout(limits.timeout_s, "the upload"):
        async for label, data in _read_within_limits(request, limits):
            if label not in files:
                files[label] = stack.enter_context(create_temp_file(directory))
            try:
                await asyncio.to_thread(files[label].write, data)
            except OSError as error:
                raise EdgedError(f"there is no room for the upload: {error.strerror}") from error
    return files
