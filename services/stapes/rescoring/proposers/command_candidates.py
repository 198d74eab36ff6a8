"""Searches a command grammar for phrases that are spelled like the recognized words."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from operator import add, itemgetter

from rapidfuzz import process
from rapidfuzz.distance import Indel

from stapes.core.commands import SlotType
from stapes.language.commands.grammar import MAX_SLOT_WORDS, CommandGrammar
from stapes.language.commands.patterns import Choice, PatternElement, get_match_key
from stapes.language.commands.standard import load_alphabet

MAX_ELEMENT_WORDS = 6  # recognized words per pattern element
MIN_SIMILARITY = 0.4  # normalized indel similarity per pattern element
MIN_LETTER_NAME_LENGTH = 4  # shorter names, such as "b" and "d", are too similar to correct
MAX_LETTER_NAME_WORDS = 2
MAX_ELEMENT_CANDIDATES = 3
MAX_PHRASE_CANDIDATES = 8
MAX_SEARCH_STEPS = 2000  # per phrase


@dataclass(frozen=True, slots=True)
class CommandCandidate:
    """The spoken form of a command, or of some of its elements."""

    words: tuple[str, ...] = ()
    distance: float = 0
    open_slot_indexes: tuple[int, ...] = ()  # of the recognized words in number and text slots
    list_value_words: tuple[str, ...] = ()  # the words in list slots
    signature: tuple[str, ...] = ()  # the command id and slot values, independent of wording

    def __add__(self, other: "CommandCandidate") -> "CommandCandidate":
        return CommandCandidate(*map(add, astuple(self), astuple(other)))


class CommandCandidateSearch:
    def __init__(self, grammar: CommandGrammar, words: Sequence[str]) -> None:
        self._grammar = grammar
        self._words = words
        self._step_count = 0

    def find_candidates(self) -> list[CommandCandidate]:
        patterns, candidates = self._grammar.patterns_by_head, list[CommandCandidate]()
        for key, stop, distance in sorted(self._match_keys(list(patterns), 0), key=itemgetter(2)):
            for pattern in patterns[key]:
                words = tuple(pattern.head.spoken_forms[key].split())
                head = CommandCandidate(words, distance, signature=(pattern.command.id,))
                candidates += (head + tail for tail in self._match_tail(pattern.tail, stop))
        unique = {c.words: c for c in sorted(candidates, key=lambda c: c.distance)}
        return list(unique.values())[:MAX_PHRASE_CANDIDATES]

    def _match_tail(self, tail: Sequence[PatternElement], start: int) -> Iterator[CommandCandidate]:
        """Yields each match of the elements in `tail` to all words from index `start` onward."""
        self._step_count += 1
        if self._step_count > MAX_SEARCH_STEPS:
            return
        if tail:
            for candidate, stop in self._match_element(tail[0], start):
                yield from (candidate + rest for rest in self._match_tail(tail[1:], stop))
        elif start == len(self._words):
            yield CommandCandidate()

    def _match_element(
        self, element: PatternElement, start: int
    ) -> Iterator[tuple[CommandCandidate, int]]:
        """Yields (candidate, stop index) for each match of `element` at word index `start`."""
        if isinstance(element, Choice):
            for key, stop, distance in self._match_keys(list(element.spoken_forms), start):
                words = tuple(element.spoken_forms[key].split())
                candidate = CommandCandidate(words, distance)
                if element.name:
                    signature = (element.values_by_key[key],)
                    candidate = replace(candidate, list_value_words=words, signature=signature)
                yield candidate, stop
        elif element.type is SlotType.LETTERS:
            yield from self._match_letters(start)
        else:
            max_words = MAX_SLOT_WORDS.get(element.type, element.max_words)
            for stop in range(start + 1, min(start + max_words, len(self._words)) + 1):
                words = tuple(self._words[start:stop])
                if element.type is SlotType.TEXT or self._grammar.can_be_number(words):
                    yield CommandCandidate(words, 0, tuple(range(start, stop))), stop

    def _match_letters(self, start: int) -> Iterator[tuple[CommandCandidate, int]]:
        """Yields (candidate, stop index) for each run of spelled letters at index `start`."""
        letters = load_alphabet(self._grammar.language.code)
        names = [name for name in letters if len(name) >= MIN_LETTER_NAME_LENGTH]
        candidate = CommandCandidate()
        while start < len(self._words):
            if len(word := self._words[start]) == 1 or word in letters:
                matches = [(word, start + 1, 0.0)]
            elif not (matches := list(self._match_keys(names, start, MAX_LETTER_NAME_WORDS))):
                return
            name, start, distance = min(matches, key=itemgetter(2))
            candidate += CommandCandidate((name,), distance, signature=(letters.get(name, name),))
            yield candidate, start

    def _match_keys(
        self, keys: Sequence[str], start: int, max_words: int = MAX_ELEMENT_WORDS
    ) -> Iterator[tuple[str, int, float]]:
        """Yields (key, stop index, distance) for `keys` that match the words at `start`."""
        # A key matches if its similarity is at least `MIN_SIMILARITY`.
        for stop in range(start + 1, min(len(self._words), start + max_words) + 1):
            query = get_match_key("".join(self._words[start:stop]))
            limit, cutoff = MAX_ELEMENT_CANDIDATES, 1 - MIN_SIMILARITY
            for key, distance, _ in process.extract(
                query, keys, scorer=Indel.normalized_distance, limit=limit, score_cutoff=cutoff
            ):
                yield key, stop, distance
