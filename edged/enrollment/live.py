"""Enrollment from a live source, for the terminal, MQTT and the web page alike. Speech stays in memory until stored."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from edged.audio import FloatArray
from edged.enrollment.speech import get_recording_advice, is_clipped
from edged.errors import EdgedError, RefusedError
from edged.events import Enrolling, Record, Recorded
from edged.features.frontend import Chunk
from edged.features.levels import count_speech_seconds
from edged.messages import Message
from edged.store.records import Enrolled, Origin

BUSY_MESSAGE = Message("somebody else is enrolling", "enrollment_busy")
CANCELLED_MESSAGE = Message("it was cancelled", "cancelled")
EXPIRED_MESSAGE = Message("that recording is no longer held; start again", "recording_expired")
MIN_ADVICE_CHUNKS, MAX_ADVICE_CHUNKS = 5, 8  # fewer give no usable estimate of the level and the noise


class EnrollmentRecorder:
    """Collects the unclipped speech for `request` inside a stream. `now` is in seconds, on the stream's clock."""

    def __init__(self, request: Record, now: float) -> None:
        self.request = request
        self._usable_chunks: list[Chunk] = []
        self._recent_chunks: list[Chunk] = []
        self._start_time = self._progress_time = now

    def add_chunk(self, chunk: Chunk, now: float) -> Enrolling:
        """Takes a chunk of speech, and returns the progress."""
        self._recent_chunks = recent = [*self._recent_chunks, chunk][-MAX_ADVICE_CHUNKS:]
        if not (clipped := is_clipped(chunk.samples)):
            self._usable_chunks.append(chunk)
            self._progress_time = now
        advice = get_recording_advice(recent) if clipped or len(recent) >= MIN_ADVICE_CHUNKS else None
        progress = min(1, count_speech_seconds(self._usable_chunks) / self.request.target_s)
        return Enrolling(self.request, "listening", progress, advice or "")

    def get_result(self, now: float) -> Recorded | None:
        """Returns the speech once there is enough or a timeout has passed, and None until then."""
        request, speech_s = self.request, count_speech_seconds(self._usable_chunks)
        deadline = min(self._start_time + request.max_duration_s, self._progress_time + request.idle_timeout_s)
        if speech_s < request.target_s and now <= deadline:
            return None
        samples = [chunk.samples for chunk in self._usable_chunks]
        return Recorded(request, speech_s, np.concatenate([np.empty(0, np.float32), *samples]))


class LiveEnrollment:
    """The state of one live enrollment, from `request` to the stored speaker.

    `enroll` is `Household.enroll`, which may take seconds: never use this class on an audio thread. `method` and `node`
    become the recording's origin.
    """

    def __init__(self, request: Record, enroll: Callable[..., Enrolled], method: str, node: str) -> None:
        self.request, self.node = request, node
        self.state: Literal["listening", "checking", "done", "refused", "failed"] = "listening"
        self.progress, self.message = 0.0, ""
        self.result: Enrolled | None = None
        self._enroll, self._method = enroll, method
        self._refused_samples: FloatArray | None = None

    def handle_event(self, event: object) -> None:
        """Follows the stream's events for `request`, and stores the speech at `Recorded`. Others are ignored."""
        match event:
            case Enrolling(self.request, state, progress, message) if self.state == "listening":
                self.progress, self.message = max(progress, self.progress), message
                self.state = "listening" if state == "listening" else "failed"
            case Recorded(self.request, _, samples):
                self.store_speech(samples, force=False)

    def get_outcome(self) -> Enrolling:
        """Returns the final event, after `store_speech` or `fail`. Speech that validation refused counts as failed."""
        if not (result := self.result):
            return Enrolling(self.request, "failed", message=self.message)
        message = "; ".join([f"{result.name} is enrolled", *result.notes, *result.warnings])
        return Enrolling(self.request, "done", 1, message)

    def force_store(self) -> None:
        """Stores the speech that validation refused."""
        if (samples := self._refused_samples) is None:
            raise EdgedError(EXPIRED_MESSAGE)
        self.store_speech(samples, force=True)

    def fail(self, message: str) -> None:
        """Ends the enrollment, and discards any refused speech."""
        self._refused_samples, self.message, self.state = None, message, "failed"

    def store_speech(self, samples: FloatArray, force: bool) -> None:
        """Validates and stores `samples`, and sets `state` to done, refused or failed."""
        # Other threads read these attributes, so `state` is always assigned last.
        request, origin = self.request, Origin.now(self._method, self.node)
        self._refused_samples, self.message, self.state = None, "", "checking"
        try:
            result = self._enroll(request.speaker, samples, ignore=request.ignore, force=force, origin=origin)
        except RefusedError as error:
            self._refused_samples, self.message, self.state = samples, str(error), "refused"
        except EdgedError as error:
            self.fail(str(error))
        except Exception:
            self.fail(Message("the speech could not be stored; the log says why", "internal_error"))
            raise
        else:
            self.result, self.progress, self.state = result, 1, "done"
