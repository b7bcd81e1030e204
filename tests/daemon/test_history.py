import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest

from edged import EdgedError, Household
from edged.audio import RATE_HZ
from edged.daemon.bus import Envelope
from edged.daemon.control_client import stream_daemon_audio
from edged.daemon.history import MAX_AUDIO_S, MAX_DECISIONS, RETENTION_S, DecisionHistory
from edged.events import Mute
from tests.support.audio import join_clips, load_clip, make_silence
from tests.support.processes import parse_json_lines, run_edged, wait_until


class HistoryHarness:
    """A `DecisionHistory` with two nodes and a fake clock."""

    def __init__(self, **settings):
        self.now, self.household = 0, Household(review={"keep_audio": True}, **settings)
        nodes = [SimpleNamespace(name=name, muted=False) for name in ("hall", "den")]
        self.history = DecisionHistory(self.household, nodes, lambda: self.now)

    def decide(self, *names):
        return [entry for entry in self.household.stream().push(join_clips(*names)) if entry.final]

    def publish(self, events, node="hall"):
        for event in events:
            self.history.handle_event(Envelope(node, event))
        return self.history.list_decisions()


@pytest.fixture
def harness(enrolled_store):
    return HistoryHarness()


def fetch_history():
    return parse_json_lines(run_edged("recent", "--json"))


def test_history_is_bounded_in_count_audio_and_age(harness):
    (decision,) = harness.decide("john-1")
    entries = harness.publish(replace(decision, utterance=f"a-{n}") for n in range(MAX_DECISIONS + 5))
    assert [entry["utterance"] for entry in entries] == [f"a-{n}" for n in range(5, MAX_DECISIONS + 5)]
    kept = MAX_AUDIO_S * RATE_HZ // len(decision.audio)
    assert [entry["audio"] for entry in entries] == [False] * (MAX_DECISIONS - kept) + [True] * kept
    assert {entry["audio_loss"] for entry in entries[:-kept]} == {"evicted"}
    with pytest.raises(EdgedError, match="no longer kept"):
        harness.history.get_audio("a-5")
    harness.now = RETENTION_S + 1
    assert harness.history.list_decisions() == []


def test_mute_drops_only_that_nodes_audio(harness):
    harness.publish(harness.decide("cori-1"), "hall")
    harness.publish(harness.decide("cori-2"), "den")
    entries = harness.publish([Mute(True), Mute(False)], "hall")
    assert [(entry["node"], entry["audio"], bool(entry["group"])) for entry in entries] == [
        ("hall", False, False),
        ("den", True, True),
    ]


def test_removed_speaker_is_pruned_and_renamed_one_is_kept(harness):
    harness.publish(harness.decide("john-1", "ljspeech-1"))
    harness.household.rename("Ann", "Anna")
    harness.household.remove("Bob")
    entries = harness.history.list_decisions()
    assert [entry["speaker"] for entry in entries] == ["Anna"]
    assert "Bob" not in json.dumps(entries)


def test_unknown_utterances_are_clustered_by_speaker(data_dir):
    harness = HistoryHarness()
    entries = harness.publish(
        harness.decide(*(f"{voice}-{n}" for n in (1, 2) for voice in ("john", "cori", "ljspeech")))
    )
    assert [entry["group"] for entry in entries] == [1, 2, 3, 1, 2, 3]


def test_voice_numbers_do_not_change_when_clips_arrive_or_leave(data_dir):
    harness = HistoryHarness()
    harness.publish(harness.decide("john-1"), "hall")
    harness.publish(harness.decide("cori-1", "ljspeech-1"), "den")
    harness.publish([Mute(True), Mute(False)], "hall")
    entries = harness.publish(harness.decide("ljspeech-2", "john-2", "cori-2"), "den")
    assert [entry["group"] for entry in entries] == [None, 2, 3, 3, 4, 2]


def test_teaching_a_clip_again_moves_it(harness):
    (utterance,) = (entry["utterance"] for entry in harness.publish(harness.decide("john-1")))
    harness.history.teach_utterances("Ann", [utterance], force=True)
    result = harness.history.teach_utterances("Bob", [utterance])
    assert [entry.recordings for entry in harness.household.people()] == [1, 2]
    harness.history.undo_teaching([result.added[utterance]])
    assert [entry.recordings for entry in harness.household.people()] == [1, 1]


def test_speaker_taught_from_cli_is_accepted_without_restart(enrolled_store, start_daemon, mqtt_client):
    assert "no service is running" in run_edged("recent", expected_status=2).stderr
    daemon = start_daemon(review__keep_audio=True)
    mqtt_client.wait_for_message("available", "online")
    daemon.send_audio(join_clips("cori-1"))
    (first,) = wait_until(fetch_history)
    assert "a new person needs" in run_edged("recent").stdout
    assert "more is needed" in run_edged("teach", "Cy", first["utterance"], expected_status=2).stderr
    assert "not among the recent" in run_edged("teach", "Cy", "no-1", expected_status=2).stderr
    assert "--force" in run_edged("teach", "Bob", first["utterance"], expected_status=2).stderr

    daemon.send_audio(join_clips("cori-enroll", "john-1"))
    wait_until(lambda: fetch_history()[-1]["speaker"] == "Bob")
    run_edged("teach", "Cy", *(entry["utterance"] for entry in fetch_history() if entry["group"] == first["group"]))
    wait_until(lambda: "3 speaker(s)" in daemon.read_log())
    daemon.send_audio(join_clips("cori-2"))
    wait_until(lambda: fetch_history()[-1]["speaker"] == "Cy")
    assert {(entry.how, entry.source) for entry in Household().recordings("Cy")} == {("taught", "test")}


def test_without_keep_audio_neither_socket_nor_disk_has_past_audio(daemon, enrolled_store, data_dir):
    def read_files():
        return {path: path.read_bytes() for path in data_dir.rglob("*") if path.is_file()}

    before = read_files()
    daemon.send_audio(join_clips("cori-1"))
    (decision,) = wait_until(fetch_history)
    assert not decision["audio"]
    assert "review.keep_audio" in run_edged("teach", "--force", "Ann", decision["utterance"], expected_status=2).stderr

    with ThreadPoolExecutor() as pool:
        live = pool.submit(lambda: np.concatenate(list(islice(stream_daemon_audio(enrolled_store), 3))))
        wait_until(lambda: daemon.send_audio(make_silence(0.2)) or live.done())
    assert 0 < abs(live.result()).max() < abs(load_clip("cori-1")).max() / 100
    assert read_files() == before


def test_decisions_follow_swapped_names_and_merges_by_another_process(harness):
    harness.publish(harness.decide("john-1", "ljspeech-1"))
    other = Household()
    for old, new in (("Ann", "x"), ("Bob", "Ann"), ("x", "Bob")):
        other.rename(old, new)
    assert [entry["speaker"] for entry in harness.history.list_decisions()] == ["Ann", "Bob"]
    other.merge("Ann", "Bob", force=True)
    assert [entry["speaker"] for entry in harness.history.list_decisions()] == ["Bob", "Bob"]
