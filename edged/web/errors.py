"""The errors of the HTTP API. Each has a code for programs, which determines its status."""

from typing import Any, Self

from edged.commands.errors import CommandError
from edged.errors import EdgedError, InsufficientSpeechError, RefusedError

STATUS_BY_CODE = {
    "bad_request": 400,
    "bad_audio": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "unknown_speaker": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "refused": 409,
    "too_large": 413,
    "too_long": 413,
    "insufficient_speech": 422,
    "internal": 500,
    "busy": 503,
}


class ApiError(Exception):
    """Ends a request with `message` and `code`, which is a key of `STATUS_BY_CODE`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code, self.status = code, STATUS_BY_CODE[code]

    @classmethod
    def from_payload(cls, payload: dict[str, Any]) -> Self:
        """Returns the error of which `payload` is the `to_payload`."""
        return cls(payload["code"], payload["error"])

    def to_payload(self) -> dict[str, Any]:
        """Returns the body of the response."""
        return {"error": str(self), "code": self.code}


def convert_error(error: ApiError | CommandError | EdgedError, default_code: str = "bad_request") -> ApiError:
    """Returns `error` as an `ApiError`. An `EdgedError` of no more specific type gets `default_code`."""
    match error:
        case ApiError():
            return error
        case CommandError():
            return ApiError(error.code.replace("-", "_"), str(error))
        case RefusedError():
            return ApiError("refused", str(error))
        case InsufficientSpeechError():
            return ApiError("insufficient_speech", str(error))
    return ApiError(default_code, str(error))
