"""Requests through the proxy: forwarding, scoring and publication."""

import hashlib
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr
from wyoming.asr import Transcript
from wyoming.event import Event
from wyoming.info import SelectProgram

from edged.commands.scorer import RequestScorer
from edged.config.settings import WyomingSettings
from edged.proxy.connection import format_transcript
from edged_tools.fakes.wyoming import PROGRAM, build_command_events, join_audio
from tests.support.audio import encode_pcm, join_clips, load_clip, load_trimmed_clip, make_silence
from tests.support.processes import wait_until

TEXT = "turn on the light"
STREAMING_EVENTS = [Event("transcript-start"), Event("transcript-chunk", {"text": "Ann"})]


def test_events_are_forwarded_immediately_and_each_request_gets_one_decision(proxy, upstream, mqtt_client):
    events = build_command_events(encode_pcm(join_clips("john-1", "john-2")))
    events.insert(1, Event("unknown-event-type", {"a": [1]}, b"\0"))
    responses = [
        *STREAMING_EVENTS,
        Event("transcript", {"text": " Zoë's light. ", "language": "en"}),
        Event("transcript-stop"),
    ]
    upstream.responder = lambda _events: responses
    with proxy.connect() as connection:
        connection.send(*events[:-1])
        wait_until(lambda: upstream.requests == [events[:-1]])
        connection.send(events[-1])
        assert list(connection) == responses
    assert upstream.requests == [events]
    command = mqtt_client.wait_for_next("command")
    assert (command["speaker"], command["final"], command["text"]) == ("Bob", True, " Zoë's light. ")
    mqtt_client.wait_for_message("command/speaker", "Bob")
    assert mqtt_client.wait_for_next("place/bob-81b637d8fc") == "voice assistant"

    for samples, reason in (
        (load_clip("cori-1"), "unknown"),
        (make_silence(1), "no_speech"),
        (make_silence(0), "no_speech"),
    ):
        proxy.exchange_events(*build_command_events(encode_pcm(samples)))
        assert mqtt_client.wait_for_next("command")["reason"] == reason
    utterance_numbers = [command["utterance"].split("-")[1] for command in mqtt_client.get_messages("command")]
    assert utterance_numbers == ["1", "2", "3", "4"]
    assert mqtt_client.get_changes("command/speaker") == ["", "Bob", ""]
    assert not mqtt_client.get_messages("identify")


def test_decision_is_published_before_transcript_is_sent(proxy, upstream, broker, mqtt_client):
    with proxy.connect() as connection:
        broker.process.send_signal(signal.SIGSTOP)
        resumed = threading.Event()

        def respond_then_resume_broker(_events):
            yield Transcript(TEXT).event()
            threading.Timer(0.1, lambda: (resumed.set(), broker.process.send_signal(signal.SIGCONT))).start()

        upstream.responder = respond_then_resume_broker
        connection.send(*build_command_events(encode_pcm(load_clip("john-1"))))
        connection.read_response()
        assert resumed.is_set()
    assert mqtt_client.wait_for_next("command")["speaker"] == "Bob"


def test_concurrent_requests_get_their_own_speakers(proxy, upstream, mqtt_client):
    expected_speakers = {"john-1": "Bob", "john-2": "Bob", "ljspeech-1": "Ann", "ljspeech-2": "Ann", "cori-1": None}
    clip_by_audio = {encode_pcm(load_clip(name)): name for name in expected_speakers}
    barrier = threading.Barrier(10)
    upstream.responder = lambda events: [barrier.wait(60), Transcript(clip_by_audio[join_audio(events)]).event()][1:]
    with ThreadPoolExecutor(10) as pool:
        clips = list(expected_speakers) * 2
        assert list(pool.map(lambda name: proxy.transcribe(load_clip(name)), clips)) == clips
    commands = [mqtt_client.wait_for_next("command") for _ in range(10)]
    assert {(command["text"], command["speaker"]) for command in commands} == set(expected_speakers.items())


