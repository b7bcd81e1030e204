"""Measures what `POST /v1/identify` adds to `Household.identify`."""

import http.client
import io
import time
from contextlib import closing

from edged.errors import EdgedError
from edged.household import Household

WARM_UP_ROUND_COUNT = 5


def measure_added_latency_ms(household: Household, port: int, token: str, wav: bytes, round_count: int) -> list[float]:
    """Returns each round's time for a request on a new connection, minus that for the library call on `wav`."""

    def send_request() -> None:
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/v1/identify", wav, {"Authorization": f"Bearer {token}"})
            response = connection.getresponse()
            body = response.read()
        if response.status != 200:
            raise EdgedError(f"POST /v1/identify failed: {body.decode()}")

    added_ms = []
    for _ in range(WARM_UP_ROUND_COUNT + round_count):
        start_time = time.perf_counter()
        household.identify(io.BytesIO(wav))
        middle_time = time.perf_counter()
        send_request()
        added_ms.append(1000 * ((time.perf_counter() - middle_time) - (middle_time - start_time)))
    return added_ms[WARM_UP_ROUND_COUNT:]
