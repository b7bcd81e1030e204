"""`edged-tools train`, which enrolls speakers, and `fit`, which trains the bundled weights."""

from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from edged.cli.enroll import ForceOption
from edged.cli.options import get_settings
from edged.system.terminal import print_error
from edged_tools.cli.options import DirectoryArgument, NoisesOption, RirsOption


def enroll_speakers(context: typer.Context, directory: DirectoryArgument, force: ForceOption = False) -> None:
    """Enroll every speaker in a directory, on all cores. Exits 1 if any file or speaker was left out."""
    from edged_tools.batch_enrollment import enroll_directory

    enrolled_count = speaker_count = error_count = 0
    for outcome in enroll_directory(get_settings(context), directory, force):
        for message in outcome.errors + outcome.notes:
            print_error(message)
        enrolled_count += outcome.enrolled
        speaker_count += 1
        error_count += len(outcome.errors)
    suffix = f"; {error_count} problem(s) are named above." if error_count else "."
    print(f"Enrolled {enrolled_count} of {speaker_count} speaker(s){suffix}")
    raise typer.Exit(1 if error_count else 0)


def train_weights(
    context: typer.Context,
    directory: DirectoryArgument,
    output_directory: Annotated[Path, typer.Option("--out", help="Where the weights and checkpoints go.")],
    noise_directory: NoisesOption = None,
    rir_directory: RirsOption = None,
    held_out_patterns: Annotated[
        list[str] | None, typer.Option("--hold-out", metavar="GLOB", help="Speakers, rooms or noises to skip.")
    ] = None,
    wccn_patterns: Annotated[
        list[str] | None,
        typer.Option("--moods", metavar="GLOB", help="Speakers recorded in many moods, who are used only for WCCN."),
    ] = None,
    vad_batches: Annotated[int, typer.Option("--speech-batches", min=1, help="Batches to train the VAD.")] = 14_000,
    encoder_batches: Annotated[
        int, typer.Option("--voice-batches", min=1, help="Batches to train the speaker encoder.")
    ] = 22_000,
    bfloat16: Annotated[bool, typer.Option("--bfloat16", help="Faster, on a processor that has it.")] = False,
) -> None:
    """Rebuild all bundled weights from a directory of speakers. Run it again to resume where it stopped."""
    from edged_tools.data.dataset import read_speakers
    from edged_tools.training.run import build_all_weights, load_corpus

    get_settings(context)  # validates the settings and sets the log level
    excluded_patterns = [*(held_out_patterns or ()), *(wccn_patterns or ())]
    get_corpus = cache(lambda: load_corpus(directory, noise_directory, rir_directory, excluded_patterns))
    wccn_recordings = read_speakers(directory, patterns=wccn_patterns) if wccn_patterns else {}
    build_all_weights(get_corpus, wccn_recordings, output_directory, vad_batches, encoder_batches, bfloat16)
    print(f"Done. To use them, copy {output_directory}/*.npz over edged/weights/.")
