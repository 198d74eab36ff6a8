"""Parses years, including those spoken as two digit pairs."""

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.cardinals import Cardinal, read_cardinal, read_digit_pair
from stapes.formatter.taggers.units import is_unit_or_counted_noun

YEAR_RANGE = range(1900, 2100)


def read_year(tokens: TokenSequence, start: int) -> Cardinal | None:
    """Returns the year at `start`, or None if it is outside `YEAR_RANGE` or begins an amount."""
    key, century = tokens.get_key(start), tokens.get_cardinal(start)
    year: Cardinal | None
    if len(key) == 4 and key.isascii() and key.isdigit():
        year = Cardinal(start, start + 1, int(key))
    elif century in (19, 20) and (pair := read_digit_pair(tokens, start + 1)):
        year = Cardinal(start, pair.end, century * 100 + pair.value)
    else:
        year = read_cardinal(tokens, start)
    if year is None or year.value not in YEAR_RANGE:
        return None
    is_continued = tokens.can_consume(year.end, "point") or tokens.is_scale(year.end)
    return None if is_continued or is_unit_or_counted_noun(tokens, year.end) else year
