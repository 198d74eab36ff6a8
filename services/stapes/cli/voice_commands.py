"""Loads voice command files, and applies recognized commands to the dictated text."""

from collections.abc import Iterable
from pathlib import Path

from google.protobuf import json_format
from rich.console import Console
from rich.live import Live
from rich.text import Text

from stapes.cli.output import format_event, format_review_flags, print_message
from stapes.core.commands import Effect
from stapes.errors import InvalidInputError
from stapes.language.commands.document import Document
from stapes.language.commands.standard import STOP_LISTENING
from stapes.runtime.text_files import read_lines
from stapes.v1.command_pb2 import Command, Commands
from stapes.v1.dictation_pb2 import DictateResponse
from stapes.v1.transcript_pb2 import Event

MAX_FILE_MEGABYTES = 4  # the maximum request size


def load_commands(file: Path | None, use_standard: bool) -> Commands:
    """Returns the commands in the JSON `file`, if any, plus the standard ones if `use_standard`."""
    commands = Commands()
    if file:
        try:
            json_format.Parse("\n".join(read_lines(file, MAX_FILE_MEGABYTES)), commands)
        except json_format.ParseError as error:
            raise InvalidInputError(f"{file}: {str(error).splitlines()[0]}") from None
        if not commands.commands and not commands.HasField("standard"):
            raise InvalidInputError(f'{file} has neither "commands" nor "standard"')
    if use_standard:
        commands.standard.SetInParent()
    return commands


def print_edited_text(responses: Iterable[DictateResponse], input_name: str) -> None:
    document, messages = Document(), []
    try:
        with Live(console=Console(stderr=True), transient=True) as preview:
            for response in responses:
                if response.segment.is_final:
                    document.insert_text(response.segment.text)
                    messages += format_review_flags(response.segment)
                elif response.event.command.id == STOP_LISTENING:
                    messages.append(_format_outcome(response.event, "nothing after it was written"))
                    break
                elif response.event.HasField("command"):
                    messages += _execute_command(response.event, document)
                elif response.HasField("event"):
                    messages.append(format_event(response.event))
                preview.update(Text(document.text))
    except BaseException:
        if document.text:
            print(document.text, flush=True)
        raise
    else:
        print(document.text, flush=True)
    finally:
        for message in messages:
            print_message(f"{input_name}: {message}")


def _execute_command(event: Event, document: Document) -> list[str]:
    """Applies the command of `event` to `document`, and returns the messages to print."""
    command = event.command
    effect = Effect[Command.Effect.Name(command.effect).removeprefix("EFFECT_")]
    values = [command.slots[name] for name in sorted(command.slots)]
    if effect is Effect.NONE:
        slots = "".join(f", {name}={command.slots[name]}" for name in sorted(command.slots))
        review_flag = "; check it" * command.HasField("review")
        return [_format_outcome(event, f"command {command.id}{slots}{review_flag}")]
    if document.apply_effect(effect, " ".join(values)):
        return []
    return [_format_outcome(event, "there was nothing to act on")]


def _format_outcome(event: Event, outcome: str) -> str:
    message = f'"{event.command.verbatim}": {outcome}'
    return format_event(Event(start=event.start, end=event.end, message=message))
