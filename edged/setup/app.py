"""The Home Assistant app's entry point. It converts the app's options and the Supervisor's broker into settings."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from edged.errors import EdgedError
from edged.setup.app_jobs import PROXY_PORT, WEB_PORT, drop_privileges, fetch_broker_variables
from edged.setup.container import exec_daemon, prepare_daemon
from edged.setup.installer import flags
from edged.store.store import Store
from edged.system.child_process import build_python_command
from edged.system.ha_supervisor import INGRESS_ADDRESS, SupervisorConnection, get_socket_path
from edged.system.terminal import cli_context, print_error
from edged.web.tokens import create_token, get_or_create_instance_id, list_tokens, revoke_token

USER = "edged"
TOKEN_NAME, SOURCE_NAME = "home-assistant-app", "assist"
CONFIG_DIRECTORY = Path("/config")  # where the Supervisor mounts `app_config`
PROXY_OPTIONS = ("speaker_only", "members_only", "name_before_text")
SUPERVISOR_VARIABLES = ("SUPERVISOR_SOCKET", "SUPERVISOR_TOKEN", "HASSIO_TOKEN")


def _build_source(camera: dict[str, Any]) -> dict[str, Any]:
    """Returns the source settings for the options `camera`, whose `ca_file` is relative to `CONFIG_DIRECTORY`."""
    ca_file = camera.get("ca_file")
    return camera | {"ca_file": str(CONFIG_DIRECTORY / ca_file) if ca_file else None}


def build_option_variables(options: dict[str, Any]) -> dict[str, str]:
    """Returns the `EDGED_*` variables for the app's `options`. Raises `EdgedError` if they are unusable."""
    try:
        upstream = flags.parse_server_uri(options["upstream"].strip() or flags.NONE).removeprefix(flags.NONE)
    except ValueError as error:
        raise EdgedError(f"in Configuration, correct the speech-to-text server: {error}") from None
    return {
        "EDGED_MODEL": "" if options["model"] == "auto" else options["model"],
        "EDGED_MICROPHONE": str(options["microphone"]),
        "EDGED_SOURCES": json.dumps([_build_source(camera) for camera in options["cameras"]]),
        "EDGED_ADAPTATION__ENABLED": str(options.get("adaptation", True)),
        "EDGED_REVIEW__KEEP_AUDIO": str(options["keep_audio"]),
        "EDGED_WYOMING__UPSTREAM": upstream,
        # No port is mapped to the host, so only Home Assistant's internal network reaches the listeners.
        "EDGED_WYOMING__LISTEN": upstream and f"tcp://0.0.0.0:{PROXY_PORT}",
        "EDGED_WYOMING__ZEROCONF": "false",
        **{f"EDGED_WYOMING__{key.upper()}": str(options.get(key, False)) for key in PROXY_OPTIONS},
        "EDGED_WEB__LISTEN": f"0.0.0.0:{WEB_PORT}",
        "EDGED_WEB__INGRESS": INGRESS_ADDRESS,
    }


def _create_data_directory(data_dir: Path) -> None:
    """Creates `data_dir` for `USER`: root owns the Supervisor's directory, and may own a restored store."""
    data_dir.mkdir(0o700, exist_ok=True)
    subprocess.run(["chown", "--recursive", "--no-dereference", f"{USER}:", data_dir], check=True)


def renew_credentials(store: Store) -> dict[str, str]:
    """Returns the `id` of `store` and a new source `token` for the integration. Only a token's hash is stored."""
    if any(token.name == TOKEN_NAME for token in list_tokens(store)):
        revoke_token(store, TOKEN_NAME)
    return {"id": get_or_create_instance_id(store), "token": create_token(store, TOKEN_NAME, source=SOURCE_NAME)}


def start_app(options_file: Path) -> None:
    """Applies the JSON `options_file`, starts `app_jobs`, and executes the daemon as `USER`. Must run as root.

    The daemon inherits no token and no connection to the Supervisor, and cannot open its socket.
    """
    socket_path = get_socket_path()
    try:
        options = json.loads(options_file.read_bytes())
    except (OSError, ValueError) as error:
        raise EdgedError(f"cannot read the app's options: {error}") from error
    variables = build_option_variables(options)
    for name in SUPERVISOR_VARIABLES:
        os.environ.pop(name, None)
    _create_data_directory(data_dir := Path(os.environ["EDGED_DATA_DIR"]))
    command = ["setsid", "--fork", *build_python_command("edged.setup.app_jobs", socket_path)]
    job_runner = subprocess.Popen(command, stdin=subprocess.PIPE, text=True)
    jobs = {"has_proxy": bool(variables["EDGED_WYOMING__LISTEN"]), "awaits_broker": False}
    with SupervisorConnection(socket_path) as supervisor:
        drop_privileges(USER)
        try:
            variables |= fetch_broker_variables(supervisor)
        except EdgedError as error:  # the proxy must serve the voice assistant even without a broker
            print_error(f"there is no broker yet, so no entities: install and start the Mosquitto broker app ({error})")
            variables["EDGED_MQTT__HOST"] = "core-mosquitto"
            jobs["awaits_broker"] = True
    os.environ.update(variables)
    prepare_daemon()
    job_runner.communicate(json.dumps(jobs | {"credentials": renew_credentials(Store(data_dir))}))
    exec_daemon()


if __name__ == "__main__":
    with cli_context():
        start_app(Path(sys.argv[1]))
