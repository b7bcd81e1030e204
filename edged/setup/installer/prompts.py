"""The installer's prompts, and the conversion of flags and answers into changes to the settings file."""

import argparse
import getpass
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from edged.config.editing import Changes, apply_changes
from edged.config.settings import Settings
from edged.diagnostics.checks import check_broker
from edged.errors import EdgedError
from edged.setup.installer import paths
from edged.setup.installer.flags import NONE, PAGE_LISTEN, PROXY_LISTEN, parse_port, parse_server_uri
from edged.setup.installer.settings_file import parse_settings
from edged.sources.devices import list_input_devices, open_portaudio, select_device
from edged.system.terminal import sanitize_text

BROKER_OPTIONS = ("broker", "tls", "port", "username")


def list_microphones() -> list[str]:
    """Returns the input devices' names, the default first.

    An ALSA card number can change at a reboot, so it is omitted where the rest of the name is unique.
    """
    with open_portaudio() as audio:
        devices = list_input_devices(audio)
    names = [device.name for device in sorted(devices, key=lambda device: device is not select_device(devices, None))]
    stems = [re.sub(r"\s*\(hw:\d+,\d+\)$", "", name) for name in names]
    return [stem if sum(stem in name for name in names) == 1 else names[index] for index, stem in enumerate(stems)]


def _parse_bool(text: str) -> bool:
    if text.lower() not in ("y", "yes", "n", "no"):
        raise ValueError("answer yes or no")
    return text.lower().startswith("y")


