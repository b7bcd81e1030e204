"""Messages for users that also carry a code and arguments, from which the web page composes them in its language."""

from collections.abc import Iterable
from typing import Any, Self


class Message(str):
    """English `text` that is a plain string to most callers. `code` and `arguments` select and fill a translation.

    The page's catalog has the key `message.<code>` for each code. An argument is a JSON value or another message.
    """

    code: str
    arguments: dict[str, Any]

    def __new__(cls, text: str, code: str = "", /, **arguments: Any) -> Self:
        message = super().__new__(cls, text)
        message.code, message.arguments = code, arguments
        return message

    def __str__(self) -> str:
        """Returns the message itself, so that `str(error)` keeps the code of an exception's message."""
        return self


class _JoinedMessage(Message):
    parts: list[str]


def join_messages(parts: Iterable[str], separator: str = "; ") -> Message:
    """Returns `parts` joined by `separator`. `encode_messages` lists them separately."""
    parts = list(parts)
    message = _JoinedMessage(separator.join(parts))
    message.parts = parts
    return message


def _encode_message(text: str) -> dict[str, Any]:
    code, arguments = (text.code, text.arguments) if isinstance(text, Message) else ("", {})
    encoded = {key: _encode_message(value) if isinstance(value, Message) else value for key, value in arguments.items()}
    return {"text": str.__str__(text), "code": code, "arguments": encoded}


def encode_messages(*texts: str) -> list[dict[str, Any]]:
    """Returns `text`, `code` and `arguments` for each part of `texts`. A plain string's code is empty."""
    encoded = []
    for text in texts:
        encoded += encode_messages(*text.parts) if isinstance(text, _JoinedMessage) else [_encode_message(text)]
    return encoded


def decode_messages(text: str, encoded: Iterable[dict[str, Any]]) -> Message:
    """Returns `text` as a message for which `encode_messages` returns `encoded` again."""
    message = _JoinedMessage(text)
    message.parts = [Message(part["text"], part["code"], **part["arguments"]) for part in encoded]
    return message
