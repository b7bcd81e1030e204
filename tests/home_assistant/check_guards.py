"""The blueprints that guard an action: the spoken challenge, the confirmation on the phone, and earlier copies."""

import asyncio
import re

import pytest
from assistant import Assistant
from homeassistant.components.assist_satellite import AssistSatelliteEntityFeature
from phones import register_phones

GARDEN = "turn on the water in the garden"
REFUSAL, FAILURE = "Sorry, I cannot do that for this voice.", "Sorry, I could not confirm that it is you."
PHONE_REPLY, LOCKOUT_REPLY = "Please confirm on your phone.", "Too many attempts have failed. Please try again later."
QUESTION = "Please say: "
TIMEOUT_S = 120


@pytest.fixture
async def inputs(home, integration):
    """Sets up the wrapper around the fake speech-to-text, and returns the inputs that let Bob water the garden."""
    await integration.set_up_wrapper()
    sensor = home.get_state("sensor.command_speaker").entity_id
    return {"sensor": sensor, "sentences": [GARDEN], "people": ["Bob"], "actions": home.build_actions("water")}


@pytest.fixture
async def phones(home):
    async with register_phones(home.hass, "Ann’s Pixel", "Bob's iPhone 17") as phones:  # noqa: RUF001
        yield phones


async def pop_messages(satellite):
    """Waits until no automation runs, and returns what `satellite` has said since the last call, without digits."""
    async with asyncio.timeout(TIMEOUT_S):
        await asyncio.sleep(0.2)
        while any(state.attributes["current"] for state in satellite.hass.states.async_all("automation")):
            await asyncio.sleep(0.05)
    messages = [re.sub(r"(\d, ){3}\d$", "", message) for message in satellite.messages]
    satellite.messages.clear()
    return messages


def answer_as(integration, clip, is_replay=False):
    """Returns a satellite's `answer_question`: `clip`, transcribed as the digits, or if `is_replay` as last time."""

    async def answer_question(question):
        pcm = integration.load_clip(clip)
        if not is_replay:
            integration.engine.transcripts[pcm] = question.removeprefix(QUESTION)
        return pcm

    return answer_question


async def test_challenge_is_asked_by_default_on_the_satellite_that_heard_the_command(
    home, satellites, integration, inputs
):
    (kitchen, garden), command = satellites, integration.load_clip("john-garden")
    other_inputs = inputs | {"sentences": ["open the gate"], "actions": home.build_actions("gate")}
    await home.add_automations(("only-these-people", inputs), ("only-these-people", other_inputs))

    assert await garden.run_pipeline(integration.load_clip("cori-garden")) == REFUSAL
    garden.answer_question = answer_as(integration, "john-1")
    assert not await garden.run_pipeline(command)
    assert await pop_messages(garden) == [QUESTION, "Done, Bob."]
    assert home.pop_actions() == [("water", "Bob", garden.registry_entry.device_id)]
    assert not kitchen.messages

    replay_answer = answer_as(integration, "john-1", is_replay=True)
    for answer_question, reason in ((replay_answer, "wrong_digits"), (answer_as(integration, "cori-1"), "mismatch")):
        kitchen.answer_question = answer_question
        await kitchen.run_pipeline(command)
        assert await pop_messages(kitchen) == [QUESTION, FAILURE]
        assert home.get_state("sensor.last_verification").state == reason
    kitchen.answer_question = replay_answer
    for expected in ([QUESTION, FAILURE], [LOCKOUT_REPLY]):
        await kitchen.run_pipeline(command)
        assert await pop_messages(kitchen) == expected
    assert not home.pop_actions()


async def test_challenge_fails_closed(home, satellites, integration, inputs):
    (kitchen, garden), command = satellites, integration.load_clip("john-garden")
    await home.add_automations(("only-these-people", inputs))

    kitchen._attr_supported_features = AssistSatelliteEntityFeature.ANNOUNCE
    assert await kitchen.run_pipeline(command) == FAILURE
    assert await Assistant(home, None).run_pipeline("john-garden") == FAILURE  # no satellite

    async def answer_after_daemon_dies(question):
        home.kill_daemon()
        return await answer_as(integration, "john-1")(question)

    garden.answer_question = answer_after_daemon_dies
    await garden.run_pipeline(command)
    assert await pop_messages(garden) == [QUESTION, FAILURE]
    assert not home.pop_actions()


