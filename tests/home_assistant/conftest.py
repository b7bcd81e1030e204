"""Fixtures for Home Assistant with a real daemon, mosquitto and Whisper. Run by tools/check_home_assistant.sh."""

import asyncio
import getpass
import json
import os
import shutil
import socket
import subprocess
import time
from functools import cache
from pathlib import Path
from unittest.mock import AsyncMock

import pytest
from custom_components.fakes import get_entity, update_pipeline
from homeassistant import bootstrap, loader
from homeassistant.components import conversation
from homeassistant.config_entries import ConfigEntries, ConfigEntry
from homeassistant.const import EVENT_STATE_CHANGED
from homeassistant.core import Context, HomeAssistant, callback
from homeassistant.core_config import async_process_ha_core_config
from homeassistant.helpers import issue_registry
from homeassistant.setup import async_setup_component
from integration import IntegrationHarness

ROOT = Path(__file__).parents[2]
PYTHON = os.environ["PYTHON_WITH_EDGED"]
CLIPS = ROOT / "tools" / "edged_tools" / "clips"
TIMEOUT_S = 120
DECODE_SCRIPT = (
    "import sys, numpy, pathlib; from edged.audio.files import read_file;"
    "sys.stdout.buffer.write((numpy.pad(read_file(pathlib.Path(sys.argv[1])), 16000) * 32767).astype('<i2').tobytes())"
)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_port(server, port):
    """Waits until the process `server` accepts connections on the loopback `port`."""
    deadline = time.monotonic() + TIMEOUT_S
    while True:
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", port)):
                return
        assert server.poll() is None and time.monotonic() < deadline
        time.sleep(0.2)


@cache
def decode_clip(clip):
    """Returns the demo clip named `clip` as 16-bit PCM at 16 kHz, with 1 s of silence at each end."""
    command = [PYTHON, "-c", DECODE_SCRIPT, CLIPS / f"{clip}.opus"]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


class HomeHarness:
    """Drives `hass` and a daemon that uses the broker on `port`. Entity ids are given without `edged_kitchen_`.

    The demo voice john is enrolled as Bob, and cori is the impostor.
    """

    decode_clip = staticmethod(decode_clip)

    def __init__(self, hass, directory, port):
        self.hass, self._directory, self._port = hass, directory, port
        self.proxy_port, self.daemon = find_free_port(), None
        self.action_calls = []
        hass.services.async_register("test", "do", self.action_calls.append)

    async def start_daemon(self, *flags, ljspeech_name="Ann", settings=""):
        """Runs `edged run` with `flags` and the extra TOML `settings`. The first call enrolls both speakers."""
        (self._directory / "edged.toml").write_text(
            f'node = "kitchen"\ndata_dir = {json.dumps(str(self._directory / "data"))}\n'
            f'[mqtt]\nhost = "127.0.0.1"\nport = {self._port}\nallow_enroll = true\n{settings}'
        )
        self._command = [PYTHON, "-m", "edged", "--config", self._directory / "edged.toml"]
        if not self.daemon:
            self.run_edged("enroll", "Bob", CLIPS / "john-enroll.opus")
            self.run_edged("enroll", ljspeech_name, CLIPS / "ljspeech-enroll.opus")
        self.daemon = subprocess.Popen([*self._command, "run", *flags], stdin=subprocess.PIPE)
        await self.wait_for_state("sensor.speakers", "2")
        await asyncio.sleep(2)  # Home Assistant batches its subscriptions before it sends them

    def kill_daemon(self):
        if self.daemon and self.daemon.returncode is None:
            self.daemon.kill()
            self.daemon.communicate()

    def run_edged(self, *arguments):
        return subprocess.check_output([*self._command, *arguments], text=True)

    @staticmethod
    def run_python(script, *arguments):
        return subprocess.check_output([PYTHON, "-c", script, *arguments], text=True)

    def send_clips(self, *clips):
        self.daemon.stdin.write(b"".join(map(decode_clip, clips)))
        self.daemon.stdin.flush()

    def get_state(self, entity):
        return self.hass.states.get(entity.replace(".", ".edged_kitchen_"))

    def record_states(self, entity):
        """Returns a list to which each later change of the state of `entity` is appended."""
        states, entity_id = [], self.get_state(entity).entity_id

        @callback
        def on_state_changed(event):
            if event.data["entity_id"] == entity_id and [event.data["new_state"].state] != states[-1:]:
                states.append(event.data["new_state"].state)

        self.hass.bus.async_listen(EVENT_STATE_CHANGED, on_state_changed)
        return states

    async def wait_for_state(self, entity, expected):
        deadline = time.monotonic() + TIMEOUT_S
        while (actual := getattr(self.get_state(entity), "state", None)) != expected:
            assert time.monotonic() < deadline, (
                f"{entity} is {actual!r}, expected {expected!r}; entities: {self.hass.states.async_entity_ids()}"
            )
            await asyncio.sleep(0.05)

    async def call_service(self, service, entity, **data):
        data["entity_id"] = self.get_state(entity).entity_id
        await self.hass.services.async_call(entity.split(".")[0], service, data, blocking=True)

    async def add_automations(self, *blueprints):
        """Creates one automation for each (name, inputs) in `blueprints`. "c1436c1/NAME" is that release's copy."""
        directory = shutil.copytree(ROOT / "docs" / "blueprints", self._directory / "blueprints/automation/edged")
        shutil.copytree(ROOT / "tests" / "released" / "c1436c1" / "blueprints", directory / "c1436c1")
        automations = [
            {"alias": f"automation {index}", "use_blueprint": {"path": f"edged/{name}.yaml", "input": inputs}}
            for index, (name, inputs) in enumerate(blueprints)
        ]
        assert await async_setup_component(self.hass, "automation", {"automation": automations})
        assert [state.state for state in self.hass.states.async_all("automation")] == ["on"] * len(blueprints)

    @staticmethod
    def build_actions(label):
        """Returns actions for a blueprint, whose runs `pop_actions` reports under `label`."""
        data = {"label": label, "speaker": "{{ speaker }}", "satellite": "{{ trigger.device_id }}"}
        return [{"action": "test.do", "data": data}]

    def pop_actions(self):
        """Returns the sorted (label, speaker, satellite) of the actions that have run since the last call."""
        actions = sorted(
            (call.data["label"], call.data["speaker"], call.data["satellite"]) for call in self.action_calls
        )
        self.action_calls.clear()
        return actions

    async def send_text(self, text, device_id=None):
        """Sends `text` to Assist as typed input from `device_id`, and returns the reply."""
        result = await conversation.async_converse(self.hass, text, None, Context(), device_id=device_id)
        return result.response.speech["plain"]["speech"]


