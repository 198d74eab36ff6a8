"""Detects input whose formatting depends on words that have not arrived yet."""

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.units import read_measure

_MAX_TAIL_WORDS = 4
_NUMBER_SUFFIX_IDIOMS = ("connector", "added_fraction", "meridiem", "oclock")


def needs_lookahead(tokens: TokenSequence) -> bool:
    language, last = tokens.language, len(tokens) - 1
    if tokens.is_boundary(last):
        is_spoken = last >= 0 and not tokens[last].is_written_punctuation
        is_point = is_spoken and tokens.get_key(last) == "," == language.formats["decimal"]
        return (is_point or tokens.get_key(last) in ("/", "-")) and tokens.is_number(last - 1)
    if tokens.is_number(last) or tokens.is_month(last):
        return True
    if any(tokens.can_consume(last, cue) for cue in ("point", "minus", "literal", "every")):
        return True
    for start in range(max(last + 1 - _MAX_TAIL_WORDS, 0), last + 1):
        is_prefix = language.punctuation_phrases.has_prefix(tokens.keys[start:])
        # A final "left" is far more often a side than the start of "left parenthesis".
        if is_prefix and not tokens.is_punctuated and tokens.get_word_class(start) != "side":
            return True
        if tokens.is_number(start - 1) and _continues_number(tokens, start):
            return True
    is_word = tokens.has_cue(last, "letter_words") and len(tokens.get_key(last - 1)) != 1
    is_letter = len(tokens.get_key(last)) == 1 and not is_word
    return is_letter or (tokens.has_cue(last, "the", "date_of") and tokens.is_month(last - 1))


def _continues_number(tokens: TokenSequence, start: int) -> bool:
    """Returns whether `tokens[start:]` is an incomplete continuation of the preceding number."""
    language, tail, end = tokens.language, tokens.keys[start:], len(tokens)
    measure = read_measure(tokens, start)
    is_complete_dose = measure and measure.end == end and measure.unit.type == "named"
    if language.unit_phrases.has_prefix(tail) and not is_complete_dose:
        return True
    if any(language.idioms[name].has_prefix(tail) for name in _NUMBER_SUFFIX_IDIOMS):
        return True
    if (connector := tokens.match_idiom(start, "connector")) and connector[1] == end:
        return True
    if measure and measure.end == end - 1:  # "milligrams per", "centimeters by"
        return tokens.has_cue(end - 1, "per", "by")
    is_age = tokens.has_cue(start, "durations") and not tokens.is_plural(start)
    is_link = tokens.has_cue(start, "of", "date_of", "per", "hour_words")
    return len(tail) == 1 and (is_age or is_link)
