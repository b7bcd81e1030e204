"""`edged-tools fit-adaptation`."""

from pathlib import Path
from typing import Annotated

import typer

from edged.cli.options import get_settings
from edged.errors import EdgedError
from edged_tools.cli.calibrate import parse_rate
from edged_tools.cli.options import write_output

GROUP_FORMAT = "ENROLL,TEST[,TEST]...=RATE"


def _parse_group(spec: str) -> tuple[Path, list[Path], float]:
    directories, _, rate = spec.rpartition("=")
    enroll_directory, *test_directories = map(Path, directories.split(","))
    if not test_directories:
        raise EdgedError(f"a group must be {GROUP_FORMAT}, got {spec!r}")
    return enroll_directory, test_directories, parse_rate(rate)


def fit_adaptation(
    context: typer.Context,
    group_specs: Annotated[
        list[str], typer.Argument(metavar=f"{GROUP_FORMAT}...", help="Groups of speakers, each with its limit.")
    ],
    output_path: Annotated[Path | None, typer.Option("--out", help="By default, beside the ONNX model.")] = None,
    rir_paths: Annotated[
        list[Path] | None, typer.Option("--room", help="An impulse response, for the first group.")
    ] = None,
    noise_paths: Annotated[list[Path] | None, typer.Option("--noise", help="A noise for each --room.")] = None,
    home_count: Annotated[int, typer.Option("--homes", min=3, help="For each scenario and household size.")] = 45,
) -> None:
    """Fit the model's adaptation, on simulated homes of speakers that it was not trained on."""
    from edged.adaptation.coefficients import AdaptationCoefficients, get_adaptation_file
    from edged.audio.files import read_file
    from edged.backend.calibration import load_coefficients
    from edged.config.settings import MODEL_NAMES
    from edged.models.factory import load_model
    from edged_tools.adaptation import fitting
    from edged_tools.adaptation.homes import sample_homes
    from edged_tools.adaptation.scenarios import SpeakerGroup, score_group

    settings, rir_paths, noise_paths = get_settings(context), rir_paths or [], noise_paths or []
    if settings.model == "cepstral" or not load_coefficients(settings):
        raise EdgedError(
            "adaptation needs a model with a speaker encoder, and its file from `edged-tools fit-decision`"
        )
    if output_path is None and settings.model in MODEL_NAMES:
        raise EdgedError(f"give --out FILE; to bundle it, copy it over {get_adaptation_file(settings.model)}")
    if len(rir_paths) != len(noise_paths):
        raise EdgedError(f"each --room needs one --noise, got {len(rir_paths)} and {len(noise_paths)}")
    groups, model = [SpeakerGroup(*_parse_group(spec)) for spec in group_specs], load_model(settings)
    rooms = list(zip(map(read_file, rir_paths), map(read_file, noise_paths), strict=True))
    scenarios = [
        scenario for group in groups for scenario in score_group(settings, model, group, rooms * (group is groups[0]))
    ]
    homes = list(sample_homes(settings, model, scenarios, home_count))
    link = fitting.BUILTIN_LINK_SIMILARITY if settings.model == "hybrid" else fitting.PRETRAINED_LINK_SIMILARITY
    cluster = fitting.fit_cluster_regression(homes, link)
    trials = fitting.collect_trials(homes, link, cluster)
    utterance = fitting.fit_utterance_regression(trials)
    fitting.build_table(trials, utterance).show()
    output_path = output_path or get_adaptation_file(settings.model)
    write_output(output_path, AdaptationCoefficients(link, cluster, utterance).to_json())
    print(f"Wrote {output_path}.")
