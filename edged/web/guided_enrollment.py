"""Enrollments that the page starts on one of the daemon's sources. Each has an id that only its browser knows."""

import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict

from edged.daemon.bus import Envelope, Subscriber
from edged.daemon.events import Health
from edged.daemon.node import Node, get_node
from edged.daemon.payloads import Payload
from edged.enrollment.live import BUSY_MESSAGE, CANCELLED_MESSAGE, EXPIRED_MESSAGE, LiveEnrollment
from edged.errors import EdgedError
from edged.events import CancelRecord, Enrolling, Mute, Record, Recorded
from edged.household import Household
from edged.messages import encode_messages
from edged.store.names import clean_name

CONFIRMATION_TIMEOUT_S = 300.0  # refused speech is kept for this long
MAX_RECORDING_S, IDLE_TIMEOUT_S = 180.0, 25.0
MAX_ENROLLMENTS = 8  # finished ones are kept, so that a browser that was asleep still gets its result


class GuidedEnrollments(Subscriber):
    """Records on `nodes`, and enrolls into `household`. Apart from `handle_event`, it runs on the server's workers."""

    event_types = (Enrolling, Recorded, Mute, Health)  # health reports drive expiry

    def __init__(self, household: Household, nodes: Sequence[Node]) -> None:
        self._household, self._nodes = household, nodes
        self._enrollments: dict[object, LiveEnrollment] = {}  # by request id, oldest first
        self._recorded_times: dict[object, float] = {}
        self._lock = threading.Lock()  # orders a cancellation and the start of storing

    def handle_event(self, envelope: Envelope) -> None:
        match envelope.event:
            case Enrolling(request) if enrollment := self._enrollments.get(request.id):
                with self._lock:
                    enrollment.handle_event(envelope.event)
            case Recorded(request) if request.requester == "page" and (enrollment := self._enrollments.get(request.id)):
                self._recorded_times[request.id] = envelope.monotonic_time
                with self._publish_outcome(enrollment):
                    if self._begin_storing(enrollment, "listening"):
                        enrollment.handle_event(envelope.event)
        self._drop_refused_speech()

    def start_enrollment(self, node: str, name: str, ignore: bool) -> Payload:
        """Starts recording speaker `name` on `node`, and returns its state. The page runs one at a time."""
        target, enrollment_id = get_node(self._nodes, node), secrets.token_hex(8)
        timeouts = {"max_duration_s": MAX_RECORDING_S, "idle_timeout_s": IDLE_TIMEOUT_S}
        request = Record(clean_name(name), enrollment_id, ignore, requester="page", **timeouts)
        with self._lock:
            if any(other.state in ("listening", "checking") for other in self._enrollments.values()):
                raise EdgedError(BUSY_MESSAGE)
            self._enrollments[enrollment_id] = LiveEnrollment(request, self._household.enroll, "microphone", node)
            for old_id in list(self._enrollments)[:-MAX_ENROLLMENTS]:
                del self._enrollments[old_id]
                self._recorded_times.pop(old_id, None)
        target.send(request)
        return self.describe_enrollment(enrollment_id)

    def describe_enrollment(self, id: str) -> Payload:
        """Returns the state of the enrollment `id`, which is "lost" if the daemon has restarted since."""
        if (enrollment := self._enrollments.get(id)) is None:
            return {"id": id, "state": "lost"}
        fields = {key: getattr(enrollment, key) for key in ("state", "node", "progress")}  # `state` is read first
        request, result, message = enrollment.request, enrollment.result, enrollment.message
        messages = result.messages if result else (message,) if message else ()
        return fields | {
            "id": id,
            "name": request.speaker,
            "target_s": request.target_s,
            "result": result and asdict(result),
            "details": encode_messages(*messages),
        }

    def confirm_enrollment(self, id: str) -> Payload:
        """Stores the speech that validation refused, and returns the new state."""
        if (enrollment := self._enrollments.get(id)) is None or not self._begin_storing(enrollment, "refused"):
            raise EdgedError(EXPIRED_MESSAGE)
        with self._publish_outcome(enrollment):
            enrollment.force_store()
        return self.describe_enrollment(id)

    def cancel_enrollment(self, id: str) -> Payload:
        """Discards the speech unless storing has begun, and returns the new state, which tells the two apart."""
        with self._lock:
            enrollment = self._enrollments.get(id)
            if enrollment and (state := enrollment.state) in ("listening", "refused"):
                enrollment.fail(CANCELLED_MESSAGE)
                if state == "listening":
                    get_node(self._nodes, enrollment.node).send(CancelRecord())
        return self.describe_enrollment(id)

    def _begin_storing(self, enrollment: LiveEnrollment, expected_state: str) -> bool:
        """Returns whether `enrollment` was in `expected_state`. If so, it can no longer be cancelled."""
        with self._lock:
            if is_expected := enrollment.state == expected_state:
                enrollment.state = "checking"
            return is_expected

    def _drop_refused_speech(self) -> None:
        with self._lock:
            for enrollment_id, enrollment in self._enrollments.items():
                if enrollment.state == "refused":
                    is_expired = time.monotonic() > self._recorded_times[enrollment_id] + CONFIRMATION_TIMEOUT_S
                    if is_expired or get_node(self._nodes, enrollment.node).muted:
                        enrollment.fail(EXPIRED_MESSAGE)

    @contextmanager
    def _publish_outcome(self, enrollment: LiveEnrollment) -> Iterator[None]:
        """Publishes the final state of `enrollment` after the block that stores its speech, even if that raises."""
        try:
            yield
        finally:
            get_node(self._nodes, enrollment.node).publish_event(enrollment.get_outcome())
