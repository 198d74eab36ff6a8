"""Writes docs/reference/cli.md from the Typer application."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from typer import Context
from typer.main import get_command

from stapes.cli.main import app

REFERENCE_PATH = Path(__file__).parents[1] / "docs/reference/cli.md"
MIN_COMMON_COMMAND_COUNT = 3  # an option that this many commands share is described once
INTRODUCTION = """# Command line

`python -m scripts.generate_cli_reference` generates this page from the `--help` text.
Results go to stdout. Progress, review flags and errors go to stderr."""

Row = tuple[str, str]  # a parameter's syntax and description


def iterate_commands(command: Any, full_name: str) -> Iterator[tuple[str, Any]]:
    """Yields the full name and the object of each visible command that has no subcommands."""
    if not hasattr(command, "commands"):
        yield full_name, command
        return
    for name, subcommand in command.commands.items():
        if not subcommand.hidden:
            yield from iterate_commands(subcommand, f"{full_name} {name}")


def build_parameter_row(parameter: Any, context: Context) -> Row:
    syntax, help_text = parameter.get_help_record(context)
    if parameter.param_type_name == "argument":
        syntax = re.sub(r" <(list\[\w+]|path|str)>$", "", syntax)
    description, _, details = help_text.removesuffix("]").partition("  [")
    if not details or (details.startswith("default") and "Default:" in description):
        return syntax, description
    return syntax, f"{description} `{details}`"


def render_table(rows: Iterable[Row]) -> str:
    lines = ["| Parameter | Description |", "| --- | --- |"]
    for syntax, description in rows:
        cells = (cell.replace("|", r"\|") for cell in (f"`{syntax}`", description))
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def render_reference() -> str:
    commands = dict(iterate_commands(get_command(app), "stapes"))
    rows_by_command = {
        name: [build_parameter_row(parameter, Context(command)) for parameter in command.params]
        for name, command in commands.items()
    }
    option_counts = Counter(
        row for rows in rows_by_command.values() for row in rows if row[0].startswith("--")
    )
    common_rows = [row for row, count in option_counts.items() if count >= MIN_COMMON_COMMAND_COUNT]
    blocks = [INTRODUCTION, "## Common options", render_table(common_rows)]
    for name, rows in rows_by_command.items():
        blocks += [f"## `{name}`", commands[name].help]
        if specific_rows := [row for row in rows if row not in common_rows]:
            blocks.append(render_table(specific_rows))
        if flags := [f"`{row[0].split()[0]}`" for row in rows if row in common_rows]:
            blocks.append(f"Common options: {', '.join(flags)}.")
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    REFERENCE_PATH.parent.mkdir(exist_ok=True)
    REFERENCE_PATH.write_text(render_reference(), encoding="utf-8")
