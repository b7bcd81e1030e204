"""Problems that health reports list. Programs match on the code; the message is for people, and may be reworded."""

from dataclasses import dataclass
from enum import StrEnum, auto


class ProblemCode(StrEnum):
    """In the order in which a health report lists them."""

    MODEL_FALLBACK = auto()  # campplus could not be loaded, so hybrid is in use
    BROKER = auto()  # no connection, or the broker's ACL denies a topic
    MUTE_NOT_SAVED = auto()
    MUTE_INHERITED = auto()  # muted, because it may be a muted node under a new name
    MUTE_AWAITS_BROKER = auto()  # muted, because the unreachable broker may retain a mute command
    UPSTREAM = auto()  # the speech-to-text server behind the proxy
    SCORING_FAILED = auto()  # for the proxy's last command
    TRAINING = auto()
    STORE = auto()  # a speaker or a file could not be loaded
    SYNC_CONFLICT = auto()  # two machines that share speakers changed the same one
    STALE_CALIBRATION = auto()  # the stored calibration, or the user's own decision file
    ENROLLMENT_HAZARD = auto()  # a speaker has a stricter threshold because of a degraded recording


@dataclass(frozen=True, slots=True)
class Problem:
    """One entry of a health report."""

    code: ProblemCode
    message: str