class SetupWizard:
    """Applies the installer's `options` to the TOML `settings_text`. The attribute `password` is the broker's.

    On a first install, it prompts for the omitted options. With `--yes`, or at the end of input, they get defaults.
    """

    def __init__(self, options: argparse.Namespace, settings_text: str, password: str, is_first_install: bool) -> None:
        self._options, self._settings_text, self.password = options, settings_text, password
        self._is_first_install, self._is_interactive = is_first_install, is_first_install and not options.yes

    def build_settings_text(self) -> str:
        """Prompts as needed, tests the broker connection, and returns the new content of the settings file."""
        if self._is_first_install:
            self._prompt_for_inputs()
            self._prompt_for_broker()
        while True:
            text = apply_changes(self._settings_text, self._build_changes())
            can_retry = not self._test_broker(parse_settings(text)) and self._is_interactive and sys.stdin.isatty()
            if not (can_retry and self._prompt("Enter the broker again?", "yes", _parse_bool)):
                return text
            previous_answers = {name: getattr(self._options, name) for name in BROKER_OPTIONS}
            vars(self._options).update(dict.fromkeys([*BROKER_OPTIONS, "password_file"]))
            self._prompt_for_broker(**previous_answers)

    def _test_broker(self, settings: Settings) -> bool:
        """Connects as the service will, whose systemd credential overrides `password_file`. Returns True on success."""
        if settings.mqtt.username and not settings.mqtt.password:
            settings = replace(settings, mqtt=replace(settings.mqtt, password=self.password, password_file=None))
        try:
            print(f"The broker at {check_broker(settings)}.")
        except EdgedError as error:
            print(f"The broker cannot be used: {sanitize_text(error)}")
            return False
        return True

    def _prompt[Value](self, question: str, default: str, parse: Callable[[str], Value]) -> Value:
        while self._is_interactive:
            try:
                return parse(input(f"{question} [{default}]: " if default else f"{question}: ").strip() or default)
            except EOFError:
                print()
                self._is_interactive = False
            except (ValueError, EdgedError) as error:
                if not sys.stdin.isatty():  # in a pipe, the next line answers the next question
                    raise EdgedError(f"{question} {error}") from error
                print(f"  {sanitize_text(error)}")
        return parse(default)

    def _fill_option(self, name: str, question: str, default: str, parse: Callable[[str], Any] = str) -> Any:
        """Returns the option `name`, after prompting for it if it is None."""
        if getattr(self._options, name) is None:
            setattr(self._options, name, self._prompt(question, default, parse))
        return getattr(self._options, name)

    def _prompt_for_inputs(self) -> None:
        options, settings = self._options, parse_settings(self._settings_text)
        node = settings.get_node_name()
        self._fill_option("room", "Which room is this?", node, lambda name: settings.with_changes(node=name).node)
        if options.microphone is None:
            self._prompt_for_microphone()
        if options.upstream is None and self._is_interactive:
            print("The proxy tells who gave each command to Home Assistant's voice satellites. It stands in front of a")
            print("speech-to-text server such as Whisper and, like that one, is open to your network with no password.")
        upstream = self._fill_option("upstream", "That server's HOST:PORT, or none", NONE, parse_server_uri)
        if options.microphone is None:  # none was found; with no other input, the daemon waits for one
            options.microphone = "default" if upstream == NONE else NONE
        if options.page is None:
            question = "Serve the web page on your network? Only its secret link opens it."
            options.page = PAGE_LISTEN if self._prompt(question, "yes", _parse_bool) else NONE
        if options.page != NONE:
            question = "Keep recent speech in memory, to play it there and say who spoke?"
            self._fill_option("keep_audio", question, "no", _parse_bool)

    def _prompt_for_microphone(self) -> None:
        if not (choices := {str(number): name for number, name in enumerate(list_microphones(), 1)}):
            print("No microphone was found.")
            return

        def parse_choice(text: str) -> str:
            if text.lower() not in (*choices, NONE):
                raise ValueError("answer with one of the numbers, or none")
            return choices.get(text, NONE)

        print("Microphones:", *(f"{number}  {sanitize_text(name)}" for number, name in choices.items()), sep="\n  ")
        self._fill_option("microphone", "Which one, or none?", "1", parse_choice)

    def _prompt_for_broker(
        self, broker: str = "localhost", tls: bool = False, port: int | None = None, username: str = ""
    ) -> None:
        """The parameters are the prompts' defaults."""
        self._fill_option("broker", "MQTT broker's host (for Home Assistant's, homeassistant.local)", broker)
        use_tls = self._fill_option("tls", "Use TLS?", "yes" if tls else "no", _parse_bool)
        default_port = port if port and use_tls == tls else 8883 if use_tls else 1883
        self._fill_option("port", "Port", str(default_port), parse_port)
        user = self._fill_option("username", "User name", username or NONE, lambda name: "" if name == NONE else name)
        if user and self._is_interactive and not self._options.password_file:
            self.password = getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\n")

    def _build_changes(self) -> Changes:
        options, wyoming = self._options, parse_settings(self._settings_text).wyoming
        values = {"node": options.room, "mqtt.host": options.broker, "mqtt.port": options.port}
        values |= {"mqtt.tls": options.tls, "review.keep_audio": options.keep_audio}
        changes: Changes = {key: value for key, value in values.items() if value is not None}
        if options.microphone is not None:
            changes["microphone"] = options.microphone.lower() != NONE
            changes["audio.device"] = None if options.microphone.lower() in (NONE, "default") else options.microphone
        if NONE in (options.upstream, options.proxy):
            changes |= {"wyoming.listen": None, "wyoming.upstream": None}
        elif options.upstream or options.proxy:
            changes["wyoming.listen"] = options.proxy or wyoming.listen or PROXY_LISTEN
            changes["wyoming.upstream"] = options.upstream or wyoming.upstream
        if options.page:
            changes["web.listen"] = None if options.page == NONE else options.page
        if options.username is not None:
            changes["mqtt.username"] = options.username or None
            changes["mqtt.password_file"] = str(paths.PASSWORD) if options.username else None
        if options.username == "" or options.password_file:
            changes["mqtt.password"] = None
        if options.password_file:
            changes["mqtt.password_file"] = str(paths.PASSWORD)
        return changes
