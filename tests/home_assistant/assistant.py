"""An Assist pipeline that reaches Whisper through the proxy."""

import asyncio

from custom_components.fakes import update_pipeline
from custom_components.fakes.assist_satellite import get_reply, stream_audio
from homeassistant.components import assist_pipeline, stt
from homeassistant.components.zeroconf.discovery import info_from_service
from homeassistant.core import Context
from zeroconf import Zeroconf

PROXY_ENGINE = "stt.edged_faster_whisper"
SERVICE_TYPE = "_wyoming._tcp.local."
AUDIO_FORMAT = (stt.AudioFormats.WAV, stt.AudioCodecs.PCM, 16, 16_000, 1)


def discover_proxy():
    name = f"edged-kitchen-3171d89ad0.{SERVICE_TYPE}"
    with Zeroconf(["127.0.0.1"]) as zeroconf:
        return info_from_service(zeroconf.get_service_info(SERVICE_TYPE, name, 30_000))


class Assistant:
    """Runs the default Assist pipeline of `home`, through the proxy to Whisper at `whisper_port`."""

    def __init__(self, home, whisper_port):
        self._home, self._hass, self._whisper_port = home, home.hass, whisper_port

    async def start_proxy(self, settings=""):
        """Starts or restarts the daemon as a proxy, with the additional TOML `settings` under `[wyoming]`."""
        if self._home.daemon:
            self._home.kill_daemon()
            await self._home.wait_for_state("sensor.speakers", "unavailable")
        await self._home.start_daemon(
            "--no-microphone",
            settings=f'[wyoming]\nlisten = "tcp://127.0.0.1:{self._home.proxy_port}"\n'
            f'upstream = "tcp://127.0.0.1:{self._whisper_port}"\ntimeout_s = 60\n{settings}',
        )

    async def configure_proxy(self):
        """Adds the discovered proxy, and selects it as the pipeline's speech-to-text engine, as a user would."""
        flows, discovery_info = self._hass.config_entries.flow, await self._hass.async_add_executor_job(discover_proxy)
        form = await flows.async_init("wyoming", context={"source": "zeroconf"}, data=discovery_info)
        assert (await flows.async_configure(form["flow_id"], {}))["title"] == "edged (faster-whisper)"
        await self._hass.async_block_till_done()
        await update_pipeline(self._hass, stt_engine=PROXY_ENGINE, stt_language="en")

    async def run_pipeline(self, clip, satellite="a"):
        """Streams `clip` and then endless silence in real time, and returns the reply or the error code."""
        events = {}
        await assist_pipeline.async_pipeline_from_audio_stream(
            self._hass,
            context=Context(),
            event_callback=lambda event: events.update({event.type: event.data}),
            stt_metadata=stt.SpeechMetadata("en", *AUDIO_FORMAT),
            stt_stream=stream_audio(self._home.decode_clip(clip)),
            device_id=satellite,
            end_stage=assist_pipeline.PipelineStage.INTENT,
        )
        print(clip, events.get("stt-end"))
        return get_reply(events)

    async def run_concurrently(self, first_clip, second_clip):
        for clip in (first_clip, second_clip):  # fills the cache, so that both pipelines start together
            self._home.decode_clip(clip)
        return await asyncio.gather(self.run_pipeline(first_clip, "a"), self.run_pipeline(second_clip, "b"))
