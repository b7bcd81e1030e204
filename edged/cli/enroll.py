"""`edged enroll`, and enrollment from the daemon's decision history: `edged recent` and `edged teach`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edged.cli.model import suggest_campplus
from edged.cli.options import JsonOption, get_household, get_settings
from edged.errors import RefusedError
from edged.system.terminal import EXIT_ERROR, format_local_time, print_error, sanitize_text

if TYPE_CHECKING:
    from edged.daemon.payloads import Payload
    from edged.store.records import Enrolled

ForceOption = Annotated[bool, typer.Option("--force", help="Store what the check would refuse or leave out.")]
IgnoreOption = Annotated[bool, typer.Option("--ignore", help="Report this voice as `ignored`, never by name.")]
FORCE_HINT = "--force stores it all the same"


@contextmanager
def suggest_force() -> Iterator[None]:
    """Appends `FORCE_HINT` to a `RefusedError` raised in the block."""
    try:
        yield
    except RefusedError as error:
        raise RefusedError(f"{error}; {FORCE_HINT}") from error


def _print_enrollment(enrolled: Enrolled, verb: str) -> None:
    for message in (*enrolled.errors, *enrolled.notes):
        print_error(message)
    if enrolled.refused:
        print_error(f"{len(enrolled.refused)} recording(s) were refused; {FORCE_HINT}")
    print(f"{verb} {enrolled.name}: {enrolled.speech_s:.0f} s in {enrolled.recordings} recording(s).")
    for warning in enrolled.warnings:
        print_error(f"warning: {warning}")


def enroll_speaker(
    context: typer.Context,
    name: str,
    files: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...", help="Files or directories.")] = None,
    ignore: IgnoreOption = False,
    force: ForceOption = False,
) -> None:
    """Learn a voice from files, or else from the microphone. Run it again to add more."""
    from edged.store.names import clean_name

    household, name = get_household(context), clean_name(name)
    household.store.create_directories()  # an unwritable store must fail before the recording starts
    with suggest_force():
        if files:
            enrolled = household.enroll(name, *files, ignore=ignore, force=force)
        else:
            from edged.cli import live_enrollment

            enrolled = live_enrollment.enroll_live(household, name, ignore, force)
    _print_enrollment(enrolled, "Enrolled")
    gallery = household.get_gallery()  # trains and caches the speaker's model, so that later commands need not
    if not files and not enrolled.ignored and gallery.thresholds.calibrated:
        print(live_enrollment.verify_live(household, enrolled.name))
    suggest_campplus(household)
    raise typer.Exit(EXIT_ERROR if enrolled.errors else 0)


def _query_daemon(context: typer.Context, command: str, **arguments: Any) -> list[Payload]:
    from edged.daemon.control_client import create_not_running_error, send_request

    settings = get_settings(context)
    if (responses := send_request(settings, command, **arguments)) is None:
        raise create_not_running_error(settings)
    return responses


def _format_history_entry(entry: Payload) -> str:
    label = entry["speaker"] or f"({entry['reason']}{', closest ' + entry['closest'] if entry['closest'] else ''})"
    columns = [
        f"{entry['utterance']:10}  {format_local_time(entry['time'], '%H:%M:%S')}  {entry['node']}",
        f"{entry['speech_s']:.1f} s  {label}",
        entry["group"] and f"voice {entry['group']}",
        entry["taught"] and f"taught as {entry['taught']['speaker']}",
        entry["text"] and f'"{entry["text"]}"',
        None if entry["audio"] else "no audio",
    ]
    return sanitize_text("  ".join(filter(None, columns)))


def _print_clusters(entries: list[Payload]) -> None:
    """Prints the `edged teach` command for each cluster (`group`) of unidentified utterances."""
    from edged.enrollment.speech import MIN_ENROLLMENT_S

    for number in sorted({entry["group"] for entry in entries} - {None}):
        cluster = [entry for entry in entries if entry["group"] == number]
        speech_s = sum(entry["usable_s"] for entry in cluster)
        hint = f" (a new person needs {MIN_ENROLLMENT_S - speech_s:.1f} s more)" if speech_s < MIN_ENROLLMENT_S else ""
        print(f"voice {number}, {speech_s:.1f} s{hint}: edged teach NAME", *(entry["utterance"] for entry in cluster))


def list_recent_decisions(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show the running service's latest decisions, oldest first."""
    from edged.daemon.payloads import encode_json

    entries = _query_daemon(context, "recent")
    for entry in entries:
        print(encode_json(entry) if as_json else _format_history_entry(entry))
    if not as_json:
        _print_clusters(entries)
        if not entries:
            print_error("nothing has been heard in the last hour")


def teach_utterances(
    context: typer.Context,
    name: str,
    utterances: Annotated[list[str], typer.Argument(metavar="UTTERANCE...", help="From `edged recent`.")],
    ignore: IgnoreOption = False,
    force: ForceOption = False,
) -> None:
    """Say who spoke in recent utterances. The name may be new. It needs review.keep_audio."""
    from edged.store.records import Enrolled

    with suggest_force():
        (fields,) = _query_daemon(context, "teach", name=name, utterances=utterances, ignore=ignore, force=force)
    enrolled = Enrolled(**fields)
    _print_enrollment(enrolled, "Taught")
    raise typer.Exit(EXIT_ERROR if enrolled.errors else 0)
