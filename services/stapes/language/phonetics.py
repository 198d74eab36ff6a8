"""Loads a language's phonetic, morphological and safety rules from rescoring.toml."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from stapes.language.data_files import read_table

RewriteRules = tuple[tuple[re.Pattern[str], str], ...]


@dataclass(frozen=True)
class LanguageRules:
    negations: frozenset[str]
    laterality_words: frozenset[str]
    antonym_prefixes: tuple[tuple[str, ...], ...]
    negating_prefixes: tuple[str, ...]
    ambiguous_prefixes: tuple[str, ...]
    phonetic_rewrites: RewriteRules
    pronunciation_rewrites: RewriteRules
    spelling_rewrites: RewriteRules
    number_homophones: Mapping[str, str]
    inflection_suffixes: tuple[str, ...]
    elisions: tuple[str, ...]
    compound_linkers: tuple[str, ...]  # empty if the language writes compounds with spaces

    def get_phonetic_key(self, text: str) -> str:
        return apply_rewrites(text, self.phonetic_rewrites)

    def get_phonetic_keys(self, term: str) -> list[str]:
        """Returns one phonetic key for each pronunciation of `term`."""
        spellings = dict.fromkeys([term, apply_rewrites(term, self.pronunciation_rewrites)])
        return list(dict.fromkeys(map(self.get_phonetic_key, spellings)))

    def split_elision(self, word: str) -> tuple[str, str]:
        """Returns (elided clitic, host) of `word`, as in ("d'", "eau"), or ("", `word`)."""
        first, apostrophe, rest = word.partition("'")
        return (first + apostrophe, rest) if rest and f"{first}'" in self.elisions else ("", word)


def compile_rewrites(pairs: Iterable[Sequence[str]]) -> RewriteRules:
    return tuple((re.compile(pattern), replacement) for pattern, replacement in pairs)


def apply_rewrites(text: str, rules: RewriteRules) -> str:
    for pattern, replacement in rules:
        text = pattern.sub(replacement, text)
    return text


@cache
def load_rules(language: str) -> LanguageRules:
    table = read_table(language, "rescoring")
    return LanguageRules(
        frozenset(table["negations"].split()),
        frozenset(table["sides"].split()),
        tuple(tuple(row.split()) for row in table["antonym_prefixes"]),
        tuple(table["negating_prefixes"].split()),
        tuple(table["ambiguous_prefixes"].split()),
        compile_rewrites(table["phonetic_rewrites"]),
        compile_rewrites(table.get("pronunciation_rewrites", ())),
        compile_rewrites(table.get("spelling_rewrites", ())),
        table.get("number_homophones", {}),
        tuple(table.get("endings", "").split()),
        tuple(table.get("elisions", "").split()),
        tuple(table.get("links", ())),
    )
