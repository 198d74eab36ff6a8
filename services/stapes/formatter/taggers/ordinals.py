"""Tags ordinals, and distinguishes them from a count and from the unit "second"."""

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.cardinals import read_ordinal
from stapes.formatter.taggers.entities import AmbiguousNumber, Ordinal


def tag_ordinal(tokens: TokenSequence, start: int) -> Ordinal | AmbiguousNumber | None:
    number = read_ordinal(tokens, start)
    if number is None:
        return None
    end, value, last_word = number.end, number.value, tokens.get_key(number.end - 1)
    ordinal = Ordinal(start, end, value, last_word)
    if end - start == 1:
        before = tokens.get_raw_key(start - 1)
        is_unit = tokens.has_cue(start - 1, "per") or before in tokens.language.cardinals
        is_unit |= tokens.has_cue(start - 1, "article") and not tokens.is_content_word(end)
        return None if is_unit and tokens.has_cue(start, "second") else ordinal
    if tokens.is_ordinal(start) or not tokens[end - 1].separator:
        return ordinal
    cardinal = value - tokens.language.ordinals.get(last_word, value)
    ambiguous = AmbiguousNumber(start, end, (str(value), f"{cardinal} {last_word}"))
    is_definite = tokens.is_determiner(start - 1) and not tokens.has_cue(start - 1, "article")
    if tokens.has_cue(end, "counted") and not is_definite:  # "metoprolol fifty first dose tonight"
        return ambiguous
    if tokens.has_cue(end - 1, "second") and not tokens.has_cue(end, "ordinal_nouns"):
        if not is_definite:  # "a thirty second pause"
            return None
        if tokens.is_content_word(end):
            return ambiguous
    return ordinal
