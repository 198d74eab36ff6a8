"""The pattern for text that needs verbalization: numbers, dates, signs and abbreviations."""

import re
from collections.abc import Iterable

from stapes.language.numerals import build_alternation
from stapes.language.spoken_form.table import VerbalizationTable


def build_entity_pattern(
    table: VerbalizationTable, unit_symbols: Iterable[str], divisor_symbols: Iterable[str]
) -> re.Pattern[str]:
    language, formats, number = table.language, table.language.formats, table.number_pattern
    units, divisors = build_alternation(unit_symbols), build_alternation(divisor_symbols)
    months = build_alternation(language.month_names.values())
    endings = build_alternation(table.ordinal_endings)
    of = build_alternation(f"{word} " for word in language.cues["date_of"])
    # A period after digits is an ordinal suffix only before one of these nouns.
    nouns = build_alternation(language.cues["ordinal_nouns"])
    ordinal_end = rf"(?=\ (?i:{nouns})\b)" if formats["ordinal_suffix"] else r"\b"
    minutes = r"[:h](?P<minute>\d\d)|h" if "clock_hour" in formats else r":(?P<minute>\d\d)"
    day, year = rf"(?P<day>\d\d?)(?:{endings})?", r"(?P<year>\d{4})\b"
    month_first = rf"(?P<month>{months})\ {day}\b(?:,?\ {year})?"
    day_first = rf"{day}\ (?:{of})?(?P<month>{months})\b(?:\ (?:{of})?{year})?"
    leading_point = r"(?<![\w.])\.\d+|" * language.grammar.leading_point
    return re.compile(
        rf"""(?P<sign>{build_alternation(table.signs.keys() - {"/"})}) | (?<![^\W_])(?:
          (?P<date>\d\d?(?P<separator>[/.])\d\d?(?P=separator)(?:\d\d){{1,2}} | \d{{4}}-\d\d-\d\d)\b
        | {month_first if formats["long_day"].startswith("{name}") else day_first}
        | (?P<hour>\d\d?)(?:{minutes})\b
          (?:\ (?i:{build_alternation(language.cues["hour_words"])})\b)?
        | (?P<ordinal>\d+)(?:{endings}){ordinal_end}
        | (?P<decade>{build_alternation(map(str, table.decades))})'?s\b
        | (?P<minus>(?<!\S)-)?(?P<amounts>(?:{leading_point}{number})(?:[-/]{number})*)
          (?:\ ?(?P<unit>{units})(?![^\W_])(?P<divisors>(?:/(?:{divisors})\b)*))?
        | (?P<abbreviation>{build_alternation(table.abbreviations)})\.
        | (?P<dotted>(?:[A-Za-z]\.){{2,}})
        | (?P<term>[A-Za-z]+(?:\d|(?<=[A-Z])-\d)[A-Za-z\d]*)
        )""",
        re.VERBOSE,
    )
