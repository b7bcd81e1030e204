import asyncio

import pytest

from edged.web.errors import ApiError
from edged.web.limits import enforce_timeout


def test_client_that_sends_nothing_gets_a_408():
    async def wait_for_client():
        async with enforce_timeout(0.01, "the upload"):
            await asyncio.Event().wait()

    with pytest.raises(ApiError, match="the upload did not arrive") as raised:
        asyncio.run(wait_for_client())
    assert (raised.value.code, raised.value.status) == ("timeout", 408)
