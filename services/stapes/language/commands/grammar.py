"""Parses recognized words into commands."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate, chain

from stapes.core.commands import Command, Slot, SlotType
from stapes.core.transcript import Word, to_samples
from stapes.language import Language, load_language
from stapes.language.commands import patterns
from stapes.language.commands.patterns import Choice, Pattern, PatternElement, get_match_key
from stapes.language.commands.standard import load_alphabet

MIN_PAUSE_SAMPLES = to_samples(0.38)  # the gap between word times that ends a live utterance
MIN_SENTENCE_PAUSE_SAMPLES = to_samples(0.15)
MIN_LETTER_SAMPLES = to_samples(0.15)  # minimum duration of a spoken letter name
MAX_CHOICE_WORDS = 30
MAX_SLOT_WORDS = {SlotType.NUMBER: 12, SlotType.LETTERS: 40}

NumberParser = Callable[[Sequence[Word]], str | None]


@dataclass(frozen=True, slots=True)
class ElementMatch:
    element: PatternElement
    span: range
    value: str  # empty for free text, which the formatter renders


@dataclass(frozen=True, slots=True)
class CommandParse:
    pattern: Pattern
    matches: tuple[ElementMatch, ...]

    @property
    def span(self) -> range:
        return range(self.matches[0].span.start, self.matches[-1].span.stop)


class CommandGrammar:
    def __init__(self, commands: Sequence[Command], language: Language) -> None:
        self.language = language
        self.patterns_by_head: dict[str, list[Pattern]] = defaultdict(list)
        self.prefix_keys: set[str] = set()
        compiled = (patterns.compile_patterns(command, language) for command in commands)
        # Among matching patterns, one without a text slot wins, and then the one declared first.
        for pattern in sorted(chain(*compiled), key=lambda pattern: pattern.has_text_slot):
            self.prefix_keys |= pattern.head.prefix_keys
            for key in pattern.head.values_by_key:
                self.patterns_by_head[key].append(pattern)

    def can_be_number(self, words: Sequence[str]) -> bool:
        """Returns whether the first and last of `words` are number words or end in a digit."""
        outer_words = words[0], words[-1]
        return all(self.language.is_number(word) or word[-1:].isdigit() for word in outer_words)


@lru_cache(maxsize=32)
def compile_grammar(commands: tuple[Command, ...], language: str) -> CommandGrammar:
    return CommandGrammar(commands, load_language(language))


def is_pause(previous_word: Word, next_word: Word) -> bool:
    ends_sentence = previous_word.text.endswith((".", "?", "!"))
    threshold = MIN_SENTENCE_PAUSE_SAMPLES if ends_sentence else MIN_PAUSE_SAMPLES
    return next_word.start - previous_word.end >= threshold


def find_phrase_ends(words: Sequence[Word]) -> list[int]:
    """Returns the index after each word that is last or is followed by a pause."""
    pauses = [i for i in range(1, len(words)) if is_pause(words[i - 1], words[i])]
    return [*pauses, len(words)] if words else []


class CommandParser:
    """Parses a sequence of words. The last word is assumed to be followed by a pause."""

    def __init__(
        self, grammar: CommandGrammar, words: Sequence[Word], parse_number: NumberParser
    ) -> None:
        self._grammar = grammar
        self._words = words
        self._parse_number = parse_number
        self._get_slot_value = cache(self._parse_slot_value)  # many phrases can share a slot
        self._phrase_ends = set(find_phrase_ends(words))
        fillers = grammar.language.fillers
        self._keys = ["" if (key := get_match_key(word.text)) in fillers else key for word in words]
        # Whether a partial match could continue, with fixed words or with a slot.
        self.expects_words = self.expects_slot = False

    def parse_commands(self, start: int) -> list[CommandParse]:
        """Returns the consecutive commands from index `start` to a pause, or [] if none match."""
        self.expects_words = self.expects_slot = False
        parses: list[CommandParse] = []
        while candidates := list(self._match_patterns(start)):
            parse = max(candidates, key=lambda p: (p.span.stop in self._phrase_ends, p.span.stop))
            parses.append(parse)
            if (start := parse.span.stop) in self._phrase_ends:
                return parses
            if parse.pattern.has_text_slot:
                break
        return []

    def _match_patterns(self, start: int) -> Iterator[CommandParse]:
        for stop, key in self._iterate_prefix_keys(start):
            self.expects_words |= stop == len(self._keys) and key in self._grammar.prefix_keys
            for pattern in self._grammar.patterns_by_head.get(key, ()):
                head_match = ElementMatch(pattern.head, range(start, stop), "")
                for tail_matches in self._match_tail(pattern.tail, stop):
                    yield CommandParse(pattern, (head_match, *tail_matches))

    def _match_tail(
        self, tail: Sequence[PatternElement], start: int
    ) -> Iterator[list[ElementMatch]]:
        if not tail:
            yield []
            return
        element = tail[0]
        if not any(self._keys[start:]):
            self.expects_slot |= bool(element.name)
            self.expects_words = True
        if isinstance(element, Choice):
            matches = self._match_choice(element, start)
        else:
            matches = self._match_slot(element, start)
        for match in matches:
            for remaining in self._match_tail(tail[1:], match.span.stop):
                yield [match, *remaining]

    def _match_choice(self, choice: Choice, start: int) -> Iterator[ElementMatch]:
        for stop, key in self._iterate_prefix_keys(start):
            self.expects_words |= stop == len(self._keys) and key in choice.prefix_keys
            if key in choice.values_by_key:
                yield ElementMatch(choice, range(start, stop), choice.values_by_key[key])

    def _match_slot(self, slot: Slot, start: int) -> Iterator[ElementMatch]:
        max_stop = min(start + MAX_SLOT_WORDS.get(slot.type, slot.max_words), len(self._keys))
        for stop in range(start + 1, max_stop + 1):
            if not any(self._keys[start:stop]):
                continue
            if slot.type is SlotType.TEXT:
                yield ElementMatch(slot, range(start, stop), "")
                if stop in self._phrase_ends:
                    return
                continue
            value = self._get_slot_value(slot.type, start, stop)
            if stop == len(self._keys):  # a number or a spelling may continue after a pause
                is_number = self._grammar.can_be_number(self._keys[-1:])
                self.expects_slot |= bool(value) or (slot.type is SlotType.NUMBER and is_number)
            if value:
                yield ElementMatch(slot, range(start, stop), value)

    def _parse_slot_value(self, slot_type: SlotType, start: int, stop: int) -> str | None:
        if slot_type is SlotType.NUMBER:
            return self._parse_number(self._words[start:stop])
        alphabet = load_alphabet(self._grammar.language.code)
        spelling = ""
        for index in range(start, stop):
            letters = alphabet.get(self._keys[index], self._keys[index])
            end = self._words[index + 1].start if index + 1 < stop else self._words[index].end
            # Models merge letters, "kh a n", but a word is shorter than its spelled letters.
            duration = end - self._words[index].start
            if len(letters) > 1 and duration < MIN_LETTER_SAMPLES * len(letters):
                return None
            spelling += letters
        return spelling

    def _iterate_prefix_keys(self, start: int) -> Iterator[tuple[int, str]]:
        """Yields (stop index, concatenation of `_keys[start:stop]`) for each prefix."""
        return enumerate(accumulate(self._keys[start : start + MAX_CHOICE_WORDS]), start + 1)
