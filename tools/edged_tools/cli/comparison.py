"""`edged-tools fit-comparison`."""

from pathlib import Path
from typing import Annotated

import typer

from edged.cli.options import get_settings
from edged.errors import EdgedError
from edged_tools.cli.options import write_output

GROUP_FORMAT = "DIRECTORY[,DIRECTORY]..."


def fit_comparison(
    context: typer.Context,
    group_specs: Annotated[list[str], typer.Argument(metavar=f"{GROUP_FORMAT}...", help="Groups of speakers.")],
    output_path: Annotated[Path | None, typer.Option("--out", help="By default, beside the ONNX model.")] = None,
    held_out_specs: Annotated[
        list[str] | None, typer.Option("--held-out", metavar=GROUP_FORMAT, help="A group only to validate on.")
    ] = None,
) -> None:
    """Fit the confidence of `edged compare`, on speakers that the model was not trained on."""
    import msgspec
    import numpy as np

    from edged.config.settings import MODEL_NAMES
    from edged.models.factory import load_model
    from edged.scoring.comparison import get_comparison_file
    from edged_tools.calibration import comparison

    settings = get_settings(context)
    if output_path is None and settings.model in MODEL_NAMES:
        raise EdgedError(f"give --out FILE; to bundle it, copy it over {get_comparison_file(settings.model)}")
    rng, model = np.random.default_rng(0), load_model(settings)
    groups, held_out_groups = (
        [comparison.sample_pair_trials(rng, list(map(Path, spec.split(","))), settings.speech, model) for spec in specs]
        for specs in (group_specs, held_out_specs or [])
    )
    coefficients = comparison.fit_comparison_coefficients(groups)
    print("On the held-out groups:" if held_out_groups else "On the groups of the fit:")
    for table in comparison.build_validation_tables(held_out_groups or groups, coefficients):
        table.show()
    output_path = output_path or get_comparison_file(settings.model)
    write_output(output_path, msgspec.json.format(msgspec.json.encode(coefficients)) + b"\n")
    print(f"Wrote {output_path}.")
