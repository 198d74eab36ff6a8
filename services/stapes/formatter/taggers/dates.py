"""Tags dates: "february third twenty twenty five", "the third of may", "june twenty twenty"."""

import re
from collections.abc import Iterator

from stapes.core.transcript import TokenType
from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.cardinals import (
    Cardinal,
    read_integer,
    read_ordinal,
    read_short_integer,
    read_small_cardinal,
)
from stapes.formatter.taggers.entities import Amount, Connector, Date, Day, Number, Quantity, Term
from stapes.formatter.taggers.units import is_unit_or_counted_noun
from stapes.formatter.taggers.years import read_year

_DAYS_IN_MONTH = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_WRITTEN_DAY = re.compile(r"(\d\d?)(?:st|nd|rd|th|er|[.º°])?", re.ASCII)


def tag_date(tokens: TokenSequence, start: int) -> Date | Day | Term | None:
    if tokens.is_month(start):
        if tokens.grammar.month_first:
            return _read_month_first_date(tokens, start) or _read_ambiguous_month(tokens, start)
        year = _read_trailing_year(tokens, start + 1)
        return _build_date(tokens, start, start, None, year) if year else None
    date = _read_day_first_date(tokens, start)
    if date or tokens.grammar.month_first:
        return date
    return _read_numeric_date(tokens, start) or _read_range_start_day(tokens, start)


def _read_numeric_date(tokens: TokenSequence, start: int) -> Date | None:
    """Returns the day-first date with a numeric month at `start` ("dritten zweiten"), or None."""
    parts: list[Cardinal] = []
    index = start
    for max_value in (31, 12):
        part = read_ordinal(tokens, index) or read_short_integer(tokens, index)
        part = part or read_integer(tokens, index)
        if part is None or not 1 <= part.value <= max_value:
            return None
        parts.append(part)
        index = part.end
        index += tokens.get_key(index) == "." or tokens.can_consume(index, "date_parts")
    day, month = parts
    is_ordinal = all(tokens.is_ordinal(part.end - 1) for part in parts)
    if year := read_year(tokens, index):
        is_cued = tokens.find_prior_cue(start, "before_date", window=2)
        is_date = is_cued or is_ordinal or index > month.end
        return Date(start, year.end, "", month.value, day.value, year.value) if is_date else None
    is_date = is_ordinal and day.end == month.start and tokens.has_cue(start - 1, "before_day")
    return Date(start, month.end, "", month.value, day.value, None) if is_date else None


def _read_range_start_day(tokens: TokenSequence, start: int) -> Day | None:
    """Returns the day at `start` if it begins a date range ("trois au cinq mai"), or None."""
    day = read_ordinal(tokens, start) or read_small_cardinal(tokens, start)
    match = day and tokens.match_idiom(day.end, "to_date")
    end_date = _read_day_first_date(tokens, match[1]) if match else None
    if day and end_date and 1 <= day.value < (end_date.day or 0):
        return Day(start, day.end, day.value)
    return None


def tag_numeric_date(tokens: TokenSequence, start: int) -> Quantity | None:
    """Returns the date of three numbers at `start` ("one fifteen nineteen eighty"), or None."""
    if not (tokens.grammar.month_first and tokens.find_prior_cue(start, "before_date", window=2)):
        return None
    parts: list[Cardinal] = []
    for read_part in (read_short_integer, read_short_integer, read_year):
        part = read_part(tokens, parts[-1].end if parts else start)
        if part is None:
            return None
        parts.append(part)
    low, high = sorted(part.value for part in parts[:2])
    if not (1 <= low <= 12 and high <= 31):
        return None
    amounts = tuple(Amount(Number(p.start, p.end, str(p.value)), None) for p in parts)
    slash = Connector("slash", "", "/")
    return Quantity(start, parts[-1].end, amounts, (slash, slash), needs_digits=True)


