"""Parses one number, in words or in digits, with its sign."""

import re
from dataclasses import replace
from functools import cache

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers import number_sequences
from stapes.formatter.taggers.ambiguity import (
    build_ambiguity,
    detect_merged_count,
    detect_merged_label,
)
from stapes.formatter.taggers.cardinals import read_digit_pair
from stapes.formatter.taggers.decimals import read_decimals, read_number_suffix, read_scale_word
from stapes.formatter.taggers.entities import AmbiguousNumber, Number
from stapes.formatter.taggers.units import read_measure

_DOT_DECIMAL = re.compile(r"\d{1,4}\.\d\d?", re.ASCII)
_DECIMAL_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d\d0")  # 1.500 is 1500 in another locale
_JOINED_NUMBERS = re.compile(r"\d[\d.,]*(?:[/x–-]\d[\d.,]*)+", re.ASCII)


def read_number(tokens: TokenSequence, start: int) -> Number | AmbiguousNumber | None:
    sign = _read_sign(tokens, start)
    number = _read_unsigned_number(tokens, start + bool(sign))
    if not sign:
        return number
    if not (isinstance(number, Number) and number.digits[0].isdigit() and "{}" in number.template):
        return None
    source_text = number.source_text and sign + number.source_text
    return replace(number, start=start, digits=sign + number.digits, source_text=source_text)


def _read_sign(tokens: TokenSequence, index: int) -> str:
    if not any(tokens.can_consume(index, cue) for cue in ("minus", "negative", "plus")):
        return ""
    language, before = tokens.language, tokens.get_raw_key(index - 1)
    if before in language.cardinals or before in language.scales or before[-1:].isdigit():
        return ""  # an arithmetic operator
    if tokens.has_cue(index, "minus") and language.cues["not_before_minus"]:
        return "-" if _is_minus_sign(tokens, index) else ""
    if tokens.has_cue(index, "minus"):
        return "" if tokens.has_cue(index - 2, "plus") else "-"
    # "Troponin negative two hours later" contains no negative number.
    number = _read_unsigned_number(tokens, index + 1)
    if number is None or tokens.is_count_noun(number.end):
        return ""
    window = 6 if tokens.has_cue(index - 1, "links") else 1
    follows_cue = tokens.find_prior_cue(index, "signed", window=window)
    if follows_cue or tokens.has_cue(number.end, "signed"):
        return "+" if tokens.has_cue(index, "plus") else "-"
    return ""


def _is_minus_sign(tokens: TokenSequence, index: int) -> bool:
    """Returns whether the word at `index` is a minus sign, not "less" as in "au moins deux"."""
    number = _read_unsigned_number(tokens, index + 1)
    if not isinstance(number, Number) or tokens.is_count_noun(number.end):
        return False
    if tokens.has_cue(index - 1, "not_before_minus", "hour_words"):
        return False
    is_exact = not number.is_integer or read_measure(tokens, number.end) is not None
    is_cued = bool(tokens.find_prior_cue(index, "signed", "measures", window=3))
    return is_exact or is_cued or not tokens.is_content_word(number.end)


def _read_unsigned_number(tokens: TokenSequence, start: int) -> Number | AmbiguousNumber | None:
    language, key = tokens.language, tokens.get_key(start)
    if key[-1:].isdigit():
        return _read_digits(tokens, start)
    if key in language.decades:
        return Number(start, start + 1, str(language.decades[key]), language.formats["decade"])
    adjoins_slash = "/" in (tokens.get_key(start - 1), tokens.get_key(start + 2))
    if adjoins_slash and tokens.can_consume(start, "oh"):
        pair = read_digit_pair(tokens, start)
        return Number(start, pair.end, f"{pair.value:02}") if pair else None
    run = number_sequences.read_cardinal_sequence(tokens, start)
    if not run:
        return _read_bare_fraction(tokens, start)
    integer = number_sequences.resolve_sequence(tokens, run)
    if isinstance(integer, AmbiguousNumber) or "{}" not in integer.template:
        return integer
    number = read_decimals(tokens, integer) or read_number_suffix(tokens, integer)
    merged = detect_merged_count(tokens, number) or detect_merged_label(tokens, number)
    return merged or _detect_restart(tokens, number) or _detect_idiom(tokens, number) or number


