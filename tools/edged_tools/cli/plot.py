"""`edged-tools plot`."""

from pathlib import Path
from typing import Annotated

import typer

from edged.cli.options import get_settings
from edged_tools.cli.options import write_output


def plot_figures(
    context: typer.Context,
    file: Path,
    output_directory: Annotated[Path, typer.Option("--out", help="The directory for the images.")] = Path("plots"),
    speaker_directory: Annotated[
        Path | None, typer.Option("--speakers", help="A directory of speakers, for FAR, FRR and DET.")
    ] = None,
    test_directory: Annotated[
        Path | None, typer.Option("--test", help="Their test speech; else that directory is split by file.")
    ] = None,
    as_svg: Annotated[bool, typer.Option("--svg", help="Write SVG, not PNG.")] = False,
) -> None:
    """Draw the papers' figures for the first minute of a recording, and for a directory of speakers."""
    from edged_tools.plots import render_figure
    from edged_tools.plots.run import generate_figures

    image_format = "svg" if as_svg else "png"
    for name, figure in generate_figures(get_settings(context), file, speaker_directory, test_directory):
        path = output_directory / f"{name}.{image_format}"
        write_output(path, render_figure(figure, image_format))
        print(path)
