"""`edged speakers` and its subcommands."""

import json
import os
import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edged.cli.enroll import ForceOption, suggest_force
from edged.cli.options import JsonOption, get_household
from edged.errors import EdgedError
from edged.system.terminal import EXIT_ERROR, format_local_time, print_error, sanitize_text

if TYPE_CHECKING:
    from edged.store.records import Person

app = typer.Typer(rich_markup_mode=None)

IDS_HELP = "From `speakers recordings`. Give it once for each."
IdsOption = Annotated[list[str] | None, typer.Option("--recording", metavar="ID", help=IDS_HELP)]
NamesArgument = Annotated[list[str] | None, typer.Argument(metavar="[NAME]...")]
ReplaceOption = Annotated[bool, typer.Option("--replace", help="Replace each speaker who is already enrolled.")]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace the file, once the new one is complete.")]


class Switch(StrEnum):
    """The values of an on/off argument."""

    ON = "on"
    OFF = "off"


@app.callback(invoke_without_command=True)
def list_speakers_by_default(context: typer.Context, as_json: JsonOption = False) -> None:
    """List, change, remove, export or import speakers."""
    if context.invoked_subcommand is None:
        list_speakers(context, as_json)


@app.command("list")
def list_speakers(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show who is enrolled, and from how many of their utterances each source has learned."""
    from edged.speakers.profiles import count_learned_utterances
    from edged.store.syncthing import describe_conflict_copy

    household = get_household(context)
    learned_by_id = count_learned_utterances(household.store)
    for person in household.people(on_damage=print_error):
        learned = learned_by_id.get(person.id, {})
        fields = {"speaker": person.name, "speech_s": round(person.speech_s, 1), "recordings": person.recordings}
        fields |= {"ignored": person.ignored, "strictness": person.strictness, "learned": learned}
        suffix = ", ignored" * person.ignored + f", strictness {person.strictness:+g}" * bool(person.strictness)
        if learned:
            suffix += "; learned from " + ", ".join(
                f"{count} utterances on {source}" for source, count in learned.items()
            )
        content = f"{person.recordings} recording(s)" if person.recordings else "a profile without audio"
        line = f"{person.name}  ({fields['speech_s']:.0f} s in {content}{suffix})"
        print(json.dumps(fields, ensure_ascii=False) if as_json else line)
    for path in household.store.list_conflict_copies():
        print_error(describe_conflict_copy(path))


@app.command("recordings")
def list_recordings(context: typer.Context, name: str, as_json: JsonOption = False) -> None:
    """Show a speaker's recordings, oldest first, with when and how each came."""
    from edged.daemon.payloads import encode_json

    for recording in get_household(context).recordings(name):
        origin = recording.added and f"{format_local_time(recording.added)}  {recording.how}  {recording.source or ''}"
        line = f"{recording.id}  {recording.speech_s:5.1f} s  {origin or '(origin not noted)'}"
        print(encode_json(asdict(recording)) if as_json else sanitize_text(line.rstrip()))


def _format_remaining_speech(person: Person) -> str:
    if not person.recordings:
        return f"{person.name} has no speech left, and so is no longer enrolled."
    return f"{person.name} has {person.speech_s:.0f} s in {person.recordings} recording(s)."


@app.command("remove")
def remove_speaker(context: typer.Context, name: str, ids: IdsOption = None) -> None:
    """Delete a speaker's speech and codebooks, or only some of their recordings."""
    if ids:
        person = get_household(context).remove_recordings(name, *ids)
        print(f"Removed {len(set(ids))} recording(s). {_format_remaining_speech(person)}")
    else:
        get_household(context).remove(name)
        print(f"Removed {name}.")


@app.command("move")
def move_recordings(
    context: typer.Context, name: str, to: str, ids: IdsOption = None, force: ForceOption = False
) -> None:
    """Give some of a speaker's recordings to someone else, who may be new."""
    if not ids:
        raise EdgedError("say which with --recording ID; `edged speakers merge` moves them all")
    with suggest_force():
        person = get_household(context).move(name, to, *ids, force=force)
    print(f"Moved {len(set(ids))} recording(s) to {to}. {_format_remaining_speech(person)}")


@app.command("merge")
def merge_speakers(context: typer.Context, name: str, into: str, force: ForceOption = False) -> None:
    """Make two speakers one: NAME's recordings go to INTO."""
    with suggest_force():
        get_household(context).merge(name, into, force)
    print(f"Merged {name} into {into}.")


@app.command("ignore")
def set_ignored(
    context: typer.Context, name: str, switch: Annotated[Switch, typer.Argument(case_sensitive=False)] = Switch.ON
) -> None:
    """Report a voice as `ignored`, or with `off` by name again."""
    person = get_household(context).set_ignored(name, switch is Switch.ON)
    print(f"{person.name} is {'ignored' if person.ignored else 'named again'}.")


@app.command("strictness", context_settings={"ignore_unknown_options": True})  # parses -1 as a value, not a flag
def set_strictness(context: typer.Context, name: str, value: float) -> None:
    """Raise one speaker's threshold, or with a negative value lower it. 0 is the default."""
    person = get_household(context).set_strictness(name, value)
    print(f"The strictness for {person.name} is {person.strictness:+g}.")


@app.command("reset-adaptation")
def reset_adaptation(context: typer.Context, name: Annotated[str | None, typer.Argument()] = None) -> None:
    """Forget what every source has learned of a speaker, or of everyone. The enrollments stay."""
    get_household(context).reset_adaptation(name)
    print(f"Reset what was learned of {'everyone' if name is None else name}.")


@app.command("rename")
def rename_speaker(context: typer.Context, old: str, new: str) -> None:
    """Give a speaker another name."""
    get_household(context).rename(old, new)
    print(f"Renamed {old} to {new}.")


@app.command("export")
def export_speakers(
    context: typer.Context, file: str, names: NamesArgument = None, overwrite: OverwriteOption = False
) -> None:
    """Write everyone, or those named, to a new file, or with - to standard output. It holds their recorded voices."""
    errors: list[EdgedError] = []
    if (is_stdout := file == "-") and sys.stdout.isatty():
        raise EdgedError("an export is binary; redirect standard output, or name a file")
    if not (is_stdout or overwrite) and os.path.lexists(file):
        raise EdgedError(f"{file} already exists; --overwrite replaces it")
    output = sys.stdout.buffer if is_stdout else file
    speaker_count = get_household(context).export_to(output, names or (), errors.append, overwrite=overwrite)
    for error in errors:
        print_error(error)
    destination = "standard output" if is_stdout else file
    print(f"Exported {speaker_count} speaker(s) to {destination}.", file=sys.stderr if is_stdout else sys.stdout)
    raise typer.Exit(EXIT_ERROR if errors else 0)


@app.command("import")
def import_speakers(
    context: typer.Context, file: Path, replace: ReplaceOption = False, force: ForceOption = False
) -> None:
    """Add the speakers in an export or a conflict copy. Speech is added to anyone who is enrolled, even if renamed."""
    from edged.store.syncthing import is_conflict_copy

    with suggest_force():
        imported = get_household(context).import_from(file, replace, force)
    for name, was_enrolled in imported.items():
        print(f"{'Imported' if not was_enrolled else 'Replaced' if replace else 'Added to'} {name}.")
    if is_conflict_copy(file.name):
        print(sanitize_text(f"You can now delete {file}. Health reports name a conflict copy until it is deleted."))
