"""Voice command declarations. Errors name fields and indexes, never the caller's text."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from stapes.core.wire_tags import wire_tags
from stapes.errors import InvalidInputError

MAX_COMMANDS = 500
MAX_PHRASES = 20  # of one command
MAX_TOTAL_PHRASES = 2000
MAX_SLOTS = 4  # of one phrase
MAX_VALUES = 1000  # of one slot
MAX_TOTAL_VALUES = 10_000
MAX_CHARACTERS = 100  # of an id, a name or a value
MAX_PHRASE_CHARACTERS = 200
MAX_TEXT_WORDS = 40
DEFAULT_TEXT_WORDS = 8

_SLOT = re.compile(r"\{(\w+)\}")


class Effect(Enum):
    """The edit that the caller's editor applies for a command, as defined in command.proto."""

    NONE = auto()
    SCRATCH = auto()
    UNDO = auto()
    SELECT = auto()
    CAPITALIZE = auto()
    RESPELL = auto()
    MOVE = auto()


_SLOT_COUNTS = {Effect.SELECT: [1], Effect.RESPELL: [0, 1]}


class SlotType(Enum):
    LIST = auto()
    NUMBER = auto()
    TEXT = auto()
    LETTERS = auto()


_OPEN_ENDED = SlotType.TEXT, SlotType.LETTERS


@wire_tags("name kind values max_words")
@dataclass(frozen=True, slots=True)
class Slot:
    name: str
    type: SlotType = SlotType.LIST
    values: tuple[str, ...] = ()
    max_words: int = DEFAULT_TEXT_WORDS

    def __post_init__(self) -> None:
        if not re.fullmatch(rf"\w{{1,{MAX_CHARACTERS}}}", self.name):
            raise InvalidInputError(
                f"name must be 1 to {MAX_CHARACTERS} letters, digits and underscores"
            )
        if bool(self.values) != (self.type is SlotType.LIST):
            raise InvalidInputError("values is required for KIND_LIST, and invalid for other kinds")
        if len(self.values) > MAX_VALUES:
            raise InvalidInputError(f"values exceeds the limit of {MAX_VALUES:,} entries")
        for index, value in enumerate(self.values):
            if len(value) > MAX_CHARACTERS or not _is_speakable(value):
                raise InvalidInputError(
                    f"values[{index}] needs a letter or digit, in at most {MAX_CHARACTERS} "
                    "characters"
                )
        if not 0 < self.max_words <= MAX_TEXT_WORDS:
            raise InvalidInputError(f"max_words exceeds the limit of {MAX_TEXT_WORDS}")


@wire_tags("id phrases slots effect")
@dataclass(frozen=True, slots=True)
class Command:
    id: str
    phrases: tuple[str, ...]  # such as "go to {section}"
    slots: tuple[Slot, ...] = ()
    effect: Effect = Effect.NONE

    def __post_init__(self) -> None:
        if not 0 < len(self.id) <= MAX_CHARACTERS:
            raise InvalidInputError(f"id must have 1 to {MAX_CHARACTERS} characters")
        if not 0 < len(self.phrases) <= MAX_PHRASES:
            raise InvalidInputError(f"phrases must have 1 to {MAX_PHRASES} entries")
        for index, phrase in enumerate(self.phrases):
            if error_message := self._find_phrase_error(phrase):
                raise InvalidInputError(f"phrases[{index}] {error_message}")
        unused = {name for phrase in self.phrases for name in _SLOT.findall(phrase)}
        for index, slot in enumerate(self.slots):
            if slot.name not in unused:
                raise InvalidInputError(f"slots[{index}] is unused or declared twice")
            unused.remove(slot.name)

    def split_phrase(self, phrase: str) -> list[str | Slot]:
        """Returns the literal texts and the slots of `phrase`, from left to right."""
        slots = {slot.name: slot for slot in self.slots}
        parts = enumerate(_SLOT.split(phrase))
        return [slots[p] if i % 2 else p.strip() for i, p in parts if i % 2 or _is_speakable(p)]

    def _find_phrase_error(self, phrase: str) -> str | None:
        if len(phrase) > MAX_PHRASE_CHARACTERS:
            return f"exceeds {MAX_PHRASE_CHARACTERS} characters"
        names = _SLOT.findall(phrase)
        if set("{}") & set(_SLOT.sub("", phrase)):
            return "has a brace that does not enclose a slot name"
        if not set(names) <= {slot.name for slot in self.slots}:
            return "references an undeclared slot"
        if len(names) > MAX_SLOTS or len(names) > len(set(names)):
            return f"has more than {MAX_SLOTS} slots, or a duplicate slot"
        if len(names) not in _SLOT_COUNTS.get(self.effect, [len(names)]):
            return "has the wrong number of slots for the effect"
        parts = self.split_phrase(phrase)
        if not parts or isinstance(parts[0], Slot):
            return "must start with a literal word"
        if sum(isinstance(p, Slot) and p.type in _OPEN_ENDED for p in parts) > 1:
            return "has more than one slot of text or letters"
        is_free = [isinstance(part, Slot) and part.type is not SlotType.LIST for part in parts]
        if any(is_free[i - 1] and is_free[i] for i in range(1, len(parts))):
            return "needs a word between two non-list slots"
        return None


def _is_speakable(text: str) -> bool:
    return any(character.isalnum() for character in text)
