"""Loads a language's abbreviations and droppable words for restyling."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from stapes.language.data_files import read_table


@dataclass(frozen=True, slots=True)
class AbbreviationTable:
    short_forms: Mapping[str, tuple[str, ...]]  # by lower-case phrase
    measurement_labels: frozenset[str]  # lower-case phrases and short forms
    droppable_words: Mapping[str, str]  # the context in which each word may be dropped


@cache
def load_abbreviations(language: str) -> AbbreviationTable:
    table = read_table(language, "corrector")
    short_forms: dict[str, tuple[str, ...]] = {}
    labels: set[str] = set()
    for short, phrases in (table["measures"] | table["abbreviations"]).items():
        for phrase in phrases.split(", "):
            short_forms[phrase] = (*short_forms.get(phrase, ()), short)
            if short in table["measures"]:
                labels |= {phrase, short.lower()}
    droppable = {word: rule for rule, words in table["droppable"].items() for word in words.split()}
    return AbbreviationTable(short_forms, frozenset(labels), droppable)
