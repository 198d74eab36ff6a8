"""Distinguishes the decimal comma in "zwei Komma fünf" from that in "Typ zwei Komma drei Tage"."""

from collections.abc import Sequence

from stapes.formatter.preprocessing.token_sequence import InputToken, TokenSequence
from stapes.formatter.taggers.cardinals import Cardinal, is_article, read_integer
from stapes.formatter.taggers.units import read_measure
from stapes.formatter.taggers.years import YEAR_RANGE

_MAX_TOKENS = 24  # covers the longest number and its preceding cues
_COMMON_DECIMALS = (5, 25, 75)


def is_decimal_point(left_context: Sequence[InputToken], tokens: TokenSequence, index: int) -> bool:
    """Returns whether `tokens[index]` is a spoken decimal separator, given `left_context`."""
    if not (index and tokens.has_cue(index, "point", "ambiguous_point")):
        return False
    context = TokenSequence(left_context[-_MAX_TOKENS:], tokens.language)
    integer, decimals = _read_trailing_integer(context), read_integer(tokens, index + 1)
    if integer is None or decimals is None or context.can_consume(integer.start - 1, "point"):
        return False
    end = decimals.end
    while (digit := read_integer(tokens, end)) and digit.value < 10 and end - index < _MAX_TOKENS:
        end = digit.end
    has_unit = read_measure(tokens, end) is not None
    is_separate = _starts_new_phrase(tokens, context, integer, decimals)
    if is_separate or _is_integer_only(context, integer, has_unit):
        return False
    if tokens.has_cue(index, "point"):
        return True
    is_last = tokens.is_boundary(end) or tokens.get_key(end) in tokens.language.command_words
    is_measurement = is_last and context.find_prior_cue(integer.start, "measures", window=2)
    is_short = decimals.value < 10 or decimals.value in _COMMON_DECIMALS
    # "Eins Punkt fünf Milligramm" may start a list.
    starts_line = context.get_key(integer.start - 1).isspace()
    is_item_number = integer.value == 1 or (integer.value > 1 and starts_line)
    starts_item = is_item_number and context.is_boundary(integer.start - 1)
    return bool(has_unit or is_measurement) and is_short and not starts_item


def _read_trailing_integer(context: TokenSequence) -> Cardinal | None:
    end = len(context)
    if not context.is_number(end - 1):
        return None
    numbers = (read_integer(context, start) for start in range(end))
    return next((number for number in numbers if number and number.end == end), None)


def _is_integer_only(context: TokenSequence, integer: Cardinal, has_unit: bool) -> bool:
    """Returns whether `context` rules out decimals for `integer`, as for a year or a grade."""
    cue = integer.start - 1
    if context.has_cue(cue, "hour_words") and context.is_number(cue - 1):
        return not has_unit
    if integer.value in YEAR_RANGE:
        follows_month = context.is_month(cue - context.has_cue(cue, "date_of"))
        return follows_month or (context.has_cue(cue, "before_year") and not has_unit)
    connector = context.match_idiom(cue, "connector") if cue > 0 else None
    if connector and connector[0] in ("ratio", "score") and context.is_number(cue - 1):
        return integer.value >= 10 and (integer.value % 5 == 0 or not has_unit)  # but 80/12,5 mg
    if context.has_cue(cue, "labels") and not context.has_cue(cue, "durations"):
        return True
    is_grade = context.has_cue(cue, "grades") and not context.has_cue(cue, "measures")
    return is_grade or context.has_cue(cue - context.has_cue(cue, "links"), "integer_measures")


def _starts_new_phrase(
    tokens: TokenSequence, context: TokenSequence, integer: Cardinal, decimals: Cardinal
) -> bool:
    """Returns whether `decimals` is a separate number and not the fractional part of `integer`."""
    if integer.value == 0:
        return False
    if tokens.is_count_noun(decimals.end):
        return decimals.value not in _COMMON_DECIMALS
    if decimals.value == 1 and is_article(tokens, decimals.start):
        is_measurement = context.find_prior_cue(integer.start, "measures", window=3)
        return not (is_measurement and tokens.has_cue(decimals.start, "bare_ones"))
    connector = tokens.match_idiom(decimals.end, "connector")
    is_ratio = connector is not None and connector[0] == "ratio" and tokens.is_number(connector[1])
    return (is_ratio and decimals.value >= 80) or tokens.is_month(decimals.end)
