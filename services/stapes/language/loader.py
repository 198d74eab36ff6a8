"""Builds a `Language` from its formatting table."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain, product
from typing import Any, TypeVar

from stapes.language.data_files import DATA_DIRECTORY
from stapes.language.numerals import NumberSplitter, NumeralGrammar, split_morphemes
from stapes.language.phrase_matcher import PhraseMatcher
from stapes.language.schema import Grammar, Language, PunctuationSymbol, Unit
from stapes.language.table_syntax import (
    add_unaccented_keys,
    collect_words,
    expand_inflections,
    index_by_phrase,
    index_by_word,
    parse_number_rows,
    split_phrases,
)
from stapes.language.tags import list_formatted_codes, read_formatting_table, resolve_tag

T = TypeVar("T")
Cues = Mapping[str, frozenset[str]]
Cardinals = list[tuple[list[str], int]]
# Cues and idioms that can start an entity, and cues that can be part of a number word.
_START_CUES = ("one_article", "the", "negative", "plus", "list_item", "code_prefixes", "digit_six")
_START_IDIOMS = ("half_of", "clock_offset", "next_item", "numbered_item", "named_hour")
_AFFIX_CUES = ("and", "fraction_parts", "age_suffixes", "number_suffixes")


def load_language(tag: str) -> Language:
    """Returns the cached `Language` for `tag`. Raises `InvalidInputError` if `tag` is unknown."""
    return _build_language(resolve_tag(tag))


@cache
def _build_language(tag: str) -> Language:
    table: dict[str, Any] = defaultdict(dict, read_formatting_table(tag))
    code, grammar = tag.partition("-")[0], Grammar(**table["grammar"])
    cues, numerals = _build_cues(table), NumeralGrammar(table)

    def build_matcher(entries: Mapping[str, T]) -> PhraseMatcher[T]:
        return PhraseMatcher((_split_phrase(text, cues), value) for text, value in entries.items())

    cardinals, ordinals = (
        [(split_morphemes(parts), value) for parts, value in numerals.iter_spoken_forms(section)]
        for section in ("cardinals", "ordinals")
    )
    numbers = list(chain(*numerals.words.values()))
    affixes = chain(*(cues[name] for name in _AFFIX_CUES))
    months = parse_number_rows({"1": table["calendar"].get("months", "")})
    month_names = add_unaccented_keys({name.lower(): name for name in months})
    idioms = {name: index_by_phrase(rows) for name, rows in table["idioms"].items()}
    idiom_matchers = {name: build_matcher(phrases) for name, phrases in idioms.items()}
    units, divisors = _parse_units(table["units"]), _parse_units(table["divisors"])
    symbols = {n: PunctuationSymbol(n, **row) for n, row in table["punctuation_symbols"].items()}
    symbol_names = add_unaccented_keys(index_by_phrase(table["punctuation"]))
    punctuation = {phrase: symbols[name] for phrase, name in symbol_names.items()}
    terms, titles = _parse_terms(table, cues, cardinals, months), index_by_phrase(table["titles"])
    number_parts = frozenset(split_morphemes(numbers)) | cues["point"] | cues["minus"] | cues["oh"]
    start_phrases = [*number_parts, *terms, *month_names, *titles, *table["code_ranges"]]
    start_phrases += chain(*(cues[name] for name in _START_CUES))
    start_phrases += chain(*(idioms.get(name, ()) for name in _START_IDIOMS))
    commands = [*punctuation, *cues["literal"], *cues["list_item"], *idioms.get("next_item", ())]
    weights_path = DATA_DIRECTORY / code / "punctuation_weights.json"
    return Language(
        code=code,
        tag=tag,
        is_formatted=code in list_formatted_codes(),
        grammar=grammar,
        **numerals.words,
        cardinal_phrases=PhraseMatcher(cardinals),
        ordinal_phrases=PhraseMatcher(ordinals),
        splitter=NumberSplitter(numbers, affixes) if grammar.joins_numbers else None,
        month_numbers={key: months[name] for key, name in month_names.items()},
        month_names=month_names,
        formats=table["formats"],
        ordinal_endings=table["ordinal_endings"],
        cues=cues,
        idioms=defaultdict(lambda: PhraseMatcher(()), idiom_matchers),
        word_classes=index_by_word(table["word_classes"]),
        code_ranges={letter: tuple(bounds) for letter, bounds in table["code_ranges"].items()},
        titles=titles,
        terms=build_matcher(terms),
        letter_names=index_by_word(table["letter_names"]),
        respellings=index_by_word(table["respellings"]),
        letter_respellings=str.maketrans(table["letter_respellings"]),
        entity_start_words=frozenset(phrase.split()[0] for phrase in start_phrases),
        unit_phrases=build_matcher({unit.symbol.lower(): unit for unit in units.values()} | units),
        divisor_phrases=build_matcher(divisors),
        punctuation_phrases=build_matcher(punctuation),
        punctuation_symbols=symbols,
        punctuation_weights=json.loads(weights_path.read_bytes()) if weights_path.exists() else {},
        units={phrase: unit.symbol for phrase, unit in units.items()},
        divisors={phrase: unit.symbol for phrase, unit in divisors.items()},
        punctuation={phrase: symbol.written for phrase, symbol in punctuation.items()},
        number_words=number_parts.union(numbers),
        unit_words=collect_words([*units, *divisors, *cues["per"], *cues["durations"]]),
        command_words=collect_words(commands),
        fillers=cues["fillers"],
        backchannels=frozenset(
            f"{first}-{second}"
            for row in table["backchannels"]
            for first, second in product(row["first"].split(), row["second"].split())
        ),
        months=frozenset(month_names),
    )


def _build_cues(table: Mapping[str, Any]) -> Cues:
    """Returns the cue word sets of `table`, and removes "ambiguous" from its `letter_names`."""
    cues = defaultdict(frozenset, {n: collect_words([row]) for n, row in table["cues"].items()})
    backchannel_starts = collect_words(row["first"] for row in table["backchannels"])
    cues["vocalizations"] = cues["fillers"] | backchannel_starts
    cues["ambiguous_letter_names"] = collect_words([table["letter_names"].pop("ambiguous", "")])
    return cues


def _split_phrase(phrase: str, cues: Cues) -> list[str]:
    """Returns the words of `phrase`, with an elision such as "d'" as a separate word."""
    return (re.sub(r"'(?=\w)", "' ", phrase) if cues["elisions"] else phrase).split()


def _parse_units(rows_by_type: Mapping[str, Mapping[str, str]]) -> dict[str, Unit]:
    units: dict[str, Unit] = {}
    for unit_type, rows in rows_by_type.items():
        for symbol, text in rows.items():
            names = [form for name in split_phrases(text) for form in expand_inflections(name)]
            unit = Unit(symbol, names[1], names[0], unit_type)
            units |= dict.fromkeys(map(str.lower, names), unit)
    return add_unaccented_keys(units)


def _parse_terms(
    table: Mapping[str, Any], cues: Cues, cardinals: Cardinals, months: Iterable[str]
) -> dict[str, str]:
    spelling = defaultdict(list, {name: row.split() for name, row in table["spelling"].items()})
    terms = {name.lower(): name for name in spelling["names"]}
    for acronym in spelling["international"] + spelling["acronyms"]:
        terms[acronym.lower()] = terms[" ".join(acronym.lower())] = acronym
    for acronym in spelling["spelled_only"]:
        terms[" ".join(acronym.lower())] = acronym
    for compound in spelling["compounds"]:
        terms[compound.lower().replace("+", " ")] = compound.replace("+", "")
    for month in months:
        if month.istitle() and month.lower() not in cues["ambiguous_months"]:
            terms[month.lower()] = month
    for phrase, term in index_by_phrase(table["terms"]).items():
        variants = product(*(_expand_digits(word, cardinals) for word in phrase.split()))
        terms |= dict.fromkeys(map(" ".join, variants), term)
    return terms


def _expand_digits(word: str, cardinals: Cardinals) -> list[str]:
    """Returns `word`, plus the spoken forms of `word` if `word` is a number in digits."""
    if not word.isdigit():
        return [word]
    return [word, *(" ".join(words) for words, value in cardinals if value == int(word))]