@pytest.fixture(autouse=True)
def _clear_settings_environment(monkeypatch):
    """`EDGED_*` variables would override the test's settings, and could select this machine's store and broker."""
    for name in [name for name in os.environ if name.startswith("EDGED_")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def hass(tmp_path, monkeypatch, caplog):
    """A running Home Assistant with only the core and Assist. The test fails if it reports a deprecation or a repair.

    pytest-homeassistant-custom-component has such a fixture, but it lags behind Home Assistant's releases.
    """
    for method in ("async_bind", "start", "stop"):  # the HTTP server would listen on every interface
        monkeypatch.setattr(f"homeassistant.components.http.server.HomeAssistantHTTP.{method}", AsyncMock())
    # The HTTP client starts zeroconf, which would use every interface too, and replace the class for later tests.
    monkeypatch.setattr("homeassistant.components.zeroconf._async_get_zc_args", lambda _: {"interfaces": ["127.0.0.1"]})
    monkeypatch.setattr("homeassistant.components.zeroconf.install_multiple_zeroconf_catcher", lambda _: None)
    (tmp_path / "configuration.yaml").touch()
    hass = HomeAssistant(str(tmp_path))
    loader.async_setup(hass)
    hass.config.skip_pip, hass.config_entries = True, ConfigEntries(hass, {})
    try:
        assert await bootstrap.async_load_base_functionality(hass)
        await async_process_ha_core_config(hass, {"country": "US"})
        for component in ("homeassistant", "conversation"):
            assert await async_setup_component(hass, component, {})
        await hass.async_start()
        yield hass
        records = caplog.get_records("setup") + caplog.get_records("call")
        assert not [record.getMessage() for record in records if "deprecat" in record.getMessage().lower()]
        assert not list(issue_registry.async_get(hass).issues)
    finally:
        await hass.async_stop(force=True)


@pytest.fixture
async def home(hass, tmp_path):
    """Home Assistant connected to a new mosquitto. The daemon is not started yet."""
    port, config = find_free_port(), tmp_path / "mosquitto.conf"
    config.write_text(f"user {getpass.getuser()}\nlistener {port} 127.0.0.1\nallow_anonymous true\n")
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    home = HomeHarness(hass, tmp_path, port)
    home.broker = subprocess.Popen([program, "-c", config], stderr=subprocess.DEVNULL)
    entry = ConfigEntry(
        domain="mqtt",
        title="mosquitto",
        source="user",
        data={"broker": "127.0.0.1", "port": port, "protocol": "5"},
        version=2,
        minor_version=1,
        options=None,
        unique_id=None,
        discovery_keys={},
        subentries_data=None,
    )
    try:
        await asyncio.to_thread(wait_for_port, home.broker, port)
        await hass.config_entries.async_add(entry)
        yield home
        for config_entry in hass.config_entries.async_entries():
            await hass.config_entries.async_unload(config_entry.entry_id)
    finally:
        home.kill_daemon()
        home.broker.kill()
        home.broker.wait()


@pytest.fixture
async def satellites(hass):
    """The satellites in the kitchen and the garden. The default pipeline gets the fake speech-to-text and voice."""
    await hass.config_entries.flow.async_init("fakes", context={"source": "user"})
    await hass.async_block_till_done()
    engines = {"stt_engine": "stt.fake", "stt_language": "en", "tts_engine": "tts.fake", "tts_language": "en"}
    await update_pipeline(hass, **engines)
    return [get_entity(hass, f"assist_satellite.{name}") for name in ("kitchen", "garden")]


@pytest.fixture
async def integration(home, satellites):
    return IntegrationHarness(home, satellites, find_free_port())


@pytest.fixture
def whisper_flags():
    """Additional flags for wyoming-faster-whisper. A test overrides them by parametrization."""
    return []


@pytest.fixture
def whisper_port(tmp_path, whisper_flags):
    """Starts wyoming-faster-whisper, and yields its port."""
    port = find_free_port()
    flags = ["--model", os.environ["WHISPER_MODEL"], "--data-dir", tmp_path, "--language", "en", "--cpu-threads", "1"]
    flags += whisper_flags
    with subprocess.Popen([os.environ["WHISPER"], "--uri", f"tcp://127.0.0.1:{port}", *flags]) as server:
        try:
            wait_for_port(server, port)
            yield port
        finally:
            server.kill()
