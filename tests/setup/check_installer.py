"""End-to-end tests of the installer under systemd, run by `tools/check_installer.sh`.

The tests share one guest, and each starts from the state that the previous one left.
"""

import hashlib
import os
import re
import shutil
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from zeroconf import Zeroconf

from edged.proxy.discovery import SERVICE_TYPE
from edged.store.names import make_slug
from edged.weights.onnx_files import CAMPPLUS_SHA256
from edged_tools.fakes.rtsp import FakeCamera
from edged_tools.fakes.wyoming import FakeSttServer, WyomingClient, build_command_events
from tests.support.audio import ROOT, encode_pcm, join_clips, load_clip
from tests.support.broker import Mosquitto
from tests.support.microphone import VirtualMicrophone
from tests.support.models import FakeHub, read_campplus_or_fake
from tests.support.processes import wait_until
from tests.support.web import enroll_from_file, launch_chromium

assert os.environ.get("PRIVATE_NETWORK"), "run tools/check_installer.sh"
WORK = Path(os.environ["WORK"])
FIRST_RELEASE, PREVIOUS_RELEASE = "60fba1e", "c1436c1"
CLIPS = "/root/new/tools/edged_tools/clips"
PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Guest:
    """A systemd-nspawn guest in the test's network namespace. Its sound card is a PulseAudio socket in `pulse_dir`."""

    def __init__(self, pulse_dir, hub):
        self.root, self._pulse_dir, self.hub = WORK / "guest", pulse_dir, hub
        shutil.rmtree(self.root, ignore_errors=True)
        subprocess.run(["cp", "-a", WORK / "debian", self.root], check=True)
        (self.root / "etc/pip.conf").write_text("[global]\nno-index = yes\nfind-links = /wheels\n")
        (self.root / "etc/apt/apt.conf.d/offline").write_text('Acquire::Retries "0";\n')
        (self.root / "etc/hosts").write_text("127.0.0.1 localhost guest\n")
        (self.root / "etc/hostname").write_text("guest\n")
        (self.root / "etc/resolv.conf").write_text("nameserver 127.0.0.1\n")
        self.copy_checkout("new")
        self.boot()

    def copy_checkout(self, name, *edits):
        """Copies the working tree to /root/`name`, and applies `edits`, each a (file, old text, new text)."""
        files = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True)
        (directory := self.root / "root" / name).mkdir()
        subprocess.run(["cp", "--parents", "-p", *files.splitlines(), directory], cwd=ROOT, check=True)
        # The installation must accept the fake hub's model as CAM++.
        checksum_edit = "edged/weights/onnx_files.py", CAMPPLUS_SHA256, hashlib.sha256(self.hub.model).hexdigest()
        for file, old, new in (checksum_edit, *edits):
            text = (directory / file).read_text()
            assert old in text
            (directory / file).write_text(text.replace(old, new))

    def extract_release(self, release):
        """Extracts the commit `release` to /root/release_`release`, and returns that checkout's name."""
        (directory := self.root / "root" / f"release_{release}").mkdir()  # with a dash, its pip would leave a cache
        archive = subprocess.check_output(["git", "archive", release], cwd=ROOT)
        subprocess.run(["tar", "x", "-C", directory], input=archive, check=True)
        return directory.name

    def boot(self):
        binds = f"--bind-ro={WORK / 'wheels'}:/wheels", f"--bind={self._pulse_dir}:/sound"
        options = "--register=no", "--keep-unit", "--resolv-conf=off", "--link-journal=no", "--capability=CAP_IPC_LOCK"
        self.process = subprocess.Popen(
            ["systemd-nspawn", "--boot", "--quiet", "--console=passive", "-D", self.root, *options, *binds],
            stdout=subprocess.DEVNULL,
        )
        wait_until(lambda: re.match("running|degraded", self.run("systemctl is-system-running", None)), "the boot")

    def halt(self, command="poweroff"):
        self.run(f"systemctl {command}", None)
        self.process.wait(120)

    def run(self, script, expected_status=0, answers=""):
        """Runs the shell `script` in the guest, and returns its output. Asserts `expected_status` unless it is None."""
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
        assert self.process.poll() is None
        if not children or Path(f"/proc/{children[0]}/comm").read_text() != "systemd\n":
            assert expected_status is None
            return ""  # nothing may run until the guest has its own root
        nsenter = "nsenter", "--target", children[0], "--all", "--root", "--wd", "env", "-i", PATH, "HOME=/root"
        mirrors = f"HF_ENDPOINT={self.hub.env['HF_ENDPOINT']}", "CONDA_CHANNEL=file:///wheels/conda"
        command = [*nsenter, "LANG=C.UTF-8", *mirrors, "sh", "-ec", script]
        result = subprocess.run(command, input=answers, stdout=-1, stderr=subprocess.STDOUT, text=True, check=False)
        if expected_status is not None:
            print(f"$ {script}", *result.stdout.splitlines()[-45:], sep="\n")
            assert result.returncode == expected_status
        return result.stdout

    def install(self, flags="", expected_status=0, checkout="new", **options):
        return self.run(f"/root/{checkout}/systemd/install.sh {flags}", expected_status, **options)

    def get_unit_property(self, name):
        return self.run(f"systemctl show --value -p {name} edged", None).strip()

    def read_files(self, *directories):
        paths = [path for directory in directories for path in (self.root / directory).rglob("*") if path.is_file()]
        return {path: (path.read_bytes(), path.stat().st_uid, path.stat().st_mode) for path in paths}


