"""The error that ends a voice command."""


class CommandError(Exception):
    """The client gets `code` and `text`, and its connection ends. `text` never quotes audio or a transcript."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code
