import queue

import pytest

from edged.sources.base import NO_SAMPLES, Sound, ThreadedSource
from tests.support.processes import TIMEOUT_S


class FakeThreadedSource(ThreadedSource):
    """Puts the mute state in `attempts` whenever the capture thread starts over."""

    def __init__(self):
        self.attempts, self.reset_count = queue.Queue(), 0
        super().__init__("fake", join_timeout_s=TIMEOUT_S)

    def read(self):
        return Sound(NO_SAMPLES)

    def _capture_unless_muted(self):
        self.attempts.put(self._muted)

    def _reset_delivery(self):
        self.reset_count += 1


@pytest.fixture
def source():
    source = FakeThreadedSource()
    yield source
    source.close()


def test_thread_starts_muted_restarts_on_mute_changes_and_exits_on_close(source):
    assert source.attempts.get(timeout=TIMEOUT_S) is True
    source.set_muted(True)
    assert source.reset_count == 0
    source.set_muted(False)
    assert (source.attempts.get(timeout=TIMEOUT_S), source.reset_count) == (False, 1)
    source.close()
    assert not source._thread.is_alive()
    assert source.attempts.empty()


def test_interrupt_wakes_the_reader(source):
    assert source.interrupt_read()
    assert source._audio_ready.is_set()
