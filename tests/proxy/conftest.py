import asyncio
from contextlib import closing

import pytest

from edged.commands.audio_format import AudioFormat
from edged.commands.request import SttRequest
from edged.config.settings import Settings
from edged.proxy.protocol import build_chunk_events
from edged_tools.fakes.wyoming import FakeSttServer, WyomingClient, build_command_events, find_free_port
from tests.support.audio import encode_pcm


class ProxyDaemon:
    """A `daemon` whose proxy listens on `port`."""

    def __init__(self, daemon, port):
        self.daemon, self.port = daemon, port

    def connect(self):
        return closing(WyomingClient.connect(self.port))

    def exchange_events(self, *events):
        """Sends `events` on a new connection, and returns all events received until it is closed."""
        with self.connect() as connection:
            connection.send(*events)
            return list(connection)

    def transcribe(self, samples):
        """Sends `samples` as one request, and returns the text of its transcript."""
        (transcript,) = self.exchange_events(*build_command_events(encode_pcm(samples)))
        return transcript.data["text"]


@pytest.fixture
def score_request(gallery):
    """A function that scores PCM `audio` in this process with `settings`, and returns (buffered events, decision)."""

    async def score_audio(audio, settings):
        settings = Settings.validate(settings)
        request = SttRequest(AudioFormat(16_000, 2, 1), lambda: gallery, settings, settings.wyoming.speaker_only)
        request.add_audio(request.format, audio)
        return build_chunk_events(request.format, await request.end_audio()), await request.get_decision()

    return lambda audio, **settings: asyncio.run(score_audio(audio, settings))


@pytest.fixture
def upstream():
    with closing(FakeSttServer()) as server:
        yield server


@pytest.fixture
def start_proxy(start_daemon, upstream, mqtt_client):
    """A function that starts a daemon with `settings`, as a proxy for `upstream`."""

    def start_proxy(**settings):
        port = find_free_port()
        addresses = {
            "wyoming__listen": f"tcp://127.0.0.1:{port}",
            "wyoming__upstream": f"tcp://127.0.0.1:{upstream.port}",
        }
        daemon = start_daemon(None, **{"microphone": False, "wyoming__zeroconf": False} | addresses | settings)
        mqtt_client.wait_for_message("available", "online")
        return ProxyDaemon(daemon, port)

    return start_proxy


@pytest.fixture
def proxy(enrolled_store, start_proxy):
    return start_proxy()
