"""Typed query parameters, and JSON responses."""

from collections.abc import Collection
from typing import Annotated

import msgspec
from aiohttp import web

from edged.daemon.payloads import Payload, encode_json
from edged.web.errors import ApiError

Label = Annotated[str, msgspec.Meta(min_length=1, max_length=255)]
Transcript = Annotated[str, msgspec.Meta(max_length=4096)]


class StrictStruct(msgspec.Struct, forbid_unknown_fields=True):
    """The base of what a client sends. A misspelt key is an error."""


def parse_query[Query: StrictStruct](
    request: web.Request, query_type: type[Query], lists: Collection[str] = ()
) -> Query:
    """Returns the query parameters of `request` as `query_type`, or raises a 400. Only those in `lists` may repeat."""
    fields: dict[str, str | list[str]] = {}
    for key in request.query:
        values = request.query.getall(key)
        fields[key] = values if key in lists or len(values) > 1 else values[0]
    try:
        return msgspec.convert(fields, query_type, strict=False)
    except msgspec.ValidationError as error:
        raise ApiError("bad_request", f"bad query parameters: {str(error)[:200]}") from error


def create_json_response(payload: Payload, status: int = 200) -> web.Response:
    """Returns `payload` as an HTTP response."""
    return web.json_response(payload, status=status, dumps=encode_json)
