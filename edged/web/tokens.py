"""The HTTP API's bearer tokens, which are stored hashed in `tokens.json`, and the id of this installation."""

import hashlib
import re
import secrets
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from edged.errors import EdgedError
from edged.events import PROXY_SOURCE
from edged.store.store import Store

STATE_NAME = "tokens"
TOKEN_PREFIX = "edged_"  # lets secret scanners recognize a token
NAME_PATTERN = re.compile(r"\w([\w .-]{0,62}\w)?")


@dataclass(frozen=True, slots=True)
class Token:
    """What a token permits. With neither `admin` nor `source`, it only recognizes. `created` is in ISO 8601."""

    name: str
    admin: bool = False
    source: str | None = None
    created: str | None = None


def _hash_secret(secret: str) -> str:
    """A secret has 256 random bits, so a fast hash without a salt is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _parse_tokens(state: dict[str, Any]) -> dict[str, Token]:
    """Returns the tokens by the hash of their secret."""
    try:
        return msgspec.convert(state, dict[str, Token])
    except msgspec.ValidationError as error:
        raise EdgedError(f"{STATE_NAME}.json is damaged ({error}); restore or delete it") from error


def _validate_name(name: str, parameter: str) -> None:
    if not NAME_PATTERN.fullmatch(name):
        rule = "1 to 64 letters, digits and underscores, with spaces, dots and hyphens between them"
        raise EdgedError(f"{parameter} must have {rule}, got {name!r}")


def create_token(store: Store, name: str, admin: bool = False, source: str | None = None) -> str:
    """Stores a new token called `name`, and returns its secret, which cannot be read again."""
    _validate_name(name, "a token's name")
    if source is not None:
        _validate_name(source, "a source's name")
    if source == PROXY_SOURCE:
        raise EdgedError(f"the source {source!r} is the Wyoming proxy; choose another name")
    secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
    token = Token(name, admin, source, datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))

    def add_token(state: dict[str, Any]) -> dict[str, Any]:
        if any(other.name == name for other in _parse_tokens(state).values()):
            raise EdgedError(f"a token named {name!r} exists; revoke it first, or choose another name")
        return state | {_hash_secret(secret): asdict(token)}

    store.update_state(STATE_NAME, add_token)
    return secret


def revoke_token(store: Store, name: str) -> None:
    """Deletes the token called `name`. A running daemon refuses it from the next request on."""

    def remove_token(state: dict[str, Any]) -> dict[str, Any]:
        remaining = {digest: state[digest] for digest, token in _parse_tokens(state).items() if token.name != name}
        if len(remaining) == len(state):
            raise EdgedError(f"there is no token named {name!r}; `edged tokens list` shows them")
        return remaining

    store.update_state(STATE_NAME, remove_token)


def list_tokens(store: Store) -> list[Token]:
    """Returns the tokens, oldest first."""
    return list(_parse_tokens(store.read_state(STATE_NAME)).values())


def find_token(store: Store, secret: str) -> Token | None:
    """Returns the token with `secret`, or None. Only hashes are compared, so its timing reveals no secret."""
    return _parse_tokens(store.read_state(STATE_NAME)).get(_hash_secret(secret))


def get_or_create_instance_id(store: Store) -> str:
    """Returns the random id in `instance.json`, by which a client recognizes this daemon at any address."""
    if "id" not in store.read_state("instance"):
        store.update_state("instance", lambda state: {"id": secrets.token_hex(16)} | state)
    return str(store.read_state("instance")["id"])
