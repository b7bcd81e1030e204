"""Measures how much later a transcript comes through the wrapper. Run it with `-k latency -rP` to see the figures."""

import asyncio
import os
import statistics
import time

from custom_components.fakes import get_entity
from custom_components.fakes.assist_satellite import CHUNK_BYTES
from custom_components.fakes.stt import METADATA
from integration import TRANSCRIPTS, WRAPPER_ENGINE

TRIAL_COUNT = int(os.environ.get("LATENCY_TRIAL_COUNT", "5"))
MODEL_VARIABLES = {name: os.environ[name] for name in ("EDGED_MODEL", "EDGED_MODEL_FILE") if name in os.environ}
# (seconds of silence that end the command, seconds that the engine takes): Assist's default, and its "aggressive".
CASES = ((0.7, 0.0), (0.25, 0.0), (0.25, 0.3))


def trim_silence(pcm):
    """Returns the 16-bit `pcm` from its first to its last sample above -36 dBFS."""
    indexes = [index for index, sample in enumerate(memoryview(pcm).cast("h")) if abs(sample) > 512]
    return pcm[2 * indexes[0] : 2 * indexes[-1]]


async def measure_latency(engine, pcm):
    """Streams `pcm` to `engine` in real time, and returns the seconds from its end to the transcript."""
    end_time = None

    async def stream_audio():
        nonlocal end_time
        for start in range(0, len(pcm), CHUNK_BYTES):
            await asyncio.sleep(CHUNK_BYTES / 32_000)
            yield pcm[start : start + CHUNK_BYTES]
        end_time = time.perf_counter()

    assert (await engine.internal_async_process_audio_stream(METADATA, stream_audio())).text
    return time.perf_counter() - end_time


async def test_wrapper_names_every_timed_command(hass, integration, monkeypatch):
    """The latency is printed and not asserted, because it depends on the machine's load."""
    for name, value in MODEL_VARIABLES.items():
        monkeypatch.setenv(name, value)
    await integration.set_up_wrapper()
    speech = trim_silence(integration.load_clip("john-music"))
    integration.engine.transcripts = {speech: TRANSCRIPTS["music"]}
    engines = (get_entity(hass, WRAPPER_ENGINE), integration.engine)
    for silence_s, integration.engine.delay_s in CASES:
        pcm, added_ms = bytes(8_000) + speech + bytes(2 * round(16_000 * silence_s)), []
        for _ in range(TRIAL_COUNT):
            wrapped_s, direct_s = await asyncio.gather(*(measure_latency(engine, pcm) for engine in engines))
            added_ms.append(1000 * (wrapped_s - direct_s))
        median_ms, p95_ms = statistics.median(added_ms), statistics.quantiles(added_ms, n=20, method="inclusive")[-1]
        print(f"silence {silence_s} s, engine {integration.engine.delay_s} s: {median_ms:.1f} ms, p95 {p95_ms:.1f} ms")
    info = await integration.entry.runtime_data.client.fetch_info()
    print(f"model {info['model']}, load average {os.getloadavg()[1]:.1f}")
    assert [event.data["speaker"] for event in integration.events] == ["Bob"] * len(CASES) * TRIAL_COUNT
