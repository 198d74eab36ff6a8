"""Parses one integer in words: "two hundred and five", "twenty first"."""

from dataclasses import dataclass

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.entities import Span
from stapes.formatter.taggers.units import is_unit_or_counted_noun

_NO_LIMIT = 10**15
_MAX_LOWER_BOUND_WORDS = 10


@dataclass(frozen=True, slots=True)
class Cardinal(Span):
    value: int
    scale: int = 1  # value of the last word, if that is a scale word such as "hundred"


def read_cardinal(tokens: TokenSequence, start: int, limit: int = _NO_LIMIT) -> Cardinal | None:
    """Returns the longest number at `start` whose scale words are all below `limit`, or None."""
    if tokens.has_cue(start - 1, "between") and (low := _read_lower_bound(tokens, start)):
        return low
    number = read_small_cardinal(tokens, start) or _read_hundreds(tokens, start)
    number = number or _read_implied_one(tokens, start, limit)
    while number and 0 < number.value < (scale := tokens.get_scale(number.end)) < limit:
        if scale == 100 and number.value >= 20 and not tokens.grammar.short_hundreds:
            break  # "eighty hundred" is valid only in English
        number = Cardinal(start, number.end + 1, number.value * scale, scale)
        addend = read_cardinal(tokens, number.end + tokens.can_consume(number.end, "and"), scale)
        # In "one hundred and two hundred", "two" starts another number.
        if addend and tokens.get_scale(addend.end) != scale and _is_addend(tokens, addend, scale):
            number = Cardinal(start, addend.end, number.value + addend.value, addend.scale)
    return number


def _read_lower_bound(tokens: TokenSequence, start: int) -> Cardinal | None:
    """Returns the number at `start` that precedes the "and" of "between X and Y", or None."""
    splits = []
    for index in range(start + 1, start + _MAX_LOWER_BOUND_WORDS):
        if not (tokens.can_consume(index, "and") and tokens.is_word_start(index)):
            continue
        low = read_cardinal(TokenSequence(tokens[start:index], tokens.language), 0)
        high = read_cardinal(tokens, index + 1)
        if low and high and start + low.end == index and 0 < low.value < high.value:
            is_continued = tokens.can_consume(high.end, "and") and tokens.is_number(high.end + 1)
            splits.append((is_continued, high.value / low.value, index, low))
    if not splits:
        return None
    is_continued, _, end, low = min(splits)
    return None if is_continued else Cardinal(start, end, low.value, low.scale)


def read_small_cardinal(tokens: TokenSequence, start: int) -> Cardinal | None:
    if not tokens.is_cardinal(start):
        return None
    phrases, keys = tokens.language.cardinal_phrases, tokens.keys
    value, end = phrases.match_phrase(keys, start) or (tokens.get_cardinal(start), start + 1)
    while end > start + 1 and _excludes_last_word(tokens, start, end):
        value, length = phrases.match_phrase(keys[start : end - 1], 0) or (value, 1)
        end = start + length
    return Cardinal(start, end, value)


def _excludes_last_word(tokens: TokenSequence, start: int, end: int) -> bool:
    """Returns whether `tokens[end - 1]` is an article or starts another number."""
    match = tokens.language.cardinal_phrases.match_phrase(tokens.keys, end - 1)
    starts_number = match is not None and match[1] > end and match[0] > tokens.get_cardinal(start)
    is_linked = tokens.get_word_class(end) == "conjunction" or tokens.can_consume(end - 2, "and")
    is_separate = starts_number and tokens.is_word_start(end - 1) and not is_linked
    return is_separate or is_article(tokens, end - 1)


def is_article(tokens: TokenSequence, index: int) -> bool:
    """Returns whether the "one" at `index` is an article, as in "quatre-vingts un souffle"."""
    if not (tokens.can_consume(index, "article_ones") and tokens.is_word_start(index)):
        return False
    language, after = tokens.language, index + 1
    if is_unit_or_counted_noun(tokens, after) or tokens.is_scale(after):
        return False
    if not tokens.has_cue(index, "bare_ones"):
        return not (tokens.is_plural(after) and language.cues["bare_ones"])
    is_last = not tokens.is_content_word(after) or tokens.is_number(after) or tokens.is_month(after)
    is_last |= tokens.get_key(after) in language.command_words
    is_linked = tokens.get_word_class(index - 1) == "conjunction"  # "vingt et un"
    return not (is_last or is_linked or tokens.match_idiom(after, "connector"))