@pytest.fixture(scope="module")
def microphone():
    microphone = VirtualMicrophone()
    microphone.plug_in()
    os.chmod(microphone.env["HOME"], 0o755)
    yield microphone
    microphone.remove()


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """Anonymous on the default port; `restricted_port` needs a password."""
    directory = tmp_path_factory.mktemp("broker")
    (directory / "passwords").write_text("me:p'w $x\n")
    subprocess.run(["mosquitto_passwd", "-U", directory / "passwords"], check=True)
    broker = Mosquitto(directory)
    broker.port = 1883
    broker.start(f"password_file {directory / 'passwords'}")
    yield broker
    broker.stop()


@pytest.fixture(scope="module")
def guest(microphone, broker, tmp_path_factory):
    directory = tmp_path_factory.mktemp("hub")
    with closing(FakeHub(b"", directory)) as hub:
        hub.model = read_campplus_or_fake(directory)
        guest = Guest(microphone.env["HOME"], hub)
        (guest.root / "etc/asound.conf").write_text(
            'pcm.!default { type pulse server "unix:/sound/pa.sock" device "mic.monitor" }\n'
        )
        yield guest
        print(guest.run("journalctl -u edged --no-pager -n 40", None))
        guest.process.send_signal(signal.SIGTERM)
        guest.process.wait()


@pytest.fixture
def background_noise(microphone):
    """Plays low-level noise, because the daemon reports digital silence as a microphone error."""
    play = "paplay", "-d", "mic", "--raw", "--format=s16le", "--rate=16000", "--channels=1", "--volume=4000"
    with subprocess.Popen([*play, "/dev/urandom"], env=os.environ | microphone.env) as player:
        yield
        player.kill()


def identify_bob(microphone, client, node):
    """Plays one of Bob's clips, and returns the speaker that `node` identifies."""
    client.wait_for_message(f"/edged/{node}/available", "online")
    wait_until(microphone.is_open)
    microphone.send_audio(join_clips("john-1"))
    return client.wait_for_next(f"/edged/{node}/identify")["speaker"]


def get_node_name(guest):
    return re.search(r"node (.*)", guest.run("edged doctor", None))[1]


def test_default_install_falls_back_to_hybrid_then_downloads_campplus(
    guest, microphone, background_noise, create_mqtt_client
):
    output = guest.install(answers="\n" * 20)
    assert "$ edged doctor" in output and "edged is running" in output and "the download failed" in output
    guest.run(f"edged enroll Bob {CLIPS}/john-enroll.opus")
    assert identify_bob(microphone, create_mqtt_client(), get_node_name(guest)) == "Bob"

    guest.hub.content = guest.hub.model
    output = guest.install()
    assert "already installed" in output and "The model is campplus" in output
    assert "1 speaker(s) in /var/lib/edged, under campplus" in guest.run("edged doctor")
    assert len(list((guest.root / "opt/edged-versions").iterdir())) == 1


