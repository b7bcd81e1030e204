"""Measures the latency of a user's actions on the web page of a running daemon."""

import http.client
import json
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from edged.audio import RATE_HZ, FloatArray
from edged.errors import EdgedError
from edged.store.records import MAX_SPEECH_S, Recording, Speaker
from edged.store.store import Store
from edged.web.secret import get_or_create_secret
from edged_tools.bench import inputs
from edged_tools.fakes.wyoming import WyomingClient, build_command_events, find_free_port

SPEAKER_NAME = inputs.format_speaker_name(0)
CLIP_S = 3
TEACHING_ROUND_COUNT = 5
POLL_INTERVAL_S = 0.05
IMPOSTOR_CLIP_COUNT = 100


def fill_to_speech_limit(store: Store) -> None:
    """Adds time-shifted copies of the first recording of `SPEAKER_NAME` until that speaker has `MAX_SPEECH_S`."""
    speaker = store.load_speaker(SPEAKER_NAME)
    samples, missing_count = speaker.recordings[0].samples, round((MAX_SPEECH_S - speaker.speech_s) * RATE_HZ)
    copies = [
        np.roll(samples, 800 * (1 + start // len(samples)))[: missing_count - start]
        for start in range(0, missing_count, len(samples))
    ]
    store.add_recordings(Speaker(SPEAKER_NAME, False, list(map(Recording.from_samples, copies))))


def _time_call(function: Callable[[], object]) -> float:
    start_time = time.monotonic()
    function()
    return time.monotonic() - start_time


class WebClient:
    """A client of a daemon that was started with `daemon_settings`. Each `time_*` method returns seconds.

    `speaker_audio` holds the audio of the speakers in `store`, in order, followed by that of impostors.
    """

    def __init__(self, store: Store, speaker_audio: list[FloatArray], upstream_port: int) -> None:
        self._secret, self._speaker_audio = get_or_create_secret(store), speaker_audio
        self._rng = np.random.default_rng()
        self._web_port, self._proxy_port = find_free_port(), find_free_port()
        addresses = {"listen": f"tcp://127.0.0.1:{self._proxy_port}", "upstream": f"tcp://127.0.0.1:{upstream_port}"}
        self.daemon_settings: dict[str, Any] = {
            "wyoming": addresses | {"zeroconf": False},
            "web": {"listen": f"127.0.0.1:{self._web_port}"},
            "review": {"keep_audio": True},
        }

    def time_teaching(self) -> float:
        """Returns the median time from a `teach` request until the retrained voiceprint is in use."""

        def teach_utterance(utterance_id: str) -> None:
            self._send_request("teach", name=SPEAKER_NAME, utterances=[utterance_id], ignore=False, force=False)
            self._wait_for_training()

        latencies_s = []
        for _ in range(TEACHING_ROUND_COUNT):
            self._wait_for_training()
            self._send_clip(self._speaker_audio[0])
            utterance_id = self._send_request("recent")["decisions"][-1]["utterance"]
            latencies_s.append(_time_call(lambda: teach_utterance(utterance_id)))  # noqa: B023
        return statistics.median(latencies_s)

    def time_page_load(self) -> float:
        """Returns the total time of the requests that the page sends when it opens."""
        send = self._send_request
        return _time_call(lambda: [send("now", levels=True), send("about"), self._fetch_json("GET", "/v1/speakers")])

    def time_polling(self) -> float:
        """Returns the median time of a status request."""
        return statistics.median(_time_call(lambda: self._send_request("now", levels=True)) for _ in range(50))

    def time_clustering(self) -> float:
        """Returns the time of a history request that clusters `IMPOSTOR_CLIP_COUNT` clips of five impostors."""
        for index in range(IMPOSTOR_CLIP_COUNT):
            self._send_clip(self._speaker_audio[-1 - index % 5])
        return _time_call(lambda: self._send_request("recent"))

    def _send_clip(self, samples: FloatArray) -> None:
        start = self._rng.integers(len(samples) - CLIP_S * RATE_HZ)
        audio = b"".join(inputs.generate_pcm(samples[start : start + CLIP_S * RATE_HZ], CLIP_S))
        with closing(WyomingClient.connect(self._proxy_port)) as client:
            client.send(*build_command_events(audio))
            list(client)
        time.sleep(POLL_INTERVAL_S)  # lets the decision reach the history

    def _wait_for_training(self) -> None:
        while self._send_request("now", levels=False)["learning"]:
            time.sleep(POLL_INTERVAL_S)

    def _send_request(self, endpoint: str, **body: object) -> dict[str, Any]:
        return self._fetch_json("POST", f"/api/{endpoint}", json.dumps(body))

    def _fetch_json(self, method: str, path: str, body: str | None = None) -> dict[str, Any]:
        with closing(http.client.HTTPConnection("127.0.0.1", self._web_port)) as connection:
            connection.request(method, path, body, {"X-Edged-Key": self._secret})
            response: dict[str, Any] = json.load(connection.getresponse())
        if "error" in response:
            raise EdgedError(f"{method} {path} failed: {response['error']}")
        return response
