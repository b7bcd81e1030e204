"""The page's JSON API, tested without a browser."""

import http.client
import io
import re
import wave

from edged.web.speaker_api import MAX_UPLOAD_BYTES
from edged_tools.fakes.wyoming import FakeSttServer, WyomingClient, build_command_events, find_free_port
from tests.support.audio import encode_pcm, load_clip
from tests.support.processes import wait_until
from tests.support.web import WebDaemon, list_speakers

ENDPOINTS = (
    "now about recent play_recent play_recording teach unteach remove_recording move merge rename ignore "
    "strictness reset_adaptation mute start_enrollment enrollment confirm_enrollment cancel_enrollment doctor"
).split()


def test_endpoints_require_secret_and_describe_invalid_input(enrolled_store, start_daemon):
    web_daemon, speakers_before = WebDaemon(start_daemon), list_speakers()
    for secret in (False, "wrong", web_daemon.secret[:-1]):
        assert {web_daemon.post(path, {"name": "Bob"}, secret)[0] for path in ENDPOINTS} == {401}
    assert list_speakers() == speakers_before
    assert web_daemon.secret not in web_daemon.daemon.read_log()

    for path, body, expected_error in [
        ("rename", {"name": "Bob"}, "`to`"),
        ("rename", b"{", "JSON"),
        ("rename", {"name": "Bob", "to": "ann"}, "already enrolled"),
        ("strictness", {"name": "Bob", "value": 99.0}, "between"),
        ("play_recording", {"name": "../Bob", "recording": "x"}, "not enrolled"),
        ("mute", {"node": "attic", "on": True}, "no source"),
    ]:
        status, result = web_daemon.post(path, body)
        assert (status, expected_error in result["error"]) == (400, True), result

    connection = http.client.HTTPConnection(web_daemon.url.split("/")[2])
    connection.request(
        "POST",
        "/v1/speakers?name=Cy",
        headers={"X-Edged-Key": web_daemon.secret, "Content-Length": 2 * MAX_UPLOAD_BYTES},
    )
    response = connection.getresponse()
    assert (response.status, b"200 MiB" in response.read()) == (413, True)
    assert not [name for name in response.headers if name.lower().startswith(("access-control", "set-cookie"))]
    connection.close()


def test_play_and_teach_require_keep_audio(enrolled_store, start_daemon):
    web_daemon, speakers_before = WebDaemon(start_daemon, keep_audio=False), list_speakers()
    (decision,) = web_daemon.send_clips("cori-1")
    utterance = decision["utterance"]
    assert (decision["audio"], decision["text"], decision["group"]) == (False, None, None)
    teach_body = {"name": "Ann", "utterances": [utterance], "ignore": False, "force": True}
    for path, body in (("play_recent", {"utterance": utterance}), ("teach", teach_body)):
        assert "review.keep_audio" in web_daemon.post(path, body)[1]["error"]
    assert list_speakers() == speakers_before


def test_proxy_commands_can_be_taught_without_a_microphone(start_daemon):
    upstream, port = FakeSttServer(), find_free_port()
    uris = {"wyoming__listen": f"tcp://127.0.0.1:{port}", "wyoming__upstream": f"tcp://127.0.0.1:{upstream.port}"}
    web_daemon = WebDaemon(start_daemon, source=None, microphone=False, wyoming__zeroconf=False, **uris)
    wait_until(lambda: "input off" in web_daemon.daemon.read_log())

    def send_command(samples):
        history_length, connection = len(web_daemon.get_history()), WyomingClient.connect(port)
        connection.send(*build_command_events(encode_pcm(samples)))
        list(connection)
        connection.close()
        return wait_until(lambda: web_daemon.get_history()[history_length:])[0]

    assert not web_daemon.post("now", {"levels": False})[1]["nodes"][0]["can_record"]
    decisions = [send_command(load_clip("john-enroll")[start : start + 48_000]) for start in range(0, 240_000, 48_000)]
    assert {decision["group"] for decision in web_daemon.get_history()} == {1}
    utterances = [decision["utterance"] for decision in decisions]
    with wave.open(io.BytesIO(web_daemon.post("play_recent", {"utterance": utterances[0]})[1])) as wav:
        assert wav.getnframes() == 48_000
    teach_body = {"name": "Bob", "utterances": utterances, "ignore": False, "force": False}
    assert web_daemon.post("teach", teach_body)[0] == 200
    web_daemon.wait_for_training()
    assert [send_command(load_clip(name))["speaker"] for name in ("john-2", "cori-1")] == ["Bob", None]
    upstream.close()


def test_web_modules_are_not_imported_when_page_is_disabled(start_daemon, mqtt_client, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    daemon = start_daemon()
    mqtt_client.wait_for_message("available", "online")
    modules = set(re.findall(r"^import time:.*\| +(\S+)$", daemon.read_log(), re.M))
    assert "edged.daemon.service" in modules
    assert not modules & {"aiohttp", "prometheus_client", "edged.web", "edged.commands", "edged.diarization.linking"}
