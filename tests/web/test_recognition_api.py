"""The routes that take audio files, and their limits."""

import http.client
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict

import numpy as np
import psutil

from edged.household import Household
from edged.web.recognition_api import CLIP_LIMITS, MAX_CLIP_REQUESTS
from tests.support.audio import get_clip_path, join_clips, make_silence, write_wav
from tests.support.http_api import encode_form
from tests.support.processes import TIMEOUT_S, parse_json_lines, run_edged, wait_until


def read_clip(name):
    return get_clip_path(name).read_bytes()


def start_upload(api, byte_count):
    """Returns a connection that has sent the headers of `POST /v1/identify`, and none of its body."""
    connection = http.client.HTTPConnection(api.address, timeout=TIMEOUT_S)
    connection.request("POST", "/v1/identify", headers=api.get_headers("plain") | {"Content-Length": byte_count})
    return closing(connection)


def test_routes_return_what_the_library_does(api, household, tmp_path):
    first, second = get_clip_path("john-1"), shutil.copy(get_clip_path("ljspeech-1"), tmp_path / 'a "b".opus')
    (expected,) = parse_json_lines(run_edged("identify", "--json", second))
    assert api.send_request("POST /v1/identify", second.read_bytes()).body == expected | {"file": None}
    assert api.send_request("POST /v1/identify", **encode_form(second)).body == expected | {"file": second.name}
    answers = [api.send_request(f"POST /v1/verify?speaker={name}", first.read_bytes()).body for name in ("Bob", "Ann")]
    assert [answer["accepted"] for answer in answers] == [True, False]
    embedding = api.send_request("POST /v1/embeddings", first.read_bytes()).body["embedding"]
    np.testing.assert_allclose(embedding, household.extract_embedding(first), atol=1e-6)
    comparison = api.send_request("POST /v1/compare", **encode_form(first, second)).body
    assert comparison == household.compare_speakers(first, second).to_dict()
    conversation = write_wav(tmp_path / "talk.wav", join_clips("john-1", "ljspeech-1", "john-2"))
    segments = api.send_request("POST /v1/diarize?speaker_count=2", conversation.read_bytes()).body["segments"]
    assert segments == list(map(asdict, household.diarize_audio(conversation, speaker_count=2)))
    assert api.send_request("POST /v1/diarize?format=vtt", conversation.read_bytes()).body.startswith(b"WEBVTT")
    assert not {"av", "scipy"} & {
        part for item in psutil.Process(api.daemon.process.pid).memory_maps() for part in item.path.split("/")
    }


def test_only_a_sources_file_is_published_or_kept(start_api, mqtt_client, data_dir):
    api = start_api(review__keep_audio=True)
    mqtt_client.wait_for_message("available", "online")
    for token in ("plain", "admin"):
        assert api.send_request("POST /v1/identify", read_clip("john-1"), token).body["speaker"] == "Bob"
    assert api.send_request("POST /v1/identify?text=hello", read_clip("john-1")).status == 403
    response = api.send_request("POST /v1/identify?text=hello&area=hall", read_clip("ljspeech-1"), "source").body
    expected = {"speaker": "Ann", "text": "hello", "area": "hall", "utterance": response["utterance"]}
    assert expected.items() <= mqtt_client.wait_for_next("command").items()
    assert [entry["speaker"] for entry in parse_json_lines(run_edged("recent", "--json"))] == ["Ann"]
    assert not mqtt_client.get_messages("identify")


def test_identification_follows_enrollment_and_removal(api):
    def identify_clip():
        return api.send_request("POST /v1/identify", read_clip("cori-1")).body["speaker"]

    assert identify_clip() is None
    refusal = api.send_request("POST /v1/speakers?name=Bob", read_clip("cori-enroll"), "admin")
    assert (refusal.status, refusal.body["code"]) == (409, "refused")
    speaker_id = api.send_request("POST /v1/speakers?name=C%2Fy", read_clip("cori-enroll"), "admin").body["id"]
    assert identify_clip() == "C/y"
    assert [api.send_request(f"DELETE /v1/speakers/{speaker_id}", token="admin").status for _ in range(2)] == [204, 404]
    assert identify_clip() is None


