"""The checks of `edged doctor` and the web page. Each returns a summary, or raises an `EdgedError`."""

import asyncio
import math
import os
import secrets
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from edged.audio import BLOCK_SIZE, RATE_HZ, FloatArray
from edged.config.settings import Settings
from edged.daemon.capture import capture_audio, capture_local_audio, open_local_source
from edged.daemon.control_client import MutedError, UnknownNodeError, describe_mute, fetch_health, stream_daemon_audio
from edged.enrollment.speech import is_clipped
from edged.errors import EdgedError
from edged.features.levels import power_to_db
from edged.household import Household
from edged.messages import Message
from edged.mqtt.access import ECHO_TIMEOUT_S, AclMonitor
from edged.mqtt.client import Broker
from edged.mqtt.home_assistant import get_config_topic
from edged.mqtt.topics import REQUEST_TOPICS, Topic
from edged.recognition.accumulator import ScoreAccumulator
from edged.scoring.decisions import UNCALIBRATED_MESSAGE
from edged.vad.detector import CHUNK_BLOCKS, ChunkAnalyzer

CAPTURE_S = 3
MIN_PEAK_DBFS, MAX_NOISE_DBFS = -90, -35
SPEED_TEST_S = 12
MAX_CPU_FRACTION = 0.5


class CheckError(EdgedError):
    """A failure whose `fix` replaces the check's default advice."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.fix = fix


class Finding(NamedTuple):
    """The result of one check. `fix` is None if it passed."""

    name: str
    text: str
    fix: str | None = None


def check_store(settings: Settings) -> str:
    """Checks that every speaker loads and can be accepted, and that the store is writable."""
    household = Household(settings)
    household.people()  # reads the speech itself, whose corruption the cache would hide
    snapshot = household.gallery_loader.get_snapshot()
    if snapshot.errors:
        raise EdgedError(snapshot.errors[0])
    if snapshot.conflicts:
        raise CheckError("; ".join(snapshot.conflicts), "do that on one machine only; see docs/sources.md")
    if snapshot.calibration.problem:
        raise CheckError(snapshot.calibration.problem, "calibrate again, or run `edged-tools calibrate --reset`")
    if not snapshot.speakers:
        problem = Message(f"nobody is enrolled in {settings.data_dir}", "check_nobody_enrolled")
        raise CheckError(problem, "run `edged enroll NAME`")
    if not snapshot.exact_gallery.thresholds.calibrated:
        raise CheckError(UNCALIBRATED_MESSAGE, "calibrate, or go back to the default settings")
    if problems := snapshot.threshold_problems:
        raise EdgedError(problems[0].message)
    if not os.access(settings.data_dir, os.W_OK):
        problem = Message(
            f"{settings.data_dir} cannot be written", "check_not_writable", directory=str(settings.data_dir)
        )
        raise CheckError(problem, "run this as the directory's owner")
    count, model = len(snapshot.speakers), settings.model
    text = f"{count} speaker(s) in {settings.data_dir}, under {model}"
    return Message(text, "check_store_passed", count=count, model=model)


def check_microphone(settings: Settings) -> str:
    """Checks `CAPTURE_S` seconds of input for silence, clipping and noise."""
    if (health := fetch_health(settings)) and health["microphone"] == "off":
        return "not used: the service was started without one"
    return _check_levels(capture_audio(settings))


def check_listed_microphone(settings: Settings, main_node: str) -> str:
    """Checks the microphone that `settings.node` names, directly if it was listed after the daemon started."""
    with suppress(UnknownNodeError):
        if daemon_audio := stream_daemon_audio(settings):
            return _check_levels(daemon_audio)
    return _check_levels(capture_local_audio(settings, main_node))


def _check_levels(stream: Generator[FloatArray]) -> str:
    samples = np.empty(0, np.float32)
    with closing(stream):
        while len(samples) < CAPTURE_S * RATE_HZ:
            samples = np.concatenate([samples, next(stream)])
    powers = samples[: CAPTURE_S * RATE_HZ].reshape(-1, BLOCK_SIZE).var(axis=1)
    noise_dbfs, peak_dbfs = power_to_db(float(powers.min())), power_to_db(float(powers.max()))
    levels = f"noise {noise_dbfs:.0f} dBFS, loudest {peak_dbfs:.0f} dBFS"
    if peak_dbfs < MIN_PEAK_DBFS:
        problem = Message("it gives only silence", "check_silent")
        raise CheckError(problem, "unmute it and raise its gain in `alsamixer`, or set audio.channel")
    if is_clipped(samples):
        raise CheckError(Message(f"it is clipping ({levels})", "check_clipping"), "lower its gain in `alsamixer`")
    if noise_dbfs > MAX_NOISE_DBFS:
        problem = Message(f"it is noisy ({levels})", "check_noisy")
        raise CheckError(problem, "move it away from fans and loudspeakers, or lower its gain")
    return Message(levels, "check_levels_passed", noise=round(noise_dbfs), peak=round(peak_dbfs))


def check_camera(settings: Settings, main_node: str) -> str:
    """Checks that the camera that `settings.node` names delivers audio. A muted camera is not contacted."""
    with suppress(UnknownNodeError):  # the camera was listed after the daemon started
        if (health := fetch_health(settings)) and health["microphone"] == "muted":
            raise MutedError(describe_mute(settings.get_node_name()))
    with closing(open_local_source(settings, main_node)) as camera:
        camera.set_muted(False)
        while camera.state == "starting":
            camera.read()
        if camera.state != "ok":
            raise EdgedError(camera.detail)
        return camera.detail


def check_upstream(settings: Settings) -> str:
    """Checks that the speech-to-text server behind the proxy describes itself."""
    from edged.proxy.protocol import ProxyError
    from edged.proxy.upstream import Upstream

    try:
        info = asyncio.run(Upstream(settings.wyoming).fetch_info())
    except ProxyError as error:
        raise EdgedError(str(error)) from error
    return f"{settings.wyoming.upstream} answers; Home Assistant will list {info.data['asr'][0]['name']}"


def check_broker(settings: Settings) -> str:
    """Checks the connection, and the broker's ACL by publishing empty messages to topics that nothing reads."""
    broker, nodes = Broker(settings.mqtt), [source.name for source in settings.sources]
    nodes += [settings.get_node_name()] if settings.microphone or settings.wyoming.listen or not nodes else []
    test_topics = [Topic.PROBE.for_node(node) for node in nodes]
    test_topics += [get_config_topic(settings, node, "sensor", "probe") for node in nodes if settings.mqtt.discovery]
    try:
        with broker.connect(f"edged-doctor-{secrets.token_hex(4)}") as connection:
            start_time = time.monotonic()
            connection.run_round_trip()
            latency_ms = 1000 * (time.monotonic() - start_time)
            acl = AclMonitor(connection.client)
            connection.client.on_message = lambda _client, _data, message: acl.record_echo(message)
            acl.subscribe([topic.for_node(node) for topic in REQUEST_TOPICS for node in nodes], 1)
            for topic in test_topics:
                acl.publish(topic, "", qos=0)
            connection.poll(ECHO_TIMEOUT_S, lambda: not acl.list_missing_topics(math.inf))
            connection.run_round_trip()
    except EdgedError as error:
        raise EdgedError(f"{broker.address}: {error}") from error
    if problems := acl.list_problems(math.inf):
        raise CheckError("; ".join(problems), "correct the broker's access list; docs/privacy.md has one that works")
    text = f"{broker.address} answers in {latency_ms:.0f} ms"
    return Message(text, "check_broker_passed", address=broker.address, milliseconds=round(latency_ms))


