"""The entities and the blueprint of a node that has an audio source."""

import asyncio

from homeassistant.helpers import device_registry, entity_registry

TEMPLATE_LIKE_NAME = "Zoë {{ 7*7 }} O'Neil"
PIPE_FLAGS = ("--input", "-")
REFUSAL = "Sorry, I cannot do that for this voice."


async def test_entities_reflect_recognition_mute_and_removal(home):
    await home.start_daemon(*PIPE_FLAGS, ljspeech_name=TEMPLATE_LIKE_NAME)
    await home.wait_for_state("sensor.microphone", "stalled")
    home.send_clips("ljspeech-1")
    await home.wait_for_state("sensor.speaker", TEMPLATE_LIKE_NAME)
    await home.wait_for_state("binary_sensor.zoe_7_7_o_neil_heard_recently", "on")
    await home.wait_for_state("sensor.zoe_7_7_o_neil_last_heard", "kitchen")
    expected = {"event_type": "match", "speaker": TEMPLATE_LIKE_NAME}
    assert home.get_state("event.recognition").attributes.items() >= expected.items()
    assert home.get_state("binary_sensor.bob_heard_recently").state != "on"
    home.send_clips("cori-1")
    await home.wait_for_state("sensor.speaker", "unknown")
    for key in ("level", "cpu", "memory"):
        assert entity_registry.async_get(home.hass).async_get(f"sensor.edged_kitchen_{key}").disabled

    await home.call_service("turn_on", "switch.mute")
    await home.wait_for_state("switch.mute", "on")
    await home.wait_for_state("sensor.microphone", "muted")
    home.run_edged("speakers", "remove", "Bob")
    await home.wait_for_state("binary_sensor.bob_heard_recently", None)
    await home.wait_for_state("sensor.bob_last_heard", None)


async def test_speaker_is_cleared_when_daemon_dies_and_removed_node_disappears(home):
    await home.start_daemon(*PIPE_FLAGS)
    home.send_clips("john-1")
    await home.wait_for_state("sensor.speaker", "Bob")
    states = home.record_states("sensor.speaker")
    home.kill_daemon()
    await home.wait_for_state("sensor.speaker", "unavailable")
    await home.start_daemon(*PIPE_FLAGS)
    await home.wait_for_state("sensor.speaker", "unknown")
    assert states == ["unavailable", "unknown"]

    home.kill_daemon()
    await home.wait_for_state("switch.mute", "unavailable")
    home.run_edged("nodes", "remove", "kitchen")
    await home.wait_for_state("switch.mute", None)
    await asyncio.sleep(1)
    assert not [entity_id for entity_id in entity_registry.async_get(home.hass).entities if "edged" in entity_id]
    assert not device_registry.async_get(home.hass).devices


async def test_speaker_sensor_does_not_expire_during_silence(home):
    await home.start_daemon(*PIPE_FLAGS, settings="[decisions]\nforget_s = 2\n")
    await home.wait_for_state("sensor.speaker", "unknown")
    states = home.record_states("sensor.speaker")
    home.send_clips("john-1")
    await asyncio.sleep(75)  # the sensor would expire after 62 s without a message
    assert states == ["Bob", "unknown"]


async def test_name_field_and_button_enroll_speaker(home):
    await home.start_daemon(*PIPE_FLAGS)
    await home.call_service("set_value", "text.name_to_enroll", value="李雷")
    await home.wait_for_state("text.name_to_enroll", "李雷")
    await home.call_service("press", "button.enroll")
    await home.wait_for_state("sensor.enrollment", "speak for about 30 s")
    home.send_clips("cori-enroll", "cori-1", "cori-2")
    await home.wait_for_state("sensor.enrollment", "李雷 is enrolled")
    await home.wait_for_state("sensor.speakers", "3")


async def test_released_microphone_blueprint_acts_only_for_its_speakers_and_satellite(home):
    await home.start_daemon(*PIPE_FLAGS)
    sentence, sensor = "switch on the workshop", home.get_state("sensor.speaker").entity_id
    inputs = {"sensor": sensor, "sentences": [sentence], "satellite": "nearby", "people": ["Eve", "bob"], "lookback": 4}
    await home.add_automations(
        ("c1436c1/only-these-people-by-microphone", inputs | {"actions": home.build_actions("workshop")})
    )

    home.send_clips("john-1")
    await home.wait_for_state("sensor.speaker", "Bob")
    assert await home.send_text(sentence) == await home.send_text(sentence, "elsewhere") == REFUSAL
    assert await home.send_text(sentence, "nearby") == "Done, bob."
    assert home.pop_actions() == [("workshop", "bob", "nearby")]
    for clips, last_speaker in (
        (["ljspeech-1"], "Ann"),
        (["cori-1"], "unknown"),
        (["cori-1", "john-1"], "Bob"),
        ([], "Bob"),
    ):
        await asyncio.sleep(5)
        home.send_clips(*clips)
        await home.wait_for_state("sensor.speaker", last_speaker)
        assert await home.send_text(sentence, "nearby") == REFUSAL
    home.kill_daemon()
    assert await home.send_text(sentence, "nearby") == REFUSAL
    assert not home.pop_actions()
