"""32 clients against a daemon that hears a microphone. It takes minutes: tools/test.sh -s -n 0 tests/web/soak.py"""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from edged.audio import RATE_HZ
from tests.support.audio import join_clips, load_clip, write_wav
from tests.support.processes import wait_until

CLIENT_COUNT = 32
SPEAKERS = {"john-1": "Bob", "ljspeech-1": "Ann", "john-2": "Bob", "ljspeech-2": "Ann"}
REPEAT_COUNT = 3


@pytest.mark.parametrize("load", ["none", "files", "sockets", "source's sockets"])
def test_microphone_loses_nothing_under_load(load, microphone, start_api, mqtt_client, tmp_path):
    samples, finished = load_clip("john-enroll")[: 3 * RATE_HZ], threading.Event()
    wav = write_wav(tmp_path / "clip.wav", samples).read_bytes()

    def send_request():
        if load == "files":
            return api.send_request("POST /v1/identify", wav).body
        try:
            return api.send_command(samples, token="plain" if load == "sockets" else "source")
        except aiohttp.WSServerHandshakeError as error:
            return {"code": "busy" if error.status == 503 else error.status}

    def run_client():
        outcomes = Counter()
        while not finished.is_set():
            outcomes[outcome := (response := send_request()).get("code") or response["speaker"]] += 1
            time.sleep(1 if outcome == "busy" else 0)  # as Retry-After asks
        return outcomes

    microphone.plug_in()
    api = start_api(microphone=True)
    mqtt_client.wait_for_message("health", microphone="ok")
    with ThreadPoolExecutor(CLIENT_COUNT) as executor:
        clients = [executor.submit(run_client) for _ in range(0 if load == "none" else CLIENT_COUNT)]
        try:
            microphone.send_audio(join_clips(*list(SPEAKERS) * REPEAT_COUNT))
            wait_until(lambda: len(mqtt_client.get_messages("identify")) >= len(SPEAKERS) * REPEAT_COUNT)
        finally:
            finished.set()
    outcomes = sum((client.result() for client in clients), Counter())
    families = text_string_to_metric_families(api.send_request("GET /metrics").body.decode())
    samples_by_name = (sample for family in families for sample in family.samples)
    metrics = {item.name: item.value for item in samples_by_name if item.labels.get("origin", "stream") == "stream"}
    latency_s = metrics["edged_decision_latency_seconds_sum"] / metrics["edged_decision_latency_seconds_count"]
    print(f"\n{load}: {dict(outcomes)}; the microphone's mean decision latency is {1000 * latency_s:.0f} ms")
    assert outcomes.keys() <= {"Bob", "busy"} and (load == "none" or outcomes["Bob"] >= CLIENT_COUNT)
    assert metrics["edged_lost_audio_seconds_total"] == 0
    assert [item["speaker"] for item in mqtt_client.get_messages("identify")] == [*SPEAKERS.values()] * REPEAT_COUNT
