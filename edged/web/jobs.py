"""Runs enrollments, imports, exports and the doctor in a child process."""

import asyncio
from collections.abc import Sequence
from typing import IO

from aiohttp import web

from edged.daemon.component import Component
from edged.daemon.payloads import Payload
from edged.errors import EdgedError
from edged.household import Household
from edged.system.child_process import JobProcess
from edged.web.serialization import create_json_response

JOB_TIMEOUT_S = 600


class JobRunner(Component):
    """Runs one job at a time in `edged.web.worker`, so that decoding costs the daemon no memory or time."""

    def __init__(self, household: Household, uses_mqtt: bool) -> None:
        self._household, self._uses_mqtt = household, uses_mqtt
        self._job_lock = asyncio.Lock()
        self._worker: JobProcess | None = None

    def close(self, timeout_s: float) -> None:
        if self._worker:  # the daemon cannot exit while a thread waits for it
            self._worker.kill()

    def get_routes(self) -> list[web.RouteDef]:
        """Returns the page's route for the doctor."""
        return [web.post("/api/doctor", self._run_doctor)]

    async def run_job(self, name: str, shared_files: Sequence[IO[bytes]], /, **arguments: object) -> Payload:
        """Returns the result of the job `name`. Cancelling this, as a client's disconnection does, kills the job."""
        job = {"settings": self._household.settings.to_dict(), "name": name, "arguments": arguments}
        async with self._job_lock:
            self._worker = worker = JobProcess("edged.web.worker", [file.fileno() for file in shared_files])
            # Shielded, because this thread must run in any case: it reaps the process.
            reader = asyncio.shield(asyncio.to_thread(list, worker.run_job(job)))
            try:
                results = await asyncio.wait_for(reader, JOB_TIMEOUT_S)
            except TimeoutError as error:
                raise EdgedError(f"that took over {JOB_TIMEOUT_S // 60} minutes, and was stopped") from error
            finally:
                worker.kill()
        if worker.exit_status:
            raise EdgedError(f"that failed with status {worker.exit_status}; there may be too little memory for it")
        return dict(results[0])

    async def _run_doctor(self, _request: web.Request) -> web.StreamResponse:
        return create_json_response(await self.run_job("doctor", [], uses_mqtt=self._uses_mqtt))
