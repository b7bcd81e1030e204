"""Schedules a camera thread's reads, so that it wakes once for each batch of audio and not for each packet."""

import threading
import time

from edged.sources.base import BLOCK_S

MAX_BATCH_S = 0.7
WAKE_EARLY_S, BACKLOG_EARLY_FACTOR = 0.01, 4
MAX_DRIFT_S = 0.01  # for each batch; audio that is later than this was delayed, and the next batch is due as before


class BatchScheduler:
    """Lets a capture thread sleep while audio queues in its socket. Thread-safe.

    The thread wakes just before a batch should be complete and waits for its end, which tracks the camera's clock. A
    batch that was complete already indicates a backlog, so the next wake-up is earlier, until the thread never sleeps.
    """

    def __init__(self) -> None:
        self.batch_s = BLOCK_S  # as last requested
        self._early_s = WAKE_EARLY_S
        self._arrival_time: float | None = None  # when the last batch's final sample arrived
        self._wake_time = 0.0
        self._is_sleeping = False
        self._changed = threading.Condition(threading.Lock())

    def reset(self) -> None:
        """Call when a stream opens or loses audio."""
        with self._changed:
            self._arrival_time = None

    def request_batch(self, duration_s: float) -> None:
        """Makes the next batch `duration_s`, but at least a block. Otherwise it is due after `MAX_BATCH_S`."""
        with self._changed:
            self.batch_s = min(max(BLOCK_S, duration_s), MAX_BATCH_S)
            if self._arrival_time is not None:
                self._advance_wake_time(self._arrival_time + self.batch_s - self._early_s)

    def interrupt_sleep(self) -> bool:
        """Makes `wait_for_batch` return now. Returns whether a thread was waiting in it."""
        with self._changed:
            self._advance_wake_time(0)
            return self._is_sleeping

    def record_batch(self, duration_s: float) -> None:
        """Call as soon as `duration_s` of the stream's time has been read, and before it is passed on."""
        with self._changed:
            now = time.monotonic()
            if self._arrival_time is None:
                self._arrival_time = now
            elif duration_s:
                expected_time = self._arrival_time + duration_s
                has_backlog = now < expected_time - WAKE_EARLY_S / 2
                self._early_s = min(BACKLOG_EARLY_FACTOR * self._early_s, MAX_BATCH_S) if has_backlog else WAKE_EARLY_S
                self._arrival_time = min(now, expected_time + MAX_DRIFT_S)
            self._wake_time = self._arrival_time + MAX_BATCH_S - self._early_s

    def wait_for_batch(self) -> float:
        """Sleeps until the next batch is due. Returns its seconds of audio, which after an interrupt may be 0."""
        with self._changed:
            assert self._arrival_time is not None
            self._is_sleeping = True
            while (remaining_s := self._wake_time - time.monotonic()) > 0:
                self._changed.wait(remaining_s)
            self._is_sleeping = False
            due_s = time.monotonic() - self._arrival_time + self._early_s + WAKE_EARLY_S
            return self.batch_s if due_s >= self.batch_s else due_s // BLOCK_S * BLOCK_S

    def _advance_wake_time(self, wake_time: float) -> None:
        if wake_time < self._wake_time - WAKE_EARLY_S / 2:
            self._wake_time = wake_time
            self._changed.notify()
