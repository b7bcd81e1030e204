"""A single broker connection: credentials, TLS, and round trips that prove that the broker is reading."""

import logging
import math
import os
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from edged.config.settings import MqttSettings
from edged.errors import EdgedError
from edged.system.files import read_password_file

log = logging.getLogger(__name__)

# In ascending order. Round trips keep an idle connection alive: paho's pings would need a wake-up every few seconds.
RESPONSE_TIMEOUT_S, ROUND_TRIP_INTERVAL_S, KEEPALIVE_S = 10.0, 11.5, 12
CREDENTIAL_NAME = "mqtt-password"
MAX_PACKET_BYTES = 128 << 10  # holds the longest topic, of 64 KiB, and more than any valid request

MessageHandler = Callable[[MQTTMessage], None]


class _TruncatingClient(Client):
    """Discards the middle of a packet over `MAX_PACKET_BYTES` as it arrives, so the handler gets a truncated payload.

    MQTT 3.1.1 cannot refuse a large message, and disconnecting would fetch a retained one again and again.
    paho has no public hook for this.
    """

    last_receive_time = -math.inf

    def _sock_recv(self, bufsize: int) -> bytes:
        buffer = self._in_packet["packet"]
        del buffer[MAX_PACKET_BYTES:]
        data = super()._sock_recv(min(bufsize, MAX_PACKET_BYTES))
        self.last_receive_time = time.monotonic()
        if bufsize > MAX_PACKET_BYTES and not buffer:
            log.warning(
                "discarding a message of %d bytes, which delays other requests; set the broker's max_packet_size",
                bufsize,
            )
        return data


class Connection:
    """Runs the network loop and the callbacks of `client`, connected through `tcp_socket`, on the calling thread.

    paho's own thread (`loop_start`) wakes every second, and costs about three times the CPU when idle.
    Each connection has its own `client`, so nothing that paho has queued can be sent on a later connection.
    """

    def __init__(self, client: _TruncatingClient, tcp_socket: socket.socket) -> None:
        self.client, self._socket = client, tcp_socket
        self._error: str | None = None
        self._has_response = False
        self._round_trip_lock = threading.Lock()  # held while a round trip is pending
        self._next_round_trip = time.monotonic() + ROUND_TRIP_INTERVAL_S
        client.on_connect = lambda _c, _u, _f, reason, _p: (
            self._set_error(f"the broker refused: {reason}") if reason.is_failure else self._on_response()
        )
        client.on_disconnect = lambda *_: self._set_error("the connection was closed")
        client.on_unsubscribe = self._on_response

    def poll(self, timeout_s: float, until: Callable[[], object] = bool) -> bool:
        """Runs the loop until `until()` is true, and returns False on timeout. Raises `EdgedError` on disconnection."""
        deadline = time.monotonic() + timeout_s
        while not (self._error or until()):
            if (now := time.monotonic()) >= deadline:
                return False
            if now >= self._next_round_trip:
                self.run_round_trip()
                continue
            # mosquitto withholds a small packet until the previous one is acknowledged, which Linux delays by 40 ms.
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            if error_code := self.client.loop(min(deadline, self._next_round_trip) - now):
                self._set_error(f"paho's network loop failed with {error_code!r}")
        if self._error:
            raise EdgedError(self._error)
        return True

    def wait_for_response(self) -> None:
        """Polls until a CONNACK or UNSUBACK arrives. Raises `EdgedError` after `RESPONSE_TIMEOUT_S` without data."""
        timeout_s = RESPONSE_TIMEOUT_S
        while not self.poll(timeout_s, lambda: self._has_response):
            # The response may be queued behind a burst or a large message.
            if (timeout_s := self.client.last_receive_time + RESPONSE_TIMEOUT_S - time.monotonic()) <= 0:
                raise EdgedError(f"the broker did not answer in {RESPONSE_TIMEOUT_S:.0f} s")
            self._next_round_trip = time.monotonic() + ROUND_TRIP_INTERVAL_S
        self._has_response = False

    def defer_writes(self) -> None:
        """Makes paho queue each packet for `poll` to write, which lets any thread call `start_round_trip`."""
        self.client.on_socket_register_write = lambda *_: None

    def is_round_trip_pending(self) -> bool:
        """Returns whether a round trip has been started that `run_round_trip` has not completed."""
        return self._round_trip_lock.locked()

    def start_round_trip(self) -> None:
        """Sends an UNSUBSCRIBE, which needs no ACL permission, unless one is pending. The packet wakes `poll`."""
        if self._round_trip_lock.acquire(blocking=False):
            self._round_trip_start = time.monotonic()
            self.client.unsubscribe("edged/round-trip")

    def run_round_trip(self) -> float:
        """Completes the pending round trip, or else a new one, and returns its monotonic start time.

        The broker has then read every packet that was sent before that time.
        """
        self._next_round_trip = time.monotonic() + ROUND_TRIP_INTERVAL_S
        self.start_round_trip()
        self.wait_for_response()
        start_time = self._round_trip_start
        self._round_trip_lock.release()
        return start_time

    def _on_response(self, *_: object) -> None:
        self._has_response = True

    def _set_error(self, error: str) -> None:
        self._error = self._error or error


