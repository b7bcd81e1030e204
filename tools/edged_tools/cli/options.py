"""The arguments and options that several subcommands take, and their output files."""

from pathlib import Path
from typing import Annotated

import typer

from edged.errors import EdgedError

DirectoryArgument = Annotated[Path, typer.Argument(help="DIRECTORY/<speaker>/<audio files>.")]
TestDirectoryArgument = Annotated[
    Path | None, typer.Argument(help="Test speech, in the same layout; else DIRECTORY is split by file.")
]
NoisesOption = Annotated[Path | None, typer.Option("--noises", help="A directory of sounds that are not speech.")]
RirsOption = Annotated[Path | None, typer.Option("--rooms", help="A directory of impulse responses.")]
CostOption = Annotated[float, typer.Option(min=1e-6)]
TargetPriorOption = Annotated[float, typer.Option(min=1e-6, max=1 - 1e-6)]


def get_fold_paths(directory: Path | None) -> list[Path]:
    """Returns the decision file of each of the two folds in the `--crossed` `directory`, or [] if it is None."""
    return [directory / f"half-{number}.json" for number in (1, 2)] if directory else []


def write_output(path: Path, content: str | bytes) -> None:
    """Writes `content` to `path`, text as UTF-8, and creates any missing parent directories."""
    from edged.system.files import write_user_file

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise EdgedError(f"cannot create the directory {path.parent}: {error.strerror}") from error
    with write_user_file(path) as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)
