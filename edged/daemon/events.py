"""The events that a node adds to those of its stream."""

from dataclasses import dataclass, field

from edged import __version__
from edged.audio import FloatArray
from edged.problems import ProblemCode
from edged.scoring.evidence import Evidence
from edged.scoring.gallery import Gallery


@dataclass(frozen=True, slots=True)
class Health:
    """A node's health report. The fields are the keys of the `health` payload in docs/mqtt.md."""

    microphone: str
    detail: str
    model: str
    speakers: int
    problems: tuple[str, ...]
    problem_codes: tuple[ProblemCode, ...]  # one for each of `problems`
    dropped_messages: int
    level_dbfs: float | None  # this and `cpu_percent` are means since the last report
    lost_audio_s: float
    cpu_percent: float
    memory_mib: float
    named_percent: float | None  # of the recent utterances; None before the first
    version: str = __version__


@dataclass(frozen=True, slots=True)
class SpeakerList:
    """The enrolled speakers: published at the start, and after each change."""

    names: tuple[str, ...]  # of those who are loaded and not ignored
    stored_keys: tuple[str, ...]  # of every speaker in the store
    gallery: Gallery = field(repr=False)


@dataclass(frozen=True, slots=True)
class DecisionTimed:
    """The `reason` of a final decision, and the seconds from the arrival of its last audio to that decision."""

    origin: str  # "stream", "proxy" or "http"
    reason: str
    latency_s: float


@dataclass(frozen=True, slots=True)
class LiveStatus:
    """A node's input level and partial scores after each read. It is published only while it has a subscriber."""

    health: Health
    level_dbfs: float | None  # None while muted, and when no audio arrived
    speech: bool
    partial_evidence: Evidence | None


@dataclass(frozen=True, slots=True)
class LiveAudio:
    """A node's 16 kHz input, empty while muted. It is published only while it has a subscriber."""

    state: str
    samples: FloatArray = field(repr=False)
