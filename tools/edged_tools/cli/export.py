"""`edged-tools export`."""

import io
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edged.cli.options import get_settings
from edged.errors import EdgedError
from edged_tools.cli.options import write_output

if TYPE_CHECKING:
    from edged.audio import FloatArray
    from edged.config.settings import FeatureSettings, Settings

SCALING_HELP = "With a codebook, also write the mean and the standard deviation that map features to its space."


class ExportType(StrEnum):
    FEATURES = "features"
    CODEBOOK = "codebook"


def _write_array(path: Path, array: FloatArray, features: FeatureSettings) -> None:
    import numpy as np

    buffer = io.BytesIO()
    if path.suffix.lower() == ".npy":
        np.save(buffer, array)
    else:
        prefixes = ("c", "d", "dd")[: features.deltas + 1]  # cepstra, deltas and delta-deltas
        header = ",".join(f"{prefix}{index + 1}" for prefix in prefixes for index in range(features.cepstra))
        np.savetxt(buffer, array, "%.8g", ",", header=header, comments="")
    write_output(path, buffer.getvalue())
    print(f"{path}: {array.shape[0]} rows of {array.shape[1]}")


def _train_codebook(settings: Settings, name: str) -> tuple[FloatArray, FloatArray]:
    """Returns the codewords of speaker `name`, (size, dim), and the mean and standard deviation of their space."""
    import numpy as np

    from edged.backend.normalization import CepstralCohort
    from edged.models.distortion import DistortionModel
    from edged.models.factory import load_model
    from edged.speakers.training import train_speaker
    from edged.store.store import Store

    speaker, model = Store(settings.data_dir).load_speaker(name), load_model(settings)
    codewords = train_speaker(speaker, model).voiceprint["codebook"]
    if isinstance(model, DistortionModel):
        return codewords, np.stack([np.zeros_like(codewords[0]), np.ones_like(codewords[0])])
    return codewords, CepstralCohort(settings.features).get_scaling()


def export_array(
    context: typer.Context,
    export_type: ExportType,
    source: Annotated[str, typer.Argument(help="An audio file for features; a speaker's name for a codebook.")],
    output_path: Annotated[Path, typer.Argument(help="A .npy or .csv file.")],
    scaling_path: Annotated[Path | None, typer.Option("--scaling", help=SCALING_HELP)] = None,
) -> None:
    """Write a recording's MFCC, one row per frame, or a speaker's cepstral codebook, one row per codeword."""
    import numpy as np

    from edged.audio.files import stream_file
    from edged.features.mfcc import Mfcc

    settings = get_settings(context)
    for path in filter(None, (output_path, scaling_path)):
        if path.suffix.lower() not in (".npy", ".csv"):
            raise EdgedError(f"{path} must end in .npy or .csv")
    if scaling_path and (export_type is ExportType.FEATURES or scaling_path.resolve() == output_path.resolve()):
        raise EdgedError("--scaling needs `export codebook`, and a file of its own")
    if export_type is ExportType.FEATURES:
        mfcc = Mfcc(settings.features)
        array = np.concatenate([mfcc.push(samples) for samples in stream_file(Path(source), settings.audio.channel)])
        _write_array(output_path, array, settings.features)
        return
    codewords, scaling = _train_codebook(settings, source)
    _write_array(output_path, codewords, settings.features)
    if scaling_path:
        _write_array(scaling_path, scaling, settings.features)
