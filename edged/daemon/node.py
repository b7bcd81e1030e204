"""A node: one source, its stream, its mute switch and its health."""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from edged.adaptation.adapter import Adapter
from edged.daemon.bus import EventBus
from edged.daemon.events import DecisionTimed, Health, LiveAudio, LiveStatus, SpeakerList
from edged.daemon.meter import HealthMeter, get_memory_mib
from edged.errors import EdgedError
from edged.events import Decision, Mute, Stop, StreamCommand
from edged.features.levels import power_to_db
from edged.household import Household
from edged.problems import Problem, ProblemCode
from edged.sources.base import NO_SAMPLES, POLL_INTERVAL_S, Sound, Source

HEALTH_INTERVAL_S = 30.0
REOPEN_INTERVAL_S = 60.0  # while the input is silent
MAX_PROBLEMS = 20


class Node:
    """Feeds `source` to a stream of `household`, and publishes its events on `bus` under `name`.

    `run_loop` runs on a thread of its own. The other methods are thread-safe. It reports nothing before `start`.
    `adapter` is passed to `Household.stream`.
    """

    def __init__(
        self,
        name: str,
        source: Source,
        household: Household,
        bus: EventBus,
        muted: bool = False,
        adapter: Adapter | None = None,
    ) -> None:
        self.name, self.source = name, source
        self.is_running = False
        self.read_count = 0  # for the watchdog
        self.health: Health | None = None
        self._household, self._bus = household, bus
        self._log = logging.getLogger(__name__).getChild(name)
        self._stream = household.stream(clock=time.monotonic, adapter=adapter)
        self._stream.send(Mute(muted))
        self.meter = HealthMeter()
        self._problems: dict[ProblemCode, Sequence[str]] = dict.fromkeys(ProblemCode, ())
        self._lock = threading.RLock()
        self._read_finished = threading.Condition(self._lock)
        self.is_started = self._is_stopped = False
        self._provisional_mute: ProblemCode | None = None  # the code of the problem that explains it
        self._stale_utterance_count = 0
        self._health_deadline = self._reopen_deadline = self._last_audio_time = 0.0

    @property
    def muted(self) -> bool:
        """The state of the mute switch."""
        return self._stream.muted

    def get_confirmed_mute(self) -> bool | None:
        """Returns the state of the mute switch, or None while the node is only muted provisionally."""
        with self._lock:
            return None if self._provisional_mute else self.muted

    @property
    def state(self) -> str:
        """The `microphone` value of the health report."""
        if self.muted:
            return "muted"
        return "silent" if self.source.state == "ok" and self.meter.is_silent else self.source.state

    def start(self) -> None:
        """Publishes the speakers, the mute switch and health, and opens the source unless it is muted."""
        with self._lock:
            self.is_started = True
            self.report_speakers()
            self._apply_command(Mute(self.muted))

    def send(self, command: StreamCommand) -> None:
        """Sends `command` to the stream, and publishes the resulting events. A `Mute` ends a provisional mute."""
        with self._lock:
            self._wait_for_buffered_audio()
            if isinstance(command, Mute):
                self._set_mute_switch(command)
            else:
                self._apply_command(command)

    def send_request(self, command: StreamCommand) -> None:
        """Like `send`, but first waits until the bus has capacity for the response, so that a burst loses none."""
        self._bus.wait_for_responder()
        self.send(command)

    def wait_until_idle(self, timeout_s: float) -> None:
        """Blocks for up to `timeout_s` while the node is processing audio or a command."""
        if self._lock.acquire(timeout=timeout_s):
            self._lock.release()

    def mute_provisionally(self, code: ProblemCode, message: str) -> None:
        """Mutes the node until a `Mute` or `release_mute(code)`. The log and health give `message` as the reason."""
        with self._lock:
            self._log.warning("node %s: %s", self.name, message)
            self._provisional_mute = code
            self.set_problems(code, message)
            self._apply_command(Mute(True))

    def release_mute(self, code: ProblemCode) -> None:
        """Unmutes the node if it is still muted provisionally with `code`."""
        with self._lock:
            self._wait_for_buffered_audio()
            if self._provisional_mute is code:
                self._set_mute_switch(Mute(False))

    def publish_event(self, event: object) -> None:
        """Publishes `event` on the bus under this node's name."""
        self._bus.publish(self.name, event)

    def set_problems(self, code: ProblemCode, *messages: str | None) -> None:
        """Replaces the problems that have `code`, leaving out None, and reports health if they changed."""
        with self._lock:
            previous, self._problems[code] = self._problems[code], tuple(filter(None, messages))
            if previous != self._problems[code]:
                self.report_health()

    def report_speakers(self) -> None:
        """Publishes a `SpeakerList`, and makes the stream apply it."""
        with self._lock:
            if self.is_started:
                snapshot = self._household.gallery_loader.get_snapshot()
                names = tuple(speaker.name for speaker in snapshot.speakers if not speaker.ignored)
                self._log.info(
                    "node %s: %d speaker(s) under %s", self.name, len(snapshot.speakers), snapshot.settings.model
                )
                self._bus.publish(self.name, SpeakerList(names, tuple(snapshot.file_versions), snapshot.live_gallery))
                self._run_command(Sound(NO_SAMPLES))  # pending claims and the last speaker follow the change at once

    def report_health(self) -> None:
        """Publishes a `Health` report."""
        with self._lock:
            if not self.is_started:
                return
            snapshot, state = self._household.gallery_loader.get_snapshot(), self.state
            if state != (self.health and self.health.microphone) and state != "starting":
                level = logging.INFO if state in ("ok", "muted", "off") else logging.WARNING
                self._log.log(level, "input %s: %s", state, self.source.detail)
            problems = [Problem(code, message) for code, messages in self._problems.items() for message in messages]
            problems, level_dbfs = [*problems, *snapshot.problems][:MAX_PROBLEMS], self.meter.pop_level_dbfs()
            self.health = Health(
                state,
                self.source.detail,
                snapshot.settings.model,
                len(snapshot.speakers),
                tuple(problem.message for problem in problems),
                tuple(problem.code for problem in problems),
                self._bus.count_dropped(self.name) + self._stale_utterance_count,
                None if self.muted else level_dbfs,
                round(self.meter.lost_s, 2),
                self.meter.pop_cpu_percent(),
                round(get_memory_mib(), 1),
                self.meter.get_named_percent(),
            )
            self._health_deadline = time.monotonic() + HEALTH_INTERVAL_S
            self._bus.publish(self.name, self.health)

    def run_loop(self) -> None:
        """Reads and processes audio until the source ends or `stop` is called."""
        self.is_running = True
        while self.is_running:
            sound = self.source.read()
            with self._lock:
                if not self._is_stopped:
                    self._process_sound(sound or Sound(NO_SAMPLES, discontinuity=True), is_last=sound is None)
                self.read_count += 1
                self.is_running = sound is not None and not self._is_stopped
                self._read_finished.notify_all()
            if not self.source.is_live:
                self._bus.wait_for_capacity()

    def stop(self) -> None:
        """Answers every pending request, and closes the source."""
        with self._lock:
            self._is_stopped, self.is_running = True, False
            self._run_command(Stop())
        self.source.close()

    def _wait_for_buffered_audio(self) -> None:
        """Audio from before a command must precede it. The lock is released meanwhile."""
        read_count = self.read_count
        if self.is_running and self.source.interrupt_read():
            self._read_finished.wait_for(lambda: self.read_count != read_count or not self.is_running, POLL_INTERVAL_S)

    def _apply_command(self, command: StreamCommand) -> None:
        self._run_command(command)
        self._update_buffer_limit()
        if self._is_stopped:  # so that a late request is still answered
            self._run_command(Stop())
        elif isinstance(command, Mute):
            self.source.set_muted(command.on)
            self._check_timers(time.monotonic())

    def _set_mute_switch(self, command: Mute) -> None:
        code, self._provisional_mute = self._provisional_mute, None
        self._apply_command(command)
        if code:
            self.set_problems(code)

    def _run_command(self, command: StreamCommand) -> None:
        start_time, events = time.monotonic(), self._stream.send(command)
        self._bus.publish(self.name, *events)
        for event in events:
            if isinstance(event, Decision) and event.final:
                self.meter.add_decision(event)
                self.publish_event(DecisionTimed("stream", event.reason, time.monotonic() - start_time))

    def _process_sound(self, sound: Sound, is_last: bool) -> None:
        now = time.monotonic()
        if sound.discontinuity and not is_last and now - self._last_audio_time > self._household.settings.mqtt.stale_s:
            sound = replace(sound, stale=True)  # the process was suspended, and the speaker may have left
            self._stale_utterance_count += self._stream.in_speech
        if len(sound.samples):
            self._last_audio_time = now
        self._run_command(sound)
        if not self.muted:
            self.meter.add_sound(sound)
        self._check_timers(now)
        if not self._update_buffer_limit():
            return
        samples = NO_SAMPLES if self.muted else sound.samples
        if self.health and self._bus.has_subscribers(LiveStatus):
            level_dbfs = power_to_db(float(samples.var())) if len(samples) else None
            status = LiveStatus(self.health, level_dbfs, self._stream.in_speech, self._stream.get_partial_evidence())
            self._bus.publish(self.name, status)
        if self._bus.has_subscribers(LiveAudio):
            self._bus.publish(self.name, LiveAudio(self.state, samples))

    def _update_buffer_limit(self) -> bool:
        """Returns whether live status or audio has a subscriber, in which case the source must buffer nothing."""
        is_monitored, previous_s = self._bus.has_subscribers(LiveStatus, LiveAudio), self.source.max_buffer_s
        self.source.max_buffer_s = 0 if is_monitored else self._stream.max_buffer_s
        if previous_s and not self.source.max_buffer_s:
            self.source.interrupt_read()
        return is_monitored

    def _check_timers(self, now: float) -> None:
        state = self.state
        if now >= self._health_deadline or state != (self.health and self.health.microphone):
            self.report_health()
        if state != "silent":
            self._reopen_deadline = now + REOPEN_INTERVAL_S
        elif now > self._reopen_deadline:
            self._reopen_deadline = now + REOPEN_INTERVAL_S
            self.source.reopen()


def get_node(nodes: Sequence[Node], name: str) -> Node:
    """Returns the node called `name`, or raises `EdgedError`."""
    for node in nodes:
        if node.name == name:
            return node
    raise EdgedError(f"there is no source named {name!r}")
