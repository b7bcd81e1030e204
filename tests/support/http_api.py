"""A daemon that serves the HTTP API, and clients for its routes and its WebSocket."""

import asyncio
import http.client
import json
from contextlib import asynccontextmanager, closing
from typing import NamedTuple

import aiohttp

from edged.web.tokens import create_token
from edged_tools.fakes.wyoming import find_free_port
from tests.support.audio import encode_pcm
from tests.support.processes import TIMEOUT_S, wait_until

FRAME_BYTES = 2048


class Response(NamedTuple):
    status: int
    body: object  # parsed, if it is JSON
    headers: http.client.HTTPMessage


class ApiDaemon:
    """A daemon on `store` with the tokens "plain", "source" (called "assist") and "admin". Keywords are settings."""

    def __init__(self, start_daemon, store, source=None, **settings):
        self.address = f"127.0.0.1:{find_free_port()}"
        self.tokens = {
            "plain": create_token(store, "plain"),
            "source": create_token(store, "source", source="assist"),
            "admin": create_token(store, "admin", admin=True),
        }
        settings = {"web__listen": self.address, "microphone": False} | settings
        self._start_daemon = lambda: start_daemon(source, **settings)
        self.restart()

    def restart(self):
        self.daemon = self._start_daemon()
        wait_until(lambda: "speaker(s) under" in self.daemon.read_log(), "the daemon")

    def get_headers(self, token):
        """`token` is a key of `tokens`, a secret, or None."""
        return {"Authorization": f"Bearer {self.tokens.get(token, token)}"} if token else {}

    def send_request(self, route, body=None, token="plain", headers=None):
        """Sends `body`, as JSON if it is a dict, to `route`, such as "GET /v1/info"."""
        with closing(http.client.HTTPConnection(self.address, timeout=TIMEOUT_S)) as connection:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request(*route.split(), data, self.get_headers(token) | (headers or {}))
            response = connection.getresponse()
            content, is_json = response.read(), "json" in response.headers.get("Content-Type", "")
            return Response(response.status, json.loads(content) if is_json else content, response.headers)

    @asynccontextmanager
    async def connect(self, token="source"):
        """Yields a connection to the command WebSocket."""
        url, timeout = f"http://{self.address}/v1/commands", aiohttp.ClientWSTimeout(ws_receive=TIMEOUT_S)
        session = aiohttp.ClientSession(headers=self.get_headers(token))
        async with session, session.ws_connect(url, timeout=timeout) as socket:
            yield socket

    def send_command(self, samples, text="lights on", token="source", **start_fields):
        """Sends `samples` as one command, and returns the server's last message."""

        async def exchange_messages():
            async with self.connect(token) as socket:
                decision = await send_audio(socket, samples, **start_fields)
                return await send_transcript(socket, text) if token == "source" else decision

        return asyncio.run(exchange_messages())


async def send_audio(socket, samples, **start_fields):
    """Sends `start`, `samples` and `end`, and returns the server's response."""
    await socket.send_json({"type": "start"} | start_fields)
    pcm = encode_pcm(samples)
    for start in range(0, len(pcm), FRAME_BYTES):
        await socket.send_bytes(pcm[start : start + FRAME_BYTES])
    await socket.send_json({"type": "end"})
    return await socket.receive_json()


async def send_transcript(socket, text, **fields):
    await socket.send_json({"type": "transcript", "text": text} | fields)
    return await socket.receive_json()


def encode_form(*paths):
    """Returns the keywords of `send_request` that send the files `paths` as multipart/form-data."""
    header = '--boundary\r\nContent-Disposition: form-data; name="file"; filename="{}"\r\n\r\n'
    parts = [header.format(path.name.replace('"', "%22")).encode() + path.read_bytes() + b"\r\n" for path in paths]
    content_type = "multipart/form-data; boundary=boundary"
    return {"body": b"".join(parts) + b"--boundary--\r\n", "headers": {"Content-Type": content_type}}
