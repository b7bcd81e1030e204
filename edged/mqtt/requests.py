"""The JSON requests of MQTT clients, and their limits. docs/mqtt.md describes the fields."""

from dataclasses import replace
from typing import Annotated, Any, Self

from msgspec import UNSET, Meta, Struct, UnsetType

from edged.config.validation import decode_json
from edged.errors import EdgedError
from edged.events import Claim
from edged.recognition.claims import MAX_AGE_S

MAX_REQUEST_BYTES = 4096
CHALLENGE_TIMEOUT_S = 30.0  # the default: for the prompt, the answer and its transcription

Text = Annotated[str, Meta(min_length=1, max_length=128)]


class Request(Struct, forbid_unknown_fields=True):
    """The base class of requests."""

    @classmethod
    def parse(cls, payload: bytes) -> Self:
        """Returns the request in the JSON `payload`. Raises `EdgedError` if it is empty, too large or invalid."""
        if not payload:
            raise EdgedError("the request is empty")
        if len(payload) > MAX_REQUEST_BYTES:
            raise EdgedError(f"the request is over {MAX_REQUEST_BYTES} bytes")
        return decode_json(payload, cls)


class VerifyRequest(Request):
    """A request on `verify/request`: the fields of a `Claim`, and whether the speaker must answer a `challenge`."""

    id: Text | int
    speaker: Text
    timeout_s: Annotated[float, Meta(ge=0, le=300)] | UnsetType = UNSET
    lookback_s: Annotated[float, Meta(ge=0, le=MAX_AGE_S)] = 0
    utterance: Text | None = None
    challenge: bool = False

    def to_claim(self) -> Claim:
        """Returns the claim, whose default timeout is longer for a challenge."""
        claim = Claim(self.speaker, self.id, lookback_s=self.lookback_s, utterance=self.utterance)
        default_s = CHALLENGE_TIMEOUT_S if self.challenge else claim.timeout_s
        return replace(claim, timeout_s=default_s if self.timeout_s is UNSET else self.timeout_s)


class EnrollRequest(Request):
    """A request on `enroll/request`. `speaker` defaults to the name last set on `enroll/name/set`."""

    id: Text | int | None = None
    speaker: Text | None = None
    ignore: bool = False


class CommandRequest(Request):
    """A request on `command/request` for the speaker of the transcript with the digest `sha256`."""

    id: Text | int
    sha256: Annotated[str, Meta(pattern="^[0-9a-f]{64}\\Z")]
    asker: Annotated[str, Meta(max_length=255)] = ""  # the requester
    satellite: Annotated[str, Meta(max_length=255)] | None = None  # that heard the sentence


class _RequestIdentity(Request, forbid_unknown_fields=False):
    id: Text | int | None = None
    speaker: Any = None


def extract_request_identity(payload: bytes) -> dict[str, Any]:
    """Returns the `id` and `speaker` of a rejected request, or None for each, so its sender can match the response."""
    try:
        identity = _RequestIdentity.parse(payload)
    except EdgedError:
        identity = _RequestIdentity()
    return {"id": identity.id, "speaker": identity.speaker if isinstance(identity.speaker, str) else None}
