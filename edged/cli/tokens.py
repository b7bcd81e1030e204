"""`edged tokens`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from edged.cli.options import JsonOption, get_household
from edged.system.terminal import format_local_time, sanitize_text

AdminOption = Annotated[bool, typer.Option("--admin", help="It may change the household, and export its speech.")]
SourceOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Its commands are published and learned from, as this source's.")
]

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def print_tokens_by_default(context: typer.Context, as_json: JsonOption = False) -> None:
    """Create, list and revoke the tokens of the HTTP API."""
    if context.invoked_subcommand is None:
        print_tokens(context, as_json)


@app.command("create")
def print_new_token(context: typer.Context, name: str, admin: AdminOption = False, source: SourceOption = None) -> None:
    """Print a new token, which is shown only this once. Without options, it only recognises."""
    from edged.web.tokens import create_token

    print(create_token(get_household(context).store, name, admin, source))


@app.command("list")
def print_tokens(context: typer.Context, as_json: JsonOption = False) -> None:
    """Show each token's name and what it may do."""
    from edged.web.tokens import list_tokens

    for token in list_tokens(get_household(context).store):
        roles = ["admin"] * token.admin + [f"source {token.source}"] * bool(token.source) or ["plain"]
        line = f"{token.name}  ({', '.join(roles)})  created {format_local_time(token.created or '')}"
        print(json.dumps(asdict(token), ensure_ascii=False) if as_json else sanitize_text(line))


@app.command("revoke")
def revoke_named_token(context: typer.Context, name: str) -> None:
    """Delete a token. A running daemon refuses it at once."""
    from edged.web.tokens import revoke_token

    revoke_token(get_household(context).store, name)
    print(f"Revoked {name}.")
