"""Parses a unit and its divisors: "milligrams per kilogram per day"."""

from stapes.formatter.preprocessing.token_sequence import CONTEXT_TOKEN_COUNT, TokenSequence
from stapes.formatter.taggers.entities import Measure
from stapes.language.schema import Unit


def read_measure(tokens: TokenSequence, start: int) -> Measure | None:
    language = tokens.language
    match = language.unit_phrases.match_phrase(tokens.keys, start)
    if match is None:
        return _read_written_rate(tokens, start)
    unit, end = match
    text = tokens[start].text
    if end == start + 1 and _is_homonym(tokens, start):
        return None
    if not text[0].isalpha():  # a model may write both the symbol and the word: "94% Prozent"
        duplicate = language.unit_phrases.match_phrase(tokens.keys, tokens.skip_hidden_token(end))
        end = duplicate[1] if duplicate and duplicate[0] == unit else end
    if unit.symbol == "°" and _is_body_temperature(tokens, start):
        unit = (language.unit_phrases.match_phrase(["°c"], 0) or match)[0]
    divisors: list[Unit] = []
    while (is_slash := tokens.get_key(end) == "/") or tokens.can_consume(end, "per"):
        divisor = language.divisor_phrases.match_phrase(tokens.keys, end + 1)
        if divisor is None or (divisor[0].type == "chained" and not divisors and not is_slash):
            break
        divisors.append(divisor[0])
        end = divisor[1]
    # A symbol's case is significant: mM is not mm.
    is_cased_symbol = tokens.get_key(start) == unit.symbol.lower() and not text.islower()
    source_text = text if is_cased_symbol and match[1] == start + 1 else None
    return Measure(start, end, unit, tuple(divisors), source_text)


def _is_body_temperature(tokens: TokenSequence, index: int) -> bool:
    """Returns whether the degree unit at `index` follows a fever cue: "Fieber bis 39 Grad"."""
    for cue in range(index - 1, index - CONTEXT_TOKEN_COUNT - 1, -1):
        is_link = tokens.has_cue(cue, "links") or tokens.get_raw_key(cue) == ":"
        if not (is_link or tokens.is_number(cue) or tokens.is_function_word(cue)):
            break
    return tokens.has_cue(cue, "fevers")


def _read_written_rate(tokens: TokenSequence, index: int) -> Measure | None:
    """Returns the rate that is written as the single token at `index` ("mg/kg"), or None."""
    language, key = tokens.language, tokens.get_key(index)
    if "/" not in key:
        return None
    symbol, *parts = key.split("/")
    unit = language.unit_phrases.match_phrase([symbol], 0)
    matches = (language.divisor_phrases.match_phrase([part], 0) for part in parts)
    divisors = tuple(match[0] for match in matches if match)
    if unit is None or len(divisors) < len(parts) or symbol != unit[0].symbol.lower():
        return None
    text = tokens[index].text.partition("/")[0]
    return Measure(index, index + 1, unit[0], divisors, None if text.islower() else text)


def _is_homonym(tokens: TokenSequence, index: int) -> bool:
    """Returns whether the unit name at `index` is not used as a unit, as in "gray nodules"."""
    key, next_key = tokens.get_key(index), tokens.get_key(index + 1)
    if tokens.has_cue(index, "colours"):
        is_dose = tokens.has_cue(index + 1, "timing", "after_gray")
        return tokens.is_content_word(index + 1) and not is_dose
    if tokens.has_cue(index, "grades") and tokens.has_cue(index - 2, "grades"):
        return True  # "Stadium 2 Grad 3"
    term, next_term = tokens.match_term(index), tokens.match_term(index + 1)
    if term and term[1] > index + 1 and not (len(key) == 1 and next_term):
        return True  # "gram positive" and "ng tube", but not "g i v"
    if len(key) > 1 or not key.isalpha() or tokens.get_key(index - 1)[-1:].isdigit():
        return False
    is_spelling = len(next_key) == 1 and next_key.isalpha() and not next_term
    return is_spelling or tokens.is_cardinal(index + 1) or not tokens.has_cue(index, "letter_units")


def is_unit_or_counted_noun(tokens: TokenSequence, index: int) -> bool:
    is_noun = tokens.has_cue(index, "durations", "counted", "plain_units")
    return is_noun or read_measure(tokens, index) is not None
