"""Fixtures that all test directories share."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in the commands; it must be set before numpy is imported
os.environ["OMP_NUM_THREADS"] = "1"  # torch's threads busy-wait when other tests occupy the cores

import shutil

import pytest

from edged.config import loader
from edged.config.settings import Settings
from edged.household import Household
from tests.support.audio import load_clip
from tests.support.broker import NODE, Mosquitto, MqttTestClient
from tests.support.microphone import VirtualMicrophone
from tests.support.processes import DaemonProcess
from tests.support.wheel import activate_installation, build_wheel, install_package


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    """Isolates each test and its child processes from the host's settings, store and broker."""
    for name in [name for name in os.environ if name.startswith("EDGED_")]:
        monkeypatch.delenv(name)
    (tmp_path / "config" / "edged").mkdir(parents=True)
    (tmp_path / "config" / "edged" / "edged.toml").touch()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("EDGED_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setattr(loader, "SYSTEM_FILE", tmp_path / "system.toml")
    return tmp_path / "data"


@pytest.fixture(scope="session")
def read_only_directories():
    """The expected `list_file_states` of each directory that tests share."""
    return {}


def list_file_states(directory):
    return {(path, path.lstat().st_mtime_ns, path.lstat().st_size) for path in directory.rglob("*")}


@pytest.fixture(autouse=True)
def check_read_only_directories(read_only_directories):
    """Fails the test that writes to a shared directory. File modes would not stop a test that runs as root."""
    yield
    for directory, expected in read_only_directories.items():
        read_only_directories[directory] = actual = list_file_states(directory)
        changed = sorted({str(path.relative_to(directory)) for path, *_ in actual ^ expected})
        assert not changed, f"this test changed {changed} in the shared {directory}; use `enrolled_store` for a copy"


@pytest.fixture(scope="session")
def household(tmp_path_factory, read_only_directories):
    """A read-only household of Ann (the ljspeech clips) and Bob (john). The cori clips are the impostor."""
    household = Household(Settings(data_dir=tmp_path_factory.mktemp("household")))
    for name, clip_prefix in (("Ann", "ljspeech"), ("Bob", "john")):
        household.enroll(name, load_clip(f"{clip_prefix}-enroll"))
    household.get_gallery()  # fills the cache, so that every copy has it regardless of test order
    read_only_directories[household.settings.data_dir] = list_file_states(household.settings.data_dir)
    return household


@pytest.fixture(scope="session")
def gallery(household):
    return household.get_gallery()


@pytest.fixture
def enrolled_store(household, data_dir):
    """Copies the store of `household` to `data_dir`, and returns settings for the copy."""
    shutil.copytree(household.settings.data_dir, data_dir)
    return Settings(data_dir=data_dir)


@pytest.fixture(scope="session")
def wheel_site_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    return install_package(build_wheel(directory), directory / "site")


@pytest.fixture
def installed_wheel(wheel_site_directory, tmp_path, monkeypatch):
    """Makes child processes, daemons included, run in `tmp_path` and from an installed wheel."""
    activate_installation(wheel_site_directory, tmp_path, monkeypatch)


@pytest.fixture
def broker(tmp_path):
    broker = Mosquitto(tmp_path)
    broker.start()
    yield broker
    broker.stop()


@pytest.fixture
def create_mqtt_client(broker):
    """A function that connects a new `MqttTestClient` to `broker`."""
    clients = []

    def create_client():
        clients.append(MqttTestClient(broker.port))
        return clients[-1]

    yield create_client
    for client in clients:
        client.close()


@pytest.fixture
def mqtt_client(create_mqtt_client):
    return create_mqtt_client()


@pytest.fixture
def microphone(monkeypatch):
    """A `VirtualMicrophone` that is absent until `plug_in` is called."""
    microphone = VirtualMicrophone()
    for name, value in microphone.env.items():
        monkeypatch.setenv(name, value)
    yield microphone
    microphone.remove()


@pytest.fixture
def start_daemon(broker, monkeypatch):
    """A function that starts a daemon on stdin, or with `source=None` on the microphone. Its keywords are settings."""
    for name, value in {"NODE": NODE, "MQTT__HOST": "127.0.0.1", "MQTT__PORT": broker.port}.items():
        monkeypatch.setenv(f"EDGED_{name}", str(value))
    daemons = []

    def start_process(source="-", **settings):
        env = {f"EDGED_{key.upper()}": str(value) for key, value in settings.items()}
        daemons.append(DaemonProcess(["--input", source] if source else [], env))
        return daemons[-1]

    yield start_process
    logs = "".join([daemon.kill() for daemon in daemons])
    print(logs)
    assert "Traceback" not in logs


@pytest.fixture
def daemon(enrolled_store, start_daemon, mqtt_client):
    """A daemon that reads stdin, uses `enrolled_store` and is connected to the broker."""
    daemon = start_daemon()
    mqtt_client.wait_for_message("available", "online")
    return daemon
