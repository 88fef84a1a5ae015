"""`user`: the accounts of the web pages, and the tokens of the API."""

from typing import Annotated

import typer

from freshline.cli.options import ConfigOption, JsonOption, open_project, read_password
from freshline.cli.output import complain, grid, print_json, say
from freshline.web.accounts import Accounts, Role, Visitor

app = typer.Typer(
    help="Manage the accounts of the web pages, and API tokens.", no_args_is_help=True
)

_Name = Annotated[str, typer.Argument(metavar="NAME", help="The account's or token's name.")]
_ROLES = "A viewer looks; an operator also runs, cancels and accepts"
_CONSOLE = Visitor("command line", Role.ADMIN)


def _accounts(ctx: typer.Context, config: ConfigOption) -> Accounts:
    return Accounts(open_project(ctx, config).store.database)


@app.command("list")
def list_users(
    ctx: typer.Context, as_json: JsonOption = False, config: ConfigOption = None
) -> None:
    """List the accounts and the tokens."""
    accounts = _accounts(ctx, config)
    users, tokens = accounts.users(), accounts.tokens()
    if as_json:
        print_json({"users": users, "tokens": tokens})
        return
    rows = [
        [
            row["name"],
            kind,
            row["role"],
            f"{row[used]:%Y-%m-%d %H:%M} UTC" if row[used] else "never",
        ]
        for kind, found, used in (("user", users, "signed_in_at"), ("token", tokens, "used_at"))
        for row in found
    ]
    nobody = ["There is no account yet. Add one with: freshline user add NAME --role admin"]
    say("\n".join(grid(["name", "kind", "role", "last seen"], rows) if rows else nobody))


@app.command()
def add(
    ctx: typer.Context,
    name: _Name,
    role: Annotated[
        Role, typer.Option(metavar="viewer|operator|admin", help=f"{_ROLES}; an admin also edits.")
    ] = Role.VIEWER,
    config: ConfigOption = None,
) -> None:
    """Add an account. The password is asked for, or read from standard input."""
    added = _accounts(ctx, config).add(name, read_password(is_new=True), role, _CONSOLE)
    say(f"Added the {role} {added}.")


@app.command()
def password(ctx: typer.Context, name: _Name, config: ConfigOption = None) -> None:
    """Set a new password, and sign the user out everywhere."""
    _accounts(ctx, config).set_password(name, read_password(is_new=True), _CONSOLE)
    say(f"The password of {name} is changed.")


@app.command("role")
def set_role(
    ctx: typer.Context,
    name: _Name,
    role: Annotated[Role, typer.Argument(metavar="ROLE", help="viewer, operator or admin.")],
    config: ConfigOption = None,
) -> None:
    """Change an account's role, at once."""
    _accounts(ctx, config).set_role(name, role, _CONSOLE)
    say(f"{name} now has the role {role}.")


@app.command()
def remove(ctx: typer.Context, name: _Name, config: ConfigOption = None) -> None:
    """Remove an account."""
    _accounts(ctx, config).remove(name, _CONSOLE)
    say(f"Removed {name}.")


@app.command()
def token(
    ctx: typer.Context,
    name: _Name,
    role: Annotated[
        Role, typer.Option(metavar="viewer|operator", help=f"{_ROLES}.")
    ] = Role.OPERATOR,
    config: ConfigOption = None,
) -> None:
    """Make an API token and print it. It is shown only once."""
    say(_accounts(ctx, config).add_token(name, role, _CONSOLE))
    complain("Keep this token now. It cannot be shown again.")


@app.command()
def revoke(ctx: typer.Context, name: _Name, config: ConfigOption = None) -> None:
    """Revoke an API token."""
    _accounts(ctx, config).revoke_token(name, _CONSOLE)
    say(f"Revoked the token {name}.")
