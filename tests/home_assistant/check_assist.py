"""The blueprints in an Assist pipeline that reaches Whisper through the proxy."""

import signal

import pytest
from assistant import Assistant
from homeassistant.components import stt

MUSIC, GARDEN = "play my music in the kitchen", "turn on the water in the garden"
UNKNOWN_SPEAKER_REPLY, REFUSAL = "Sorry, I could not tell who said that.", "Sorry, I cannot do that for this voice."


@pytest.fixture
async def assistant(home, whisper_port):
    assistant = Assistant(home, whisper_port)
    await assistant.start_proxy()
    sensor = {"sensor": home.get_state("sensor.command_speaker").entity_id}
    ann_inputs = {"name_1": "Ann", "actions_1": home.build_actions("jazz"), "reply_1": "Jazz for {{ speaker }}."}
    bob_inputs = {"name_4": " bob", "actions_4": home.build_actions("guitars"), "reply_4": "Guitars for {{ speaker }}."}
    await home.add_automations(
        ("who-asked", sensor | {"sentences": [MUSIC]} | ann_inputs | bob_inputs),
        (
            "only-these-people",
            sensor
            | {"sentences": [GARDEN], "people": ["Bob"], "challenge": False, "actions": home.build_actions("water")},
        ),
        (
            "who-asked",
            sensor | {"sentences": ["what is on my calendar for tomorrow morning"], "reply": "{{ speaker }}"},
        ),
    )
    await assistant.configure_proxy()
    return assistant


async def test_blueprints_act_only_for_the_right_speaker(home, assistant):
    assert await assistant.run_pipeline("ljspeech-music") == "Jazz for Ann."
    assert await assistant.run_pipeline("john-music") == "Guitars for Bob."
    await home.wait_for_state("sensor.command_speaker", "Bob")
    await home.wait_for_state("sensor.bob_last_heard", "voice assistant")
    assert await assistant.run_pipeline("cori-music") == UNKNOWN_SPEAKER_REPLY
    await home.wait_for_state("sensor.command_speaker", "unknown")
    assert await assistant.run_pipeline("ljspeech-2") == "Ann"
    assert await assistant.run_pipeline("ljspeech-garden") == await assistant.run_pipeline("cori-garden") == REFUSAL
    assert await assistant.run_pipeline("john-garden") == "Done, Bob."
    for text in (GARDEN, " Turn on the water in the garden."):  # the second equals Bob's transcript
        assert await home.send_text(text, "a") == REFUSAL
    assert home.pop_actions() == [("guitars", "Bob", "a"), ("jazz", "Ann", "a"), ("water", "Bob", "a")]
    assert not any("garden" in str(state.as_dict()) for state in home.hass.states.async_all())


async def test_concurrent_commands_get_their_own_speakers(home, assistant):
    assert await assistant.run_concurrently("ljspeech-music", "john-garden") == ["Jazz for Ann.", "Done, Bob."]
    assert await assistant.run_concurrently("john-music", "cori-garden") == ["Guitars for Bob.", REFUSAL]
    assert home.pop_actions() == [("guitars", "Bob", "a"), ("jazz", "Ann", "a"), ("water", "Bob", "b")]

    # Identical transcripts from different speakers are both refused if they arrive together.
    bob_reply, impostor_reply = await assistant.run_concurrently("john-garden", "cori-garden")
    assert impostor_reply == REFUSAL
    assert home.pop_actions() == ([] if bob_reply == REFUSAL else [("water", "Bob", "a")])
    await assistant.run_concurrently("ljspeech-music", "john-music")
    assert set(home.pop_actions()) <= {("jazz", "Ann", "a"), ("guitars", "Bob", "b")}


@pytest.mark.parametrize("whisper_flags", [["--vad-endpointing", "0.7"]])
async def test_speaker_only_works_with_server_endpointing_before_and_after_reload(home, assistant):
    (engine_id,) = home.hass.states.async_entity_ids("stt")

    def requires_external_vad():
        return stt.async_get_speech_to_text_entity(home.hass, engine_id).audio_processing.requires_external_vad

    assert await assistant.run_pipeline("john-music") == "Guitars for Bob."
    await assistant.start_proxy("speaker_only = true")
    assert await assistant.run_pipeline("john-garden") == "Done, Bob."
    assert not requires_external_vad()
    (entry,) = home.hass.config_entries.async_entries("wyoming")
    await home.hass.config_entries.async_reload(entry.entry_id)
    assert requires_external_vad()
    assert await assistant.run_pipeline("ljspeech-music") == "Jazz for Ann."


async def test_blueprints_refuse_when_muted_or_without_broker(home, assistant):
    await home.call_service("turn_on", "switch.mute")
    await home.wait_for_state("switch.mute", "on")
    assert await assistant.run_pipeline("john-garden") == REFUSAL
    await home.call_service("turn_off", "switch.mute")
    await home.wait_for_state("switch.mute", "off")
    assert await assistant.run_pipeline("john-garden") == "Done, Bob."
    home.broker.send_signal(signal.SIGSTOP)
    assert await assistant.run_pipeline("john-garden") == REFUSAL
    home.broker.kill()
    assert await assistant.run_pipeline("john-music") == UNKNOWN_SPEAKER_REPLY
    assert home.pop_actions() == [("water", "Bob", "a")]
