"""Exports to a client that stops reading."""

import asyncio
import io
import os
import socket
import zipfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
from aiohttp import web

from edged.daemon.adaptation import AdapterRegistry
from edged.household import Household
from edged.web import speaker_api
from edged.web.auth import PAGE_TOKEN, TOKEN_KEY
from edged.web.jobs import JobRunner
from tests.support.processes import TIMEOUT_S, wait_until

SOCKET_BUFFER_BYTES = 4096  # far less than an export


@web.middleware
async def grant_admin(request, handler):
    request[TOKEN_KEY] = PAGE_TOKEN
    return await handler(request)


@asynccontextmanager
async def stall_export(settings):
    """Serves the speaker routes, starts an export that is never read, and yields the export's URL."""
    app, loop = web.Application(middlewares=[grant_admin]), asyncio.get_running_loop()
    household = Household(settings)
    app.add_routes(
        speaker_api.SpeakerApi(household, JobRunner(household, False), AdapterRegistry(household)).get_routes()
    )
    runner = web.AppRunner(app, shutdown_timeout=1)
    await runner.setup()
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket() as client:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER_BYTES)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SOCKET_BUFFER_BYTES)
        await web.SockSite(runner, server).start()
        client.setblocking(False)
        await loop.sock_connect(client, server.getsockname())
        await loop.sock_sendall(client, b"GET /v1/export HTTP/1.1\r\nHost: edged\r\nContent-Length: 0\r\n\r\n")
        assert await loop.sock_recv(client, 12) == b"HTTP/1.1 200"
        try:
            yield f"http://127.0.0.1:{server.getsockname()[1]}/v1/export"
        finally:
            await runner.cleanup()


def count_open_temp_files(directory):
    count = 0
    for path in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            count += (target := os.readlink(path)).startswith(str(directory)) and target.endswith("(deleted)")
    return count


def test_stalled_export_does_not_block_the_next(enrolled_store):
    async def export_again():
        timeout = aiohttp.ClientTimeout(TIMEOUT_S)
        async with stall_export(enrolled_store) as url, aiohttp.request("GET", url, timeout=timeout) as response:
            return await response.read()

    assert zipfile.ZipFile(io.BytesIO(asyncio.run(export_again()))).testzip() is None


def test_stalled_export_releases_its_temp_file(enrolled_store, data_dir, monkeypatch):
    async def wait_for_release():
        async with stall_export(enrolled_store):
            assert count_open_temp_files(data_dir) == 1
            await asyncio.to_thread(wait_until, lambda: not count_open_temp_files(data_dir), "the file to be closed")

    monkeypatch.setattr(speaker_api, "SEND_TIMEOUT_S", 2)
    asyncio.run(wait_for_release())
