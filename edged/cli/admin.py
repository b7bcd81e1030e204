"""`edged monitor`, `edged web`, `edged devices` and `edged nodes`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from edged.cli.options import JsonOption, get_household, get_settings
from edged.errors import EdgedError
from edged.system.terminal import print_error, sanitize_text

ResetOption = Annotated[bool, typer.Option("--reset", help="Make a new link, and sign every browser out.")]
EvenIfOnlineOption = Annotated[bool, typer.Option("--force", help="Even if the broker says that it is online.")]

nodes_app = typer.Typer(rich_markup_mode=None)


def monitor_daemon(context: typer.Context) -> None:
    """Watch the running service: level, scores and decisions."""
    from edged.cli.dashboard import show_dashboard
    from edged.daemon.control_client import create_not_running_error, watch_daemon

    settings = get_settings(context)
    if (updates := watch_daemon(settings)) is None:
        raise create_not_running_error(settings)
    show_dashboard(updates)


def print_login_url(context: typer.Context, reset: ResetOption = False) -> None:
    """Print the link that signs in to the web page. Whoever has it can hear and change the household."""
    from edged.daemon.control_client import send_request
    from edged.web.secret import build_login_url, create_secret, get_or_create_secret

    household = get_household(context)
    responses = send_request(household.settings, "web")
    if not (listen := responses[0]["listen"] if responses else household.settings.web.listen):
        restart_hint = ", then restart edged" if responses else ""
        raise EdgedError(f'there is no page: set web.listen, for example to "127.0.0.1:8099"{restart_hint}')
    print(build_login_url(listen, create_secret(household.store) if reset else get_or_create_secret(household.store)))
    if not responses:
        print_error("the service is not running, so the page will not open yet")


def list_devices(as_json: JsonOption = False) -> None:
    """List the microphones."""
    from edged.sources.devices import list_input_devices, open_portaudio, select_device

    with open_portaudio() as audio:
        devices = list_input_devices(audio)
    default_device = select_device(devices, None)
    for device in devices:
        line = f"{sanitize_text(device.name)}  ({device.channels} channel(s), {device.rate_hz} Hz)"
        print(json.dumps(asdict(device)) if as_json else f"{'*' if device is default_device else ' '} {line}")


@nodes_app.callback(invoke_without_command=True)
def list_nodes_by_default(context: typer.Context, as_json: JsonOption = False) -> None:
    """List the nodes on the broker, or remove a retired one."""
    if context.invoked_subcommand is None:
        list_nodes(context, as_json)


@nodes_app.command("list")
def list_nodes(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show every node that the broker knows."""
    from edged.mqtt.retained import list_broker_nodes

    for node, is_online in list_broker_nodes(get_settings(context)).items():
        line = f"{sanitize_text(node)}  ({'online' if is_online else 'offline'})"
        print(json.dumps({"node": node, "online": is_online}, ensure_ascii=False) if as_json else line)


@nodes_app.command("remove")
def remove_retired_node(context: typer.Context, name: str, force: EvenIfOnlineOption = False) -> None:
    """Delete a retired node's retained topics, and so its entities in Home Assistant."""
    from edged.mqtt.retained import remove_node

    print(f"Removed {name}: {remove_node(get_settings(context), name, force)} retained topic(s).")
