"""`edged run`: loads the settings, then replaces this process with the daemon's."""

import json
import os
import sys
from typing import Annotated

import typer

from edged.cli.options import JsonOption, get_settings
from edged.errors import EdgedError

# One malloc arena for all threads. Blocks larger than any array of the audio loop return to the OS when they are freed.
MALLOC_ENV = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "450000", "MALLOC_TRIM_THRESHOLD_": "1000000"}
INPUT_HELP = "A file, a camera, or - for WAV or raw PCM; else the microphone."


def start_daemon(
    context: typer.Context,
    source: Annotated[str | None, typer.Option("--input", metavar="FILE|URL|-", help=INPUT_HELP)] = None,
    no_microphone: Annotated[bool, typer.Option("--no-microphone", help="Only the proxy and listed sources.")] = False,
    realtime: Annotated[bool, typer.Option("--realtime", help="Play the input in real time.")] = False,
    no_mqtt: Annotated[bool, typer.Option("--no-mqtt", help="Use no broker.")] = False,
    device: Annotated[str | None, typer.Option(help="Part of the microphone's name.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Listen, and publish who speaks."""
    from edged.config.loader import find_settings_file

    settings = get_settings(context, audio={"device": device}, microphone=False if no_microphone else None)
    options = {"source": source, "realtime": realtime, "mqtt": not no_mqtt, "as_json": as_json}
    if settings_file := find_settings_file(context.obj["config"]):
        options["settings_file"] = str(settings_file.absolute())
    # A new interpreter is 5 MiB smaller than this one, which has loaded typer and pydantic.
    # The settings go through a pipe, because arguments would show the password to every user.
    read_fd, write_fd = os.pipe()
    os.set_inheritable(read_fd, True)
    os.set_blocking(write_fd, False)  # there is no reader until after exec
    job = json.dumps({"settings": settings.to_dict(), "options": options}).encode()
    if os.write(write_fd, job) < len(job):
        raise EdgedError(f"the settings are too long: {len(job)} bytes")
    python = [sys.executable, "-P", "-X", "no_debug_ranges"]  # tracebacks' column offsets cost 0.4 MiB
    os.execve(sys.executable, [*python, "-m", "edged.cli.daemon_process", str(read_fd)], MALLOC_ENV | os.environ)
