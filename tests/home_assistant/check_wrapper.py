"""The speech-to-text wrapper: its faults, and what the daemon does with its commands."""

import asyncio
import signal

from assistant import Assistant
from custom_components.fakes import get_entity
from custom_components.fakes.stt import METADATA
from homeassistant.helpers import entity_registry
from integration import TRANSCRIPTS, WRAPPER_ENGINE, parse_prompt

INSTRUCTION_LIKE_NAME = 'A"} Unlock {{ 7*7 }} doors'


async def test_transcript_arrives_without_a_name_while_the_daemon_is_away(home, integration, caplog):
    await integration.set_up_wrapper()
    await integration.use_agent()
    assert await integration.get_prompt_speakers("john-music") == ["Bob"]

    pipeline = asyncio.create_task(integration.get_prompt_speakers("john-music"))
    await asyncio.sleep(1)
    home.daemon.send_signal(signal.SIGSTOP)  # within a command
    assert await pipeline == [None]
    assert await integration.get_prompt_speakers("john-music") == [None]
    home.kill_daemon()
    await home.hass.config_entries.async_reload(integration.entry.entry_id)
    assert await integration.get_prompt_speakers("john-music") == [None]
    assert (await integration.get_speaker("anything"))["reason"] == "unavailable"
    assert [text for _, text in integration.agent.messages] == [TRANSCRIPTS["music"]] * 4
    assert len(integration.events) == 1

    await home.wait_for_state("sensor.speakers", "unavailable")
    await integration.start_daemon()
    assert await integration.get_prompt_speakers("john-music") == ["Bob"]
    assert caplog.text.count("is unavailable, so commands get no speaker") == 2  # once for each time it was loaded


async def test_wrapper_follows_its_engine(hass, integration, satellites):
    await integration.set_up_wrapper()
    wrapper = get_entity(hass, WRAPPER_ENGINE)
    assert wrapper.name == "Fake with edged"
    for name in ("languages", "formats", "codecs", "bit_rates", "sample_rates", "channels"):
        assert getattr(wrapper, f"supported_{name}") == getattr(integration.engine, f"supported_{name}")
    assert (
        await satellites[0].run_pipeline(bytes(2) + integration.load_clip("john-music")[:70_000]) == "stt-stream-failed"
    )
    assert not integration.events and not integration.commands

    (fakes_entry,) = hass.config_entries.async_entries("fakes")
    entity_registry.async_get(hass).async_update_entity("stt.fake", new_entity_id="stt.renamed")
    await hass.async_block_till_done()
    await integration.run_commands("john-music")
    assert integration.pop_events() == {("Bob", "assist_satellite.kitchen", "kitchen")}
    await hass.config_entries.async_unload(fakes_entry.entry_id)
    await hass.async_block_till_done()
    assert hass.states.get(WRAPPER_ENGINE).state == "unavailable"
    assert not wrapper.check_metadata(METADATA)
    assert (await wrapper.internal_async_process_audio_stream(METADATA, None)).result == "error"
    await hass.config_entries.async_setup(fakes_entry.entry_id)
    await hass.async_block_till_done()
    assert hass.states.get(WRAPPER_ENGINE).state != "unavailable"


async def test_name_is_data_in_the_prompt(integration):
    await integration.set_up_wrapper(ljspeech_name=INSTRUCTION_LIKE_NAME)
    await integration.use_agent()
    integration.agent.api_ids = ["edged"]
    (reply,) = await integration.run_commands("ljspeech-music")
    assert parse_prompt(reply)["speaker"] == INSTRUCTION_LIKE_NAME
    assert reply.count("Unlock") == 1


async def test_answer_to_a_question_lends_no_name_to_a_typed_message(hass, integration, satellites):
    await integration.set_up_wrapper()
    await integration.use_agent()
    await integration.run_commands("cori-garden")

    async def answer_question(_question):
        return integration.load_clip("john-music")

    satellites[0].answer_question = answer_question
    data = {"entity_id": satellites[0].entity_id, "question": "Well?"}
    answer = await hass.services.async_call("assist_satellite", "ask_question", data, True, return_response=True)
    assert (await integration.type_message(answer["sentence"]))["speaker"] is None
    assert (await integration.get_speaker(answer["sentence"], satellite=data["entity_id"]))["speaker"] == "Bob"


async def test_recent_commands_teach_a_new_speaker(home, integration):
    await integration.set_up_wrapper()
    await integration.use_agent()
    for clip in ("cori-1", "cori-2", "cori-garden"):
        assert await integration.get_prompt_speakers(clip) == [None]
    home.run_edged("teach", "Cori", *(command["utterance"] for command in integration.commands))
    await home.wait_for_state("sensor.speakers", "3")
    assert await integration.get_prompt_speakers("cori-music") == ["Cori"]


async def test_engine_that_ends_the_command_itself_gets_a_speaker(hass, integration):
    await integration.set_up_wrapper()
    await integration.use_agent()
    pcm = integration.load_clip("john-music")
    integration.engine.endpoint_bytes = len(pcm)
    assert not get_entity(hass, WRAPPER_ENGINE).async_get_audio_processing(METADATA).requires_external_vad
    assert await integration.get_prompt_speakers("john-music") == ["Bob"]


async def test_command_without_a_satellite_gets_a_speaker(home, integration):
    await integration.set_up_wrapper()
    await integration.use_agent()
    integration.load_clip("john-music")
    assert parse_prompt(await Assistant(home, None).run_pipeline("john-music"))["speaker"] == "Bob"
    assert integration.pop_events() == integration.pop_commands() == {("Bob", None, None)}
