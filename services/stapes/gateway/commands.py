"""Validates voice-command declarations and converts them to the pipeline's types."""

from stapes.core.commands import DEFAULT_TEXT_WORDS, MAX_COMMANDS, Command, Effect, Slot, SlotType
from stapes.errors import InvalidInputError
from stapes.gateway.requests import parse_enum, prefix_errors
from stapes.language import load_language
from stapes.language.commands.patterns import validate_commands
from stapes.language.commands.standard import build_standard_commands
from stapes.language.tags import get_language_code
from stapes.models.routing import FORMATTED_LANGUAGES
from stapes.protocol.validation import validate_length
from stapes.v1 import command_pb2 as pb


def resolve_commands(message: pb.Commands, language_tag: str) -> tuple[Command, ...]:
    """Returns the custom and standard commands of `message`, and sets its defaults in place."""
    if not message.commands and not message.HasField("standard"):
        return ()
    with prefix_errors("commands"):
        if get_language_code(language_tag) not in FORMATTED_LANGUAGES:
            supported = ", ".join(FORMATTED_LANGUAGES)
            raise InvalidInputError(f"voice commands require one of these languages: {supported}")
        language, commands = load_language(language_tag), []
        validate_length("commands", message.commands, MAX_COMMANDS)
        for index, declaration in enumerate(message.commands):
            with prefix_errors(f"commands[{index}]"):
                commands.append(_parse_command(declaration))
        validate_commands(commands, language)
        if message.HasField("standard"):
            with prefix_errors("standard"):
                slot_values = tuple(message.standard.sections), tuple(message.standard.templates)
                standard_commands = build_standard_commands(language.code, *slot_values)
                validate_commands(standard_commands, language)
            custom_ids = {command.id for command in commands}
            commands += [command for command in standard_commands if command.id not in custom_ids]
    return tuple(commands)


def _parse_command(message: pb.Command) -> Command:
    slots = []
    for index, slot in enumerate(message.slots):
        with prefix_errors(f"slots[{index}]"):
            slot_type = parse_enum(slot, "kind", SlotType)
            max_words = slot.max_words or DEFAULT_TEXT_WORDS
            slots.append(Slot(slot.name, slot_type, tuple(slot.values), max_words))
    effect = parse_enum(message, "effect", Effect)
    return Command(message.id, tuple(message.phrases), tuple(slots), effect)
