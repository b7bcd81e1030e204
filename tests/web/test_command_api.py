"""The command WebSocket, and the hints and lookups for the Wyoming proxy."""

import asyncio
from contextlib import AsyncExitStack, closing

import aiohttp
import numpy as np
import pytest

from edged.web.command_api import MAX_COMMANDS
from edged_tools.fakes.wyoming import FakeSttServer, WyomingClient, build_command_events, find_free_port
from tests.support.adaptation import load_commands
from tests.support.audio import encode_pcm, load_clip, make_silence
from tests.support.http_api import send_audio, send_transcript
from tests.support.processes import parse_json_lines, run_edged
from tests.support.web import list_speakers


def test_only_a_sources_transcript_is_published_and_can_be_taught(start_api, mqtt_client, gallery):
    api = start_api(review__keep_audio=True)
    mqtt_client.wait_for_message("available", "online")
    for token in ("plain", "admin"):
        decision = api.send_command(load_clip("john-1"), token=token)
        assert (decision["type"], decision["speaker"], decision["utterance"]) == ("decision", "Bob", None)

    async def abandon_command():
        async with api.connect() as socket:
            return await send_audio(socket, load_clip("john-1"))

    assert asyncio.run(abandon_command())["speaker"] == "Bob"
    response = api.send_command(load_clip("ljspeech-1").repeat(3), rate=48_000, satellite="kitchen-1", area="kitchen")
    expected = {"speaker": "Ann", "source": "assist", "satellite": "kitchen-1", "area": "kitchen"}
    assert expected.items() <= response.items() and response["speaker_id"] == gallery.speakers[0].id
    command = mqtt_client.wait_for_next("command")
    assert (expected | {"text": "lights on", "utterance": response["utterance"]}).items() <= command.items()
    assert [entry["utterance"] for entry in parse_json_lines(run_edged("recent", "--json"))] == [command["utterance"]]
    run_edged("teach", "Ann", command["utterance"])
    assert list_speakers()["Ann"]["recordings"] == 2


def test_mute_and_revocation_between_decision_and_transcript_publish_nothing(api, mqtt_client):
    def set_mute_switch(state):
        mqtt_client.publish("mute/set", state)
        mqtt_client.wait_for_message("mute/state", state)

    async def interrupt_command(interrupt):
        async with api.connect() as socket:
            assert (await send_audio(socket, load_clip("john-1")))["speaker"] == "Bob"
            interrupt()
            return await send_transcript(socket, "open the door")

    mqtt_client.wait_for_message("available", "online")
    response = asyncio.run(interrupt_command(lambda: set_mute_switch("ON")))
    assert (response["speaker"], response["reason"]) == (None, "muted")
    assert api.send_command(load_clip("john-1"))["reason"] == "muted"
    assert api.send_command(load_clip("john-1"), token="plain")["speaker"] == "Bob"
    set_mute_switch("OFF")
    assert asyncio.run(interrupt_command(lambda: run_edged("tokens", "revoke", "source")))["code"] == "unauthorized"
    assert not mqtt_client.get_messages("command")


def test_each_satellite_learns_for_itself_and_plain_tokens_teach_nothing(api):
    async def name_satellite_late(samples):
        async with api.connect() as socket:
            await send_audio(socket, samples)
            await send_transcript(socket, "", satellite="hall")

    for samples in load_commands("ljspeech")[:6]:
        api.send_command(samples, satellite="kitchen")
        asyncio.run(name_satellite_late(samples))
    for samples in load_commands("john")[:6]:
        api.send_command(samples, token="plain")
    assert api.daemon.stop() == 0
    api.restart()
    speakers = api.send_request("GET /v1/speakers", token="admin").body["speakers"]
    assert [set(speaker["learned"]) for speaker in speakers] == [{"test/assist/kitchen", "test/assist/hall"}, set()]


def test_invalid_and_excess_commands_are_refused(api):
    async def get_error_code(*messages):
        async with api.connect() as socket:
            for message in messages:
                await (socket.send_bytes if isinstance(message, bytes) else socket.send_str)(message)
            return (await socket.receive_json())["code"]

    async def exceed_limit():
        async with AsyncExitStack() as stack:
            for _ in range(MAX_COMMANDS):
                await stack.enter_async_context(api.connect("plain"))
            with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
                await stack.enter_async_context(api.connect("plain"))
            socket = await stack.enter_async_context(api.connect("source"))
            assert (await send_audio(socket, make_silence(0.5)))["reason"] == "no_speech"

    asyncio.run(exceed_limit())
    start = '{"type": "start"}'
    for messages, expected_code in [
        ([b"audio"], "bad_request"),
        (["{"], "bad_request"),
        (['{"type": "start", "rate_hz": 8000}'], "bad_request"),
        (['{"type": "start", "rate": 10}'], "bad_audio"),
        ([start, start], "bad_request"),
        ([start, encode_pcm(np.zeros(61 * 16_000))], "too_long"),
    ]:
        assert asyncio.run(get_error_code(*messages)) == expected_code


def test_proxy_command_gets_the_hinted_satellite_and_can_be_looked_up(start_api, mqtt_client, gallery):
    def look_up(text, asker):
        return api.send_request("POST /v1/commands/lookup", {"text": text, "asker": asker}, "source").body

    with closing(FakeSttServer()) as upstream:
        port = find_free_port()
        uris = {"wyoming__listen": f"tcp://127.0.0.1:{port}", "wyoming__upstream": f"tcp://127.0.0.1:{upstream.port}"}
        api = start_api(wyoming__zeroconf=False, **uris)
        mqtt_client.wait_for_message("available", "online")
        events = build_command_events(encode_pcm(load_clip("john-1")))
        with closing(WyomingClient.connect(port)) as connection:
            assert api.send_request("POST /v1/commands/hints", {"satellite": "s", "area": "a"}, "source").status == 204
            connection.send(*events)
            text = next(iter(connection)).data["text"]
    responses = [look_up(text, "llm"), look_up(text, "llm"), look_up("typed", "other")]
    assert [response["speaker"] for response in responses] == ["Bob", None, None]
    assert (responses[0]["satellite"], responses[0]["speaker_id"]) == ("s", gallery.speakers[1].id)
    assert {"source": "proxy", "satellite": "s", "area": "a"}.items() <= mqtt_client.wait_for_next("command").items()


def test_daemon_stops_cleanly_during_a_command(api):
    async def stop_daemon():
        async with api.connect() as socket:
            await socket.send_json({"type": "start"})
            await socket.send_bytes(encode_pcm(np.resize(load_clip("john-1"), 59 * 16_000)))
            return api.daemon.stop()

    assert asyncio.run(stop_daemon()) == 0
    assert "could not be scored" not in api.daemon.read_log()
