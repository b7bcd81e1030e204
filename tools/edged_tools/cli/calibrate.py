"""`edged-tools calibrate`, which sets a store's threshold offset, and `fit-decision`, which calibrates a model."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from edged.cli.options import get_settings
from edged.errors import EdgedError
from edged.system.terminal import has_terminal
from edged_tools.cli.options import NoisesOption, RirsOption, get_fold_paths, write_output

DEFAULT_FALSE_ACCEPT_RATE = "2%"


def parse_rate(text: str) -> float:
    with suppress(ValueError):
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
        if 0 < rate < 0.5:
            return rate
    raise EdgedError(f"a false-accept rate must be above 0 and below 50%, such as 1% or 0.01, got {text!r}")


def _parse_group(text: str) -> tuple[Path, Path | None, float]:
    """Parses DIRECTORY[,TEST][=RATE]. The path of an existing directory is taken literally, even with "," or "="."""
    if Path(text).is_dir():
        return Path(text), None, parse_rate(DEFAULT_FALSE_ACCEPT_RATE)
    directories, _, rate = text.partition("=")
    directory, _, test_directory = directories.partition(",")
    test_path = Path(test_directory) if test_directory else None
    return Path(directory), test_path, parse_rate(rate or DEFAULT_FALSE_ACCEPT_RATE)


def calibrate_offset(
    context: typer.Context,
    directory: Annotated[
        Path | None, typer.Argument(help="DIRECTORY/<speaker>/<recordings that were not enrolled>.")
    ] = None,
    false_accepts: Annotated[str, typer.Option(metavar="RATE", help="Such as 1% or 0.01.")] = DEFAULT_FALSE_ACCEPT_RATE,
    impostor_paths: Annotated[
        list[Path] | None, typer.Option("--others", help="A file or directory of television or visitors.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the bundled thresholds.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what it would cost, and change nothing.")] = False,
    assume_yes: Annotated[bool, typer.Option("--yes", help="Do not ask, even at a terminal.")] = False,
) -> None:
    """Set the thresholds from your own recordings, for a false-accept rate that you choose."""
    from edged.audio.directories import expand_directories
    from edged.backend.offsets import write_calibration
    from edged.store.store import Store
    from edged_tools.calibration.offset import compute_offset, count_allowed_errors

    settings = get_settings(context)
    if reset and dry_run:
        raise EdgedError("give either --reset or --dry-run")
    if reset:
        write_calibration(Store(settings.data_dir), settings, None)
        print("The bundled thresholds are in force.")
        return
    if directory is None:
        raise EdgedError("give a directory of recordings, or --reset")
    rate = parse_rate(false_accepts)
    result = compute_offset(settings, directory, expand_directories(impostor_paths or []), rate)
    counts = f"{result.nontarget_count} utterances ({result.unenrolled_count} by people who are not enrolled)"
    print(f"Offset {result.offset:+.2f}, from {counts}.")
    if result.new_accept_rate is not None:
        current = "" if result.current_accept_rate is None else f" (now {result.current_accept_rate:.0%})"
        print(f"With it, {result.new_accept_rate:.0%} of enrolled speakers' utterances reach their threshold{current}.")
    else:
        print("The directory has no speech of an enrolled speaker, so how often they would be missed is not known.")
    if count_allowed_errors(result.unenrolled_count, rate) < 0:
        print("Too few are by people who are not enrolled to show that rate, so no bundled threshold is lowered.")
    if dry_run or (has_terminal() and not assume_yes and not typer.confirm("Use it?")):
        print("Nothing was changed.")
        return
    write_calibration(Store(settings.data_dir), settings, result.offset)
    print("It is in force; --reset goes back to the bundled thresholds.")


def fit_decision(
    context: typer.Context,
    group_specs: Annotated[
        list[str],
        typer.Argument(
            metavar="DIRECTORY[,TEST][=RATE]...", help="Groups of speakers, each with a false-accept limit."
        ),
    ],
    output_path: Annotated[Path | None, typer.Option("--out", help="By default, beside the ONNX model.")] = None,
    noise_directory: NoisesOption = None,
    rir_directory: RirsOption = None,
    speaker_patterns: Annotated[
        list[str] | None, typer.Option("--only", metavar="GLOB", help="Use only the speakers who match.")
    ] = None,
    held_out_patterns: Annotated[
        list[str] | None, typer.Option("--hold-out", metavar="GLOB", help="Rooms or noises to skip.")
    ] = None,
    room_count: Annotated[int, typer.Option("--homes", min=1, help="How many rooms to simulate.")] = 8,
    excluded_measures: Annotated[
        list[str] | None, typer.Option("--without", metavar="MEASURE", help="A quality measure to leave out.")
    ] = None,
    fold_directory: Annotated[
        Path | None, typer.Option("--crossed", help="A directory for the fit to each half, for evaluate.")
    ] = None,
) -> None:
    """Fit the model's thresholds and confidence, on simulated households of speakers that it was not trained on."""
    from edged.backend.calibration import get_decision_file
    from edged.config.settings import MODEL_NAMES
    from edged_tools.calibration import validation
    from edged_tools.calibration.fitting import MEASURE_NAMES, fit_coefficients
    from edged_tools.calibration.run import SpeakerGroup, score_groups
    from edged_tools.calibration.trials import sample_trials
    from edged_tools.training.run import load_audio_directory

    settings = get_settings(context)
    if output_path is None and settings.model in MODEL_NAMES:
        raise EdgedError(f"give --out FILE; to bundle it, copy it over {get_decision_file(settings.model)}")
    excluded = excluded_measures or []
    if unknown := sorted(set(excluded) - set(MEASURE_NAMES)):
        raise EdgedError(f"--without must be one of {', '.join(MEASURE_NAMES)}, got {unknown[0]!r}")
    rirs, noises = (
        load_audio_directory(directory, held_out_patterns or ()) for directory in (rir_directory, noise_directory)
    )
    groups = [SpeakerGroup(*_parse_group(spec)) for spec in group_specs]
    conditions = score_groups(settings, groups, speaker_patterns or (), rirs, noises, room_count)
    folds = [sample_trials([condition.select_fold(fold) for condition in conditions], excluded) for fold in range(2)]
    fold_coefficients = list(map(fit_coefficients, folds))
    validation.build_rate_table(folds, fold_coefficients).show()
    validation.build_confidence_table(folds, fold_coefficients).show()
    validation.build_ablation_table(folds).show()
    for path, coefficients in zip(get_fold_paths(fold_directory), fold_coefficients, strict=False):
        write_output(path, coefficients.to_json())
    coefficients = fit_coefficients(sample_trials(conditions, excluded))
    output_path = output_path or get_decision_file(settings.model)
    write_output(output_path, coefficients.to_json())
    print(f"Wrote {output_path}.")


def fit_diarizer(
    context: typer.Context,
    group_specs: Annotated[list[str], typer.Argument(metavar="DIRECTORY,TEST...", help="Groups of speakers.")],
    output_path: Annotated[Path, typer.Option("--out", help="The JSON file to write.")],
    false_splits: Annotated[
        str, typer.Option(metavar="RATE", help="The share of accepted one-speaker commands that may be split.")
    ] = "1.5%",
) -> None:
    """Fit the diarizer's test of a speaker change, on commands into which another speaker is spliced."""
    import msgspec

    from edged_tools.calibration.diarizer import fit_parameters, generate_trials
    from edged_tools.data.dataset import load_dataset

    settings, rate = get_settings(context), parse_rate(false_splits)
    groups = (load_dataset(*_parse_group(spec)[:2], None, None) for spec in group_specs)
    parameters = fit_parameters([trial for group in groups for trial in generate_trials(settings, group)], rate)
    write_output(output_path, msgspec.json.format(msgspec.json.encode(parameters)) + b"\n")
    print(f"Wrote {output_path}.")