def test_sandbox_is_active_and_memory_is_locked(guest):
    status = guest.run(f"grep -E 'Vm|Seccomp|CapEff|Uid' /proc/{guest.get_unit_property('MainPID')}/status")
    assert re.search(r"Seccomp:\s2", status) and re.search(r"VmLck:\s+[1-9]", status)
    assert "modprobe@snd.service" in guest.get_unit_property("After")
    assert "Permission denied" in guest.run("setpriv --reuid nobody cat /etc/edged/edged.toml", 1)


def test_fetched_python_trusts_system_ca_store(guest):
    program = "import ssl; print(ssl.create_default_context().cert_store_stats())"
    guest.run("openssl req -x509 -newkey ed25519 -nodes -subj /CN=home -out /usr/local/share/ca-certificates/home.crt")
    before = guest.run(f"/opt/edged/bin/python -c '{program}'")
    guest.run("update-ca-certificates")
    assert before != guest.run(f"/opt/edged/bin/python -c '{program}'") == guest.run(f"/usr/bin/python3 -c '{program}'")


def test_service_starts_after_reboot(guest, microphone, background_noise, create_mqtt_client):
    guest.halt("reboot")
    guest.boot()
    assert guest.get_unit_property("ActiveState") == "active"
    assert identify_bob(microphone, create_mqtt_client(), get_node_name(guest)) == "Bob"


def test_watchdog_restarts_hung_daemon(guest):
    guest.run(f"kill -STOP {guest.get_unit_property('MainPID')}")
    wait_until(
        lambda: guest.get_unit_property("NRestarts") == "1" and guest.get_unit_property("ActiveState") == "active"
    )
    assert "Watchdog timeout" in guest.run("journalctl -u edged --no-pager -n 20")


def purge_and_check(guest):
    guest.install("--purge")
    assert not guest.run("find / -xdev -iname '*edged*' -not -path '/root/[a-z]*' -not -path '/run/*'")
    guest.run("id edged", 1)


def test_purge_leaves_no_files_or_user(guest):
    purge_and_check(guest)


def test_unattended_install_reports_errors_and_serves_proxy_and_page(guest, broker, create_mqtt_client):
    guest.run("""echo "p'w \\$x" >/root/password""")
    flags = f"--room 'Zoë den' --microphone none --upstream localhost:10300 --port {broker.restricted_port}"
    output = guest.install(f"--yes {flags} --username me --password-file /root/password --model hybrid --keep-audio", 1)
    assert "cannot do its job yet" in output and "localhost:10300" in output and "edged is running" not in output
    guest.run(f"edged enroll Bob {CLIPS}/john-enroll.opus")
    client = create_mqtt_client()
    with closing(FakeSttServer(10300)):
        assert "edged is running" in guest.install()
        with closing(WyomingClient.connect(10301)) as proxy:
            proxy.send(*build_command_events(encode_pcm(load_clip("john-1"))))
            assert proxy.read_response().type == "transcript"
        guest.run("edged doctor")
        # The guest does not have this address, so the service cannot bind to it.
        assert "are back" in guest.install("--page 192.0.2.1:80", 2)
    assert client.wait_for_next("/edged/Zoë den/command")["speaker"] == "Bob"
    with Zeroconf(["172.30.33.1"]) as zeroconf:
        name = f"edged-{make_slug('Zoë den')}.{SERVICE_TYPE}"
        assert wait_until(lambda: zeroconf.get_service_info(SERVICE_TYPE, name)).port == 10301
    with launch_chromium() as browser:
        link = re.sub(r"//.*:", "//127.0.0.1:", guest.run("edged web").strip())
        enroll_from_file(browser.new_page(), link, "Ann", "ljspeech-enroll")


