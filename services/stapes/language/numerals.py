"""A language's number words, and the patterns that combine them below one hundred."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from stapes.language.table_syntax import add_unaccented_keys, parse_number_rows

_SLOT = re.compile(r"(\{[^}]+\})")
_RANGE = re.compile(r"\{(\d+)(?:-(\d+))?(th)?\}")
_MAX_WORD_LENGTH = 80  # 999,999 has 65 letters in German

NumeralParts = tuple[str, ...]


class NumeralGrammar:
    def __init__(self, table: Mapping[str, Any]) -> None:
        rows, self._compounds = table.get("numbers", {}), table.get("compounds", {})
        sections = ("cardinals", "ordinals", "scales", "decades", "denominators")
        words = {name: parse_number_rows(rows.get(name, {})) for name in sections}
        words["hundreds"] = parse_number_rows(rows.get("hundreds", {}), step=100)
        stems, endings = words["ordinals"], self._compounds.get("ordinal_inflections", "").split()
        words["ordinals"] = {stem + end: stems[stem] for stem in stems for end in endings or [""]}
        self.words = {name: add_unaccented_keys(values) for name, values in words.items()}

    def iter_spoken_forms(self, section: str) -> Iterator[tuple[NumeralParts, int]]:
        """Yields (parts, value) for each number without a scale word, compound numbers first.

        `section` is "cardinals" or "ordinals". The concatenated parts spell the number.
        """
        for pattern in self._compounds.get(section, ()):
            slots = [self._expand_slot(part) for part in _SLOT.split(pattern) if part]
            for choice in product(*slots):
                yield sum((parts for parts, _ in choice), ()), sum(value for _, value in choice)
        yield from (((word,), value) for word, value in self.words[section].items())

    def _expand_slot(self, text: str) -> list[tuple[NumeralParts, int]]:
        if match := _RANGE.fullmatch(text):
            low, high = int(match[1]), int(match[2] or match[1])
            words = self.words["ordinals" if match[3] else "cardinals"]
            return [((word,), value) for word, value in words.items() if low <= value <= high]
        values = self.words["cardinals"] | self.words["ordinals"]
        # In "einund", "ein" has a value and "und" has none.
        word = max((word for word in values if word in text), key=len, default="")
        return [(text.partition(word) if word else (text,), values.get(word, 0))]


def split_morphemes(parts: Iterable[str]) -> list[str]:
    return " ".join(parts).replace("-", " ").split()


class NumberSplitter:
    """Splits a compound number word, such as "hundertfünfundzwanzig", into morphemes."""

    def __init__(self, numbers: Iterable[str], affixes: Iterable[str]) -> None:
        stems = split_morphemes(numbers)
        morpheme = f"(?:{build_alternation([*stems, *affixes])})"
        self._word_pattern = re.compile(rf"(?:{build_alternation(stems)}){morpheme}+")
        self._morpheme_pattern = re.compile(rf"{morpheme}(?={morpheme}*$)")

    def split_word(self, word: str) -> list[str]:
        """Returns the morphemes of `word`, or `[word]` if it is not a compound number word."""
        if len(word) > _MAX_WORD_LENGTH or not self._word_pattern.fullmatch(word):
            return [word]
        return self._morpheme_pattern.findall(word)


def build_alternation(texts: Iterable[str]) -> str:
    """Returns a regular expression that matches any of `texts`, longest first."""
    return "|".join(map(re.escape, sorted(set(texts), key=len, reverse=True))) or "(?!)"
