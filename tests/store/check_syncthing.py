"""Three daemons with a Syncthing each, set up by docs/sources.md. Run it with tools/check_syncthing.sh."""

import itertools
import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from edged.config.settings import Settings
from edged.daemon.control_client import fetch_health
from edged.household import Household
from edged.store.journal import Journal
from edged.store.syncthing import TEMP_PREFIX
from edged.system.files import write_atomically
from tests.support.audio import encode_pcm, get_clip_path, join_clips, load_clip
from tests.support.docs import read_code_blocks
from tests.support.processes import build_command, wait_until

MAX_PROPAGATION_S = 30
DOCS_PATH = Path(__file__).parents[2] / "docs" / "sources.md"
GENERATE, ADD_FOLDER, ADD_PEER, MERGE_CONFLICT = (
    block for block in read_code_blocks(DOCS_PATH, "sh") if re.search("syncthing|CONFLICT_COPY", block)
)


def run_ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


class Machine:
    """A network namespace on the bridge `lan`, with a daemon that reads stdin and a Syncthing."""

    def __init__(self, number, directory, stack):
        self.name, self.address, self._directory, self._stack = f"host{number}", f"10.77.0.{number}", directory, stack
        self.settings = Settings(data_dir=directory / "data", node=self.name)
        self.speakers_directory = directory / "data" / "speakers"
        directory.mkdir()
        path = os.pathsep.join([os.path.dirname(sys.executable), os.path.dirname(os.environ["SYNCTHING"])])
        self._env = os.environ | {"HOME": str(directory), "PATH": f"{path}:{os.environ['PATH']}", "STNOUPGRADE": "1"}
        self._env |= {"EDGED_NODE": self.name} | dict.fromkeys(["DATA_DIR", "EDGED_DATA_DIR"], str(directory / "data"))
        self._env.pop("XDG_STATE_HOME", None)
        holder = self._start_process(["unshare", "--net", "sh", "-c", "echo; exec sleep infinity"], subprocess.PIPE)
        holder.stdout.readline()
        self._enter_namespace = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        run_ip(f"link add {self.name} master lan up type veth peer name eth0 netns {holder.pid}")
        self.run_shell(f"ip link set lo up; ip address add {self.address}/24 dev eth0; ip link set eth0 up")

    def start(self):
        self._daemon = self._start_logged(build_command("run", "--no-mqtt", "--json", "--input", "-"), "edged")
        self.device_id = self.run_shell(GENERATE).split()[-1]
        self._start_logged(["syncthing", "serve", "--no-browser", "--no-restart"], "syncthing")
        wait_until(lambda: "GUI and API listening" in self.read_log("syncthing"), "Syncthing")
        wait_until(lambda: fetch_health(self.settings), "the daemon")
        self.run_shell(ADD_FOLDER)

    def run_shell(self, script, **variables):
        command = [*self._enter_namespace, "bash", "-ec", script]
        result = subprocess.run(command, env=self._env | variables, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def read_log(self, name):
        return (self._directory / f"{name}.log").read_text()

    def count_connections(self):
        connections = json.loads(self.run_shell("syncthing cli show connections"))["connections"]
        return sum(connection["connected"] for connection in connections.values())

    def set_connected(self, is_connected):
        run_ip(f"link set {self.name} {'up' if is_connected else 'down'}")

    def identify_clip(self, clip_name):
        """Returns whom the running daemon names for the clip."""

        def list_names():
            return [json.loads(line)["speaker"] for line in re.findall(r"(?m)^\{.*\}$", self.read_log("edged"))]

        old_count = len(list_names())
        self._daemon.stdin.write(encode_pcm(join_clips(clip_name)))
        self._daemon.stdin.flush()
        return wait_until(lambda: list_names()[old_count:], "a decision")[0]

    def list_conflicts(self):
        health = fetch_health(self.settings)
        problems = zip(health["problem_codes"], health["problems"], strict=True)
        return [message for code, message in problems if code == "sync_conflict"]

    def list_recording_ids(self, name):
        return {recording.id for recording in Household(self.settings).recordings(name)}

    def _start_logged(self, command, name):
        with (self._directory / f"{name}.log").open("wb") as log_file:
            return self._start_process([*self._enter_namespace, *command], log_file)

    def _start_process(self, command, output):
        process = subprocess.Popen(command, env=self._env, stdin=subprocess.PIPE, stdout=output, stderr=output)
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        return process


@pytest.fixture
def machines(tmp_path):
    assert os.environ.get("PRIVATE_NETWORK"), "this changes the network, so run it with tools/check_syncthing.sh"
    run_ip("link add lan up type bridge")
    with ExitStack() as stack:
        stack.callback(run_ip, "link delete lan")
        machines = [Machine(number, tmp_path / str(number), stack) for number in (1, 2, 3)]
        for machine in machines:
            machine.start()
        for machine, peer in itertools.permutations(machines, 2):
            machine.run_shell(ADD_PEER, PEER_ID=peer.device_id, PEER_ADDRESS=peer.address)
        for machine in machines:
            wait_until(lambda machine=machine: machine.count_connections() == 2, "Syncthing's connections")
        yield machines
    assert not [machine.name for machine in machines if "Traceback" in machine.read_log("edged")]


def wait_for_all(machines, condition, description):
    """Polls until `condition(machine)` has held for each of `machines`. Prints and returns the seconds that took."""
    start_time = time.monotonic()
    for machine in machines:
        wait_until(lambda machine=machine: condition(machine) or time.sleep(0.3), f"{description} on {machine.name}")
    print(f"{description}: {(elapsed_s := time.monotonic() - start_time):.1f} s")
    return elapsed_s


def check_options(machine):
    options = json.loads(machine.run_shell("syncthing cli config options dump-json"))
    switches = "globalAnnounceEnabled localAnnounceEnabled relaysEnabled natEnabled crashReportingEnabled".split()
    assert not [name for name in (*switches, "autoUpgradeIntervalH") if options[name]]
    assert (options["urAccepted"], options["listenAddresses"]) == (-1, ["tcp://:22000"])


def check_propagation(machines):
    """Each change is made on another machine, and has arrived when the other daemons' decisions show it."""
    first, second, third = machines
    changes = [
        (first, f"enroll Ann {get_clip_path('ljspeech-enroll')}", "ljspeech-1", "Ann"),
        (second, f"enroll Bob {get_clip_path('john-enroll')}", "john-1", "Bob"),
        (third, "speakers rename Ann Zoë", "ljspeech-1", "Zoë"),
        (second, "speakers remove Zoë", "ljspeech-1", None),
    ]
    for origin, arguments, clip_name, expected in changes:
        origin.run_shell(f"edged {arguments}")
        elapsed_s = wait_for_all(
            machines,
            lambda machine, clip_name=clip_name, expected=expected: machine.identify_clip(clip_name) == expected,
            " ".join(arguments.split()[:2]),
        )
        assert elapsed_s < MAX_PROPAGATION_S
    wait_for_all(machines, lambda machine: len(os.listdir(machine.settings.data_dir / "cache")) == 1, "cache deleted")


def check_unfinished_writes_stay_local(machines):
    first, *others = machines
    directory = first.speakers_directory
    with (
        Journal(directory, directory.parent / "store.json").begin(["other.zip"]) as get_staged_path,
        write_atomically(get_staged_path("unfinished.zip")),
        write_atomically(directory / "unfinished.txt", temp_prefix=TEMP_PREFIX),
    ):
        (directory / "barrier.txt").write_text("written last")
        wait_for_all(others, lambda machine: (machine.speakers_directory / "barrier.txt").exists(), "barrier")
        for machine in others:
            names = [path.name for path in machine.speakers_directory.rglob("*")]
            assert not [name for name in names if "unfinished" in name or "staging" in name]
        get_staged_path("unfinished.zip").touch()
    for name in ("unfinished.zip", "unfinished.txt", "barrier.txt"):
        (directory / name).unlink()


def check_partition(machines):
    first, second, third = machines
    expected_ids = first.list_recording_ids("Bob")
    for machine, clip_name in ((first, "john-1"), (second, "john-2")):
        machine.set_connected(False)
        expected_ids |= {*Household(machine.settings).teach("Bob", {"clip": load_clip(clip_name)}).added.values()}
    assert len(expected_ids) == 3
    time.sleep(10)
    assert [len(machine.list_recording_ids("Bob")) for machine in machines] == [2, 2, 1]
    first.set_connected(True)
    second.set_connected(True)
    wait_for_all(machines, Machine.list_conflicts, "conflict named after the partition")
    # The machine whose version lost has lost a recording, so it trains again before it names Bob.
    wait_for_all(machines, lambda machine: machine.identify_clip("john-1") == "Bob", "named despite the conflict")

    def is_settled(machine):
        names = [sorted(os.listdir(other.speakers_directory)) for other in (machine, third)]
        return names[0] == names[1] and machine.list_recording_ids("Bob") == third.list_recording_ids("Bob")

    wait_for_all(machines, is_settled, "same files")
    for path in third.speakers_directory.glob("*.sync-conflict-*"):
        wait_until(lambda path=path: any(path.name in message for message in third.list_conflicts()), "health")
        third.run_shell(MERGE_CONFLICT, CONFLICT_COPY=str(path))
    wait_for_all(machines, lambda machine: not machine.list_conflicts(), "conflict resolved")
    wait_for_all(machines, lambda machine: machine.list_recording_ids("Bob") == expected_ids, "both clips everywhere")


def test_changes_reach_every_machine_and_a_partition_loses_nothing(machines):
    for machine in machines:
        check_options(machine)
    check_propagation(machines)
    check_unfinished_writes_stay_local(machines)
    check_partition(machines)
    print(f"load average: {os.getloadavg()[0]:.1f}")
