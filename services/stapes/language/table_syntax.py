"""Parsers for the word and phrase lists in the language tables."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")
_INFLECTION = re.compile(r"\(([^|)]*)\|?([^)]*)\)")


def split_phrases(text: str) -> list[str]:
    return [" ".join(phrase.split()) for phrase in text.split(",")]


def index_by_phrase(rows: Mapping[str, str]) -> dict[str, str]:
    return {phrase: value for value, phrases in rows.items() for phrase in split_phrases(phrases)}


def index_by_word(rows: Mapping[str, str]) -> dict[str, str]:
    return {word: value for value, words in rows.items() for word in words.split()}


def collect_words(phrases: Iterable[str]) -> frozenset[str]:
    return frozenset(word for phrase in phrases for word in phrase.split())


def parse_number_rows(rows: Mapping[str, str], step: int = 1) -> dict[str, int]:
    """Returns the value of each word in `rows`, counted from its row's key in steps of `step`.

    The row with the key "20" always uses steps of 10.
    """
    return {
        word: int(first) + index * (10 if first == "20" else step)
        for first, row in rows.items()
        for index, words in enumerate(row.split())
        for word in words.split("/")
    }


def expand_inflections(pattern: str) -> tuple[str, str]:
    """Returns the plural and the singular of `pattern`, such as "beat(s)" or "decib(éis|el)"."""
    return _INFLECTION.sub(r"\1", pattern), _INFLECTION.sub(r"\2", pattern)


def strip_accents(text: str) -> str:
    parts = unicodedata.normalize("NFD", text)
    return "".join(part for part in parts if not unicodedata.combining(part))


def add_unaccented_keys(mapping: Mapping[str, T]) -> dict[str, T]:
    unaccented = {strip_accents(key): value for key, value in mapping.items() if not key.isascii()}
    return {**mapping, **unaccented, **mapping}