def test_camera_and_two_microphones_work_in_sandbox(guest, microphone, background_noise, create_mqtt_client):
    client = create_mqtt_client()
    with closing(FakeCamera(join_clips("ljspeech-1"), login="me:hunter2")) as camera:
        sources = {"porch": f'url = "{camera.url}"', "hall": 'device = "default"', "den": 'device = "default"'}
        with (guest.root / "etc/edged/edged.toml").open("a") as file:
            file.writelines(f'[[sources]]\nname = "{name}"\n{line}\n' for name, line in sources.items())
        guest.run("systemctl restart edged")
        client.wait_for_message("/edged/porch/identify", speaker="Ann")
    client.wait_for_message("/edged/den/health", microphone="ok")
    assert identify_bob(microphone, client, "den") == "Bob"
    (child,) = guest.run("grep -l 'sources[.]microphone_process' /proc/[0-9]*/cmdline").split()
    assert re.search(r"VmLck:\s+[1-9]", guest.run(f"grep VmLck {child.replace('cmdline', 'status')}"))
    journal = guest.run("journalctl -u edged --no-pager")
    assert not re.search("p'w|hunter2|Traceback", journal)


def test_uninstall_keeps_speakers(guest):
    guest.install("--uninstall")
    assert guest.read_files("var/lib/edged/speakers") and not (guest.root / "opt/edged-versions").exists()
    guest.install("--purge")


def install_release(guest, broker, release):
    """Installs and starts `release` with the hybrid model, two speakers and a calibration."""
    checkout = guest.extract_release(release)
    if release == FIRST_RELEASE:
        guest.install(checkout=checkout, answers=f"\n\n{broker.restricted_port}\nme\np'w $x\n")
    else:
        guest.run("""echo "p'w \\$x" >/root/password""")
        broker_flags = f"--port {broker.restricted_port} --username me --password-file /root/password"
        guest.install(f"--yes --room study --model hybrid {broker_flags}", checkout=checkout)
    guest.run(f"edged enroll Bob {CLIPS}/john-enroll.opus; edged enroll Ann {CLIPS}/ljspeech-enroll.opus")
    guest.run(f"mkdir -p /root/impostors/cori; cp {CLIPS}/cori-* /root/impostors/cori")
    guest.run("edged-tools calibrate /root/impostors --false-accepts 40%; test -e /var/lib/edged/calibration.json")
    assert guest.get_unit_property("ActiveState") == "active"


def check_failed_upgrade_is_rolled_back(guest, release):
    """Upgrades to a version that corrupts the speakers at startup. That is detected by querying both daemons."""
    files, version = guest.read_files("var/lib/edged/speakers", "etc/edged"), guest.run("readlink -f /opt/edged")
    anchor = "def lock_memory() -> None:\n"
    corruption = "    [path.write_text('half migrated') for path in Path('/var/lib/edged').glob('speakers/*')]\n"
    guest.copy_checkout(f"broken-{release}", ("edged/system/memory_lock.py", anchor, anchor + corruption))
    output = guest.install("--room hall", 2, f"broken-{release}")
    assert "only 0 of 2 speakers were loaded. The earlier version" in output
    assert guest.read_files("var/lib/edged/speakers", "etc/edged") == files
    assert guest.run("readlink -f /opt/edged") == version
    assert (guest.root / "opt/edged").is_symlink() == (release != FIRST_RELEASE)


@pytest.mark.parametrize("release", [FIRST_RELEASE, PREVIOUS_RELEASE])
def test_upgrade_rolls_back_on_failure_and_keeps_speakers_node_and_model(
    guest, broker, microphone, background_noise, create_mqtt_client, release
):
    install_release(guest, broker, release)
    node, download_count = get_node_name(guest), guest.hub.download_count
    check_failed_upgrade_is_rolled_back(guest, release)
    assert identify_bob(microphone, create_mqtt_client(), node) == "Bob"

    output = guest.install()
    assert "edged is running" in output and "already installed" not in output
    assert "edged-tools calibrate" in output  # both releases calibrated under other weights and thresholds
    guest.run("edged-tools calibrate --reset")
    assert "2 speaker(s) in /var/lib/edged, under hybrid" in guest.run("edged doctor")
    assert (identify_bob(microphone, create_mqtt_client(), node), guest.hub.download_count) == ("Bob", download_count)
    assert not (guest.root / "var/lib/edged-before-upgrade").exists()
    guest.hub.content = guest.hub.model
    guest.install("--model auto")
    assert "2 speaker(s) in /var/lib/edged, under campplus" in guest.run("edged doctor")
    purge_and_check(guest)
