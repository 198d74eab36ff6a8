"""Detects number phrases that have two interpretations."""

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.cardinals import read_digit
from stapes.formatter.taggers.entities import AmbiguousNumber, Number
from stapes.formatter.taggers.units import read_measure
from stapes.formatter.taggers.years import YEAR_RANGE


def build_ambiguity(tokens: TokenSequence, start: int, end: int, *readings: str) -> AmbiguousNumber:
    """Returns an entity for `tokens[start:end]` plus any unit, with `readings` as alternatives."""
    measure = read_measure(tokens, end)
    readings = tuple(value.replace(".", tokens.language.formats["decimal"]) for value in readings)
    if measure is None:
        return AmbiguousNumber(start, end, readings)
    unit = "/".join(part.symbol for part in (measure.unit, *measure.divisors))
    if tokens.has_cue(measure.end, "counted"):
        readings = tuple(value.replace(" ", " x ", 1) for value in readings)
    return AmbiguousNumber(start, measure.end, tuple(f"{value} {unit}" for value in readings))


def detect_merged_count(tokens: TokenSequence, number: Number) -> AmbiguousNumber | None:
    """Returns an `AmbiguousNumber` if the last digit of `number` may be a count, or else None."""
    start, end = number.start, number.end
    digit = read_digit(tokens, end - 1)
    if not digit or end - start < 2 or tokens.can_consume(end - 2, "point"):
        return None
    # The conjunction in "vinte e dois" rules out a count; the one in "hundre og to" does not.
    is_linked = tokens.get_word_class(end - 2) == "conjunction" and tokens.is_cardinal(end - 3)
    if is_linked or not tokens[end - 1].separator or "{}" not in number.template:
        return None
    is_singular = digit == 1 and not tokens.is_plural(end)
    is_small_count = digit in (2, 3) and not tokens.find_prior_cue(start, "supply_words", window=3)
    is_unlikely_total = is_singular or is_small_count or not number.is_integer or number.value > 100
    is_count = is_unlikely_total and tokens.has_cue(end, "counted")
    is_duration = tokens.has_cue(end, "durations") and (digit > 1) == tokens.is_plural(end)
    is_duration &= tokens.has_suffix(start - 1, "drug_endings")  # "lisinopril twenty two weeks"
    if not (is_count or is_duration or tokens.match_idiom(end, "frequency")):
        return None
    dose = str(int(number.digits) - digit) if number.is_integer else number.digits[:-1]
    values, decimal = (number.digits, f"{dose}, {digit}"), tokens.language.formats["decimal"]
    return AmbiguousNumber(start, end, tuple(value.replace(".", decimal) for value in values))


def detect_merged_label(tokens: TokenSequence, number: Number) -> AmbiguousNumber | None:
    """Returns an `AmbiguousNumber` if `number` may be a grade or year plus a dose, or else None."""
    start, end = number.start, number.end
    if end - start < 2 or not number.is_integer or not read_measure(tokens, end):
        return None
    value, grade = int(number.digits), read_digit(tokens, start)
    scale = tokens.language.scales.get(tokens.get_key(start + 1))
    is_grade = tokens.has_cue(start - 1, "grades") and not tokens.has_cue(start - 1, "measures")
    if grade and scale and is_grade:
        dose = value - (grade - 1) * scale
        return build_ambiguity(tokens, start, end, number.digits, f"{grade}, {dose}")
    is_year = tokens.has_cue(start - 1, "before_year") or tokens.is_month(start - 1)
    if is_year and value in YEAR_RANGE and (digit := read_digit(tokens, end - 1)):
        return build_ambiguity(tokens, start, end, number.digits, f"{value - digit}, {digit}")
    return None