@cache
def _compile_number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    integer = rf"\d{{1,15}}|[1-9]\d{{0,2}}(?:{re.escape(thousands)}\d{{3}}){{1,4}}"
    return re.compile(rf"-?(?:{integer})?(?:{re.escape(decimal)}\d{{1,15}})?", re.ASCII)


def _read_digits(tokens: TokenSequence, start: int) -> Number | AmbiguousNumber | None:
    """Returns the number written in digits at `start`, in the language's notation, or None."""
    text, end = tokens.get_key(start), start + 1
    measure = read_measure(tokens, end)
    decimal, thousands = tokens.language.formats["decimal"], tokens.language.formats["thousands"]
    if measure and _DOT_DECIMAL.fullmatch(text):  # too few digits for a thousands group
        text = text.replace(".", decimal)
    if not _compile_number_pattern(decimal, thousands).fullmatch(text):
        is_joined = measure and _JOINED_NUMBERS.fullmatch(text)  # "120/80" is copied unchanged
        return Number(start, end, "0", text, source_text=text) if is_joined else None
    if text.startswith(decimal) and not (measure or tokens.grammar.leading_point):
        return None
    text = re.sub(r"^(-?)(?=[.,])", r"\g<1>0", text)
    digits = text.replace(thousands, "").replace(decimal, ".")
    if measure and measure.unit.is_dose and _DECIMAL_OR_THOUSANDS.fullmatch(digits):
        return build_ambiguity(tokens, start, end, f"{float(digits):g}", digits.replace(".", ""))
    number = Number(start, end, digits, source_text=text)
    if number.is_integer and (with_decimals := read_decimals(tokens, number)):
        return with_decimals
    return read_scale_word(tokens, number)


def _read_bare_fraction(tokens: TokenSequence, start: int) -> Number | AmbiguousNumber | None:
    """Returns the number with no integer part at `start`, such as "point five", or None."""
    is_point = tokens.grammar.leading_point and tokens.can_consume(start, "point")
    if is_point and not tokens.has_cue(start - 1, "before_noun_point"):
        number = read_decimals(tokens, Number(start, start, "0"))
        return number and (detect_merged_count(tokens, number) or number)
    half = tokens.match_idiom(start, "half_of")
    return Number(start, half[1], half[0]) if half and read_measure(tokens, half[1]) else None


def _detect_restart(tokens: TokenSequence, number: Number) -> AmbiguousNumber | None:
    """Returns an `AmbiguousNumber` if a hesitation splits `number` ("five, uh, fifty"), or None."""
    for index in range(number.start + 1, number.end):
        is_between_cardinals = tokens.is_cardinal(index - 1) and tokens.is_cardinal(index)
        if is_between_cardinals and tokens[index].follows_hesitation:
            integer, point, decimals = number.digits.partition(".")
            run = number_sequences.read_cardinal_sequence(tokens, index)
            tail = number_sequences.join_digits(run)
            correction = tail + point + decimals if integer.endswith(tail) else tail
            return build_ambiguity(tokens, number.start, number.end, number.digits, correction)
    return None


def _detect_idiom(tokens: TokenSequence, number: Number) -> AmbiguousNumber | None:
    """Returns an `AmbiguousNumber` if `number` may be "at one point" plus a count, or else None."""
    start, end, digits = number.start, number.end, number.digits
    if not (digits.startswith("1.") and tokens.has_cue(start - 1, "at")):
        return None
    precedes_noun = tokens.is_content_word(end) and not read_measure(tokens, end)
    if not precedes_noun or tokens.find_prior_cue(start, "measures"):
        return None
    idiom = tokens.get_text(start, start + 2)
    return AmbiguousNumber(start, end, (digits, f"{idiom}, {digits[2:]}"))
