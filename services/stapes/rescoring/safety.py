"""Rules that reject clinically unsafe edits, regardless of their acoustic score."""

from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from itertools import pairwise

from rapidfuzz.distance import Levenshtein

from stapes.core.transcript import Word, normalize_words
from stapes.language import Language
from stapes.language.lexicon.lexicon import Lexicon
from stapes.language.phonetics import load_rules
from stapes.rescoring.edit import Edit

Words = Sequence[str]

CONTEXT_WORD_COUNT = 3  # on each side: enough for a unit's number or a two-word command


class SafetyViolation(Enum):
    VALUE = auto()  # adds, changes or deletes a number or its unit
    MEANING = auto()  # does so to a negation or a laterality, or substitutes an antonym
    DRUG = auto()  # changes or deletes a known drug
    COMMAND = auto()  # deletes spoken punctuation


class SafetyRules:
    def __init__(self, language: Language, lexicon: Lexicon) -> None:
        self._language = language
        self._lexicon = lexicon
        self._rules = rules = load_rules(language.code)
        units = {**language.divisors, **language.units}
        self._unit_symbols = {name: symbol for name, symbol in units.items() if " " not in name}
        self._symbols = {symbol.lower() for symbol in units.values() if len(symbol) > 1}
        self._symbols_by_key = {rules.get_phonetic_key(n): s for n, s in self._unit_symbols.items()}
        self._modifiers = rules.negations | rules.laterality_words

    def check_edit(self, words: Sequence[Sequence[Word]], edit: Edit) -> SafetyViolation | None:
        """Returns the rule that `edit` violates, or None. `words[i]` replaces input word i."""
        start, stop, width = edit.words.start, edit.words.stop, CONTEXT_WORD_COUNT
        parts = words[max(0, start - width) : start], words[start:stop], words[stop : stop + width]
        before, old, after = (" ".join(map(normalize_words, part)).split() for part in parts)
        return self.find_violation(before, old, edit.text.split(), after)

    def find_violation(
        self, prefix: Words, old: Words, new: Words, suffix: Words
    ) -> SafetyViolation | None:
        """Returns the rule violated by replacing normalized words `old` with `new`, or None."""
        original, edited = [*prefix, *old, *suffix], [*prefix, *new, *suffix]
        drops_number = _drops_joined_word("".join(old), "".join(new), self._language.cardinals)
        if drops_number or self._find_quantities(original) != self._find_quantities(edited):
            return SafetyViolation.VALUE
        if _is_substitution(self._find_units(old), self._find_units(new)) or self._alters_unit(
            old, new
        ):
            return SafetyViolation.VALUE
        if self._find_modifiers(old) != self._find_modifiers(new) or self._inverts_meaning(
            old, new
        ):
            return SafetyViolation.MEANING
        joins_negation = self._joins_negation(old, new) or self._joins_negation(new, old)
        if _is_substitution(_find_letters(old), _find_letters(new)) or joins_negation:
            return SafetyViolation.MEANING
        if not _is_subsequence(self.find_drugs(old), self.find_drugs(new)):
            return SafetyViolation.DRUG
        if _is_subsequence(self._find_punctuation(original), self._find_punctuation(edited)):
            return None
        is_join = list(new) == ["".join(old)] and not self.are_known_words(old)  # "colon oscopy"
        return None if is_join else SafetyViolation.COMMAND

    def find_drugs(self, words: Words) -> list[str]:
        return [drug for word in words if (drug := self._lexicon.get_drug(word))]

    def get_drug_set(self, text: str) -> set[str]:
        return set(self.find_drugs(text.split()))

    def are_known_words(self, words: Words) -> bool:
        return all(map(self._lexicon.has_word, words))

    def _find_quantities(self, words: Words) -> list[list[str]]:
        """Returns one list of words for each number in `words`, followed by its unit symbols."""
        values: list[list[str]] = [[]]
        for index, word in enumerate(words):
            if self._is_quantity_word(words, index):
                values[-1].append(word)
            elif values[-1] and (unit := self._match_unit(word)):
                values[-1].append(unit)
            elif values[-1]:
                values.append([])
        return [value for value in values if value]

    def _is_quantity_word(self, words: Words, index: int) -> bool:
        word = words[index]
        if word in self._language.punctuation and word in self._language.cues["point"]:
            # A comma is a decimal separator only between two numbers.
            is_inner = 0 < index < len(words) - 1
            return is_inner and all(map(self._is_number, (words[index - 1], words[index + 1])))
        return self._is_number(word) or word in self._language.months

    def _is_number(self, word: str) -> bool:
        word = self._rules.split_elision(word)[1]
        return self._language.is_number(word) or any(map(str.isdigit, word))

    def _match_unit(self, word: str) -> str | None:
        """Returns the unit symbol that `word` names or unambiguously misspells, or None."""
        if word in self._language.unit_words or word in self._symbols:
            return self._unit_symbols.get(word, word).lower()
        if self._lexicon.has_word(word):
            return None
        key = self._rules.get_phonetic_key(word)
        distances: dict[str, int] = {}
        for unit_key, symbol in self._symbols_by_key.items():
            distance = Levenshtein.distance(key, unit_key)
            distances[symbol] = min(distance, distances.get(symbol, distance))
        nearest, second = sorted(distances, key=distances.__getitem__)[:2]
        is_near = distances[nearest] <= min(2, len(key) // 4)
        return nearest.lower() if is_near and distances[second] >= distances[nearest] + 2 else None

    def _find_units(self, words: Words) -> list[str]:
        return [self._language.units[word] for word in words if word in self._language.units]

    def _alters_unit(self, old: Words, new: Words) -> bool:
        """Returns whether replacing `old` with `new` inserts or deletes a unit."""
        if not (new_units := self._find_units(new)):
            return len(old) == 1 and len(old[0]) > 3 and old[0] in self._language.units
        old_units = {self._match_unit(word) for word in (*old, "".join(old))}
        return any(unit.lower() not in old_units for unit in new_units)

    def _joins_negation(self, split_words: Words, joined_words: Words) -> bool:
        return any(
            first in self._rules.ambiguous_prefixes
            and first + second in joined_words
            and len(second) > 4
            and self._lexicon.has_word(second)
            for first, second in pairwise(split_words)
        )

    def _find_modifiers(self, words: Words) -> list[str]:
        """Returns the negation and laterality words in `words`."""
        parts = (part for word in words for part in self._rules.split_elision(word))
        return [word for part in parts for word in part.split("-") if word in self._modifiers]

    def _inverts_meaning(self, old_words: Words, new_words: Words) -> bool:
        # True if `old_words` is as close to an antonym as to `new_words`, within a tolerance.
        original, proposed = "".join(old_words), "".join(new_words)
        distance = Levenshtein.distance(original, proposed)
        for index, word in enumerate(new_words):
            for antonym, tolerance in self._find_antonyms(word):
                inverted = "".join([*new_words[:index], antonym, *new_words[index + 1 :]])
                if Levenshtein.distance(original, inverted) <= distance + min(tolerance, distance):
                    return True
        return _drops_joined_word(original, proposed, self._modifiers)

    def _find_antonyms(self, word: str) -> Iterator[tuple[str, int]]:
        """Yields (antonym, edit-distance tolerance) for each antonym of `word`."""
        clitic, host = self._rules.split_elision(word)
        if clitic:
            yield from ((clitic + other, extra) for other, extra in self._find_antonyms(host))
        for prefixes in self._rules.antonym_prefixes:
            for prefix in filter(word.startswith, prefixes):
                swapped = (other + word[len(prefix) :] for other in prefixes if other != prefix)
                # "hyperotension" is one edit closer to one antonym, which is too little to decide.
                for other in filter(self._lexicon.has_word, swapped):
                    yield other, min(1, Levenshtein.distance(word, other) - 1)
        for prefix in self._rules.negating_prefixes:
            other = word[len(prefix) :] if word.startswith(prefix) else prefix + word
            if len(other) > 3 and self._lexicon.has_word(other):
                yield other, 0

    def _find_punctuation(self, words: Words) -> list[str]:
        symbols = self._language.punctuation
        phrases = (" ".join(words[i : i + n]) for i in range(len(words)) for n in (1, 2))
        return [symbols[phrase] for phrase in phrases if phrase in symbols]


def _find_letters(words: Words) -> list[str]:
    """Returns the single-letter `words`, as in "b i d" and "hepatitis c"."""
    return [word for word in words if len(word) == 1]


def _is_substitution(old_words: Words, new_words: Words) -> bool:
    return bool(old_words and new_words) and old_words != new_words


def _is_subsequence(subsequence: Words, sequence: Words) -> bool:
    remaining = iter(sequence)
    return all(item in remaining for item in subsequence)


def _drops_joined_word(original: str, proposed: str, words: Collection[str]) -> bool:
    """Returns whether `proposed` drops one of `words` from either end of `original`."""
    distance = Levenshtein.distance(original, proposed)
    joins = [(word, word + proposed) for word in filter(original.startswith, words)]
    joins += [(word, proposed + word) for word in filter(original.endswith, words)]
    return any(Levenshtein.distance(original, text) <= distance - len(w) for w, text in joins)
