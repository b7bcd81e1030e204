"""Sets up the integration in custom_components/edged as a user would, and observes what it does."""

import asyncio
import json

from assistant import PROXY_ENGINE, Assistant
from custom_components.fakes import get_entity, update_pipeline
from homeassistant.components import conversation, mqtt
from homeassistant.core import Context, callback

WRAPPER_ENGINE = "stt.fake_with_edged"
TRANSCRIPTS = {
    "music": "Play my music in the kitchen.",
    "garden": "Turn on the water in the garden.",
    "1": "Hello there.",
    "2": "What is on my calendar for tomorrow morning?",
}


def parse_prompt(prompt):
    """Returns the integration's JSON object in the system prompt `prompt`, which must have exactly one."""
    (line,) = [line for line in prompt.splitlines() if line.startswith('{"speaker"')]
    return json.loads(line)


class IntegrationHarness:
    """A daemon for `home` with an HTTP API on `port`, its config entry, and the two `satellites`.

    `events` collects the `edged_command` events, and `commands` the daemon's MQTT `command` messages.
    """

    def __init__(self, home, satellites, port):
        self._home, self._hass, self._satellites = home, home.hass, satellites
        self.address = f"127.0.0.1:{port}"
        self._web_settings = f'[web]\nlisten = "{self.address}"\n[review]\nkeep_audio = true\n'
        self.engine, self.agent = get_entity(home.hass, "stt.fake"), get_entity(home.hass, "conversation.fake")
        self.entry, self.token, self.events, self.commands = None, None, [], []
        home.hass.bus.async_listen("edged_command", self._record_event)

    @callback
    def _record_event(self, event):
        self.events.append(event)

    async def start_daemon(self, **options):
        """Starts the daemon with the HTTP API as its only source."""
        await self._home.start_daemon("--no-microphone", settings=self._web_settings, **options)

    async def set_up_wrapper(self, **options):
        """Starts the daemon, and makes the pipeline use the wrapper around the fake speech-to-text."""
        await self.start_daemon(**options)
        await self.add_entry(["stt.fake"])
        await update_pipeline(self._hass, stt_engine=WRAPPER_ENGINE)

    async def set_up_proxy(self, whisper_port):
        """Starts the daemon, and makes the pipeline use its proxy in front of Whisper at `whisper_port`."""
        await Assistant(self._home, whisper_port).start_proxy(f"zeroconf = false\n{self._web_settings}")
        address = {"host": "127.0.0.1", "port": self._home.proxy_port}
        await self._hass.config_entries.flow.async_init("wyoming", context={"source": "user"}, data=address)
        await self.add_entry([])
        await update_pipeline(self._hass, stt_engine=PROXY_ENGINE)

    def create_token(self, *arguments):
        return self._home.run_edged("tokens", "create", *arguments).strip()

    async def add_entry(self, engines):
        self.token, flows = self.create_token("--source", "assist", "home-assistant"), self._hass.config_entries.flow
        connection = {"url": self.address, "token": self.token}
        form = await flows.async_init("edged", context={"source": "user"}, data=connection)
        self.entry = (await flows.async_configure(form["flow_id"], {"engines": engines}))["result"]
        record_command = callback(lambda message: self.commands.append(json.loads(message.payload)))
        await mqtt.async_subscribe(self._hass, "edged/kitchen/command", record_command)
        await asyncio.sleep(2)  # Home Assistant batches its subscriptions before it sends them

    async def use_agent(self, **changes):
        """Makes the fake LLM the pipeline's agent, and applies any other `changes` to the pipeline."""
        await update_pipeline(self._hass, conversation_engine=self.agent.entity_id, **changes)

    async def link_person(self, speaker, person):
        flows = self._hass.config_entries.subentries
        form = await flows.async_init((self.entry.entry_id, "person"), context={"source": "user"})
        options = form["data_schema"].schema["speaker"].config["options"]
        (speaker_id,) = [option["value"] for option in options if option["label"] == speaker]
        await flows.async_configure(form["flow_id"], {"speaker": speaker_id, "person": person})

    def load_clip(self, clip):
        """Returns the PCM of `clip`, and teaches the fake speech-to-text its transcript."""
        pcm = self._home.decode_clip(clip)
        self.engine.transcripts.setdefault(pcm, TRANSCRIPTS[clip.split("-")[1]])
        return pcm

    async def run_commands(self, *clips):
        """Speaks the first of `clips` in the kitchen and any second in the garden, at once. Returns the replies."""
        runs = [self._satellites[index].run_pipeline(self.load_clip(clip)) for index, clip in enumerate(clips)]
        return await asyncio.gather(*runs)

    async def get_prompt_speakers(self, *clips):
        """Returns the speaker in the agent's prompt for each of `clips`, which are spoken as by `run_commands`."""
        return [parse_prompt(reply)["speaker"] for reply in await self.run_commands(*clips)]

    async def type_message(self, text):
        """Types `text` into the agent's last conversation, as from the kitchen's device. Returns the prompt's data."""
        result = await conversation.async_converse(
            self._hass,
            text,
            conversation_id=self.agent.messages[-1][0],
            context=Context(),
            agent_id=self.agent.entity_id,
            device_id=self._satellites[0].registry_entry.device_id,
        )
        return parse_prompt(result.response.speech["plain"]["speech"])

    async def get_speaker(self, sentence, **data):
        data["sentence"] = sentence
        return await self._hass.services.async_call("edged", "get_speaker", data, blocking=True, return_response=True)

    def pop_events(self):
        """Returns the set of (speaker, satellite, area) in the events since the last call."""
        events = {(event.data["speaker"], event.data["satellite"], event.data["area"]) for event in self.events}
        self.events.clear()
        return events

    def pop_commands(self):
        """Returns the set of (speaker, satellite, area) in the `command` messages since the last call."""
        commands = {(command["speaker"], command["satellite"], command["area"]) for command in self.commands}
        self.commands.clear()
        return commands
