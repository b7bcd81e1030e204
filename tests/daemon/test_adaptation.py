"""What the daemon learns: its persistence, its reports, and the commands that show and reset it."""

import re

import pytest

from edged.cli.daemon_factory import RunOptions, create_sources
from edged.daemon.adaptation import SAVE_INTERVAL_S, AdapterRegistry
from edged.daemon.bus import Envelope
from edged.daemon.events import Health
from edged.household import Household
from edged.speakers.profiles import count_learned_utterances
from tests.support.adaptation import join_commands, load_commands, make_day
from tests.support.audio import join_clips, write_wav
from tests.support.processes import TIMEOUT_S, parse_json_lines, run_edged
from tests.support.web import list_speakers

HEALTH_REPORT = Envelope("hall", Health("ok", "", "hybrid", 2, (), (), 0, None, 0, 0, 0, None))


def read_profile_files(data_dir):
    return {path: path.read_bytes() for path in data_dir.glob("adaptation/*/*")}


class LearningNode:
    """The adapter of the source "hall" in a new registry, whose clock is `now_s`."""

    def __init__(self, settings):
        self.now_s, self.household = 0, Household(settings)
        self.registry = AdapterRegistry(self.household, lambda: self.now_s)
        self.adapter = self.registry.create_adapter("hall")

    def hear_and_report(self, samples):
        """Streams `samples`, sends a health report, and returns the stored utterance counts."""
        (stream := self.household.stream(adapter=self.adapter)).push(samples)
        stream.finish()
        self.registry.handle_event(HEALTH_REPORT)
        return sorted(counts["hall"] for counts in count_learned_utterances(self.household.store).values())


def test_profiles_survive_a_restart_follow_a_rename_and_go_with_a_removal(
    enrolled_store, start_daemon, mqtt_client, data_dir
):
    def run_daemon(samples):
        daemon = start_daemon()
        daemon.send_audio(samples)
        daemon.process.stdin.close()
        daemon.process.stdin = None
        assert daemon.process.wait(TIMEOUT_S) == 0
        mqtt_client.wait_for_next("available")

    run_daemon(make_day("john", "cori"))
    ann, bob = (entry["learned"] for entry in list_speakers().values())
    assert not ann and 3 <= bob["test"] <= 6
    ((path, content),) = read_profile_files(data_dir).items()
    assert len(content) < 16 << 10 and path.stat().st_mode & 0o777 == 0o600
    run_edged("speakers", "rename", "Bob", "Rob")
    run_daemon(join_commands(load_commands("john")[6:12]))
    (count,) = re.findall(r"Rob .* learned from (\d+) utterances on test", run_edged("speakers", "list").stdout)
    assert int(count) > 6
    run_edged("speakers", "remove", "Rob")
    assert not list((data_dir / "adaptation").iterdir())


@pytest.mark.parametrize("flags", [(), ("--realtime",)], ids=["fast", "realtime"])
def test_file_input_is_not_persistent(enrolled_store, tmp_path, flags):
    options = RunOptions(str(write_wav(tmp_path / "a.wav", join_clips("john-1"))), bool(flags), False, False)
    assert [source.is_file for source in create_sources(enrolled_store, options).values()] == [True]


def test_file_input_adapts_within_the_run_and_stores_nothing(enrolled_store, tmp_path, data_dir):
    arguments = "run", "--no-mqtt", "--json", "--input", write_wav(tmp_path / "a.wav", make_day("ljspeech", count=9))
    adapted = parse_json_lines(run_edged(*arguments))
    static = parse_json_lines(run_edged(*arguments, env={"EDGED_ADAPTATION__ENABLED": "false"}))
    is_same = [first["threshold"] == second["threshold"] for first, second in zip(adapted, static, strict=True)]
    assert is_same[:3] == [True] * 3 and not all(is_same)
    assert not list(data_dir.glob("adaptation*"))


def test_profiles_are_written_at_most_once_in_ten_minutes_and_at_the_end(enrolled_store):
    node, commands = LearningNode(enrolled_store), load_commands("ljspeech")
    (first_count,) = node.hear_and_report(join_commands(commands[:6]))
    node.now_s = SAVE_INTERVAL_S - 1
    assert node.hear_and_report(join_commands(commands[6:9])) == [first_count]
    node.now_s = SAVE_INTERVAL_S
    (second_count,) = node.hear_and_report(join_commands(commands[9:11]))  # too few for an update
    node.registry.close(0)
    assert first_count < second_count < node.hear_and_report([0.0])[0]


@pytest.mark.parametrize("change", ["reset-adaptation", "remove"])
def test_late_write_does_not_undo_a_reset_or_a_removal(enrolled_store, data_dir, change):
    node = LearningNode(enrolled_store)
    node.household.stream(adapter=node.adapter).push(make_day("john"))
    run_edged("speakers", change, "bob")
    node.registry.close(0)
    assert node.adapter.profiles and not read_profile_files(data_dir)


@pytest.mark.parametrize("damage", ["truncated", "other model", "damaged tokens"])
def test_damage_or_another_model_only_resets(enrolled_store, data_dir, damage):
    Household(enrolled_store).reset_adaptation()
    LearningNode(enrolled_store).hear_and_report(make_day("john"))
    ((path, content),) = read_profile_files(data_dir).items()
    assert LearningNode(enrolled_store).adapter.profiles
    if damage == "truncated":
        path.write_bytes(content[:-100])
    elif damage == "damaged tokens":
        (data_dir / "adaptation.json").write_text("{")
    node = LearningNode(enrolled_store.with_changes(codebook={"size": 32} if damage == "other model" else {}))
    assert node.hear_and_report(join_clips("cori-1")) == [] and not node.adapter.profiles


def test_reset_of_unknown_speaker_is_an_error(enrolled_store):
    assert "not enrolled" in run_edged("speakers", "reset-adaptation", "Eve", expected_status=2).stderr


def test_health_and_discovery_give_the_share_of_utterances_named(daemon, mqtt_client):
    assert mqtt_client.wait_for_next("health")["named_percent"] is None
    daemon.send_audio(make_day("ljspeech", "cori", count=1))
    assert [mqtt_client.wait_for_next("identify")["speaker"] for _ in range(2)] == ["Ann", None]
    mqtt_client.publish("mute/set", "ON")  # a change of state publishes health at once
    while (health := mqtt_client.wait_for_next("health"))["microphone"] != "muted":
        pass
    assert health["named_percent"] == 50
    assert any(topic.endswith("/named_percent/config") for topic in mqtt_client.get_topics())
