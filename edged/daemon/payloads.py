"""Events as JSON objects, for MQTT, the control socket, the web page and `--json`. docs/mqtt.md lists their keys."""

import json
import time
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from edged.daemon.events import Health
from edged.events import Answer, Decision, Recognition, Transcribed
from edged.scoring.decisions import Identification, Verification

PAYLOAD_VERSION = 1
COMMAND_KEYS = ("source", "satellite", "area")
Payload = dict[str, Any]


def encode_json(payload: Payload) -> str:
    """Returns one line of JSON. Text that is not valid Unicode, as in some paths, becomes JSON escapes."""
    return json.dumps(payload, ensure_ascii=False, allow_nan=False).encode(errors="backslashreplace").decode()


def format_timestamp(wall_time: float | None = None) -> str:
    """Returns Unix time `wall_time`, or the current time, in ISO 8601 and UTC."""
    moment = datetime.fromtimestamp(wall_time or time.time(), UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def round_optional(value: float | None, digits: int = 3) -> float | None:
    """Returns `round(value, digits)`, or None for None."""
    return None if value is None else round(value, digits)


def build_identification_fields(identification: Identification) -> Payload:
    """Returns the keys that `edged identify --json` and the `identify` topic share."""
    runner_up = identification.runner_up
    return {
        "speaker": identification.speaker,
        "reason": identification.reason,
        "closest": identification.closest,
        "confidence": round_optional(identification.confidence, 4),
        "score": round_optional(identification.score),
        "threshold": round_optional(identification.threshold),
        "runner_up": runner_up and {"speaker": runner_up[0], "score": round_optional(runner_up[1])},
    }


def build_recognition_fields(recognition: Recognition) -> Payload:
    """Returns the keys that `edged identify --json` and `POST /v1/identify` share."""
    scores = {name: round(score, 4) for name, score in recognition.scores.items()}
    return build_identification_fields(recognition) | {"speech_s": round(recognition.speech_s, 2), "scores": scores}


def build_verification_fields(verification: Verification) -> Payload:
    """Returns the keys that `edged verify --json` and the `verify` topic share."""
    score, threshold = round_optional(verification.score), round_optional(verification.threshold)
    return {"accepted": verification.accepted, "reason": verification.reason, "score": score, "threshold": threshold}


def build_decision_payload(decision: Decision, node: str, wall_time: float) -> Payload:
    """Returns the payload of the `identify` topic. It never holds a transcript."""
    return {
        "version": PAYLOAD_VERSION,
        "node": node,
        "utterance": decision.utterance,
        "final": decision.final,
        **build_identification_fields(decision),
        "start_s": round(decision.start_s, 2),
        "end_s": round(decision.end_s, 2),
        "speech_s": round(decision.speech_s, 2),
        "level_dbfs": round(decision.level_dbfs, 1),
        "snr_db": round(decision.snr_db, 1),
        **({key: getattr(decision, key) for key in COMMAND_KEYS} if isinstance(decision, Transcribed) else {}),
        "time": format_timestamp(wall_time),
    }


def build_command_payload(command: Transcribed, node: str, wall_time: float) -> Payload:
    """Returns the payload of the `command` topic: a decision with its transcript."""
    return build_decision_payload(command, node, wall_time) | {"text": command.text}


def build_answer_payload(answer: Answer, wall_time: float) -> Payload:
    """Returns the payload of the `verify` topic."""
    fields = {"id": answer.claim.id, "speaker": answer.claim.speaker} | build_verification_fields(answer)
    return fields | {"utterance": answer.utterance, "time": format_timestamp(wall_time)}


def build_health_payload(health: Health, wall_time: float) -> Payload:
    """Returns the payload of the `health` topic."""
    return asdict(health) | {"time": format_timestamp(wall_time)}
