"""Authentication: of programs by a bearer token, and of the page by its secret or by Home Assistant's ingress.

The browser keeps the secret for this origin alone and sends it in a header. No cookie is set, which rules out CSRF from
another site or another port of this host. Ingress does use a cookie, so the header is required even without a secret:
another site cannot add one, because no response allows cross-origin requests.
"""

import hmac
import logging
from ipaddress import ip_address

from aiohttp import hdrs, web

from edged.errors import EdgedError
from edged.household import Household
from edged.web.errors import ApiError
from edged.web.secret import read_secret
from edged.web.tokens import Token, find_token

log = logging.getLogger(__name__)

SECRET_HEADER = "X-Edged-Key"  # not Authorization, which a reverse proxy may use
GROUPS_HEADER = "X-Remote-User-Groups"  # comma-separated; ingress replaces the value that a browser sends
ADMIN_GROUP = "system-admin"
PAGE_PREFIX = "/api/"  # of the routes that only the page may use
PAGE_TOKEN = Token("page", admin=True)
TOKEN_KEY = web.RequestKey("token", Token)


def require_admin(request: web.Request) -> None:
    """Raises a 403 unless the token of `request` is an administrator's."""
    if not request[TOKEN_KEY].admin:
        raise ApiError("forbidden", "this needs a token that was created with --admin")


def require_source(request: web.Request) -> None:
    """Raises a 403 unless the token of `request` is a source's."""
    if not request[TOKEN_KEY].source:
        raise ApiError("forbidden", "this needs a token that was created with --source")


class Authenticator:
    """Checks requests against the tokens and the secret in the store of `household`, and against `web.ingress`."""

    def __init__(self, household: Household) -> None:
        self._store, self._ingress = household.store, household.settings.web.ingress

    def authenticate(self, request: web.Request) -> Token:
        """Returns the token of `request`, which for the page is `PAGE_TOKEN`. Raises a 401 or a 403 without one."""
        if request.path.startswith(PAGE_PREFIX) or SECRET_HEADER in request.headers:
            self._authenticate_page(request)
            return PAGE_TOKEN
        scheme, _, secret = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        if scheme.lower() != "bearer":
            raise ApiError("unauthorized", "send `Authorization: Bearer TOKEN`; `edged tokens create` makes one")
        try:
            token = find_token(self._store, secret.strip())
        except EdgedError as error:
            log.error("%s", error)
            raise ApiError("internal", "the tokens cannot be read; edged's log says why") from error
        if token is None:
            raise ApiError("unauthorized", "the token is unknown, or was revoked")
        return token

    def _authenticate_page(self, request: web.Request) -> None:
        """No secret is valid until `edged web` creates one."""
        # Ingress is recognized by the connection's source address, because anyone can send its headers.
        is_ingress = self._ingress and request.remote and ip_address(request.remote) == ip_address(self._ingress)
        try:
            secret = read_secret(self._store)
        except EdgedError:
            if not is_ingress:
                raise
            secret = None  # an administrator needs none, and must be able to see why the store is unreadable
        offered = request.headers.get(SECRET_HEADER)
        if secret and offered and hmac.compare_digest(secret.encode(), offered.encode(errors="replace")):
            return
        if offered is None or not is_ingress:
            raise ApiError("unauthorized", "open the link that `edged web` prints")
        if (groups := request.headers.get(GROUPS_HEADER)) is None:
            raise ApiError("forbidden", f"this page is for administrators, and Home Assistant sent no {GROUPS_HEADER}")
        if ADMIN_GROUP not in map(str.strip, groups.split(",")):
            raise ApiError("forbidden", "this page is for Home Assistant's administrators")