def test_disconnection_stops_an_enrollment(api, enrolled_store):
    with closing(http.client.HTTPConnection(api.address)) as connection:
        connection.request("POST", "/v1/speakers?name=Cy", read_clip("cori-enroll"), api.get_headers("admin"))
        (pid,) = wait_until(api.daemon.list_children, "the job")
        wait_until(lambda: "edged.web.worker" in psutil.Process(pid).cmdline(), "its exec")
        os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: not psutil.pid_exists(pid), "the job to be killed")
    assert [person.name for person in Household(enrolled_store).people()] == ["Ann", "Bob"]


def test_bad_input_gets_its_code(api, tmp_path):
    silence = write_wav(tmp_path / "silence.wav", make_silence(1))
    for name, duration_s in (("long.flac", 61), ("hour.flac", 3601)):
        subprocess.run(
            [*f"ffmpeg -v error -f lavfi -i anullsrc=mono:8000 -t {duration_s}".split(), tmp_path / name], check=True
        )
    multipart = {"Content-Type": "multipart/form-data; boundary=other"}
    for route, options, expected_code in [
        ("POST /v1/identify", {}, "bad_request"),
        ("POST /v1/identify", {"body": b"not audio"}, "bad_audio"),
        ("POST /v1/identify", {"body": silence.read_bytes()[:9000]}, "bad_audio"),
        ("POST /v1/identify", {"body": b"not gzip", "headers": {"Content-Encoding": "gzip"}}, "bad_request"),
        ("POST /v1/identify", encode_form(silence) | {"headers": multipart}, "bad_request"),
        ("POST /v1/identify", encode_form(tmp_path / "long.flac"), "too_long"),
        ("POST /v1/identify", encode_form(silence, silence), "bad_request"),
        ("POST /v1/identify", {"body": iter([bytes(CLIP_LIMITS.max_bytes), b"0"])}, "too_large"),
        ("POST /v1/diarize", encode_form(tmp_path / "hour.flac"), "too_long"),
        ("POST /v1/diarize", {"body": b"not audio"}, "bad_audio"),
        ("POST /v1/embeddings", encode_form(silence), "insufficient_speech"),
        ("POST /v1/compare", encode_form(silence), "bad_request"),
        ("POST /v1/verify?speaker=Cy", encode_form(silence), "unknown_speaker"),
        ("POST /v1/diarize?speakers=2", encode_form(silence), "bad_request"),
        ("GET /v1/identify", {}, "method_not_allowed"),
        ("GET /v1/nothing", {}, "not_found"),
    ]:
        assert api.send_request(route, **options).body["code"] == expected_code, (route, expected_code)
    with start_upload(api, 2 * CLIP_LIMITS.max_bytes) as connection:
        assert connection.getresponse().status == 413


def test_excess_requests_are_refused_and_each_client_gets_its_own_answer(api):
    def identify_clip(name):
        return api.send_request("POST /v1/identify", read_clip(name))

    def get_upload_status():  # of a request that takes a slot only for a moment
        return api.send_request("POST /v1/identify").status

    with ExitStack() as stack:
        for _ in range(MAX_CLIP_REQUESTS):
            stack.enter_context(start_upload(api, 100))
        wait_until(lambda: get_upload_status() == 503, "the limit")
        assert identify_clip("john-1").headers["Retry-After"] == "1"
    wait_until(lambda: get_upload_status() == 400, "the abandoned uploads to end")

    with start_upload(api, len(read_clip("cori-1"))) as connection:  # it leaves while the worker starts
        connection.send(read_clip("cori-1"))
        wait_until(api.daemon.list_children, "the worker")
    speakers = {"john-1": "Bob", "ljspeech-1": "Ann"}
    with ThreadPoolExecutor(32) as executor:
        responses = list(executor.map(identify_clip, names := list(speakers) * 16))
    outcomes = [response.body.get("code") or response.body["speaker"] for response in responses]
    assert all(outcome in ("busy", speakers[name]) for outcome, name in zip(outcomes, names, strict=True))
    assert outcomes.count("busy") <= 32 - MAX_CLIP_REQUESTS + 1


def test_worker_is_replaced_and_ends_with_the_daemon(api):
    def get_worker():
        wait_until(lambda: api.send_request("POST /v1/identify", read_clip("john-1")).status == 200, "an answer")
        (pid,) = api.daemon.list_children()
        return psutil.Process(pid)

    os.kill(get_worker().pid, signal.SIGKILL)
    worker = get_worker()
    assert worker.nice() > psutil.Process(api.daemon.process.pid).nice()
    assert api.daemon.stop() == 0
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE, "the worker to exit")
