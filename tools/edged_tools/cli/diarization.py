"""`edged-tools simulate-conversations`, `evaluate-diarization` and `fit-conversations`."""

import io
import json
import wave
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from edged.cli.options import JsonOption, get_household
from edged_tools.cli.evaluate import NoiseOption, RirOption, SpeakerPatternsOption
from edged_tools.cli.options import DirectoryArgument, write_output

ReferenceArgument = Annotated[Path, typer.Argument(metavar="REFERENCE", help="An RTTM file.")]
FilesArgument = Annotated[list[str], typer.Argument(metavar="FILE...", help="Audio files, named as in REFERENCE.")]
CollarOption = Annotated[
    float, typer.Option("--collar", min=0, help="The seconds, centred on each boundary, that are not scored.")
]


def write_conversations(
    directory: DirectoryArgument,
    output_directory: Annotated[Path, typer.Argument(help="For reference.rttm and the WAV files.")],
    count: Annotated[int, typer.Option(min=1, help="How many conversations to write.")] = 20,
    has_gaps: Annotated[bool, typer.Option("--gaps/--no-gaps", help="Put silence between the turns.")] = True,
    patterns: SpeakerPatternsOption = None,
    rir_path: RirOption = None,
    noise_path: NoiseOption = None,
    snr_db: float = 15,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write conversations of two to five speakers, with turns of 2 to 3 s, and their reference."""
    import numpy as np

    from edged.audio import RATE_HZ
    from edged.audio.files import read_file
    from edged.audio.pcm import normalize_to_int16
    from edged.diarization.formats import format_rttm
    from edged_tools.data.conversations import simulate_conversations
    from edged_tools.data.dataset import create_room_transform, read_speakers

    rng, reference = np.random.default_rng(seed), ""
    rir, noise = (read_file(path) if path else None for path in (rir_path, noise_path))
    apply_room = create_room_transform(rng, rir, noise, snr_db)
    conversations = simulate_conversations(rng, read_speakers(directory, None, patterns or ()), count, has_gaps)
    for number, (dry_samples, segments) in enumerate(conversations, 1):
        samples, file_name = apply_room(dry_samples), f"{output_directory.resolve().name}-{number}.wav"
        with wave.open(buffer := io.BytesIO(), "wb") as file:
            file.setparams((1, 2, RATE_HZ, 0, "NONE", ""))
            file.writeframes(normalize_to_int16(samples).tobytes())
        write_output(output_directory / file_name, buffer.getvalue())
        reference += format_rttm(segments, file_name)
    write_output(output_directory / "reference.rttm", reference)


def evaluate_diarization(
    context: typer.Context,
    reference_path: ReferenceArgument,
    files: FilesArgument,
    collar_s: CollarOption = 0.25,
    use_speaker_count: Annotated[
        bool, typer.Option("--known-count", help="Give the diarizer the reference's number of speakers.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Measure the diarization error rate of `edged diarize`. The store is not changed."""
    from edged_tools.evaluation.diarization import measure_diarization
    from edged_tools.tables import Table

    household = get_household(context)
    results = measure_diarization(household, reference_path, files, collar_s, use_speaker_count)
    if as_json:
        print(json.dumps(asdict(results)))
        return
    percentages = {
        "diarization error rate": results.der_percent,
        "missed speech": results.missed_percent,
        "false alarm": results.false_alarm_percent,
        "speaker confusion": results.confusion_percent,
        "files with the right number of speakers": results.correct_count_percent,
    }
    title = f"{household.settings.model}: {results.speech_s:.0f} s of speech in {results.file_count} file(s)"
    Table(title, ["measure", "rate"], [[name, f"{value:.1f}%"] for name, value in percentages.items()]).show()


def fit_conversations(
    context: typer.Context,
    reference_path: ReferenceArgument,
    files: FilesArgument,
    output_path: Annotated[Path, typer.Option("--out", help="Where to write the diarizer's parameters.")],
    collar_s: CollarOption = 0.25,
) -> None:
    """Fit the parameters of `edged diarize` for the configured model, starting from the bundled ones."""
    import msgspec

    from edged.diarization.parameters import load_parameters
    from edged_tools.calibration.conversation import fit_parameters

    fitted, der_percent = fit_parameters(get_household(context), reference_path, files, collar_s)
    document = msgspec.to_builtins(msgspec.structs.replace(load_parameters(), conversation=fitted))
    write_output(output_path, json.dumps(document, indent=2) + "\n")
    print(f"{document['conversation']}: the diarization error rate on these files is {der_percent:.1f}%")
