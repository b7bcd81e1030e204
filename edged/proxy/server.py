"""The proxy's listening socket, event loop and connection limit."""

import asyncio
import logging
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from edged.commands.publisher import DecisionPublisher
from edged.config.addresses import parse_tcp_address
from edged.config.settings import Settings
from edged.daemon.component import Component
from edged.daemon.node import Node
from edged.errors import EdgedError
from edged.problems import ProblemCode
from edged.proxy.connection import ProxyConnection
from edged.proxy.protocol import MAX_HEADER_BYTES, ProxyError, WyomingSocket
from edged.proxy.upstream import Upstream, describe_os_error

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 32
EVICTION_IDLE_S = 1.0  # a command whose audio has stopped for this long can be evicted by a new connection
SCORING_THREADS = min(4, max(2, os.cpu_count() or 1))
BUSY_ERROR = ProxyError("busy", f"the proxy has {MAX_CONNECTIONS} connections already")


class ProxyServer(Component):
    """Serves `settings.wyoming.listen`. Decisions go to `publisher`, and upstream failures to the health of `node`."""

    def __init__(self, settings: Settings, node: Node, publisher: DecisionPublisher) -> None:
        self._settings, self._node, self._publisher = settings, node, publisher
        self._upstream: Upstream = Upstream(
            settings.wyoming, lambda: node.set_problems(ProblemCode.UPSTREAM, self._upstream.problem)
        )
        self._connections: dict[ProxyConnection, asyncio.Task[None]] = {}
        self._closing, self._loop = asyncio.Event(), asyncio.new_event_loop()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        uri, loop = self._settings.wyoming.listen or "", self._loop
        try:
            family, _, _, _, address = socket.getaddrinfo(*parse_tcp_address(uri), type=socket.SOCK_STREAM)[0]
            serve = self._serve_clients(socket.create_server(address, family=family))
        except OSError as error:
            raise EdgedError(f"wyoming.listen: cannot listen on {uri}: {describe_os_error(error)}") from error
        loop.set_default_executor(ThreadPoolExecutor(SCORING_THREADS, "scoring"))
        self._thread = threading.Thread(target=loop.run_until_complete, args=(serve,), name="proxy", daemon=True)
        self._thread.start()
        log.info("speech-to-text proxy on %s, for %s", uri, self._settings.wyoming.upstream)

    def close(self, timeout_s: float) -> None:
        if self._thread:
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join(timeout_s)

    async def _serve_clients(self, sock: socket.socket) -> None:
        server = await asyncio.start_server(self._handle_client, sock=sock, limit=MAX_HEADER_BYTES)
        tasks = [asyncio.create_task(self._upstream.monitor_health())]
        if self._settings.wyoming.zeroconf:
            from edged.proxy.discovery import advertise_service

            tasks.append(asyncio.create_task(advertise_service(self._node.name, *sock.getsockname()[:2])))
        await self._closing.wait()
        server.close()
        for task in (tasks := [*tasks, *self._connections.values()]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _handle_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(WyomingSocket(reader, writer)) as client:
            if len(self._connections) < MAX_CONNECTIONS or self._evict_idle_connection():
                connection = ProxyConnection(client, self._upstream, self._publisher, self._settings)
                task = self._connections[connection] = asyncio.create_task(connection.run())
                await asyncio.wait([task])
                self._connections.pop(connection, None)
                if not task.cancelled():
                    return task.result()
                if self._closing.is_set() or client.finished:
                    return
            log.warning("%s", BUSY_ERROR)
            await client.finish(BUSY_ERROR, linger_s=0.2)

    def _evict_idle_connection(self) -> bool:
        """Returns whether there was one. A flood of idle connections must not keep Home Assistant out."""
        idlest = max(self._connections, key=lambda connection: connection.eviction_key)
        if idlest.eviction_key < (False, False, EVICTION_IDLE_S):
            return False
        self._connections.pop(idlest).cancel()
        return True
