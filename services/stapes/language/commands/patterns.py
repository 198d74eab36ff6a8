"""Compiles a command's phrases into patterns that recognized words are matched against."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from stapes.core.commands import MAX_TOTAL_PHRASES, MAX_TOTAL_VALUES, Command, Slot, SlotType
from stapes.errors import InvalidInputError
from stapes.language import Language
from stapes.language.commands.standard import load_homophones
from stapes.language.spoken_form import verbalize_term


def get_match_key(text: str) -> str:
    """Returns the case-folded letters and digits of `text`, for comparing recognized words."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


class Choice:
    """A pattern element that matches fixed words, or one value of a list slot."""

    def __init__(self, values: Iterable[str], language: Language, name: str = "") -> None:
        self.name = name  # of the slot; fixed words have none
        self.values_by_key: dict[str, str] = {}
        self.spoken_forms: dict[str, str] = {}  # by match key
        self.prefix_keys: set[str] = set()  # keys of the first words of a longer value
        for value in values:
            for form in _list_spoken_forms(value, language):
                key, words = get_match_key(form), form.split()
                if self.values_by_key.setdefault(key, value) != value:
                    raise InvalidInputError("a slot has two values with the same spoken form")
                self.spoken_forms.setdefault(key, form)
                self.prefix_keys.update(map(get_match_key, accumulate(words[:-1])))


PatternElement = Choice | Slot  # a Slot here is never a list


@dataclass(frozen=True, slots=True)
class Pattern:
    command: Command
    head: Choice
    tail: tuple[PatternElement, ...]

    @property
    def has_text_slot(self) -> bool:
        return any(isinstance(item, Slot) and item.type is SlotType.TEXT for item in self.tail)


def compile_patterns(command: Command, language: Language) -> Iterator[Pattern]:
    list_slots = (slot for slot in command.slots if slot.values)
    choices = {slot: Choice(slot.values, language, slot.name) for slot in list_slots}
    for phrase in command.phrases:
        head, *parts = command.split_phrase(phrase)
        tail = (Choice([p], language) if isinstance(p, str) else choices.get(p, p) for p in parts)
        yield Pattern(command, Choice([str(head)], language), tuple(tail))


def validate_commands(commands: Sequence[Command], language: Language) -> None:
    """Raises `InvalidInputError` if `commands` exceed a limit, or share an id or a phrase."""
    if sum(len(slot.values) for command in commands for slot in command.slots) > MAX_TOTAL_VALUES:
        raise InvalidInputError(f"the total slot value count exceeds {MAX_TOTAL_VALUES:,}")
    if sum(len(command.phrases) for command in commands) > MAX_TOTAL_PHRASES:
        raise InvalidInputError(f"the total phrase count exceeds {MAX_TOTAL_PHRASES:,}")
    index_by_key: dict[object, int] = {}
    for index, command in enumerate(commands):
        try:
            if (other_index := index_by_key.setdefault(command.id, index)) != index:
                raise InvalidInputError(f"duplicate id of commands[{other_index}]")
            for pattern in compile_patterns(command, language):
                other_index = index_by_key.setdefault(_get_pattern_key(pattern), index)
                if other_index != index:
                    raise InvalidInputError(f"duplicate phrase of commands[{other_index}]")
        except InvalidInputError as error:
            raise InvalidInputError(f"commands[{index}]: {error}") from None


def _get_pattern_key(pattern: Pattern) -> tuple[object, ...]:
    elements = pattern.head, *pattern.tail
    return tuple(frozenset(e.values_by_key) if isinstance(e, Choice) else e.type for e in elements)


def _list_spoken_forms(text: str, language: Language) -> list[str]:
    normalized = " ".join(text.lower().replace("-", " ").split())
    forms = [normalized]
    if not normalized.replace(" ", "").replace("'", "").isalpha():
        forms = [*verbalize_term(text, language), normalized]
    homophones = load_homophones(language.code)
    return forms + [" ".join(homophones.get(word, word) for word in form.split()) for form in forms]
