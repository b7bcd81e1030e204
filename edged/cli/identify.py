"""`edged identify`, `edged verify` and `edged compare`."""

from typing import TYPE_CHECKING, Annotated

import typer

from edged.cli.options import JsonOption, get_household
from edged.errors import EdgedError
from edged.system.terminal import EXIT_ERROR, format_decision, print_error, sanitize_text

if TYPE_CHECKING:
    from edged.scoring.evidence import Evidence

FileArgument = Annotated[str, typer.Argument(metavar="FILE")]
FilesArgument = Annotated[list[str], typer.Argument(metavar="FILE...")]


def _warn_if_narrowband(path: str, evidence: Evidence | None) -> None:
    if evidence and evidence.is_narrowband:
        hint = "it matches best those enrolled from like audio"
        print_error(f"{path}: telephone-band audio, with nothing above 4 kHz; {hint}")


def identify_files(context: typer.Context, files: FilesArgument, as_json: JsonOption = False) -> None:
    """Say who speaks in each file. A file with a second voice gets no name."""
    from edged.daemon.payloads import build_identification_fields, build_recognition_fields, encode_json
    from edged.scoring.decisions import UNCALIBRATED_MESSAGE

    household = get_household(context)
    gallery = household.get_gallery()
    if not gallery.names:
        print_error("nobody is enrolled yet; `edged enroll NAME` adds someone")
    elif not gallery.thresholds.calibrated:
        print_error(UNCALIBRATED_MESSAGE)
    error_count = 0
    for file in files:
        try:
            result = household.identify(file)
        except EdgedError as error:
            print_error(error)
            error_count += 1
            continue
        if as_json:
            print(encode_json({"file": file} | build_recognition_fields(result)))
        else:
            print(f"{sanitize_text(file)}: {format_decision(build_identification_fields(result))}")
        if result.reason == "unknown":
            _warn_if_narrowband(file, result.evidence)
    raise typer.Exit(EXIT_ERROR if error_count else 0)


def verify_file(context: typer.Context, name: str, file: str, as_json: JsonOption = False) -> None:
    """Check that NAME speaks all of FILE. Exits 0 if accepted, 1 if rejected, 2 on error."""
    from edged.daemon.payloads import build_verification_fields, encode_json
    from edged.scoring.decisions import UNCALIBRATED_MESSAGE

    household = get_household(context)
    household.store.require_speaker(name)
    gallery = household.get_gallery()
    if gallery.find_index(name) is None:
        raise EdgedError(f"{name} could not be loaded")
    if not gallery.thresholds.calibrated:
        raise EdgedError(UNCALIBRATED_MESSAGE)
    result = household.verify(name, file)
    if as_json:
        print(encode_json({"file": file, "speaker": name} | build_verification_fields(result)))
    else:
        verdict = "accepted" if result.accepted else f"rejected ({result.reason})"
        print(f"{verdict}  score {result.score:.1f}, threshold {result.threshold:.1f}")
    if result.reason == "mismatch":
        _warn_if_narrowband(file, result.evidence)
    raise typer.Exit(0 if result.accepted else 1)


def compare_files(
    context: typer.Context, first_file: FileArgument, second_file: FileArgument, as_json: JsonOption = False
) -> None:
    """Say whether two files have the same speaker. Nobody need be enrolled."""
    from edged.daemon.payloads import encode_json
    from edged.scoring.comparison import UNFITTED_MESSAGE

    result = get_household(context).compare_speakers(first_file, second_file)
    if result.confidence is None:
        print_error(UNFITTED_MESSAGE)
    if as_json:
        print(encode_json({"files": [first_file, second_file]} | result.to_dict()))
    elif result.confidence is None:
        print(f"score {result.score:.2f}")
    else:
        verdict = "same speaker" if result.same_speaker else "different speakers"
        print(f"{verdict}  score {result.score:.2f}, probability of one speaker {result.confidence:.3f}")
