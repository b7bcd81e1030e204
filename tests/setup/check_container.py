"""End-to-end tests of the container and app images. `tools/check_container.sh` builds the images and runs this file."""

import hashlib
import json
import os
import shutil
import subprocess
import urllib.error
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
import yaml
from playwright.sync_api import expect

from edged.system.ha_supervisor import INGRESS_ADDRESS
from edged.weights.onnx_files import CAMPPLUS_SHA256
from edged_tools.demo import CLIPS_DIRECTORY
from edged_tools.fakes.wyoming import FakeSttServer, WyomingClient, build_command_events
from tests.support.audio import ROOT, encode_pcm, join_clips, load_clip
from tests.support.models import read_campplus_or_fake
from tests.support.processes import wait_until
from tests.support.supervisor import HOSTNAME, PREFIX, FakeSupervisor
from tests.support.web import enroll_from_file, launch_chromium

assert os.environ.get("PRIVATE_NETWORK"), "run tools/check_container.sh"
USER_ID = 10300


def run_buildah(*arguments):
    return subprocess.check_output(["buildah", *arguments], text=True).strip()


def list_root_interpreters():
    """Returns the images' Python processes that run as root."""
    processes = psutil.process_iter(["cmdline", "uids"])
    return [p for p in processes if (p.info["cmdline"] or [""])[0] == "/opt/edged/bin/python" and 0 in p.info["uids"]]