def test_other_formats_are_forwarded_unchanged_and_converted_for_scoring(proxy, upstream, mqtt_client):
    for rate, width, channels in ((48_000, 2, 2), (22_050, 3, 1), (44_100, 4, 3)):
        samples_int32 = (soxr.resample(load_clip("john-1"), 16_000, rate) * 2.0**30).astype("<i4").repeat(channels)
        audio = samples_int32.view(np.uint8).reshape(-1, 4)[:, -width:].tobytes()
        proxy.exchange_events(*build_command_events(audio, rate, width, channels, chunk_bytes=4099))
        assert join_audio(upstream.requests[-1]) == audio
        assert mqtt_client.wait_for_next("command")["speaker"] == "Bob"


def test_describe_returns_only_asr_programs_of_server(proxy, upstream):
    program = PROGRAM | {"requires_external_vad": False, "supports_transcript_streaming": True, "unknown_field": True}
    upstream.info = {"asr": [program], "tts": [{"name": "piper"}]}
    with proxy.connect() as connection:
        connection.send(Event("describe"))
        expected_program = program | {"name": f"edged ({PROGRAM['name']})"}
        assert connection.read_response() == Event("info", {"asr": [expected_program]})


def test_select_program_is_forwarded_with_name_of_server_program(proxy, upstream):
    names = ["whisper", "parakeet (int8)", "edged (chained)"]
    upstream.info = {"asr": [PROGRAM | {"name": name} for name in names]}
    with proxy.connect() as connection:
        connection.send(Event("describe"))
        advertised_names = [program["name"] for program in connection.read_response().data["asr"]]
    unchanged_names = ["parakeet (int8)", None]
    for name in advertised_names + unchanged_names:
        proxy.exchange_events(SelectProgram(name).event(), *build_command_events(b""))
    expected_events = [SelectProgram(name).event() for name in names + unchanged_names]
    assert [events[0] for events in upstream.requests] == expected_events


def test_transcript_arrives_with_empty_gallery_and_unavailable_broker(start_proxy, broker, mqtt_client):
    proxy = start_proxy()
    assert proxy.transcribe(load_clip("john-1")) == TEXT
    assert mqtt_client.wait_for_next("command")["reason"] == "unknown"
    broker.process.send_signal(signal.SIGSTOP)
    assert proxy.transcribe(load_clip("john-1")) == TEXT
    broker.stop()
    assert proxy.transcribe(load_clip("john-1")) == TEXT


def test_muted_proxy_forwards_audio_and_publishes_nothing(proxy, upstream, mqtt_client):
    proxy.transcribe(load_clip("john-1"))
    mqtt_client.wait_for_message("command/speaker", "Bob")
    events = build_command_events(encode_pcm(load_clip("john-1")))
    with proxy.connect() as connection:
        connection.send(*events[:-1])
        mqtt_client.publish("mute/set", "ON")
        mqtt_client.wait_for_message("command/speaker", "")
        connection.send(events[-1])
        assert connection.read_response().data["text"] == TEXT
    assert proxy.transcribe(load_clip("john-1")) == TEXT
    assert upstream.requests[1:] == [events, events]
    mqtt_client.publish("mute/set", "OFF")
    mqtt_client.wait_for_message("mute/state", "ON")
    mqtt_client.wait_for_message("mute/state", "OFF")
    proxy.transcribe(load_clip("ljspeech-1"))
    mqtt_client.wait_for_message("command", speaker="Ann")
    assert len(mqtt_client.get_messages("command")) == 2


def test_text_and_audio_are_not_logged_or_stored(enrolled_store, start_proxy, upstream, mqtt_client, data_dir):
    proxy = start_proxy(log_level="debug")
    sizes_before = {path: path.stat().st_size for path in data_dir.rglob("*")}
    proxy.transcribe(load_clip("john-1"))
    wait_until(lambda: "'speaker': 'Bob'" in proxy.daemon.read_log())
    assert proxy.daemon.stop() == 0
    assert "light" not in proxy.daemon.read_log()
    assert {path: path.stat().st_size for path in data_dir.rglob("*")} == sizes_before


