"""How often challenges pass, from a satellite through the proxy to Whisper. Run it with -s to see each trial."""

import asyncio
import json
from collections import Counter, defaultdict

from assistant import Assistant
from homeassistant.components import mqtt
from homeassistant.core import callback
from synthetic_speech import synthesize_speech

TRIAL_COUNT = 20
TIMEOUT_S = 120


class ChallengeClient:
    """Requests challenges for Bob through the broker of `hass`, and answers them on `satellite`."""

    def __init__(self, hass, satellite):
        self._hass, self._satellite = hass, satellite
        self._responses, self._transcript = asyncio.Queue(), None

    async def subscribe(self):
        @callback
        def store_response(message):
            self._responses.put_nowait(json.loads(message.payload))

        @callback
        def store_transcript(message):
            self._transcript = json.loads(message.payload)["text"]

        for topic in ("verify", "verify/challenge", "command"):
            handler = store_transcript if topic == "command" else store_response
            await mqtt.async_subscribe(self._hass, f"edged/kitchen/{topic}", handler)
        await asyncio.sleep(2)  # Home Assistant batches its subscriptions before it sends them

    async def request_prompt(self):
        """Returns a new prompt, after any lockout has ended."""
        request = json.dumps({"id": "trial", "speaker": "Bob", "challenge": True})
        while True:
            await mqtt.async_publish(self._hass, "edged/kitchen/verify/request", request)
            if prompt := (response := await self._read_response()).get("prompt"):
                return prompt
            await asyncio.sleep(response["retry_after_s"])

    async def send_answer(self, pcm):
        """Returns the reason of the verification, and the transcript of `pcm`."""
        await self._satellite.run_pipeline(pcm)
        return (await self._read_response())["reason"], self._transcript

    async def _read_response(self):
        return await asyncio.wait_for(self._responses.get(), TIMEOUT_S)


async def test_member_passes_and_recordings_and_stranger_do_not(home, satellites, whisper_port):
    assistant, client = Assistant(home, whisper_port), ChallengeClient(home.hass, satellites[0])
    await assistant.start_proxy()
    await assistant.configure_proxy()
    await client.subscribe()
    for voice in ("john", "cori"):  # downloads and loads it, which could outlast a challenge
        await synthesize_speech(voice, "1")

    reasons = defaultdict(Counter)

    async def run_trial(series, voice=None, pcm=None):
        prompt = await client.request_prompt()
        pcm = pcm or await synthesize_speech(voice, prompt)
        reason, transcript = await client.send_answer(pcm)
        reasons[series][reason] += 1
        print(f"{series}: {prompt} -> {transcript!r}: {reason}")
        return pcm

    # The member answers before each attack, which clears the lockout.
    for _ in range(TRIAL_COUNT):
        await run_trial("recording", pcm=await run_trial("member", "john"))
    # A stranger's answer times out if Whisper mishears its digits. That tests no voice, so it is repeated.
    while (stranger := reasons["stranger"]).total() - stranger["timeout"] < TRIAL_COUNT:
        assert stranger["timeout"] < TRIAL_COUNT
        await run_trial("member, before the stranger", "john")
        await run_trial("stranger", "cori")
    print(reasons)
    assert reasons["member"]["match"] >= 18
    assert reasons["recording"]["match"] == 0 and reasons["recording"]["wrong_digits"] >= 15
    assert stranger["match"] <= 1
