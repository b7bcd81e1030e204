"""The speaker of each turn, through the integration's wrapper and through the proxy with Whisper."""

import asyncio
import json

import pytest
from homeassistant.helpers import entity_registry
from homeassistant.setup import async_setup_component
from integration import TRANSCRIPTS, parse_prompt

KITCHEN, GARDEN = ("assist_satellite.kitchen", "kitchen"), ("assist_satellite.garden", "garden")
REFUSAL = "Sorry, I could not tell who said that."
TYPED = {"speaker": None, "person": None, "status": "typed, or not heard by speaker recognition"}


@pytest.fixture(params=["wrapper", "proxy"])
def whisper_port_or_none(request):
    return request.getfixturevalue("whisper_port") if request.param == "proxy" else None


@pytest.fixture
async def edged(integration, whisper_port_or_none):
    """The integration, with the wrapper or the proxy in a pipeline whose agent is the fake LLM."""
    await (integration.set_up_proxy(whisper_port_or_none) if whisper_port_or_none else integration.set_up_wrapper())
    await integration.use_agent()
    return integration


async def test_agent_gets_the_speaker_of_each_turn(edged, whisper_port_or_none):
    assert await edged.get_prompt_speakers("ljspeech-music") == ["Ann"]
    assert await edged.get_prompt_speakers("john-music") == ["Bob"]
    assert await edged.type_message(edged.agent.messages[-1][1]) == TYPED
    assert await edged.get_prompt_speakers("ljspeech-garden") == ["Ann"]
    (reply,) = await edged.run_commands("cori-music")
    assert parse_prompt(reply) == {"speaker": None, "person": None, "status": "unknown voice"}
    conversation_ids, texts = zip(*edged.agent.messages, strict=True)
    assert len(set(conversation_ids)) == 1
    assert [text.strip() for text in texts] == [TRANSCRIPTS[key] for key in ["music"] * 3 + ["garden", "music"]]
    assert len(edged.events) == 4
    assert edged.pop_events() == edged.pop_commands() == {("Ann", *KITCHEN), ("Bob", *KITCHEN), (None, *KITCHEN)}

    for clips, speakers in (
        (("ljspeech-music", "john-garden"), ["Ann", "Bob"]),
        (("john-music", "cori-garden"), ["Bob", None]),
    ):
        assert await edged.get_prompt_speakers(*clips) == speakers
        expected = {(speakers[0], *KITCHEN), (speakers[1], *GARDEN)}
        assert edged.pop_events() == expected
        # The proxy cannot tell which of two connections that open together is which satellite's.
        assert edged.pop_commands() == ({(name, None, None) for name in speakers} if whisper_port_or_none else expected)

    # The same words at the same moment: behind the proxy they may be disputed, but are never the other's.
    speakers = await edged.get_prompt_speakers("john-garden", "cori-garden")
    assert speakers == ["Bob", None] or (whisper_port_or_none and speakers == [None, None])


async def test_blueprints_and_built_in_sentences_still_work(home, edged):
    inputs = {
        "sensor": home.get_state("sensor.command_speaker").entity_id,
        "sentences": ["play my music in the kitchen"],
        "reply": "Music for {{ speaker }}.",
    }
    await home.add_automations(("who-asked", inputs))
    await edged.use_agent(prefer_local_intents=True)
    waterings = []
    home.hass.services.async_register("switch", "turn_on", waterings.append)
    registry = entity_registry.async_get(home.hass)
    water = registry.async_get_or_create("switch", "fakes", "water", original_name="Water", suggested_object_id="water")
    registry.async_update_entity(water.entity_id, area_id="garden")
    home.hass.states.async_set(water.entity_id, "off", {"friendly_name": "Water"})

    assert (await edged.run_commands("ljspeech-music", "cori-garden"))[0] == "Music for Ann."
    assert [call.data["entity_id"] for call in waterings] == [[water.entity_id]]
    assert await edged.run_commands("john-music") == ["Music for Bob."]
    assert await home.send_text(TRANSCRIPTS["music"]) == REFUSAL
    assert await edged.run_commands("cori-music") == [REFUSAL]
    assert not edged.agent.messages

    home.hass.states.async_remove(water.entity_id)  # a built-in sentence without a target goes on to the agent
    assert await edged.get_prompt_speakers("john-garden") == ["Bob"]


async def test_action_and_event_give_the_linked_person(home, edged):
    user = await home.hass.auth.async_create_user("Robert")
    people = {"person": [{"id": "robert", "name": "Robert", "user_id": user.id}]}
    assert await async_setup_component(home.hass, "person", people)
    await edged.link_person("Bob", "person.robert")
    actions = [
        {"action": "edged.get_speaker", "data": {"sentence": "{{ trigger.sentence }}"}, "response_variable": "who"},
        {"action": "test.do"},
        {"set_conversation_response": "{{ who | to_json }} ."},
    ]
    automation = {"triggers": {"trigger": "conversation", "command": "play my music in the kitchen"}}
    assert await async_setup_component(home.hass, "automation", {"automation": automation | {"actions": actions}})

    expected = {"speaker": "Bob", "person": "person.robert", "satellite": KITCHEN[0], "area": "kitchen"}
    expected["reason"] = "match"
    (reply,) = await edged.run_commands("john-music")
    assert json.loads(reply.removesuffix(".")) == expected
    assert json.loads((await home.send_text(TRANSCRIPTS["music"])).removesuffix("."))["reason"] == "no_such_command"
    (event,) = edged.events
    assert event.data == expected
    assert [event.context.user_id, *(call.context.user_id for call in home.action_calls)] == [None] * 3

    # Outside the turn, as for the answer to a question, the daemon gives each command once. Links survive renames.
    home.run_edged("speakers", "rename", "Bob", "Rob")
    entity_registry.async_get(home.hass).async_update_entity("person.robert", new_entity_id="person.rob")
    await asyncio.sleep(3)  # the daemon reloads its speakers
    expected |= {"speaker": "Rob", "person": "person.rob"}
    (reply,) = await edged.run_commands("john-garden")
    assert parse_prompt(reply) == {"speaker": "Rob", "person": "person.rob", "status": "recognized voice"}
    assert (await edged.get_speaker(TRANSCRIPTS["garden"], satellite=GARDEN[0]))["speaker"] is None
    assert await edged.get_speaker(TRANSCRIPTS["garden"], satellite=KITCHEN[0]) == expected
    assert (await edged.get_speaker(TRANSCRIPTS["garden"]))["reason"] == "no_such_command"


async def test_muted_daemon_names_nobody(home, edged):
    await home.call_service("turn_on", "switch.mute")
    await home.wait_for_state("switch.mute", "on")
    assert await edged.get_prompt_speakers("john-music") == [None]
    await asyncio.sleep(0.5)
    assert not edged.events and not edged.commands
