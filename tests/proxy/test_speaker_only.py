"""The proxy with `wyoming.speaker_only`, and `edged-tools evaluate-proxy`."""

import itertools

import numpy as np

from edged.audio import RATE_HZ
from edged.commands import request
from edged_tools.fakes.wyoming import build_command_events, join_audio
from tests.support.audio import CORPUS, encode_pcm, load_clip, load_trimmed_clip, make_silence, needs_corpus, write_wav
from tests.support.processes import parse_json_lines, run_tools


def load_interferer(voice, attenuation_db=10):
    return load_trimmed_clip(f"{voice}-enroll")[: 6 * RATE_HZ] * np.float32(10 ** (-attenuation_db / 20))


def test_only_first_speaker_is_forwarded_and_identified(enrolled_store, start_proxy, upstream, mqtt_client):
    command = load_trimmed_clip("john-1")
    samples = np.r_[command, make_silence(0.2), load_interferer("cori")]
    proxy = start_proxy()
    proxy.transcribe(samples)
    assert mqtt_client.wait_for_next("command")["reason"] == "mixed"
    proxy.daemon.stop()

    proxy = start_proxy(wyoming__speaker_only=True)
    for rate_hz, upsampling in ((16_000, 1), (48_000, 3)):
        proxy.exchange_events(*build_command_events(encode_pcm(samples.repeat(upsampling)), rate_hz))
        assert mqtt_client.wait_for_next("command")["speaker"] == "Bob"
        forwarded = join_audio(upstream.requests[-1])
        assert forwarded.startswith(encode_pcm(command.repeat(upsampling)))
        assert len(forwarded) / 2 / rate_hz < len(command) / RATE_HZ + 0.35
    proxy.transcribe(np.r_[load_trimmed_clip("cori-1"), make_silence(0.2), load_interferer("john", 0)])
    assert mqtt_client.wait_for_next("command")["reason"] == "unknown"

    mqtt_client.publish("mute/set", "ON")
    mqtt_client.wait_for_message("mute/state", "ON")
    proxy.transcribe(samples)
    assert join_audio(upstream.requests[-1]) == encode_pcm(samples)


def test_diarization_error_forwards_and_scores_all_audio(score_request, monkeypatch):
    monkeypatch.setattr(request, "find_first_speaker_spans", lambda *_: 1 / 0)
    pcm = encode_pcm(np.r_[load_trimmed_clip("john-1"), load_interferer("cori")])
    buffered_events, decision = score_request(pcm, wyoming={"speaker_only": True})
    assert (join_audio(buffered_events), decision.reason) == (pcm, "mixed")


def test_evaluate_proxy_counts_accepts_and_sends_audio_upstream(tmp_path, upstream):
    suffixes = {"enroll": "enroll", "test": "1"}
    for voice, (directory, suffix) in itertools.product(("john", "ljspeech", "cori"), suffixes.items()):
        write_wav(tmp_path / directory / voice / "0.wav", load_clip(f"{voice}-{suffix}"))
    arguments = ("evaluate-proxy", tmp_path / "enroll", tmp_path / "test", "--json")
    assert "no impostors" in run_tools(*arguments, expected_status=2).stderr
    upstream_url = f"tcp://127.0.0.1:{upstream.port}"
    (counts,) = parse_json_lines(run_tools(*arguments, "--household", 2, "--upstream", upstream_url))
    assert counts["named: the whole clip"] == counts["speaker_only, with that talker: named"] == {"count": 2, "of": 2}
    assert counts["named: then 6 s of a talker 10 dB lower"]["count"] == 0
    assert len(upstream.requests) == 8


@needs_corpus
def test_real_speech_has_few_false_accepts_and_few_rejections_from_interferers():
    directories = (CORPUS / "dev" / "adults" / name for name in ("enroll", "other-session"))
    (results,) = parse_json_lines(run_tools("evaluate-proxy", *directories, "--commands", 100, "--json"))
    counts = {metric: result["count"] for metric, result in results.items()}
    assert counts["named: the clip, then a stranger's second"] <= 10
    assert counts["named: a stranger's second, then the clip"] <= 7
    assert counts["speaker_only, with that talker: named"] >= 0.8 * counts["named: its first 2 s, the command"] > 30
    assert counts["speaker_only, the clip alone: its audio is whole"] >= 97
