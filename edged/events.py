"""The commands that a stream takes and the events that it returns. All are frozen dataclasses that hold only data."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

from edged.audio import FloatArray
from edged.scoring.decisions import Identification, Verification
from edged.scoring.evidence import Evidence
from edged.sources.base import Sound as Sound

RequestId = str | int | None
PROXY_SOURCE = "proxy"


@dataclass(frozen=True, slots=True)
class Claim:
    """A verification request for `speaker`, which gets exactly one `Answer`.

    It covers the speech from `lookback_s` seconds ago to `timeout_s` seconds from now, or only the one `utterance`.
    """

    speaker: str
    id: RequestId = None
    timeout_s: float = 10
    lookback_s: float = 0
    utterance: str | None = None


@dataclass(frozen=True, slots=True)
class Mute:
    """As a command, it sets the mute switch. As an event, it reports the switch's state."""

    on: bool


@dataclass(frozen=True, slots=True)
class Record:
    """Starts collecting `target_s` seconds of enrollment speech, from whoever speaks. A stream runs one at a time."""

    speaker: str
    id: RequestId = None
    ignore: bool = False
    target_s: float = 20.0
    max_duration_s: float = 90.0  # of the whole recording, pauses included
    idle_timeout_s: float = 90.0  # without usable speech
    requester: str = "mqtt"  # in the daemon, the subscriber that stores the speech


@dataclass(frozen=True, slots=True)
class CancelRecord:
    """Ends the current `Record`, and discards its speech."""


@dataclass(frozen=True, slots=True)
class Stop:
    """Discards undecided speech, and answers every pending request."""


def _get_fields(instance: Any) -> dict[str, Any]:
    return {item.name: getattr(instance, item.name) for item in fields(instance)}


@dataclass(frozen=True, slots=True, kw_only=True)
class Recognition(Identification):
    """The identification of a whole recording, with the scores behind it."""

    evidence: Evidence = field(repr=False, compare=False)

    @classmethod
    def from_identification(cls, identification: Identification, **extra_fields: Any) -> Self:
        """Returns an instance with the fields of `identification`, overridden by `extra_fields`."""
        return cls(**_get_fields(identification) | extra_fields)

    @property
    def scores(self) -> dict[str, float]:
        """The score of each enrolled speaker, by name. Higher is more similar."""
        return dict(zip(self.evidence.gallery.names, self.evidence.scores.tolist(), strict=True))

    @property
    def speaker_id(self) -> str | None:
        """The id of `speaker`, which survives a rename."""
        gallery = self.evidence.gallery
        index = gallery.find_index(self.speaker) if self.speaker else None
        return None if index is None else gallery.speakers[index].id

    @property
    def speech_s(self) -> float:
        """The seconds of speech that were scored."""
        return self.evidence.speech_s


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision(Recognition):
    """The identification of an utterance. Each has one final decision, preceded by at most one early decision."""

    utterance: str = field(compare=False)  # "<the stream's random prefix>-<sequence number>"
    final: bool
    start_s: float
    end_s: float
    level_dbfs: float
    snr_db: float
    audio: FloatArray | None = field(default=None, repr=False, compare=False)  # if final, with `review.keep_audio`
    cepstra: FloatArray | None = field(default=None, repr=False, compare=False)  # if final, for adaptation


@dataclass(frozen=True, slots=True, kw_only=True)
class Transcribed(Decision):
    """The decision for a voice command, with its transcript. Its times count from the start of that audio."""

    text: str = field(repr=False)
    source: str = PROXY_SOURCE  # or the source of an HTTP token
    satellite: str | None = None
    area: str | None = None
    language: str | None = None
    started_at: float = field(default=0.0, compare=False)  # `time.monotonic()` when the audio began


@dataclass(frozen=True, slots=True)
class Word:
    """Speech that is too short for an utterance, and so gets no decision."""

    evidence: Evidence = field(repr=False, compare=False)
    start_s: float
    end_s: float
    level_dbfs: float
    snr_db: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer(Verification):
    """The response to `claim`."""

    claim: Claim
    utterance: str | None = None  # the last one that was scored for it
    evidence: Evidence | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_verification(cls, verification: Verification, **extra_fields: Any) -> Self:
        """Returns an instance with the fields of `verification` and `extra_fields`."""
        return cls(**_get_fields(verification), **extra_fields)


@dataclass(frozen=True, slots=True)
class LastSpeaker:
    """The most recent speaker. None after speech that got no name, on mute, and after `decisions.forget_s`."""

    speaker: str | None


@dataclass(frozen=True, slots=True)
class Enrolling:
    """The progress of a `Record`."""

    request: Record
    state: Literal["listening", "done", "failed", "refused"]
    progress: float = 0  # from 0 to 1
    message: str = ""  # while listening, advice on the recording, if any


@dataclass(frozen=True, slots=True)
class Recorded:
    """The 16 kHz speech of a finished `Record`. `speech_s` is under `request.target_s` if it timed out."""

    request: Record
    speech_s: float
    samples: FloatArray = field(repr=False, compare=False)


Event = Decision | Word | Answer | LastSpeaker | Mute | Enrolling | Recorded
StreamCommand = Sound | Claim | Mute | Record | CancelRecord | Stop
