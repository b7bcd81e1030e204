"""`wyoming.speaker_only` with a server that ends commands itself, whose clients may never send `audio-stop`."""

import numpy as np
import pytest
from wyoming.asr import Transcript
from wyoming.event import Event

from edged.audio import RATE_HZ
from edged_tools.fakes.wyoming import PROGRAM, build_command_events, join_audio
from tests.support.audio import encode_pcm, load_trimmed_clip, make_silence

TRANSCRIPT = Transcript("turn on the light").event()


@pytest.fixture
def requires_external_vad():
    return False


@pytest.fixture
def proxy(enrolled_store, start_proxy, upstream, requires_external_vad):
    upstream.info = {"asr": [PROGRAM | {"requires_external_vad": requires_external_vad}]}
    proxy = start_proxy(wyoming__speaker_only=True)
    with proxy.connect() as connection:
        connection.send(Event("describe"))
        assert connection.read_response().data["asr"][0]["requires_external_vad"]
    return proxy


def get_forwarded_duration_s(upstream):
    return len(join_audio(upstream.requests[-1])) / 2 / RATE_HZ


def test_proxy_ends_command_after_silence(proxy, upstream, mqtt_client):
    command = np.r_[make_silence(3), load_trimmed_clip("john-1")]
    samples = np.r_[command, make_silence(3)]
    for rate_hz, channel_count in ((16_000, 1), (48_000, 2)):
        pcm = encode_pcm(samples.repeat(rate_hz // RATE_HZ * channel_count))
        events = build_command_events(pcm, rate_hz, 2, channel_count, chunk_bytes=1023)
        assert proxy.exchange_events(*events[:-1]) == [TRANSCRIPT]
        assert mqtt_client.wait_for_next("command")["speaker"] == "Bob"
        forwarded = join_audio(upstream.requests[-1])
        assert pcm.startswith(forwarded) and len(forwarded) / len(pcm) > len(command) / len(samples)


def test_proxy_ends_command_that_has_no_speech_or_no_pause(proxy, upstream, mqtt_client):
    assert proxy.exchange_events(*build_command_events(encode_pcm(make_silence(17)))[:-1]) == [TRANSCRIPT]
    assert mqtt_client.wait_for_next("command")["reason"] == "no_speech"
    assert get_forwarded_duration_s(upstream) > 15  # Home Assistant's own limit
    speech = np.resize(load_trimmed_clip("john-enroll"), 17 * RATE_HZ)
    assert proxy.exchange_events(*build_command_events(encode_pcm(speech))[:-1]) == [TRANSCRIPT]
    assert mqtt_client.wait_for_next("command")["speaker"] == "Bob"


def test_pause_within_limit_of_home_assistant_does_not_end_command(proxy, upstream):
    samples = np.r_[load_trimmed_clip("john-1"), make_silence(1.5), load_trimmed_clip("john-2"), make_silence(1.5)]
    proxy.transcribe(samples)
    assert join_audio(upstream.requests[-1]) == encode_pcm(samples)


@pytest.mark.parametrize("requires_external_vad", [True])
def test_proxy_does_not_end_command_if_server_requires_external_vad(proxy, upstream):
    samples = np.r_[load_trimmed_clip("john-1"), make_silence(17), load_trimmed_clip("john-2")]
    proxy.transcribe(samples)
    assert join_audio(upstream.requests[-1]) == encode_pcm(samples)


def test_late_audio_stop_is_dropped_and_connection_serves_next_command(proxy, upstream, mqtt_client):
    upstream.keep_alive = True
    with proxy.connect() as connection:
        for clip, speaker in (("john-2", "Bob"), ("ljspeech-1", "Ann")):
            connection.send(*build_command_events(encode_pcm(np.r_[load_trimmed_clip(clip), make_silence(4)])))
            assert connection.read_response() == TRANSCRIPT
            assert mqtt_client.wait_for_next("command")["speaker"] == speaker
    assert [events[0].type for events in upstream.requests] == ["transcribe", "transcribe"]


def test_transcript_during_forwarding_of_buffered_audio_is_not_an_error(proxy, upstream):
    upstream.endpoint_event_count = 3
    samples = np.resize(load_trimmed_clip("john-enroll"), 15 * RATE_HZ)
    pcm = encode_pcm(samples.repeat(3 * 8))  # 11.5 MB exceed the socket buffers, so the proxy is still writing
    assert proxy.exchange_events(*build_command_events(pcm, 48_000, 2, 8, chunk_bytes=1 << 16)) == [TRANSCRIPT]
