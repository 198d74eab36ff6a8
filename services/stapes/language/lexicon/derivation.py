"""Derives the spelling of international medical terms in other languages from English."""

import re
import unicodedata
from collections.abc import Iterator

from stapes.language.data_files import read_table
from stapes.language.phonetics import RewriteRules, apply_rewrites, compile_rewrites

_FOLDING_TABLE = str.maketrans("ckqzßy", "sssssi", "h-") | {ord("x"): "ss"}
_DIGRAPH_PATTERN = re.compile("[ao]e|[äöœæø]|ph|qu")
_REPEAT_PATTERN = re.compile(r"(.)\1+")
_ACCENT_PATTERN = re.compile("[\u0300-\u036f]")


class DerivationRules:
    """Derives spellings by the rules in data/LANGUAGE/lexicon/derivation.toml."""

    def __init__(self, language: str) -> None:
        table = read_table(language, "lexicon/derivation")
        self._endings, self._drug_endings, self._inflections = (
            compile_rewrites((f"(?:{pattern})$", ending) for pattern, ending in table[name])
            for name in ("endings", "drug_endings", "inflections")
        )
        self._letters, self._drug_letters, self._accents = (
            compile_rewrites(table[name]) for name in ("letters", "drug_letters", "accents")
        )
        self._latin, self._always_latin = (
            re.compile(f"(?:{table.get(name, '(?!)')})$") for name in ("latin", "always_latin")
        )
        self._clinical = re.compile(f"...(?:{table['clinical']})$")
        self._foreign = re.compile(table.get("foreign", "(?!)"))
        self._capitalizes_nouns = "adjectives" in table
        self._adjective = re.compile(f"(?:{table.get('adjectives', '')})$")

    def derive_drug_name(self, english_name: str) -> str:
        word = _replace_suffix(english_name, self._drug_endings) or english_name
        return apply_rewrites(apply_rewrites(word, self._drug_letters), self._accents)

    def derive_term(self, english_term: str) -> str | None:
        """Returns `english_term` respelled by rule, or None if no rule matches its suffix."""
        word = _replace_suffix(english_term, self._endings)
        return word and apply_rewrites(apply_rewrites(word, self._letters), self._accents)

    def can_keep_latin(self, english_term: str) -> bool:
        return bool(self._latin.search(english_term))

    def must_keep_latin(self, english_term: str) -> bool:
        return bool(self._always_latin.search(english_term))

    def is_clinical_word(self, word: str) -> bool:
        return bool(self._clinical.search(word))

    def is_foreign_word(self, word: str) -> bool:
        return bool(self._foreign.search(word))

    def apply_casing(self, word: str) -> str:
        return word if self._adjective.search(word) else word.capitalize()

    def apply_drug_casing(self, word: str) -> str:
        return word.capitalize() if self._capitalizes_nouns else word

    def generate_inflections(self, word: str) -> Iterator[str]:
        for pattern, endings in self._inflections:
            if match := pattern.search(word):
                yield from (word[: match.start()] + end for end in match.expand(endings).split())
                return


def _replace_suffix(word: str, endings: RewriteRules) -> str | None:
    for pattern, ending in endings:
        if match := pattern.search(word):
            return word[: match.start()] + match.expand(ending)
    return None


def get_spelling_key(word: str) -> str:
    """Returns a language-independent key that `word` shares with its common misspellings."""
    word = _DIGRAPH_PATTERN.sub(lambda match: {"ph": "f", "qu": "k"}.get(match[0], "e"), word)
    return _REPEAT_PATTERN.sub(r"\1", strip_accents(word).translate(_FOLDING_TABLE))


def strip_accents(word: str) -> str:
    return word if word.isascii() else _ACCENT_PATTERN.sub("", unicodedata.normalize("NFD", word))
