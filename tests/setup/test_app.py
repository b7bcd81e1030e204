import os
import pwd
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import PurePath

import psutil
import pytest
import yaml

from edged.config.loader import load_settings, read_raw_settings
from edged.errors import EdgedError
from edged.setup import app, app_jobs
from edged.store.store import Store
from edged.system.ha_supervisor import MIN_VERSION, SupervisorConnection
from edged.web.tokens import find_token
from tests.support.audio import ROOT
from tests.support.processes import TIMEOUT_S, wait_until
from tests.support.supervisor import HOSTNAME, FakeSupervisor

CONFIG = yaml.safe_load((ROOT / "config.yaml").read_text())
DEFAULTS = CONFIG["options"]


@pytest.fixture
def supervisor(tmp_path):
    with closing(FakeSupervisor(tmp_path)) as supervisor:
        yield supervisor


@pytest.fixture
def load_from_variables(monkeypatch):
    def load_from_variables(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return load_settings()

    return load_from_variables


def test_app_config_matches_translations():
    translations = yaml.safe_load((ROOT / "translations" / "en.yaml").read_text())["configuration"]
    assert DEFAULTS.keys() == CONFIG["schema"].keys() == translations.keys()
    assert "ports" not in CONFIG and "host_network" not in CONFIG


def test_backup_includes_speakers_and_excludes_cache(enrolled_store):
    directories = [PurePath("/data/store", path.name) for path in enrolled_store.data_dir.iterdir() if path.is_dir()]
    assert [path.name for path in directories if not any(map(path.match, CONFIG["backup_exclude"]))] == ["speakers"]


def test_options_are_converted_to_settings(load_from_variables):
    settings = load_from_variables(app.build_option_variables(DEFAULTS))
    assert (settings.wyoming.upstream, settings.microphone, settings.sources) == (DEFAULTS["upstream"], False, ())
    assert "model" not in read_raw_settings() and not settings.review.keep_audio
    for key in app.PROXY_OPTIONS:
        wyoming = load_from_variables(app.build_option_variables(DEFAULTS | {key: True})).wyoming
        assert [name for name in app.PROXY_OPTIONS if getattr(wyoming, name)] == [key]

    camera = {"name": 'Zoë\'s "porch"', "url": 'rtsp://me:p"$w@camera.example/1'}
    options = DEFAULTS | {"upstream": "None", "cameras": [camera], "model": "hybrid"}
    settings = load_from_variables(app.build_option_variables(options))
    assert (settings.wyoming.listen, "model" in read_raw_settings()) == (None, True)
    assert (settings.sources[0].name, settings.sources[0].url) == (camera["name"], camera["url"])
    settings = load_from_variables(app.build_option_variables(DEFAULTS | {"upstream": ""}))
    assert (settings.wyoming.listen, settings.web.listen) == (None, "0.0.0.0:8099")  # for the integration alone
    variables = app.build_option_variables(DEFAULTS | {"upstream": " nas:10300"})
    assert variables["EDGED_WYOMING__UPSTREAM"] == "tcp://nas:10300"
    with pytest.raises(EdgedError, match=r"speech-to-text server: .*HOST:PORT"):
        app.build_option_variables(DEFAULTS | {"upstream": "http://nas"})


def test_camera_certificate_options_are_converted_to_settings(load_from_variables, monkeypatch, tmp_path):
    monkeypatch.setattr(app, "CONFIG_DIRECTORY", tmp_path)
    all_fields = [{}, {"ca_file": "porch.pem"}, {"ca_file": "", "tls_verify": False}]
    cameras = [{"name": f"c{index}", "url": "rtsps://c.example/1"} | fields for index, fields in enumerate(all_fields)]
    assert cameras[-1].keys() == CONFIG["schema"]["cameras"][0].keys()
    sources = load_from_variables(app.build_option_variables(DEFAULTS | {"cameras": cameras})).sources
    expected = [(None, True), (tmp_path / "porch.pem", True), (None, False)]
    assert [(source.ca_file, source.tls_verify) for source in sources] == expected


def test_app_requests_no_api_token_and_no_access_to_home_assistant():
    assert {key: value for key, value in CONFIG.items() if "api" in key or "role" in key} == {
        "supervisor_api_tcp": False
    }


def test_supervisor_without_socket_is_refused(monkeypatch, tmp_path):
    monkeypatch.delenv("SUPERVISOR_SOCKET", raising=False)
    with pytest.raises(EdgedError, match=f"needs Supervisor {MIN_VERSION} or later"):
        app.start_app(tmp_path / "options.json")
    assert MIN_VERSION in (ROOT / "DOCS.md").read_text()


def test_broker_settings_are_fetched_from_supervisor(supervisor, load_from_variables):
    with SupervisorConnection(str(supervisor.socket_path)) as connection:
        with pytest.raises(EdgedError, match="Service not enabled"):
            app_jobs.fetch_broker_variables(connection)
        supervisor.broker = {"host": "core-mosquitto", "port": "1883", "username": "addons", "password": "[1]"}
        mqtt = load_from_variables(app_jobs.fetch_broker_variables(connection)).mqtt
    assert (mqtt.address, mqtt.username, mqtt.password) == (("core-mosquitto", 1883), "addons", "[1]")


def test_supervisor_errors_name_their_cause(supervisor, tmp_path):
    with SupervisorConnection(str(supervisor.socket_path)) as connection:
        with pytest.raises(EdgedError, match="refused /host/info: Forbidden"):
            connection.send_request("GET", "/host/info")
        assert connection.send_request("GET", "/addons/self/info") == {"hostname": HOSTNAME}
    with SupervisorConnection(str(tmp_path / "absent")) as connection, pytest.raises(EdgedError, match="No such file"):
        connection.send_request("GET", "/addons/self/info")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_jobs_retry_without_privileges_and_across_a_supervisor_restart(tmp_path):
    log_path, requests = tmp_path / "log", []

    def record_request(path):
        requests.append((path, *(child.uids() for child in psutil.Process(runner.pid).children())))

    with socket.socket() as proxy, log_path.open("w") as log:
        proxy.bind(("127.0.0.1", 0))
        port = proxy.getsockname()[1]
        code = f"from edged.setup import app_jobs as m; m.PROXY_PORT = m.WEB_PORT = {port}; "
        code += "m.RETRY_INTERVAL_S = 0.05; m.main()"
        command = [sys.executable, "-c", code, tmp_path / "supervisor.sock"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log) as runner, ExitStack() as stack:
            stack.callback(runner.kill)
            runner.stdin.write(b'{"credentials": {"id": "1", "token": "t"}, "has_proxy": true, "awaits_broker": true}')
            runner.stdin.close()
            proxy.listen()
            wait_until(lambda: "cannot connect to the Supervisor" in log_path.read_text())
            with closing(FakeSupervisor(tmp_path, on_request=record_request)) as supervisor:
                wait_until(lambda: "/services/mqtt" in dict(requests))
            assert supervisor.discovered == [
                {"service": "wyoming", "config": {"uri": f"tcp://{HOSTNAME}:{port}"}},
                {"service": "edged", "config": {"url": f"http://{HOSTNAME}:{port}", "id": "1", "token": "t"}},
            ]
            assert {message["service"] for message in supervisor.discovered} == set(CONFIG["discovery"])
            assert supervisor.restart_count == 0
            with closing(FakeSupervisor(tmp_path, on_request=record_request)) as supervisor:
                supervisor.broker = {"host": "core-mosquitto"}
                assert (runner.wait(TIMEOUT_S), supervisor.restart_count) == (0, 1)
    assert {uids for _, uids in requests} == {(pwd.getpwnam("nobody").pw_uid,) * 3}
    assert log_path.read_text().count("still trying") == 1


@pytest.mark.parametrize("has_proxy", [False, True])
def test_nothing_is_announced_until_it_listens(monkeypatch, has_proxy):
    events = []
    with socket.socket() as proxy, socket.socket() as web:
        for name, server in (("PROXY_PORT", proxy), ("WEB_PORT", web)):
            server.bind(("127.0.0.1", 0))
            monkeypatch.setattr(app_jobs, name, server.getsockname()[1])
        servers = iter([proxy, web] if has_proxy else [web])
        monkeypatch.setattr(app_jobs, "sleep", lambda _seconds: (next(servers).listen(), events.append("listen")))
        monkeypatch.setattr(app_jobs, "_retry_job", lambda *_arguments, **_options: events.append("job"))
        app_jobs.run_jobs("unused", {}, has_proxy, awaits_broker=False)
    assert events == ["listen", "job"] * (1 + has_proxy)


def test_each_start_replaces_the_source_token_and_keeps_the_id(tmp_path):
    store = Store(tmp_path)
    first, second = app.renew_credentials(store), app.renew_credentials(store)
    assert first["id"] == second["id"]
    assert find_token(store, first["token"]) is None
    token = find_token(store, second["token"])
    assert (token.source, token.admin) == ("assist", False)
