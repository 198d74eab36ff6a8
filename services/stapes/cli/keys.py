"""The `stapes keys` commands, which create, list and revoke API keys."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from stapes.cli.output import print_message
from stapes.errors import InvalidInputError

app = Typer(help="Create, list and revoke API keys.", no_args_is_help=True)

File = Annotated[Path, Option(envvar="STAPES_KEYS_FILE", help="File that stores the key hashes.")]
Name = Annotated[str, Argument(help="Key owner, as recorded in the audit log.")]
Tenant = Annotated[str, Option(help="Tenant whose data the key can access.")]
SCOPES_HELP = "Comma-separated list of transcribe, read, delete, admin, profiles, teach."


@app.command("add")
def create_key(
    name: Name,
    file: File,
    tenant: Tenant = "default",
    scopes: Annotated[str, Option(help=SCOPES_HELP)] = "transcribe",
) -> None:
    """Print a new key and add its hash to the file. The key cannot be shown again."""
    from stapes.gateway.auth.keys import add_key

    print(add_key(file, name, tenant, scopes))


@app.command("list")
def list_keys(file: File) -> None:
    """Print each key's name, tenant and scopes."""
    from stapes.gateway.auth.keys import format_principal, read_keys

    for principal in read_keys(file).values():
        print(format_principal(principal))


@app.command("revoke")
def revoke_key(
    name: Name,
    file: File,
    tenant: Tenant = "default",
    keep_newest: Annotated[
        bool, Option("--keep-newest", help="Keep the newest key, to finish a key rotation.")
    ] = False,
) -> None:
    """Remove an owner's keys from the file. A running server applies this on its next call."""
    from stapes.gateway.auth.keys import revoke_keys

    if not (count := revoke_keys(file, name, tenant, keep_newest)):
        raise InvalidInputError(f"{file} has no key to revoke for name {name}, tenant {tenant}")
    print_message(f"keys revoked: {count}")
