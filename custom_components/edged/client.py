"""A client for the daemon's HTTP API."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from aiohttp import ClientError, ClientResponseError, ClientSession, ClientWSTimeout, hdrs

type JsonObject = dict[str, Any]

REQUEST_TIMEOUT_S = 3.0  # also for a command's decision after its transcript
CONNECT_TIMEOUT_S = 2.0  # shorter than most commands, so that a frozen daemon does not delay their transcripts
SOCKET_TIMEOUT = ClientWSTimeout(ws_close=0)  # the transcript does not wait for the closing handshake


class EdgedError(Exception):
    """The daemon could not be reached, or its response was not the expected one."""


class AuthenticationError(EdgedError):
    """The daemon refused the token."""


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    except ClientResponseError as error:
        is_refused = error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        raise (AuthenticationError if is_refused else EdgedError)(f"HTTP {error.status}: {error.message}") from error
    except TimeoutError as error:
        raise EdgedError("the request timed out") from error
    except (ClientError, OSError, KeyError, TypeError, ValueError) as error:
        raise EdgedError(f"{type(error).__name__}: {error}") from error


class EdgedClient:
    """Calls the daemon at `url` with `token`. Every method raises `EdgedError` on failure."""

    def __init__(self, session: ClientSession, url: str, token: str) -> None:
        self._session, self._url = session, f"{url}/v1"
        self._headers: dict[str, str] = {hdrs.AUTHORIZATION: f"Bearer {token}"}

    async def fetch_info(self) -> JsonObject:
        """Returns the daemon's `id`, `node`, `version` and `model`, and the token's `source`."""
        with _convert_errors():
            info = await self._send_request("GET", "info")
            return {key: info[key] for key in ("id", "node", "version", "model")} | {"source": info["token"]["source"]}

    async def fetch_speakers(self) -> dict[str, str]:
        """Returns the name of each speaker who is not ignored, by id."""
        with _convert_errors():
            speakers = (await self._send_request("GET", "speakers"))["speakers"]
            return {speaker["id"]: speaker["name"] for speaker in speakers if not speaker["ignored"]}

    async def send_hint(self, satellite: str | None, area: str | None) -> None:
        """Tells the daemon that the command which is now reaching its Wyoming proxy is from `satellite` in `area`."""
        with _convert_errors():
            await self._send_request("POST", "commands/hints", {"satellite": satellite, "area": area})

    async def look_up_command(self, text: str, asker: str, satellite: str | None) -> JsonObject:
        """Returns the decision on the recent command `text` from `satellite`, which `asker` can get only once."""
        with _convert_errors():
            query = {"text": text, "asker": asker, "satellite": satellite}
            return await self._send_request("POST", "commands/lookup", query)

    async def stream_command(
        self, metadata: JsonObject, audio: AsyncIterable[bytes], transcript: Awaitable[str]
    ) -> JsonObject:
        """Sends a command's `metadata`, PCM `audio` and `transcript`. Returns its decision once that is published."""
        with _convert_errors():
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                socket = await self._session.ws_connect(
                    f"{self._url}/commands", headers=self._headers, timeout=SOCKET_TIMEOUT
                )
            async with socket:
                await socket.send_json({"type": "start", **metadata})
                async for chunk in audio:
                    await socket.send_bytes(chunk)
                await socket.send_json({"type": "end"})
                await socket.send_json({"type": "transcript", "text": await transcript})
                message: JsonObject = await socket.receive_json()
                if message["type"] == "decision":  # provisional: the daemon may be muted before it publishes
                    message = await socket.receive_json()
                if message["type"] != "command":
                    raise EdgedError(message["error"])
                return message

    async def _send_request(self, method: str, path: str, body: JsonObject | None = None) -> JsonObject:
        async with (
            asyncio.timeout(REQUEST_TIMEOUT_S),
            self._session.request(
                method, f"{self._url}/{path}", json=body, headers=self._headers, raise_for_status=True
            ) as response,
        ):
            return {} if response.status == HTTPStatus.NO_CONTENT else dict(await response.json())