def _read_month_first_date(tokens: TokenSequence, start: int) -> Date | None:
    days = list(_iter_days(tokens, start + 1 + tokens.can_consume(start + 1, "the"), start))
    for day in days:
        if year := _read_trailing_year(tokens, day.end):
            return _build_date(tokens, start, start, day, year)
    if year := read_year(tokens, start + 1):
        return _build_date(tokens, start, start, None, year)
    if not days or tokens.has_cue(start - 1, "before_bare_month"):
        return None
    day = days[0]
    is_ordinal = tokens.is_ordinal(day.end - 1)  # a day even in "june third two tablets"
    is_continued = tokens.get_key(day.end) in tokens.language.number_words
    is_day = is_ordinal or not (is_continued or is_unit_or_counted_noun(tokens, day.end))
    if tokens.has_cue(start, "ambiguous_months") and not tokens.has_cue(start - 1, "before_month"):
        # Rejects "she may first try ice" and "march twenty steps".
        is_day &= tokens.is_boundary(day.end) or (is_ordinal and day.value > 2)
    return _build_date(tokens, start, start, day, None) if is_day else None


def _read_day_first_date(tokens: TokenSequence, start: int) -> Date | None:
    first = start + tokens.can_consume(start, "the")
    month = next(filter(tokens.is_month, range(first + 1, first + 5)), None)
    if month is None:
        return None
    has_of = tokens.can_consume(month - 1, "date_of")
    day = next((day for day in _iter_days(tokens, first, month) if day.end + has_of == month), None)
    if day is None:
        return None
    year = _read_trailing_year(tokens, month + 1)
    if tokens.grammar.month_first:
        is_cued = tokens.has_cue(start - 1, "before_month") and tokens.is_ordinal(day.end - 1)
        is_date = year or has_of or (is_cued and not tokens.has_cue(month, "ambiguous_months"))
    else:
        is_article = day.end == first + 1 and tokens.has_cue(first, "article_ones") and not has_of
        is_date = not (is_article or tokens.has_cue(start - 1, "grades"))
    return _build_date(tokens, start, month, day, year) if is_date else None


def _iter_days(tokens: TokenSequence, start: int, month_index: int) -> Iterator[Cardinal]:
    """Yields each parse of the words at `start` as a valid day of the month, longest first."""
    match = _WRITTEN_DAY.fullmatch(tokens.get_key(start))
    first_word = Cardinal(start, start + 1, int(match[1]) if match else tokens.get_cardinal(start))
    parses = (read_ordinal(tokens, start), read_small_cardinal(tokens, start), first_word)
    days = [day for day in parses if day]
    max_day = _DAYS_IN_MONTH[tokens.language.month_numbers[tokens.get_key(month_index)] - 1]
    if days[0].value <= max_day or read_year(tokens, start + 1):
        yield from (day for day in days if 1 <= day.value <= max_day)


def _read_trailing_year(tokens: TokenSequence, index: int) -> Cardinal | None:
    has_comma = tokens.get_key(index) == "," and tokens.grammar.month_first
    return read_year(tokens, index + (has_comma or tokens.can_consume(index, "date_of")))


def _build_date(
    tokens: TokenSequence, start: int, month_index: int, day: Cardinal | None, year: Cardinal | None
) -> Date:
    end = max(month_index + 1, *(part.end for part in (day, year) if part))
    key = tokens.get_key(month_index)
    name, month = tokens.language.month_names[key], tokens.language.month_numbers[key]
    return Date(start, end, name, month, day.value if day else None, year.value if year else None)


def _read_ambiguous_month(tokens: TokenSequence, index: int) -> Term | None:
    """Returns the capitalized term if a homonym such as "may" at `index` is a month, or None."""
    if not tokens.has_cue(index, "ambiguous_months"):
        return None
    has_year = tokens.can_consume(index + 1, "of") and read_year(tokens, index + 2) is not None
    is_verb = tokens.has_cue(index + 1, "after_modal")
    if has_year or (tokens.has_cue(index - 1, "before_month") and not is_verb):
        return Term(index, index + 1, tokens.get_key(index).capitalize(), TokenType.WORD)
    return None
