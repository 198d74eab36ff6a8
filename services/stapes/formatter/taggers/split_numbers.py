"""Detects numbers that punctuation or a segment boundary may have split."""

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.entities import Quantity, Span


def is_split_number(tokens: TokenSequence, entity: Span, segment_start: int) -> bool:
    """Returns whether `entity` may be the remainder of the number before it."""
    language, index = tokens.language, entity.start
    before = tokens.get_key(index - 1)
    if index and tokens[index - 1].is_written_punctuation:
        return _can_join_numbers(tokens, index - 2, index)
    if before in (",", ".") and language.formats["decimal"] == ",":  # may be a spoken decimal point
        is_dose = isinstance(entity, Quantity) and entity.amounts[0].measure is not None
        return tokens.is_number(index - 2) and (is_dose or index <= segment_start + 1)
    if index != segment_start:
        return before.isdigit() and before.endswith("0") and tokens.get_key(index).isalpha()
    is_number = tokens.is_cardinal(index - 1) or _is_scale_or_hundreds(tokens, index - 1)
    is_number &= not tokens.has_cue(index - 1, "article_ones")
    return is_number or tokens.has_cue(index - 1, "point", "minus")


def _can_join_numbers(tokens: TokenSequence, left_index: int, right_index: int) -> bool:
    """Returns whether the words at `left_index` and `right_index` can be parts of one number."""
    value = tokens.get_cardinal(right_index)
    if _is_scale_or_hundreds(tokens, left_index):
        return value > 0 and tokens.get_key(right_index + 1) != tokens.get_key(left_index)
    return tokens.get_cardinal(left_index) >= 20 and 0 < value < 10


def _is_scale_or_hundreds(tokens: TokenSequence, index: int) -> bool:
    return tokens.is_scale(index) or tokens.get_key(index) in tokens.language.hundreds
