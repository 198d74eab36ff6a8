"""The entry point of `stapes`. Commands import slow dependencies lazily, for fast start-up."""

import io
import os
import sys
from contextlib import suppress
from typing import NoReturn

import typer

from stapes.cli import entities, evaluate, keys, models, note, profiles, serve
from stapes.cli.adapt import command_group
from stapes.cli.dictate import run_dictation
from stapes.cli.format import format_lines
from stapes.cli.output import print_message
from stapes.cli.transcribe import transcribe_files
from stapes.errors import StapesError

app = typer.Typer(
    help="Open, self-hosted medical speech-to-text.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may contain transcripts
)
app.command("dictate")(run_dictation)
app.command("transcribe")(transcribe_files)
app.command("format")(format_lines)
app.command("entities")(entities.list_entities)
app.command("note")(note.write_note)
app.command("serve")(serve.serve_role)
app.command("migrate")(serve.migrate_database)
app.command("eval")(evaluate.run_evaluation)
app.add_typer(profiles.app, name="profiles")
app.add_typer(keys.app, name="keys")
app.add_typer(command_group.app, name="adapt")
app.add_typer(models.app, name="models")


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Idle BLAS threads busy-wait, and no matrix product here is large enough to need them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # in every locale
    try:
        app()
    except SystemExit as error:
        if error.code and isinstance(error.code, int):
            _exit_process(error.code)
        raise
    except StapesError as error:
        print_message(str(error))
        _exit_process(1)
    except OSError as error:  # for example, stdout is a file on a full disk
        print_message(": ".join(map(str, filter(None, [error.filename, error.strerror or error]))))
        _exit_process(1)


def _exit_process(exit_status: int) -> NoReturn:
    """Flushes stdout and exits with `exit_status`, without interpreter shutdown."""
    with suppress(OSError):
        print(end="", flush=True)
    os._exit(exit_status)  # running threads would block or crash the interpreter shutdown
