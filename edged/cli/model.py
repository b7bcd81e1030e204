"""`edged model`, and the hint that a better model exists."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edged.cli.options import get_settings
from edged.errors import EdgedError
from edged.system.terminal import has_terminal, print_error, sanitize_text

if TYPE_CHECKING:
    from edged.household import Household

MODEL_DESCRIPTIONS = {
    "hybrid": "the default; built in",
    "cepstral": "the papers' system; built in; more errors",
    "campplus": "the fewest errors; needs the onnx extra and a 28 MB download",
}

CAMPPLUS_HINT = "`edged model download` gets campplus (28 MB), which misses far fewer commands, with no new enrollment"

app = typer.Typer(rich_markup_mode=None)


def suggest_campplus(household: Household) -> None:
    """Prints `CAMPPLUS_HINT` at a terminal if `hybrid` is in use, unless an installation has selected it."""
    from edged.daemon.model_choice import ModelChoice

    if has_terminal() and household.settings.model == "hybrid":
        choice = ModelChoice.load(household.store)
        if choice is None or choice.missing:
            print_error(CAMPPLUS_HINT)


@app.callback(invoke_without_command=True)
def list_models_by_default(context: typer.Context) -> None:
    """List the models, or download one."""
    if context.invoked_subcommand is None:
        list_models(context)


@app.command("list")
def list_models(context: typer.Context) -> None:
    """Show the models; * marks the one in use."""
    from edged.weights.onnx_files import get_campplus_path

    settings = get_settings(context)
    status = " (present)" if get_campplus_path(settings).is_file() else " (run `edged model download`)"
    for name, description in ({settings.model: "a 3D-Speaker ONNX file"} | MODEL_DESCRIPTIONS).items():
        print(f"{'*' if name == settings.model else ' '} {name:9} {description}{status if name == 'campplus' else ''}")


@app.command("download")
def download_model(context: typer.Context, name: Annotated[str, typer.Argument()] = "campplus") -> None:
    """Fetch a model from Hugging Face, check it, and offer to switch to it."""
    from edged.encoders.int8_copy import load_campplus
    from edged.weights.download import download_campplus

    if name.lower() != "campplus":
        raise EdgedError(f"only campplus can be downloaded, not {name!r}")
    settings = get_settings(context)
    model_path = download_campplus(settings)
    print(f"{sanitize_text(model_path)} is ready.")
    if settings.model == "campplus":
        return
    if has_terminal() and typer.confirm(f"Use it instead of {settings.model}? Nobody need enroll again.", default=True):
        load_campplus(settings, settings.model_file or model_path)  # must fail before every command depends on it
        _switch_to_campplus(context.obj["config"])
    else:
        print('To use it, set model = "campplus".')


def _switch_to_campplus(config: Path | None) -> None:
    from edged.config.editing import update_settings_file
    from edged.config.loader import find_settings_file, get_user_settings_file, load_settings

    path = find_settings_file(config) or get_user_settings_file()
    update_settings_file(path, {"model": "campplus"})
    print(f'Set model = "campplus" in {sanitize_text(path)}. If edged is running, restart it.')
    if load_settings(path).model != "campplus":
        print_error("warning: the variable EDGED_MODEL overrides that setting; unset it")
