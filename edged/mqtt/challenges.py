"""Serves the verification requests that ask for a challenge: publishes each prompt, and then its answer."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from edged.daemon.bus import Envelope
from edged.daemon.events import SpeakerList
from edged.daemon.node import Node
from edged.daemon.payloads import build_answer_payload, encode_json, format_timestamp
from edged.errors import EdgedError
from edged.events import Answer, Claim, Mute, Transcribed
from edged.household import Household
from edged.mqtt.session import MqttSession
from edged.mqtt.topics import Topic
from edged.recognition.challenges import Challenge, ChallengeVerifier, LockedOut
from edged.store.store import Store

log = logging.getLogger(__name__)

STATE_NAME = "challenges"  # the failure counts by speaker id, so that a restart does not end a lockout


def _read_failure_counts(store: Store) -> dict[str, int]:
    try:
        return msgspec.convert(store.read_state(STATE_NAME), dict[str, int])
    except (EdgedError, msgspec.ValidationError) as error:
        log.warning("the counts of failed challenges in %s.json start at 0: %s", STATE_NAME, error)
        return {}


class ChallengeResponder:
    """Runs the challenges of `node` through `session`, and keeps their failure counts in the store of `household`.

    Its methods are thread-safe.
    """

    def __init__(self, node: Node, session: MqttSession, household: Household) -> None:
        self._node, self._session, self._store = node, session, household.store
        self._saved_counts = _read_failure_counts(self._store)
        gallery = household.gallery_loader.get_snapshot().live_gallery
        self._verifier = ChallengeVerifier(gallery, self._saved_counts, time.monotonic())
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "challenges")  # writing to an SD card can take seconds

    def submit_claim(self, claim: Claim) -> None:
        """Publishes a prompt for `claim` on `verify/challenge`, or else its refusal on `verify`."""

        def issue_challenge(now_s: float) -> list[Answer]:
            result = Answer("muted", claim=claim) if self._node.muted else self._verifier.issue_challenge(claim, now_s)
            if isinstance(result, Answer):
                return [result]
            self._publish_prompt(result)
            return []

        self._update_verifier(issue_challenge)

    def handle_event(self, envelope: Envelope) -> None:
        """Applies a command, a mute or a change of the speakers to the pending challenges."""
        match envelope.event:
            case Transcribed() as command:
                received_at = envelope.monotonic_time
                self._update_verifier(lambda _: self._verifier.add_command(command, received_at), received_at)
            case Mute(True):
                self._update_verifier(partial(self._verifier.reset, "muted"))
            case SpeakerList(gallery=gallery):
                self._update_verifier(partial(self._verifier.replace_gallery, gallery))

    def close(self) -> None:
        """Refuses the pending challenges."""
        self._update_verifier(partial(self._verifier.reset, "stopped"))

    def _update_verifier(self, update: Callable[[float], list[Answer]], created_at: float | None = None) -> None:
        """Calls `update` with the monotonic time, publishes its answers, and saves the counts if they changed."""
        with self._lock:
            for answer in update(time.monotonic()):
                payload = build_answer_payload(answer, time.time())
                if isinstance(answer, LockedOut):
                    payload["retry_after_s"] = math.ceil(answer.retry_after_s)
                self._session.publish(Topic.VERIFY.for_node(self._node.name), encode_json(payload), created_at)
            if self._verifier.failure_counts != self._saved_counts:
                self._saved_counts = dict(self._verifier.failure_counts)
                self._writer.submit(self._write_failure_counts, self._saved_counts)

    def _publish_prompt(self, challenge: Challenge) -> None:
        claim, timeout_s = challenge.claim, challenge.expires_at - challenge.issued_at
        fields = {"prompt": challenge.prompt, "timeout_s": round(timeout_s, 3), "time": format_timestamp()}
        payload = encode_json({"id": claim.id, "speaker": claim.speaker} | fields)
        self._session.publish(Topic.VERIFY_CHALLENGE.for_node(self._node.name), payload)
        timer = threading.Timer(timeout_s, self._update_verifier, [self._verifier.advance_time])
        timer.daemon = True
        timer.start()

    def _write_failure_counts(self, counts: dict[str, int]) -> None:
        try:
            self._store.write_state(STATE_NAME, counts)
        except EdgedError as error:
            log.warning("the counts of failed challenges will not survive a restart: %s", error)
