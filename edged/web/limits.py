"""Limits on the number and the duration of requests."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from edged.web.errors import ApiError


class ConcurrencyLimit:
    """Admits `max_count` requests at a time, and refuses the others at once. `description` names them in the plural."""

    def __init__(self, max_count: int, description: str) -> None:
        self._max_count, self._description, self._count = max_count, description, 0

    @contextmanager
    def admit_request(self) -> Iterator[None]:
        """Counts a request during the block, or raises a 503."""
        if self._count >= self._max_count:
            raise ApiError("busy", f"{self._max_count} {self._description} are in progress, which is the limit")
        self._count += 1
        try:
            yield
        finally:
            self._count -= 1


@asynccontextmanager
async def enforce_timeout(timeout_s: float, description: str) -> AsyncIterator[None]:
    """Raises a 408 if the block, which waits for the client to send `description`, takes over `timeout_s`."""
    try:
        async with asyncio.timeout(timeout_s):
            yield
    except TimeoutError:
        raise ApiError("timeout", f"{description} did not arrive within {timeout_s:g} s") from None
