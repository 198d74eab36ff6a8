"""The standard commands. Each language's commands.toml has their phrases."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from stapes.core.commands import Command, Effect, Slot, SlotType
from stapes.errors import InvalidInputError
from stapes.language.data_files import list_tags, read_table

STOP_LISTENING = "stop_listening"
MAX_SELECTION_WORDS = 4  # a longer "select …" is more likely a sentence


def build_standard_commands(
    language: str, sections: tuple[str, ...] = (), templates: tuple[str, ...] = ()
) -> list[Command]:
    if not (table := _load_command_table(language)):
        raise InvalidInputError("`commands.standard` is not available for this language")

    def build_command(id: str, effect: Effect, *slots: Slot) -> Command:
        return Command(id, tuple(table["phrases"][id]), slots, effect)

    text_slot = Slot("text", SlotType.TEXT, max_words=MAX_SELECTION_WORDS)
    section_slot = Slot("section", values=sections or tuple(table["sections"]))
    commands = [
        build_command("scratch_that", Effect.SCRATCH),
        build_command("undo", Effect.UNDO),
        build_command("select", Effect.SELECT, text_slot),
        build_command("next_field", Effect.MOVE),
        build_command("go_to", Effect.MOVE, section_slot),
        build_command("cap_that", Effect.CAPITALIZE),
        build_command("spell_that", Effect.RESPELL, Slot("letters", SlotType.LETTERS)),
        build_command(STOP_LISTENING, Effect.NONE),
    ]
    if templates:
        template_slot = Slot("template", values=templates)
        commands.append(build_command("insert_template", Effect.MOVE, template_slot))
    return commands


@cache
def load_alphabet(language: str) -> Mapping[str, str]:
    """Returns a mapping from each letter name to its letter."""
    rows = _load_command_table(language).get("alphabet", {})
    return {name.casefold(): letter for letter, names in rows.items() for name in names.split()}


def load_homophones(language: str) -> Mapping[str, str]:
    """Returns a mapping from a word to the homophone that a model may output for it."""
    homophones: Mapping[str, str] = _load_command_table(language).get("homophones", {})
    return homophones


@cache
def _load_command_table(language: str) -> dict[str, Any]:
    return read_table(language, "commands") if language in list_tags("commands") else {}