class Broker:
    """Connects to the broker in `settings`. The constructor reads the credentials, so a bad file fails at start-up."""

    def __init__(self, settings: MqttSettings) -> None:
        self._settings, self.address = settings, "{}:{}".format(*settings.address)
        self._password = settings.password or _read_password(settings)
        self._tls_context = _create_tls_context(settings) if settings.encrypted else None

    @contextmanager
    def connect(
        self, client_id: str, will: tuple[str, str] | None = None, on_message: MessageHandler = lambda _message: None
    ) -> Iterator[Connection]:
        """Yields an accepted connection, or raises `EdgedError`. `will` is the (topic, payload) of a retained will."""
        client = _TruncatingClient(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        client.suppress_exceptions = True  # an exception in a callback must not end the connection
        client.on_message = lambda _client, _userdata, message: on_message(message)
        client.max_inflight_messages = 0  # unlimited: a message that paho withholds would be sent late
        client.username_pw_set(self._settings.username, self._password)
        if self._tls_context:
            client.tls_set_context(self._tls_context)
        if will:
            client.will_set(*will, qos=1, retain=True)
        try:
            client.connect(*self._settings.address, KEEPALIVE_S)
        except (OSError, ValueError) as error:
            raise EdgedError(str(error)) from error
        if not isinstance(tcp_socket := client.socket(), socket.socket):
            raise EdgedError("the connection was closed")
        tcp_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # The kernel must not retransmit a decision over a broken network for minutes.
        tcp_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(1000 * self._settings.stale_s))
        connection = Connection(client, tcp_socket)
        try:
            connection.wait_for_response()
            yield connection
            client.disconnect()
            client.loop_write()
        finally:
            # Closes the socket and paho's wake-up socket pair. Without a DISCONNECT, the broker publishes the will.
            client.reinitialise()


def _read_password(settings: MqttSettings) -> str | None:
    path, directory = settings.password_file, os.environ.get("CREDENTIALS_DIRECTORY")
    if directory and Path(directory, CREDENTIAL_NAME).exists():
        path = Path(directory, CREDENTIAL_NAME)
    try:
        return read_password_file(path) if path and settings.username else None
    except EdgedError as error:
        raise EdgedError(f"cannot read the MQTT password from {error}") from error


def _create_tls_context(settings: MqttSettings) -> ssl.SSLContext:
    setting = f"ca_file ({settings.ca_file})"
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        setting = f"cert_file or key_file ({settings.cert_file}, {settings.key_file})"
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise EdgedError(f"cannot load mqtt.{setting}: {error.strerror}") from error
    return context
