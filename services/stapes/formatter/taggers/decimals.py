"""Parses the suffix of an integer: decimals, a fraction or a scale word."""

from dataclasses import replace

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.cardinals import (
    is_article,
    read_cardinal,
    read_digit,
    read_digit_pair,
    read_integer,
)
from stapes.formatter.taggers.entities import Amount, Number
from stapes.formatter.taggers.units import is_unit_or_counted_noun, read_measure

_MILLION = 10**6


def read_decimals(tokens: TokenSequence, integer: Number) -> Number | None:
    if not tokens.can_consume(integer.end, "point"):
        return None
    end, digits = integer.end + 1, ""
    while (digit := read_digit(tokens, end)) is not None:
        if digits and (0 < tokens.get_scale(end + 1) < _MILLION or _is_article_word(tokens, end)):
            break
        if (number := read_cardinal(tokens, end, 1000)) and number.value >= 10:
            break  # "Komma fünfundzwanzig"
        digits, end = digits + str(digit), end + 1
    if not digits.strip("0") and (number := read_cardinal(tokens, end, 1000)):
        digits, end = digits + str(number.value), number.end  # "point twenty five"
    elif not digits and tokens.get_key(end).isascii() and tokens.get_key(end).isdigit():
        digits, end = tokens.get_key(end), end + 1
    elif len(digits) == 1 and (pair := read_digit_pair(tokens, end)) and integer.digits == "0":
        digits, end = digits + str(pair.value), pair.end  # "point one twenty five"
    if not digits:
        return None
    return read_scale_word(tokens, Number(integer.start, end, f"{integer.digits}.{digits}"))


def _is_article_word(tokens: TokenSequence, index: int) -> bool:
    needs_noun = tokens.has_cue(index, "article_ones") and not tokens.has_cue(index, "bare_ones")
    return needs_noun or is_article(tokens, index)


def read_scale_word(tokens: TokenSequence, number: Number) -> Number:
    if not tokens.is_scale(number.end):
        return number
    word = tokens.get_key(number.end)
    word = word.capitalize() if tokens.grammar.capitalizes_nouns else word
    return replace(number, end=number.end + 1, template=f"{{}} {word}")


def read_number_suffix(tokens: TokenSequence, integer: Number) -> Number:
    """Returns `integer` extended over any following fraction or decade word."""
    language, start, end = tokens.language, integer.start, integer.end
    if match := tokens.match_idiom(end, "added_fraction"):
        return read_scale_word(tokens, Number(start, match[1], f"{integer.digits}.{match[0]}"))
    if integer.value in (1, 2, 19) and (decade := language.decades.get(tokens.get_key(end))):
        return Number(start, end + 1, f"{integer.digits}{decade}", language.formats["decade"])
    denominator = language.denominators.get(tokens.get_key(end), 0)
    agrees = (integer.value > 1) == tokens.is_plural(end) or tokens.has_cue(end, "invariable")
    if 0 < integer.value < denominator and agrees and not tokens.has_cue(end + 1, "after_ordinal"):
        if read_measure(tokens, end + 1) and denominator in (2, 4):
            return Number(start, end + 1, str(integer.value / denominator))
        return Number(start, end + 1, integer.digits, f"{{}}/{denominator}")
    return integer


def read_post_unit_decimals(tokens: TokenSequence, amount: Amount) -> Amount | None:
    """Returns `amount` extended over decimals after its unit ("deux litres et demi"), or None."""
    integer, measure, units = amount.number, amount.measure, tokens.language.cues["split_units"]
    if not (units and measure and integer.is_integer) or measure.divisors:
        return None
    if match := tokens.match_idiom(measure.end, "added_fraction"):
        decimals, end = match
        is_plausible = not (tokens.is_count_noun(end) or read_measure(tokens, end))
    else:
        tail = read_integer(tokens, measure.end + tokens.can_consume(measure.end, "and"))
        if tail is None or measure.unit.symbol.lower() not in units:
            return None
        decimals, end = str(tail.value), tail.end
        if is_unit_or_counted_noun(tokens, end) or tokens.can_consume(end, "point"):
            return None
        is_height = integer.value in (1, 2) and 10 <= tail.value < 100
        is_digit = tail.value < 10 and not is_article(tokens, tail.start)
        is_temperature = 34 <= integer.value <= 42 and is_digit
        is_plausible = is_height if measure.unit.type == "length" else is_temperature
    number = replace(integer, digits=f"{integer.digits}.{decimals}")
    return Amount(number, replace(measure, end=end)) if is_plausible else None