def check_service(settings: Settings) -> str:
    """Checks the running daemon's health, which shows what no other check can, such as one topic that is dropped."""
    if (health := fetch_health(settings)) is None:
        return "not running"
    if health["problems"]:
        raise EdgedError("; ".join(health["problems"]))
    return f"running, and its input is {health['microphone']}"


def check_speed(settings: Settings) -> str:
    """Checks the CPU cost of scoring, on noise that is marked as speech."""
    gallery = Household(settings).gallery_loader.get_snapshot().live_gallery
    analyzer, accumulator = ChunkAnalyzer(), ScoreAccumulator(gallery, settings.speech)
    noise = np.random.default_rng(0).standard_normal(CHUNK_BLOCKS * BLOCK_SIZE, np.float32)
    start_cpu_s = time.process_time()
    for offset in range(0, SPEED_TEST_S * RATE_HZ, len(noise)):
        chunk, _ = analyzer.push(noise, offset)
        all_speech = np.ones_like(chunk.speech_mask)
        list(accumulator.push(replace(chunk, speech_mask=all_speech, speech_frame_count=len(all_speech))))
    cpu_fraction = (time.process_time() - start_cpu_s) / SPEED_TEST_S
    if cpu_fraction > MAX_CPU_FRACTION:
        problem = Message(f"speech takes {cpu_fraction:.0%} of a core", "check_too_slow", percent=100 * cpu_fraction)
        raise CheckError(problem, 'choose a lighter model: model = "hybrid"')
    return Message(f"speech takes {cpu_fraction:.1%} of a core", "check_speed_passed", percent=100 * cpu_fraction)


def _run_check(name: str, check: Callable[[Settings], str], settings: Settings, default_fix: str) -> Finding:
    try:
        return Finding(name, check(settings))
    except MutedError:
        return Finding(name, "muted, so it was not checked")
    except UnknownNodeError as error:
        return Finding(name, str(error), "choose one of those with --node, or restart the service if `node` changed")
    except EdgedError as error:
        return Finding(name, str(error), error.fix if isinstance(error, CheckError) else default_fix)


def run_checks(settings: Settings, uses_mqtt: bool = True) -> Iterator[Finding]:
    """Runs each check that applies to `settings`, and yields its result."""
    fix = "see that the path is right and readable; remove a damaged speaker, then enroll or import them again"
    yield _run_check("store", check_store, settings, fix)
    fix = "plug it in, or choose one from `edged devices` with"
    if settings.microphone:
        yield _run_check("microphone", check_microphone, settings, f"{fix} audio.device")
    for source in settings.sources:
        camera_fix = "check its url and, for rtsps, its ca_file; turn on RTSP and audio in the camera"
        source_fix = camera_fix if source.url else f"{fix} this source's device"
        check = partial(check_camera if source.url else check_listed_microphone, main_node=settings.get_node_name())
        yield _run_check(source.name, check, settings.with_changes(node=source.name), source_fix)
    if settings.wyoming.listen:
        yield _run_check("proxy", check_upstream, settings, "see that the server runs, and check wyoming.upstream")
    fix = "see that it runs, and check mqtt.host, port, username, password and ca_file"
    unused = Finding("broker", Message("not used", "check_not_used"))
    yield _run_check("broker", check_broker, settings, fix) if uses_mqtt else unused
    yield _run_check("service", check_service, settings, "put that right; `journalctl -u edged` may say more")
    yield _run_check("speed", check_speed, settings, "fix the store first")