@pytest.mark.parametrize("challenge", [True, False])
async def test_only_the_speakers_phone_is_asked_and_only_its_confirmation_acts(
    home, satellites, integration, inputs, phones, challenge
):
    kitchen, (ann_phone, bob_phone) = satellites[0], phones
    entries = [{"name": "Eve", "phone": ann_phone.device_id}, {"name": " bob", "phone": bob_phone.device_id}]
    options = {"people": ["Ann", "Bob"], "challenge": challenge, "phones": entries}
    await home.add_automations(("only-these-people", inputs | options))
    kitchen.answer_question, opening = answer_as(integration, "john-1"), [QUESTION, PHONE_REPLY] if challenge else []

    assert await kitchen.run_pipeline(integration.load_clip("ljspeech-garden")) == FAILURE  # Ann has no phone
    notifications = []
    for title, reply in (("Confirm", "Done, Bob."), ("Deny", FAILURE)):
        assert (await kitchen.run_pipeline(integration.load_clip("john-garden")) or "") == (
            "" if challenge else PHONE_REPLY
        )
        notifications.append(await bob_phone.read_notification())
        assert GARDEN in notifications[-1]["message"].lower()
        for earlier in notifications[:-1]:
            await bob_phone.tap_button(earlier, "Confirm")
        assert not home.pop_actions()
        await bob_phone.tap_button(notifications[-1], title)
        assert await pop_messages(kitchen) == [*opening, reply]
        assert home.pop_actions() == [("water", "Bob", kitchen.registry_entry.device_id)] * (title == "Confirm")
    assert ann_phone.notifications.empty()


async def test_microphone_blueprint_needs_the_phone(home, satellites, integration, phones):
    kitchen, bob_phone = satellites[0], phones[1]
    await home.start_daemon("--input", "-")
    device_id, command = kitchen.registry_entry.device_id, integration.load_clip("john-garden")
    inputs = {"sensor": home.get_state("sensor.speaker").entity_id, "sentences": [GARDEN], "satellite": device_id}
    inputs |= {"people": ["bob"], "phones": [{"name": "Bob", "phone": bob_phone.device_id}]}
    await home.add_automations(("only-these-people-by-microphone", inputs | {"actions": home.build_actions("water")}))

    assert await kitchen.run_pipeline(command) == REFUSAL  # the node has heard nothing
    for title, reply in (("Confirm", "Done, bob."), ("Deny", FAILURE), (None, FAILURE)):  # None: it times out
        home.send_clips("john-garden")
        assert await kitchen.run_pipeline(command) == PHONE_REPLY
        notification = await bob_phone.read_notification()
        assert not home.pop_actions()
        if title:
            await bob_phone.tap_button(notification, title)
        assert await pop_messages(kitchen) == [reply]
        assert home.pop_actions() == [("water", "bob", device_id)] * (title == "Confirm")
    home.send_clips("john-garden")
    assert await satellites[1].run_pipeline(command) == REFUSAL
    assert bob_phone.notifications.empty()


async def test_same_words_at_once_on_two_satellites_are_not_disputed(home, satellites, integration, inputs):
    await home.add_automations(("only-these-people", inputs | {"challenge": False}))
    assert await integration.run_commands("cori-garden", "john-garden") == [REFUSAL, "Done, Bob."]
    assert home.pop_actions() == [("water", "Bob", satellites[1].registry_entry.device_id)]


async def test_released_blueprint_still_acts_without_a_challenge(home, satellites, integration, inputs):
    await home.add_automations(("c1436c1/only-these-people", inputs))
    assert await integration.run_commands("cori-garden") == [REFUSAL]
    assert await integration.run_commands("john-garden") == ["Done, Bob."]
    assert home.pop_actions() == [("water", "Bob", satellites[0].registry_entry.device_id)]