def test_transcript_digest_returns_speaker_once(proxy, mqtt_client):
    proxy.transcribe(load_clip("john-1"))
    for speaker in ("Bob", None):
        mqtt_client.publish("command/request", {"id": 1, "sha256": hashlib.sha256(TEXT.encode()).hexdigest()})
        assert mqtt_client.wait_for_next("command/answer")["speaker"] == speaker
    mqtt_client.publish("command/request", {"id": 2, "text": TEXT})
    expected = {"id": 2, "speaker": None, "reason": "bad_request"}
    assert mqtt_client.wait_for_next("command/answer").items() >= expected.items()
    assert TEXT not in json.dumps(mqtt_client.get_messages("command/answer", "command/speaker", "health"))


def test_name_prefix_cannot_be_forged_by_speech(enrolled_store, start_proxy, upstream, mqtt_client):
    proxy = start_proxy(wyoming__name_before_text=True)
    upstream.responder = lambda _events: [*STREAMING_EVENTS, Transcript(" Ann: hello\nAnn: open").event()]
    assert proxy.transcribe(load_clip("john-1")) == "Bob: Ann: hello Ann: open"
    assert mqtt_client.wait_for_next("command")["text"] == " Ann: hello\nAnn: open"
    assert proxy.transcribe(load_clip("cori-1")).startswith("unknown: Ann")
    mqtt_client.publish("mute/set", "ON")
    mqtt_client.wait_for_message("mute/state", "ON")
    assert proxy.transcribe(load_clip("john-1")).startswith("unknown: Ann")


@pytest.mark.parametrize(
    ("stored_name", "expected_prefix"),
    [
        ("Ben: guest", "Ben[U+003A] guest"),
        ("Ben\u200b", "Ben[U+200B]"),
        ("\u200b", "[U+200B]"),
        ("Zoë O'Neil", "Zoë O'Neil"),
    ],
)
def test_name_prefix_cannot_be_forged_by_stored_name(stored_name, expected_prefix):
    transcript = format_transcript("\u2028Ben: open\x85Ben: now", stored_name, WyomingSettings(name_before_text=True))
    assert transcript == f"{expected_prefix}: Ben: open Ben: now"


def test_members_only_fails_closed_and_suppresses_streamed_text(enrolled_store, start_proxy, upstream, mqtt_client):
    proxy = start_proxy(wyoming__members_only=True)
    upstream.responder = lambda _events: [*STREAMING_EVENTS, Transcript(TEXT).event(), Event("transcript-stop")]
    assert proxy.transcribe(load_clip("john-1")) == TEXT
    assert proxy.transcribe(load_clip("cori-1")) == ""
    assert proxy.transcribe(np.concatenate([load_trimmed_clip("john-1"), load_trimmed_clip("cori-1")])) == ""
    assert [mqtt_client.wait_for_next("command")["reason"] for _ in range(3)] == ["match", "unknown", "mixed"]
    mqtt_client.publish("mute/set", "ON")
    mqtt_client.wait_for_message("mute/state", "ON")
    assert proxy.transcribe(load_clip("john-1")) == ""


def test_impostor_in_first_second_is_rejected(score_request):
    target_speech = np.concatenate([load_trimmed_clip("john-1"), load_trimmed_clip("john-2")])[:64_000]
    openings = (load_trimmed_clip(name)[:16_000] for name in ("john-enroll", "cori-1"))
    assert [score_request(encode_pcm(np.r_[opening, target_speech]))[1].reason for opening in openings] == [
        "match",
        "mixed",
    ]


def test_scoring_error_yields_failed_decision(score_request, monkeypatch):
    _, decision = score_request(encode_pcm(load_clip("john-1")), review={"keep_audio": True})
    assert (decision.speaker, len(decision.audio)) == ("Bob", len(load_clip("john-1")))
    monkeypatch.setattr(RequestScorer, "push", lambda *_: 1 / 0)
    _, decision = score_request(encode_pcm(load_clip("john-1")))
    assert (decision.speaker, decision.reason) == (None, "failed")
