"""`edged diarize`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from edged.cli.options import get_household
from edged.system.terminal import print_error


@contextmanager
def _show_progress(path: Path) -> Iterator[Callable[[float], object] | None]:
    """Yields a function that takes the seconds of audio processed, or None if standard error is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    from edged.audio.files import read_declared_duration

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Diarizing", total=read_declared_duration(path))
        yield lambda position_s: progress.update(task, completed=position_s)


def diarize_file(
    context: typer.Context,
    file: str,
    output_format: Annotated[
        Literal["rttm", "srt", "vtt", "json"], typer.Option("--format", help="The format to print.")
    ] = "rttm",
    speaker_count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="How many people speak; by default it is estimated.")
    ] = None,
) -> None:
    """Say who spoke when in FILE. Enrolled speakers get their names, and the others speaker_1, speaker_2 and so on."""
    from edged.diarization.formats import FORMATTERS
    from edged.scoring.decisions import UNCALIBRATED_MESSAGE

    household = get_household(context)
    gallery = household.get_gallery()
    if gallery.names and not gallery.thresholds.calibrated:
        print_error(UNCALIBRATED_MESSAGE)
    with _show_progress(Path(file)) as on_progress:
        segments = household.diarize_audio(file, speaker_count=speaker_count, on_progress=on_progress)
    if not segments:
        print_error(f"{file}: no speech was found")
    elif speaker_count and (found_count := len({segment.label for segment in segments})) < speaker_count:
        print_error(f"{file}: --speaker-count is {speaker_count}, but there is only enough speech for {found_count}")
    # These formats are UTF-8 whatever the locale. A path that is not valid Unicode gets escapes that JSON accepts.
    sys.stdout.buffer.write(FORMATTERS[output_format](segments, file).encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()
