"""The routes that describe the daemon and its API."""

from pathlib import Path

from aiohttp import web

from edged import __version__
from edged.household import Household
from edged.web.auth import TOKEN_KEY
from edged.web.serialization import create_json_response
from edged.web.tokens import get_or_create_instance_id

OPENAPI_FILE = Path(__file__).with_name("openapi.json")


async def _send_openapi_file(_request: web.Request) -> web.Response:
    return web.Response(body=OPENAPI_FILE.read_bytes(), content_type="application/json")


class ServiceApi:
    """Describes the daemon of `household`, whose primary node is called `node`."""

    def __init__(self, household: Household, node: str) -> None:
        self._household, self._node = household, node

    def get_routes(self) -> list[web.RouteDef]:
        """Returns the routes."""
        return [
            web.get("/v1/info", self._send_info, allow_head=False),
            web.get("/v1/openapi.json", _send_openapi_file, allow_head=False),
        ]

    async def _send_info(self, request: web.Request) -> web.Response:
        token, model = request[TOKEN_KEY], Path(self._household.settings.model).name
        daemon = {"id": get_or_create_instance_id(self._household.store), "version": __version__, "node": self._node}
        permissions = {"name": token.name, "admin": token.admin, "source": token.source}
        return create_json_response(daemon | {"model": model, "token": permissions})
