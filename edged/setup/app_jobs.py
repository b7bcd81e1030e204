"""The Home Assistant app's requests to the Supervisor, and the process that retries them while the daemon runs.

Only root can connect to the Supervisor's socket, and the Supervisor creates it again when it restarts. So this process
stays root until its jobs are done, but reads from no socket: it connects, and forks a child that sends the requests as
`JOB_USER`. The jobs come as JSON on standard input, which the entry point closes before the daemon starts.
"""

import itertools
import json
import multiprocessing
import os
import pwd
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import sleep

from edged.errors import EdgedError
from edged.system.ha_supervisor import SupervisorConnection
from edged.system.terminal import EXIT_ERROR, cli_context, print_error

JOB_USER = "nobody"  # not the daemon's user, which could then take over the child's connection
PROXY_PORT, WEB_PORT = 10300, 8099
RETRY_INTERVAL_S, PORT_POLL_INTERVAL_S = 5, 1

Job = Callable[[SupervisorConnection], None]


def drop_privileges(user_name: str) -> None:
    """Makes this root process run as `user_name`, irreversibly."""
    user = pwd.getpwnam(user_name)
    os.initgroups(user_name, user.pw_gid)
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    os.environ["HOME"] = user.pw_dir


def fetch_broker_variables(supervisor: SupervisorConnection) -> dict[str, str]:
    """Returns the `EDGED_MQTT__*` variables for the broker of `supervisor`. Raises `EdgedError` if there is none."""
    broker = supervisor.send_request("GET", "/services/mqtt")
    names = {"host": "HOST", "port": "PORT", "ssl": "TLS", "username": "USERNAME", "password": "PASSWORD"}
    return {f"EDGED_MQTT__{name}": str(broker[key]) for key, name in names.items() if broker.get(key) is not None}


def _wait_for_port(port: int) -> None:
    while True:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), RETRY_INTERVAL_S):
            return
        sleep(PORT_POLL_INTERVAL_S)


def _fetch_hostname(supervisor: SupervisorConnection) -> str:
    return str(supervisor.send_request("GET", "/addons/self/info")["hostname"])


def _announce_proxy(supervisor: SupervisorConnection) -> None:
    uri = f"tcp://{_fetch_hostname(supervisor)}:{PROXY_PORT}"
    supervisor.send_request("POST", "/discovery", {"service": "wyoming", "config": {"uri": uri}})
    print_error("Home Assistant has been told of the proxy: add it under Settings > Devices & services")


def _announce_api(credentials: dict[str, str], supervisor: SupervisorConnection) -> None:
    config = credentials | {"url": f"http://{_fetch_hostname(supervisor)}:{WEB_PORT}"}
    supervisor.send_request("POST", "/discovery", {"service": "edged", "config": config})
    print_error("Home Assistant has been told of edged, and offers its integration once that is installed")


def _restart_with_broker(supervisor: SupervisorConnection) -> None:
    fetch_broker_variables(supervisor)
    print_error("there is a broker now, so the app restarts")
    supervisor.send_request("POST", "/addons/self/restart")


def _run_unprivileged(job: Job, supervisor: SupervisorConnection, log_error: bool) -> None:
    drop_privileges(JOB_USER)
    try:
        job(supervisor)
    except EdgedError as error:
        if log_error:
            print_error(f"{error}; still trying")
        sys.exit(EXIT_ERROR)


def _retry_job(job: Job, socket_path: str, log_first_error: bool) -> None:
    """Runs `job` in a child process with a new connection to `socket_path`, until it succeeds."""
    for attempt in itertools.count():
        with SupervisorConnection(socket_path) as supervisor:
            arguments = (job, supervisor, log_first_error and attempt == 0)
            child = multiprocessing.get_context("fork").Process(target=_run_unprivileged, args=arguments)
            child.start()
            child.join()
        if child.exitcode == 0:
            return
        sleep(RETRY_INTERVAL_S)


def run_jobs(socket_path: str, credentials: dict[str, str], has_proxy: bool, awaits_broker: bool) -> None:
    """Announces the API with its `credentials`, and the proxy if `has_proxy`, to the Supervisor at `socket_path`.

    If `awaits_broker`, it then restarts the app once there is a broker.
    """
    if has_proxy:
        _wait_for_port(PROXY_PORT)  # Home Assistant may connect immediately
        _retry_job(_announce_proxy, socket_path, log_first_error=True)
    _wait_for_port(WEB_PORT)
    _retry_job(partial(_announce_api, credentials), socket_path, log_first_error=True)
    if awaits_broker:
        _retry_job(_restart_with_broker, socket_path, log_first_error=False)  # the entry point has logged it


def main() -> None:
    """Calls `run_jobs` with the socket path in the first argument, and the keyword arguments on standard input."""
    with cli_context():
        if arguments := sys.stdin.read():  # empty if the entry point has failed
            run_jobs(sys.argv[1], **json.loads(arguments))


if __name__ == "__main__":
    main()
