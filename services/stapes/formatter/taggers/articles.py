"""Distinguishes the number one from the identical article: "ein", "un", "uma", "en"."""

from collections.abc import Sequence

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.cardinals import Cardinal, is_article, read_digit
from stapes.formatter.taggers.units import read_measure


def is_numeral_one(tokens: TokenSequence, index: int, prior_numbers: Sequence[Cardinal]) -> bool:
    """Returns whether `tokens[index]` is the number 1 and not an article, given `prior_numbers`."""
    after, is_bare = index + 1, tokens.has_cue(index, "bare_ones")
    if is_bare and _is_in_digit_sequence(tokens, index, prior_numbers):
        return True
    if prior_numbers:
        return False
    if measure := read_measure(tokens, after):
        is_noun = tokens.has_cue(after, "unit_nouns") or measure.source_text  # "eines MM": melanoma
        return not (is_noun or tokens.has_cue(index - 1, "elisions"))
    if tokens.can_consume(after, "point") or tokens.match_idiom(after, "added_fraction"):
        return True
    match = tokens.match_idiom(after, "connector")
    if match and tokens.is_number(match[1]) and not tokens.can_consume(match[1], "article_ones"):
        return True
    return tokens.has_cue(after, "counted") or (is_bare and _is_standalone_one(tokens, index))


def _is_in_digit_sequence(
    tokens: TokenSequence, index: int, prior_numbers: Sequence[Cardinal]
) -> bool:
    digits_ahead = [read_digit(tokens, index + offset) is not None for offset in (1, 2)]
    if not prior_numbers:
        return all(digits_ahead)
    is_last = len(prior_numbers) > 1 and (
        prior_numbers[-1].value == 0 or not is_article(tokens, index)
    )
    return all(number.value < 10 for number in prior_numbers) and (digits_ahead[0] or is_last)


def _is_standalone_one(tokens: TokenSequence, index: int) -> bool:
    if tokens.has_cue(index - 1, "grades"):
        return tokens.get_word_class(index - 2) != "demonstrative"
    if tokens.is_boundary(index + 1):
        return not tokens.is_determiner(index - 1)
    is_cued = tokens.has_cue(index - 1, "labels") or tokens.is_number(index - 2)
    return is_cued and not is_article(tokens, index) and not tokens.is_number(index + 1)
