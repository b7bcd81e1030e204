"""The HTTP server of the web page and the API, on a thread of its own."""

import asyncio
import logging
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from edged.commands.errors import CommandError
from edged.config.addresses import parse_host_and_port
from edged.daemon.component import Component
from edged.errors import EdgedError
from edged.messages import encode_messages
from edged.web.auth import PAGE_TOKEN, TOKEN_KEY, Authenticator
from edged.web.errors import STATUS_BY_CODE, ApiError, convert_error
from edged.web.serialization import create_json_response

log = logging.getLogger(__name__)

STATIC_DIRECTORY = Path(__file__).parent / "static"
CONTENT_TYPES = {
    ".json": "application/json",
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
MAX_JSON_BYTES = 64 << 10
MAX_LINE_BYTES = 64 << 10  # fits a query with the longest transcript, percent-encoded
SHUTDOWN_TIMEOUT_S = 0.05  # then the requests in progress are cancelled
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; media-src blob:; object-src 'none'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'self'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",  # or the browser would write the household's speech to its disk
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
ERROR_HEADERS = {"unauthorized": {"WWW-Authenticate": "Bearer"}, "busy": {"Retry-After": "1"}}  # by code
# By default, aiohttp logs a traceback with the received bytes for each request that is not valid HTTP.
SILENT_LOGGER = logging.Logger("aiohttp", logging.CRITICAL)


async def _serve_static_file(request: web.Request) -> web.Response:
    """These files hold nothing about the household, so they need no authentication."""
    name = request.match_info.get("name", "index.html")
    paths = {path.relative_to(STATIC_DIRECTORY).as_posix(): path for path in STATIC_DIRECTORY.rglob("*")}
    if (path := paths.get(name)) is None or path.suffix not in CONTENT_TYPES:
        raise web.HTTPNotFound
    return web.Response(body=path.read_bytes(), content_type=CONTENT_TYPES[path.suffix], charset="utf-8")


def _create_error_response(request: web.Request, error: ApiError) -> web.Response:
    """The page also gets `details`, from which it translates the message."""
    details = {"details": encode_messages(str(error))} if request.get(TOKEN_KEY) is PAGE_TOKEN else {}
    response = create_json_response(error.to_payload() | details, error.status)
    response.headers.update(ERROR_HEADERS.get(error.code, {}))
    return response


async def _add_security_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(SECURITY_HEADERS)


class WebServer(Component):
    """Serves the static files on `listen` (HOST:PORT), and `routes` to requests that pass `authenticator`."""

    def __init__(self, listen: str, authenticator: Authenticator, routes: Iterable[web.RouteDef]) -> None:
        self._listen, self._authenticator = listen, authenticator
        self._running: tuple[asyncio.AbstractEventLoop, web.AppRunner] | None = None
        self._app = web.Application(middlewares=[self._handle_request], client_max_size=MAX_JSON_BYTES)
        self._app.on_response_prepare.append(_add_security_headers)
        self._app.add_routes(
            [web.get("/", _serve_static_file), web.get("/static/{name:.+}", _serve_static_file), *routes]
        )

    def start(self) -> None:
        loop = asyncio.new_event_loop()
        runner = web.AppRunner(
            self._app,
            access_log=None,
            logger=SILENT_LOGGER,
            handler_cancellation=True,
            max_line_size=MAX_LINE_BYTES,
            shutdown_timeout=SHUTDOWN_TIMEOUT_S,
        )
        try:
            loop.run_until_complete(runner.setup())
            loop.run_until_complete(web.TCPSite(runner, *parse_host_and_port(self._listen)).start())
        except OSError as error:
            raise EdgedError(
                f"web.listen: cannot serve the page on {self._listen}: {error.strerror or error}"
            ) from error
        threading.Thread(target=loop.run_forever, name="web", daemon=True).start()
        self._running = loop, runner
        log.info("the page is on %s; `edged web` prints its link", self._listen)

    def close(self, timeout_s: float) -> None:
        if self._running:
            loop, runner = self._running
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result(timeout_s)

    @web.middleware
    async def _handle_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Authenticates `request`, and turns errors into JSON."""
        try:
            if request.match_info.handler is not _serve_static_file:
                request[TOKEN_KEY] = self._authenticator.authenticate(request)
            return await handler(request)
        except (ApiError, CommandError, EdgedError) as error:
            return _create_error_response(request, convert_error(error))
        except web.HTTPClientError as error:  # from aiohttp's router, or its limit on a JSON body
            code = next((code for code, status in STATUS_BY_CODE.items() if status == error.status), "bad_request")
            response = _create_error_response(request, ApiError(code, error.text or error.reason))
            if hdrs.ALLOW in error.headers:
                response.headers[hdrs.ALLOW] = error.headers[hdrs.ALLOW]
            return response
        except web.RequestPayloadError, ConnectionError:
            return _create_error_response(request, ApiError("bad_request", "the body is damaged or incomplete"))
        except Exception:
            log.exception("the web server failed on %s", request.match_info.route.resource)
            return _create_error_response(request, ApiError("internal", "edged failed; its log says how"))
