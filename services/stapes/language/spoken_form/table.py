"""The inverse of a language's formatting table: maps written forms to spoken forms."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from stapes.language import load_language
from stapes.language.data_files import read_table
from stapes.language.numerals import NumeralGrammar
from stapes.language.schema import Language, Unit
from stapes.language.table_syntax import split_phrases
from stapes.language.tags import read_formatting_table

T = TypeVar("T")
_UNIT_ABBREVIATION = re.compile(r"\w{2,3}")  # among a unit's spoken names: "cc", "ug"
_ROMAN_NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")
_GREEK_CAPITALS = [*range(ord("Α"), ord("Ρ") + 1), *range(ord("Σ"), ord("Ω") + 1)]


@dataclass(frozen=True, eq=False)
class VerbalizationTable:
    language: Language
    number_pattern: str
    cardinals: Mapping[int, str]
    hundreds: Mapping[int, str]
    ordinals: Mapping[int, str]
    scales: Mapping[int, Mapping[str, str]]
    decimals_as_number: bool
    formats: Mapping[str, str]
    decades: Mapping[int, str]
    months: Mapping[int, str]
    roman_numerals: Mapping[str, int]
    units: Mapping[str, Unit]
    divisors: Mapping[str, str]
    punctuation_names: Mapping[str, str]
    words: Mapping[str, str]
    signs: Mapping[str, Sequence[str]]
    abbreviations: Mapping[str, Sequence[str]]
    terms: Mapping[str, Sequence[str]]
    vowels: frozenset[str]
    ordinal_endings: frozenset[str]
    character_map: Mapping[int, str]
    letter_names: Mapping[str, str]
    keeps_accents: bool

    def normalize_text(self, text: str) -> str:
        """Returns `text` without invisible characters, and with Greek letters spelled out."""
        if text.isascii():
            return text
        text = unicodedata.normalize("NFKD", text.translate(self.character_map))
        text = text.translate(self.character_map)
        silent_categories = ("Cf",) if self.keeps_accents else ("Mn", "Cf")
        text = "".join(c for c in text if unicodedata.category(c) not in silent_categories)
        return unicodedata.normalize("NFC", text)


@cache
def load_verbalization_table(tag: str) -> VerbalizationTable:
    language, formatting = load_language(tag), read_formatting_table(tag)
    table = read_table(language.code, "spoken_form")
    cardinals = _select_number_forms(formatting, "cardinals")
    decimal, thousands = (re.escape(language.formats[name]) for name in ("decimal", "thousands"))
    greek = {
        letter: f" {unicodedata.name(chr(capital)).split()[-1].lower()} "
        for capital in _GREEK_CAPITALS
        for letter in (chr(capital), chr(capital).lower())
    }
    symbols = dict.fromkeys("®™©", "") | dict.fromkeys("‐‑–−", "-") | dict.fromkeys("‘’ʼ", "'")
    symbols |= dict.fromkeys("“”", '"') | {"⁄": "/"}
    titles = {title.rstrip("."): [name] for title, name in _invert_map(language.titles).items()}
    endings = language.ordinal_endings.values()
    return VerbalizationTable(
        language=language,
        number_pattern=rf"(?:\d{{1,3}}(?:{thousands}\d{{3}})+(?!\d)|\d+)(?:{decimal}\d+)?",
        cardinals=cardinals,
        hundreds=_invert_map(language.hundreds),
        ordinals=_select_number_forms(formatting, "ordinals"),
        scales={int(scale): forms for scale, forms in table["scales"].items()},
        decimals_as_number=table.get("decimals_as_number", False),
        formats=table["formats"],
        decades=_invert_map(language.decades),
        months=_invert_map(language.month_numbers),
        roman_numerals={numeral: n for n, numeral in enumerate(_ROMAN_NUMERALS, start=1)},
        units={
            key: match[0]
            for name, symbol in language.units.items()
            if (match := language.unit_phrases.match_phrase(name.split(), 0))
            for key in (symbol, symbol.lower(), *[name] * bool(_UNIT_ABBREVIATION.fullmatch(name)))
        },
        divisors={
            key: name
            for symbol, name in _invert_map(language.divisors).items()
            for key in (symbol, symbol.lower())
        },
        punctuation_names=_invert_map(language.punctuation),
        words=table["words"],
        signs=table["signs"],
        abbreviations=titles | table["abbreviations"],
        terms={
            term: _parse_term_forms(row, cardinals) for term, row in formatting["terms"].items()
        },
        vowels=frozenset(table["vowels"]),
        ordinal_endings=frozenset(unicodedata.normalize("NFKC", ending) for ending in endings),
        character_map=str.maketrans(greek | symbols | table.get("character_map", {})),
        letter_names={
            letter: name
            for letter, name in _invert_map(language.letter_names).items()
            if table.get("uses_letter_names") and letter not in table["vowels"]
        },
        keeps_accents=table.get("keeps_accents", True),
    )


def _select_number_forms(table: Mapping[str, Any], section: str) -> dict[int, str]:
    """Returns one spoken form per value in `section`, preferring the table's "preferred" words."""
    preferred = table["compounds"].get("preferred", "").split()
    forms = list(NumeralGrammar(table).iter_spoken_forms(section))
    forms.sort(key=lambda form: form[0][0] not in preferred)
    return {value: "".join(parts).replace("-", " ") for parts, value in reversed(forms)}


def _parse_term_forms(row: str, cardinals: Mapping[int, str]) -> list[str]:
    """Returns the phrases of `row` with numbers as words, omitting any that still have digits."""
    pattern = re.compile(r"(?<= )\d\d?\b")
    forms = (pattern.sub(lambda n: cardinals[int(n[0])], phrase) for phrase in split_phrases(row))
    return [form for form in forms if not any(map(str.isdigit, form))]


def _invert_map(mapping: Mapping[str, T]) -> dict[T, str]:
    """Returns a dict from each value of `mapping` to its first key."""
    return {value: key for key, value in reversed(list(mapping.items()))}