def kill_processes(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Container:
    """A new container of `image` with a random host name. Its CAM++ checksum is patched to match the bytes `model`."""

    def __init__(self, image, volume, model, env, mounts=()):
        self._name, self._process = run_buildah("from", "--pull-never", image), None
        self.config = json.loads(run_buildah("inspect", "--type=image", image))["Docker"]["config"]
        run_buildah("config", "--volume=/data-", self._name)  # otherwise buildah may mount its own over `volume`
        self.root = Path(run_buildah("mount", self._name))
        (checksum_file,) = self.root.glob("opt/edged/lib/*/site-packages/edged/weights/onnx_files.py")
        checksum_file.write_text(checksum_file.read_text().replace(CAMPPLUS_SHA256, hashlib.sha256(model).hexdigest()))
        self._options = [
            "--no-hosts",
            f"--hostname=host-{os.urandom(4).hex()}",
            *(f"--volume={mount}" for mount in (f"{volume}:/data", f"{CLIPS_DIRECTORY}:/clips:ro", *mounts)),
            *(f"--env={name}={value}" for name, value in env.items()),
        ]

    def _build_command(self, *command):
        return ["buildah", "run", *self._options, self._name, "--", *command]

    def run(self, *command):
        result = subprocess.run(self._build_command(*command), capture_output=True, text=True, check=False, timeout=300)
        print(f"$ {' '.join(command)}\n{result.stdout}{result.stderr}")
        return result

    def check_health(self):
        return self.run(*self.config["Healthcheck"]["Test"][1:])

    def start(self):
        self._process = subprocess.Popen(self._build_command(*self.config["Entrypoint"], *self.config["Cmd"]))

    def list_processes(self):
        return psutil.Process(self._process.pid).children(recursive=True)

    def find_daemon(self):
        return next(process for process in self.list_processes() if "edged.cli.daemon_process" in process.cmdline())

    def stop(self):
        """Stops the container as Docker does, with SIGTERM to its init and a 10 s timeout. Returns the exit status."""
        processes = self.list_processes()
        next(process for process in processes if process.name() == "tini").terminate()
        status = self._process.wait(10)
        kill_processes(processes)  # as the end of a PID namespace would
        return status

    def close(self):
        if self._process and self._process.poll() is None:
            kill_processes(self.list_processes())
            self._process.wait()
        run_buildah("rm", self._name)


@pytest.fixture
def create_container(hub, tmp_path):
    hub.content = model = read_campplus_or_fake(tmp_path)
    containers, endpoint = [], {"HF_ENDPOINT": hub.env["HF_ENDPOINT"]}
    (tmp_path / "volume").mkdir()

    def create_container(image, env, mounts=()):
        containers.append(Container(image, tmp_path / "volume", model, endpoint | env, mounts))
        return containers[-1]

    with closing(FakeSttServer(10310)):
        yield create_container
    for container in containers:
        container.close()


def send_voice_command(clip_name):
    """Sends the clip through the proxy, and returns the transcript."""
    with closing(WyomingClient.connect(10300)) as proxy:
        proxy.send(*build_command_events(encode_pcm(load_clip(clip_name))))
        return proxy.read_response().data["text"]


def test_container_falls_back_to_hybrid_then_downloads_campplus(create_container, hub, broker, mqtt_client, tmp_path):
    env = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["edged"]["environment"]
    env = {name: value for name, value in env.items() if "WYOMING" in name or "WEB" in name}
    env |= {"EDGED_MQTT__HOST": "127.0.0.1", "EDGED_MQTT__PORT": broker.port}
    env["EDGED_WYOMING__UPSTREAM"] = "tcp://127.0.0.1:10310"
    first = create_container("localhost/edged", env)
    assert list(first.config["Volumes"]) == ["/data"]
    assert "chown -R" in first.run(*first.config["Cmd"]).stderr
    os.chown(tmp_path / "volume", USER_ID, USER_ID)  # as Docker does for a named volume
    assert not first.run("sh", "-c", "command -v gcc cc g++ pip; find /opt /usr -name 'libtorch*' -o -name cc1").stdout
    assert first.check_health().returncode == 1

    model, hub.content = hub.content, b""
    first.start()
    (topic,) = wait_until(lambda: [topic for topic in mqtt_client.get_topics() if topic.endswith("/available")])
    node = f"/{topic.removesuffix('/available')}"
    assert first.run("edged", "enroll", "Bob", "/clips/john-enroll.opus").returncode == 0
    health = mqtt_client.wait_for_message(f"{node}/health", model="hybrid", speakers=1)
    assert "the download failed" in health["problems"][0]
    assert send_voice_command("john-1") == "turn on the light"
    assert mqtt_client.wait_for_next(f"{node}/command")["speaker"] == "Bob"
    assert first.check_health().returncode == 0 and first.find_daemon().uids().real == USER_ID
    with launch_chromium() as browser:
        page = browser.new_page()
        page.goto("http://127.0.0.1:8099")
        page.get_by_label("paste the link").fill(first.run("edged", "web").stdout.strip())
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("link", name="Health").click()
        expect(page.get_by_role("main")).to_contain_text("the download failed")
    assert first.stop() == 0
    mqtt_client.wait_for_message(f"{node}/available", "offline")

    hub.content = model
    second = create_container("localhost/edged", env)
    second.start()
    mqtt_client.wait_for_message(f"{node}/health", model="campplus", speakers=1, problems=[])
    for clip_name, expected_speaker in (("john-2", "Bob"), ("cori-1", None)):
        send_voice_command(clip_name)
        assert mqtt_client.wait_for_next(f"{node}/command")["speaker"] == expected_speaker
    second.find_daemon().suspend()
    assert "stopped answering" in second.check_health().stdout
    second.find_daemon().resume()
    broker.stop()
    wait_until(lambda: second.check_health().returncode == 1)
    assert (second.stop(), hub.download_count) == (0, 1)


def test_app_starts_without_broker_serves_ingress_and_restores_backup(
    create_container, hub, broker, mqtt_client, microphone, tmp_path
):
    config = yaml.safe_load((ROOT / "config.yaml").read_text())
    options = config["options"] | {"upstream": "tcp://127.0.0.1:10310", "keep_audio": True, "microphone": True}
    (tmp_path / "volume" / "options.json").write_text(json.dumps(options))
    (tmp_path / "volume" / "options.json").chmod(0o600)
    (api_directory := tmp_path / "api").mkdir()
    (tmp_path / "asound.conf").write_text('pcm.!default { type pulse device "mic.monitor" }\n')
    microphone.plug_in()
    os.chmod(microphone.env["HOME"], 0o755)
    mounts = [f"{tmp_path}/asound.conf:/etc/asound.conf:ro", f"{api_directory}:/run/supervisor/api:ro"]
    mounts.append(f"{microphone.env['HOME']}:/run/audio")
    env = {"SUPERVISOR_SOCKET": "/run/supervisor/api/supervisor.sock", "SUPERVISOR_TOKEN": "token-of-the-app"}
    env["PULSE_SERVER"] = "unix:/run/audio/pa.sock"
    supervisor = FakeSupervisor(api_directory, INGRESS_ADDRESS)

    with closing(supervisor), launch_chromium(INGRESS_ADDRESS) as browser:
        first = create_container("localhost/edged-app", env, mounts)
        first.start()
        assert wait_until(lambda: supervisor.discovered)[0]["config"] == {"uri": f"tcp://{HOSTNAME}:10300"}
        assert send_voice_command("john-1") == "turn on the light"  # with no broker
        (announcement,) = wait_until(lambda: supervisor.discovered[1:])
        headers = {"Authorization": f"Bearer {announcement['config']['token']}"}
        with urllib.request.urlopen(urllib.request.Request("http://127.0.0.1:8099/v1/info", None, headers)) as response:
            assert json.load(response)["id"] == announcement["config"]["id"]
        assert not [name for name in first.find_daemon().environ() if "SUPERVISOR" in name]
        assert first.find_daemon().uids() == (USER_ID,) * 3
        assert {process.info["cmdline"][3] for process in list_root_interpreters()} == {"edged.setup.app_jobs"}
        supervisor.broker = {"host": "127.0.0.1", "port": broker.port, "username": "addons", "password": "secret"}
        wait_until(lambda: supervisor.restart_count)
        assert first.stop() == 0

        app = create_container("localhost/edged-app", env, mounts)
        app.start()
        mqtt_client.wait_for_message("/edged/home/health", model="campplus", problems=[])
        assert app.find_daemon().uids() == (USER_ID,) * 3 and app.check_health().returncode == 0
        assert app.run("edged", "recent").returncode == 0  # a command uses the daemon's node
        wait_until(lambda: not list_root_interpreters(), "the jobs to finish")
        supervisor.page_url = "http://172.30.33.1:8099"

        def post_request(url, user, path="about", body=b"{}", **headers):
            headers = {"Cookie": f"ingress_session={user}", "X-Edged-Key": "-"} | headers
            try:
                return urllib.request.urlopen(urllib.request.Request(f"{url}/api/{path}", body, headers)).status
            except urllib.error.HTTPError as error:
                return error.code

        assert [post_request(supervisor.url + PREFIX, user) for user in ("parent", "child")] == [200, 403]
        ingress_headers = {"X-Remote-User-Groups": "system-admin", "X-Ingress-Path": PREFIX}
        assert post_request(supervisor.page_url, "parent", **ingress_headers) == 401
        page = browser.new_page()
        page.context.add_cookies([{"name": "ingress_session", "value": "parent", "url": supervisor.url}])
        enroll_from_file(page, f"{supervisor.url}{PREFIX}/", "Bob", "john-enroll")
        mqtt_client.wait_for_message("/edged/home/health", speakers=1, problems=[])
        send_voice_command("john-1")
        assert mqtt_client.wait_for_next("/edged/home/command")["speaker"] == "Bob"
        microphone.send_audio(join_clips("john-2"))
        assert mqtt_client.wait_for_next("/edged/home/identify")["speaker"] == "Bob"
        assert (app.stop(), hub.download_count) == (0, 1)

        store = tmp_path / "volume" / "store"  # simulates restoring a backup
        for path in [path for path in store.iterdir() if any(map(path.match, config["backup_exclude"]))]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        subprocess.run(["chown", "-R", "root:", store], check=True)
        mqtt_client.wait_for_message("/edged/home/available", "offline")
        create_container("localhost/edged-app", env, mounts).start()
        mqtt_client.wait_for_message("/edged/home/available", "online")
        wait_until(
            lambda: hub.download_count == 2 and mqtt_client.get_messages("/edged/home/health")[-1]["problems"] == []
        )
        send_voice_command("john-2")
        assert mqtt_client.wait_for_next("/edged/home/command")["speaker"] == "Bob"
