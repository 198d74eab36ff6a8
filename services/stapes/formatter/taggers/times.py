"""Tags times of day, and distinguishes "at two thirty" from the number 230."""

import re
from dataclasses import replace

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.cardinals import (
    read_digit,
    read_digit_pair,
    read_short_integer,
    read_small_cardinal,
)
from stapes.formatter.taggers.entities import AmbiguousNumber, Time
from stapes.formatter.taggers.times_24h import tag_24h_time
from stapes.formatter.taggers.units import is_unit_or_counted_noun

_WRITTEN_TIME = re.compile(r"(\d\d?)(?::([0-5]\d))?", re.ASCII)


def tag_time(tokens: TokenSequence, start: int) -> Time | AmbiguousNumber | None:
    if not tokens.grammar.meridiem_clock:
        return tag_24h_time(tokens, start)
    if offset := tokens.match_idiom(start, "clock_offset"):
        return _read_relative_time(tokens, start, int(offset[0]), offset[1])
    clock = _read_clock_time(tokens, start)
    if clock is None:
        return None
    hour, minute, end = clock
    oclock = tokens.match_idiom(end, "oclock") if minute is None else None
    if 1 <= hour <= 12:
        if meridiem := tokens.match_idiom(oclock[1] if oclock else end, "meridiem"):
            return Time(start, meridiem[1], hour, minute or 0, meridiem[0])
        if oclock:
            return Time(start, oclock[1], hour, None, oclock[0])
    if (suffix := _find_shared_meridiem(tokens, hour, end)) and (minute or hour % 5):
        return Time(start, end, hour, minute or 0, suffix)  # "ten to nine" may be 8:50
    if minute is None or hour > 23 or tokens.get_key(start)[0].isdigit():
        return None
    return _resolve_bare_time(tokens, Time(start, end, hour, minute))


def _read_clock_time(tokens: TokenSequence, start: int) -> tuple[int, int | None, int] | None:
    """Returns the hour, the optional minute and the end index of the time at `start`, or None."""
    if match := _WRITTEN_TIME.fullmatch(tokens.get_key(start)):
        return int(match[1]), int(match[2]) if match[2] else None, start + 1
    hour = read_short_integer(tokens, start)
    if hour is None:
        return None
    if tokens.get_scale(hour.end) == 100:
        is_military = hour.value >= 10 or read_digit(tokens, start) == 0
        return (hour.value, 0, hour.end + 1) if is_military else None
    minute = read_digit_pair(tokens, hour.end + (tokens.get_key(hour.end) == ":"))
    if minute and minute.value < 60:
        return hour.value, minute.value, minute.end
    return hour.value, None, hour.end


def _find_shared_meridiem(tokens: TokenSequence, hour: int, index: int) -> str | None:
    """Returns the meridiem that `hour` shares with the range end after `index`, or None."""
    match = tokens.match_idiom(index, "connector")
    clock = _read_clock_time(tokens, match[1]) if match and match[0] == "range" else None
    meridiem = tokens.match_idiom(clock[2], "meridiem") if clock and hour <= clock[0] < 12 else None
    return meridiem[0] if meridiem else None


def _read_relative_time(tokens: TokenSequence, start: int, offset: int, index: int) -> Time | None:
    """Returns the time that is `offset` minutes from the hour at `index`, or None if invalid."""
    hour = read_small_cardinal(tokens, index)
    if hour is None or not 1 <= hour.value <= 12 or is_unit_or_counted_noun(tokens, hour.end):
        return None
    if offset < 0 and (not tokens.has_cue(start - 1, "before_time") or hour.value == 12):
        return None  # "a quarter to twelve" would invert the meridiem
    suffix, end = tokens.match_idiom(hour.end, "meridiem") or ("", hour.end)
    return Time(start, end, (hour.value - (offset < 0)) or 12, offset % 60, suffix)


def _resolve_bare_time(tokens: TokenSequence, time: Time) -> Time | AmbiguousNumber | None:
    """Returns a time, an ambiguity or None (not a time) for `time`, which has no AM or PM."""
    start, end = time.start, time.end
    follows_at, is_padded = tokens.has_cue(start - 1, "at"), read_digit(tokens, start) == 0
    if tokens.can_consume(end, "hours") and (is_padded or (follows_at and time.hour >= 10)):
        return Time(start, end + 1, time.hour, time.minute, "24")
    if is_unit_or_counted_noun(tokens, end) or tokens.get_key(end) in tokens.language.number_words:
        return None
    connector, next_start = tokens.match_idiom(end, "connector") or ("", end)
    if connector in ("ratio", "slash"):
        return None
    next_clock = _read_clock_time(tokens, next_start) if connector in ("range", "choice") else None
    if next_clock and tokens.match_idiom(next_clock[2], "meridiem"):
        return time
    has_suffix = tokens.match_idiom(end, "after_time") and not tokens.is_content_word(start - 1)
    if not (has_suffix or tokens.has_cue(start - 1, "before_time")):
        return None
    return replace(time, suffix="24") if is_padded else _resolve_time_by_cue(tokens, time)


def _resolve_time_by_cue(tokens: TokenSequence, time: Time) -> Time | AmbiguousNumber | None:
    start, end, minute = time.start, time.end, f"{time.minute:02}"
    follows_at = tokens.has_cue(start - 1, "at")
    if time.hour in (19, 20) and not follows_at:
        return None  # "since twenty fifteen"
    ambiguous = AmbiguousNumber(start, end, (f"{time.hour}:{minute}", f"{time.hour}{minute}"))
    cue = tokens.find_prior_cue(start, "timed_events", "measures", "changes", "infusions")
    if cue not in (None, "timed_events"):
        return _resolve_time_or_value(tokens, time, ambiguous) if follows_at else None
    if not (tokens.has_cue(start - 1, "before_time") or tokens.is_boundary(start - 1)):
        return ambiguous  # "it was two fifty this morning"
    if tokens.is_scale(end - 1):  # "fifteen hundred"
        return time if cue and follows_at else None
    has_time_preposition = tokens.has_cue(start - 1, "only_before_time")
    if cue or has_time_preposition or tokens.match_idiom(end, "after_time"):
        return time
    if not follows_at:
        return None
    return time if time.hour >= 10 else ambiguous


def _resolve_time_or_value(
    tokens: TokenSequence, time: Time, ambiguity: AmbiguousNumber
) -> Time | AmbiguousNumber | None:
    """Returns `time` if a verb follows it, `ambiguity` if an amount precedes "at", else None."""
    if tokens.get_word_class(time.end) == "verb":  # "glucose at eight thirty was ninety"
        return time
    language, before = tokens.language, tokens.get_raw_key(time.start - 2)
    return ambiguity if before in language.number_words or before in language.unit_words else None