def _is_addend(tokens: TokenSequence, number: Cardinal, scale: int) -> bool:
    return 0 < number.value < scale and not (number.value == 1 and is_article(tokens, number.start))


def _read_hundreds(tokens: TokenSequence, start: int) -> Cardinal | None:
    """Returns the number at `start` whose hundreds are one word ("duzentos e cinco"), or None."""
    value = tokens.language.hundreds.get(tokens.get_key(start))
    if value is None:
        return None
    addend = read_small_cardinal(tokens, start + 1 + tokens.can_consume(start + 1, "and"))
    if addend and _is_addend(tokens, addend, 100):
        return Cardinal(start, addend.end, value + addend.value)
    return None if tokens.has_cue(start, "bound_hundreds") else Cardinal(start, start + 1, value)


def read_digit(tokens: TokenSequence, index: int) -> int | None:
    if tokens.can_consume(index, "oh"):
        return 0
    value = tokens.language.cardinals.get(tokens.get_key(index))
    return value if value is not None and value < 10 else None


def read_digit_pair(tokens: TokenSequence, start: int) -> Cardinal | None:
    """Returns the two-digit number at `start`, such as "oh five" or "forty two", or None."""
    if read_digit(tokens, start) == 0 and (digit := read_digit(tokens, start + 1)) is not None:
        return Cardinal(start, start + 2, digit)
    pair = read_small_cardinal(tokens, start)
    return pair if pair and 10 <= pair.value < 100 else None


def read_short_integer(tokens: TokenSequence, start: int) -> Cardinal | None:
    """Returns the number below 100 at `start`, with an optional leading zero, or None."""
    return read_digit_pair(tokens, start) or read_small_cardinal(tokens, start)


def read_integer(tokens: TokenSequence, start: int) -> Cardinal | None:
    key = tokens.get_key(start)
    if key.isascii() and key.isdigit() and len(key) < 16:
        return Cardinal(start, start + 1, int(key))
    return read_cardinal(tokens, start)


def read_ordinal(tokens: TokenSequence, start: int) -> Cardinal | None:
    language, phrases = tokens.language, tokens.language.ordinal_phrases
    if match := phrases.match_phrase(tokens.keys, start):
        return Cardinal(start, match[1], match[0])
    head = read_cardinal(tokens, start)
    if head is None:
        return None
    value = language.ordinals.get(tokens.get_key(head.end), 0)
    if value in language.scales.values() and head.value < value:  # "two hundredth"
        return Cardinal(start, head.end + 1, head.value * value)
    for index in range(head.end, start, -1):
        if scale := tokens.get_scale(index - 1):
            match = phrases.match_phrase(tokens.keys, index + tokens.can_consume(index, "and"))
            if match and match[0] < scale and match[1] > head.end:
                return Cardinal(start, match[1], head.value - head.value % scale + match[0])
            break
    return None


def _read_implied_one(tokens: TokenSequence, start: int, limit: int) -> Cardinal | None:
    """Returns the implied factor 1 of a scale word at `start`, as in "a hundred", or None."""
    end = start + tokens.can_consume(start, "one_article")
    scale = tokens.get_scale(end)
    if not scale or tokens.has_cue(start - 1, "quantifiers", "one_article"):
        return None
    if tokens.language.cues["bare_scales"]:  # "mille cent"
        follows_digit = tokens.get_key(start - 1)[-1:].isdigit()
        is_bare = tokens.has_cue(start, "bare_scales") and not follows_digit
        return Cardinal(start, start, 1) if is_bare and scale < limit else None
    before = tokens.get_raw_key(start - 1 - tokens.has_cue(start - 1, "of"))  # "half of a million"
    if limit < _NO_LIMIT or before in tokens.language.number_words or before[-1:].isdigit():
        return None
    return Cardinal(start, end, 1)
