"""`BatchScheduler` against a stream on a simulated clock, which advances only while the thread sleeps or reads."""

import math
from types import SimpleNamespace

import pytest

from edged.sources import batch_scheduler
from edged.sources.batch_scheduler import MAX_BATCH_S, BatchScheduler


class FakeStream:
    """Completes `packet_s` of audio every `packet_s * clock_ratio`, and holds `backlog_s` of it at the start."""

    def __init__(self, monkeypatch, packet_s=0.02, clock_ratio=1, backlog_s=0):
        self.now, self._packet_s, self._clock_ratio, self._packet_count = 100.0 + backlog_s, packet_s, clock_ratio, 0
        self.on_sleep = None
        self.scheduler = BatchScheduler()
        monkeypatch.setattr(batch_scheduler, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(self.scheduler._changed, "wait", self._sleep)
        self.read_audio(0.1)

    @property
    def latency_s(self):
        """How long ago the last packet that was read arrived."""
        return self.now - 100 - self._packet_count * self._packet_s * self._clock_ratio

    def read_audio(self, duration_s):
        packet_count = math.ceil(duration_s / self._packet_s - 1e-6)
        self._packet_count += packet_count
        self.now += max(0, -self.latency_s)
        self.scheduler.record_batch(packet_count * self._packet_s)

    def read_batch(self, requested_s):
        """Returns the batch's duration, and how long the thread waited for its end after waking."""
        self.scheduler.request_batch(requested_s)
        duration_s, wake_time = self.scheduler.wait_for_batch(), self.now
        self.read_audio(duration_s)
        return duration_s, self.now - wake_time

    def _sleep(self, timeout_s):
        if self.on_sleep:
            self.on_sleep()
        else:
            self.now += timeout_s + 1e-4


@pytest.mark.parametrize("clock_ratio", [0.999, 1, 1.001])
@pytest.mark.parametrize("packet_s", [0.02, 0.1, 0.128])
def test_batches_are_as_requested_and_on_time_despite_clock_drift(monkeypatch, packet_s, clock_ratio):
    stream = FakeStream(monkeypatch, packet_s, clock_ratio)
    for requested_s, expected_s in [(0.7, 0.7), (0.66, 0.66), (0, 0.1), (0.4, 0.4), (5, MAX_BATCH_S)] * 200:
        duration_s, waited_s = stream.read_batch(requested_s)
        assert duration_s == pytest.approx(expected_s)
        assert stream.latency_s < 0.001
        assert waited_s < 0.015 + round(-duration_s, 6) % packet_s  # the last packet may end after the batch


def test_backlog_from_the_start_is_drained(monkeypatch):
    stream = FakeStream(monkeypatch, backlog_s=3)
    for _ in range(8):
        stream.read_batch(0.7)
    assert stream.latency_s < 0.001
    assert stream.now < 106


def test_backlog_after_a_delay_is_read_without_sleeping(monkeypatch):
    stream = FakeStream(monkeypatch)
    stream.now += 1.5
    for _ in range(4):
        stream.read_batch(0.4)
    assert stream.latency_s < 0.03


@pytest.mark.parametrize(("slept_s", "expected_s"), [(0.03, 0), (0.35, 0.3)])
def test_interrupt_returns_the_whole_blocks_that_have_arrived(monkeypatch, slept_s, expected_s):
    stream = FakeStream(monkeypatch)

    def interrupt_sleep():
        stream.now += slept_s
        stream.scheduler._changed.release()
        assert stream.scheduler.interrupt_sleep()
        stream.scheduler._changed.acquire()

    stream.on_sleep = interrupt_sleep
    assert stream.read_batch(0.7) == pytest.approx((expected_s, 0))
    assert not stream.scheduler.interrupt_sleep()
