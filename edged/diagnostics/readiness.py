"""Whether the running daemon can do its job, for the installer and the container's health check."""

from dataclasses import dataclass

from edged.config.settings import Settings
from edged.daemon.control_client import UnknownNodeError, fetch_health
from edged.daemon.payloads import Payload
from edged.errors import EdgedError
from edged.problems import ProblemCode

NON_BLOCKING_CODES = (
    ProblemCode.MODEL_FALLBACK,
    ProblemCode.TRAINING,
    ProblemCode.SYNC_CONFLICT,
    ProblemCode.STALE_CALIBRATION,
    ProblemCode.ENROLLMENT_HAZARD,
)
MUTE_CODES = (ProblemCode.MUTE_INHERITED, ProblemCode.MUTE_AWAITS_BROKER)  # a muted node works as intended
WORKING_STATES = ("ok", "muted", "off")
# Before an upgrade, the installer reads the old daemon, which may send no codes. These are its messages' prefixes.
CODES_BY_OLD_PREFIX = {
    "hybrid is in use, which names fewer people than campplus": ProblemCode.MODEL_FALLBACK,
    "codebooks are being trained": ProblemCode.TRAINING,
    "the stored calibration": ProblemCode.STALE_CALIBRATION,
}


@dataclass(frozen=True, slots=True)
class Readiness:
    """A summary of every node's health. `blocking_errors` is empty if the daemon can do its job."""

    speaker_count: int
    is_training: bool
    blocking_errors: list[str]


def _get_problem_codes(health: Payload) -> dict[str, str | None]:
    """Returns each problem's code by its message."""
    codes = health.get("problem_codes") or [
        next((code for prefix, code in CODES_BY_OLD_PREFIX.items() if message.startswith(prefix)), None)
        for message in health["problems"]
    ]
    return dict(zip(health["problems"], codes, strict=True))


def get_readiness(settings: Settings) -> Readiness:
    """Asks the primary node and each of `settings.sources`. Raises `EdgedError` if the daemon is absent or hung."""
    input_errors, codes, speaker_count = [], dict[str, str | None](), 0
    has_main_input = settings.microphone or not settings.sources  # else the primary has none, or is a listed source
    for node in ("", *(source.name for source in settings.sources)):
        try:
            health = fetch_health(settings, node)
        except UnknownNodeError:
            input_errors.append(f"{node} was added to the settings after the daemon started; restart the daemon")
            continue
        if health is None:
            raise EdgedError("the daemon is not running")
        speaker_count, state = health["speakers"], health["microphone"]
        codes |= _get_problem_codes(health)
        if state not in WORKING_STATES and (node or has_main_input):
            input_errors.append(f"{node or 'the microphone'} is {state}: {health['detail']}".removesuffix(": "))
    problems = [message for message, code in codes.items() if code not in NON_BLOCKING_CODES + MUTE_CODES]
    return Readiness(speaker_count, ProblemCode.TRAINING in codes.values(), input_errors + problems)
