"""Rule-based punctuation classification, for languages that have no trained weights."""

from collections.abc import Sequence

from stapes.formatter.preprocessing.token_sequence import (
    CONTEXT_TOKEN_COUNT,
    MIN_PAUSE_SAMPLES,
    InputToken,
    TokenSequence,
)

_MAX_IDIOM_PREFIX_WORDS = 2  # words of an idiom that precede the punctuation word


def is_punctuation_by_rule(
    left_context: Sequence[InputToken], tokens: TokenSequence, start: int, end: int
) -> bool:
    """Returns whether `tokens[start:end]` is punctuation and not a noun, given `left_context`."""
    if not tokens.has_cue(end - 1, "punctuation_nouns"):
        return True
    if _is_in_idiom(tokens, start, end):
        return False
    is_weak = tokens.has_cue(end - 1, "weak_punctuation")
    previous = left_context[-1] if left_context else None
    if previous is None or (previous.punctuation and not previous.is_written_punctuation):
        if previous and previous.punctuation and tokens.has_cue(end - 1, "clinical_homonyms"):
            return not previous.punctuation.ends_sentence  # "punktum kolon er normal"
        return not (is_weak and tokens.has_cue(end, "after_noun"))
    if previous.punctuation or tokens[start].start - previous.end >= MIN_PAUSE_SAMPLES:
        return True
    if start == 0 and all(token.punctuation for token in tokens[end:]):
        return True
    context = TokenSequence(left_context[-CONTEXT_TOKEN_COUNT:], tokens.language)
    last = len(context) - 1
    if context.get_word_class(last) == "heading" or _is_number_or_letter(context, last):
        return True
    if is_weak:  # "Vingt-deux points", "Glasgow trinta e dois pontos", "dois pontos da ferida"
        is_number = not tokens.is_word_start(start) or _continues_number(context, tokens, start)
        precedes_of = tokens.get_word_class(end) == "of"
        if is_number or precedes_of or context.has_cue(last, "before_weak_punctuation"):
            return False
    return not _requires_noun(context, tokens, end)


def _requires_noun(context: TokenSequence, tokens: TokenSequence, end: int) -> bool:
    """Returns whether `context` ends with words that require a noun next, such as "un petit"."""
    last = len(context) - 1
    if tokens.has_cue(end - 1, "clinical_homonyms") and context.has_cue(last, "before_homonym"):
        return True
    is_continued = tokens.has_cue(end, "after_noun")
    if context.has_cue(last, "clause_final"):
        return is_continued
    has_determiner = context.has_cue(last - 1, "before_noun", "clause_final")
    has_determiner &= context[last].text.islower()
    is_modifier = context.has_suffix(last, "modifier_endings")
    if is_modifier and (has_determiner or context.is_boundary(last - 1)):
        return is_continued or (has_determiner and tokens.get_key(end) == tokens.get_key(end - 1))
    return context.has_cue(last, "before_noun")


def _is_in_idiom(tokens: TokenSequence, start: int, end: int) -> bool:
    starts = range(max(start - _MAX_IDIOM_PREFIX_WORDS, 0), start + 1)
    matches = (tokens.match_idiom(index, "not_punctuation") for index in starts)
    return any(match and match[1] >= end for match in matches)


def _is_number_or_letter(context: TokenSequence, index: int) -> bool:
    """Returns whether `context[index]` is the number 1 or a letter, as opposed to an article."""
    if context.has_cue(index - 1, "lettered") and len(context.get_raw_key(index)) == 1:
        return True
    if not context.has_cue(index, "bare_ones"):
        return False
    is_connected = context.is_number(index - 2) and context.match_idiom(index - 1, "connector")
    is_measurement = context.has_cue(index - 1 - context.has_cue(index - 1, "links"), "measures")
    is_label = context.has_cue(index - 1, "grades", "labels", "list_item")
    return bool(is_connected or is_measurement or is_label or context.is_number(index - 1))


def _continues_number(context: TokenSequence, tokens: TokenSequence, start: int) -> bool:
    has_and = context.has_cue(len(context) - 1, "and")
    is_joined = has_and or not context.language.cues["and"]
    tens = context.get_cardinal(len(context) - 1 - has_and)
    return tens >= 20 and is_joined and tokens.is_number(start)
