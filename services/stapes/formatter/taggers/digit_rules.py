"""Decides which small numbers are written as digits: labels, measurements and ages."""

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.entities import Quantity, Span

_UNGENDERED_DIGITS = frozenset("23456789")  # the word for 1 inflects for gender


def _is_age(tokens: TokenSequence, start: int, end: int) -> bool:
    has_prefix = tokens.find_prior_cue(start, "before_age", window=2)
    after = end + 1 + tokens.has_cue(end + 1, "date_of")
    return tokens.has_cue(end, "durations") and bool(has_prefix or tokens.has_cue(after, "aged"))


def is_label_or_value(tokens: TokenSequence, start: int, end: int) -> bool:
    """Returns whether `tokens[start:end]` is a label ("type 2") or a measured value ("INR 3")."""
    if tokens.has_cue(end, "plain_units") or _is_age(tokens, start, end):
        return True
    precedes_label = tokens.has_cue(end, "labels") and tokens.is_cardinal(end + 1)
    if tokens.has_cue(end, "durations", "counted", "of") and not precedes_label:
        return False
    cue = start - 1
    if tokens.has_cue(cue, "grades", "labels"):
        # Rejects "at this stage one should wait" and "twice a day two at night".
        if tokens.get_word_class(cue - 1) == "demonstrative" or tokens.has_cue(cue - 1, "per"):
            return False
        has_determiner = tokens.is_determiner(cue - 1) or tokens.has_cue(cue - 1, "relative")
        return not (has_determiner and tokens.has_cue(cue, "durations", "list_item"))
    while (tokens.has_cue(cue, "links") or tokens.get_raw_key(cue) == ":") and start - cue < 4:
        cue -= 1
    return tokens.has_cue(cue, "measures", "scores")


def spell_out_count(tokens: TokenSequence, entity: Span) -> str | None:
    """Returns the number word if `entity` is a one-digit count ("seit 3 Tagen"), or None."""
    language, key = tokens.language, tokens.get_key(entity.start)
    is_plain = isinstance(entity, Quantity) and not entity.needs_digits
    if not (is_plain and tokens.grammar.has_dictionary and entity.end == entity.start + 1):
        return None
    if key not in _UNGENDERED_DIGITS or not tokens.is_count_noun(entity.end):
        return None
    word = next(word for word, value in language.cardinals.items() if value == int(key))
    return None if word in language.cues["gendered"] or tokens.is_number(entity.start - 1) else word
