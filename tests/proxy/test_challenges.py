"""Challenges that are requested over MQTT, and answered through the proxy."""

from wyoming.asr import Transcribe, Transcript

from edged_tools.fakes.wyoming import build_command_events
from tests.support.audio import encode_pcm, join_clips
from tests.support.processes import wait_until

GERMAN_DIGITS = "null eins zwei drei vier fünf sechs sieben acht neun".split()


def request_challenge(mqtt_client, claim_id, **fields):
    mqtt_client.publish("verify/request", {"id": claim_id, "speaker": "Bob", "challenge": True} | fields)


def request_prompt(mqtt_client, claim_id, **fields):
    request_challenge(mqtt_client, claim_id, **fields)
    return mqtt_client.wait_for_message("verify/challenge", id=claim_id)["prompt"]


def test_only_a_later_command_with_the_digits_and_the_voice_passes(proxy, upstream, mqtt_client):
    events = build_command_events(encode_pcm(join_clips("john-1")))
    with proxy.connect() as earlier:
        earlier.send(*events[:-1])
        wait_until(lambda: upstream.requests == [events[:-1]])
        prompt = request_prompt(mqtt_client, "member", lookback_s=60, timeout_s=300)
        upstream.responder = lambda _events: [Transcript(prompt).event()]
        earlier.send(events[-1])
        earlier.read_response()
    mqtt_client.wait_for_next("command")
    assert not mqtt_client.get_messages("verify")
    assert mqtt_client.get_messages("verify/challenge")[0]["timeout_s"] == 60

    words = " ".join(GERMAN_DIGITS[int(digit)] for digit in prompt if digit.isdigit())
    upstream.responder = lambda _events: [Transcript(words).event()]
    proxy.exchange_events(Transcribe(language="de").event(), *events[1:])
    command, (answer,) = mqtt_client.wait_for_next("command"), mqtt_client.get_messages("verify")
    assert (answer["id"], answer["accepted"], answer["utterance"]) == ("member", True, command["utterance"])

    prompt = request_prompt(mqtt_client, "stranger", timeout_s=60)
    upstream.responder = lambda _events: [Transcript(prompt).event()]
    proxy.transcribe(join_clips("cori-1"))
    assert mqtt_client.wait_for_answer("stranger")["reason"] == "mismatch"


def test_timeout_mute_and_stop_answer_and_lockout_survives_restart(proxy, start_proxy, mqtt_client):
    request_prompt(mqtt_client, "timeout", timeout_s=0.1)
    mqtt_client.wait_for_answer("timeout")
    request_prompt(mqtt_client, "muted")
    mqtt_client.publish("mute/set", "ON")
    request_challenge(mqtt_client, "while muted")
    assert mqtt_client.wait_for_answer("while muted")["reason"] == mqtt_client.wait_for_answer("muted")["reason"]
    mqtt_client.publish("mute/set", "OFF")
    request_prompt(mqtt_client, "stopped")
    proxy.daemon.stop()
    mqtt_client.wait_for_message("available", "offline")
    start_proxy()
    request_challenge(mqtt_client, "locked_out")
    assert 0 < mqtt_client.wait_for_answer("locked_out")["retry_after_s"] <= 30
    for reason in ("timeout", "muted", "stopped", "locked_out"):
        assert [answer["reason"] for answer in mqtt_client.get_answers(reason)] == [reason]
    assert [challenge["timeout_s"] for challenge in mqtt_client.get_messages("verify/challenge")] == [0.1, 30, 30]


def test_node_without_commands_refuses_challenge(daemon, mqtt_client):
    request_challenge(mqtt_client, 1)
    answer = mqtt_client.wait_for_answer(1)
    assert answer["reason"] == "bad_request" and "needs a transcript" in answer["error"]
