"""Tags times on the 24-hour clock: "acht Uhr dreißig", "huit heures et demie", "halv tre"."""

import re

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.cardinals import Cardinal, is_article, read_digit_pair, read_integer
from stapes.formatter.taggers.entities import Time
from stapes.formatter.taggers.units import is_unit_or_counted_noun

_WRITTEN_TIME = re.compile(r"([01]?\d|2[0-4])[:.]([0-5]\d)", re.ASCII)
_FIRST_MORNING_HOUR = 7  # "halb drei" is as likely 14:30, so it gets no leading zero


def tag_24h_time(tokens: TokenSequence, start: int) -> Time | None:
    if tokens.is_punctuated and tokens.get_key(start)[:1].isdigit():
        return None
    if match := _WRITTEN_TIME.fullmatch(tokens.get_key(start)):
        after = start + 1
        is_time = tokens.has_cue(start - 1, "before_bare_clock") or _is_clock_word(tokens, after)
        end = after + tokens.can_consume(after, "hour_words")
        minutes = int(match[1]) * 60 + int(match[2])
        return _build_time(tokens, start, end, minutes) if is_time else None
    return _read_relative_time(tokens, start) or _read_hour_and_minutes(tokens, start)


def _is_clock_word(tokens: TokenSequence, index: int) -> bool:
    return tokens.can_consume(index, "hour_words") and not tokens.has_cue(index, "durations")


def _read_hour_and_minutes(tokens: TokenSequence, start: int) -> Time | None:
    name = tokens.match_idiom(start, "named_hour")
    hour = Cardinal(start, name[1], int(name[0])) if name else _read_padded_integer(tokens, start)
    if hour is None or hour.value > 24 or tokens.has_cue(start - 1, "before_position"):
        return None
    has_hour_word = tokens.can_consume(hour.end, "hour_words")
    end = hour.end + has_hour_word
    if not (has_hour_word or name or tokens.has_cue(start - 1, "before_bare_clock")):
        return None
    if minutes := _read_minutes(tokens, end):
        if tokens.has_cue(start - 1, "before_duration") and not _is_clock_word(tokens, hour.end):
            return None
        return _build_time(tokens, start, minutes.end, hour.value * 60 + minutes.value)
    if not has_hour_word or tokens.is_punctuated:
        return None
    if _is_clock_word(tokens, hour.end):  # the word stays where digits alone would be misread
        is_time = not (tokens.is_number(end) or _is_afternoon(tokens, start, end, hour.value))
    else:
        is_time = _is_hour_of_day(tokens, start, end) and hour.value < 24
    return _build_time(tokens, start, end, hour.value * 60) if is_time else None


def _is_hour_of_day(tokens: TokenSequence, start: int, end: int) -> bool:
    if tokens.match_idiom(end, "day_part"):
        return not tokens.has_cue(start - 1, "before_duration")
    if tokens.has_cue(start, "article_ones"):  # "à une heure tardive"
        return False
    ends_range = tokens.has_cue(start - 2, "hour_words")
    ends_range &= tokens.get_word_class(start - 1) == "conjunction"
    end_hour = _read_padded_integer(tokens, end + 1)
    has_end_hour = end_hour is not None and tokens.has_cue(end_hour.end, "hour_words")
    starts_range = has_end_hour and tokens.has_cue(start - 1, "before_span")
    return starts_range or ends_range or tokens.has_cue(start - 1, "before_time")


def _read_padded_integer(tokens: TokenSequence, index: int) -> Cardinal | None:
    pair = read_digit_pair(tokens, index)
    return pair if pair and pair.value < 10 else read_integer(tokens, index)


def _read_minutes(tokens: TokenSequence, index: int) -> Cardinal | None:
    if fraction := tokens.match_idiom(index, "clock_fraction"):
        return Cardinal(index, fraction[1], int(fraction[0]))
    sign = -1 if tokens.can_consume(index, "minus") else 1
    first = index + (sign < 0 or tokens.can_consume(index, "before_minutes"))
    minutes = _read_padded_integer(tokens, first)
    if minutes is None or minutes.value > 59:
        return None
    has_minute_word = tokens.can_consume(minutes.end, "minute_words")
    is_only_article = minutes.end == first + 1 and is_article(tokens, first)
    if not has_minute_word and (is_only_article or _binds_number(tokens, minutes.end)):
        return None
    return Cardinal(index, minutes.end + has_minute_word, sign * minutes.value)


def _binds_number(tokens: TokenSequence, index: int) -> bool:
    """Returns whether the word at `index` is a unit, a counted noun, a decimal point or a month."""
    is_amount = is_unit_or_counted_noun(tokens, index) and not _is_clock_word(tokens, index)
    return is_amount or tokens.can_consume(index, "point") or tokens.is_month(index)


def _read_relative_time(tokens: TokenSequence, start: int) -> Time | None:
    """Returns the time at `start` that is relative to an hour ("Viertel nach acht"), or None."""
    index, minutes = start, 0
    count = read_integer(tokens, start)
    if count and (direction := tokens.match_idiom(count.end, "clock_direction")):
        if count.value > 25 or not tokens.has_cue(start - 1, "before_time"):
            return None
        index, minutes = direction[1], count.value * int(direction[0])
    if offset := tokens.match_idiom(index, "clock_offset"):
        index, minutes = offset[1], minutes + int(offset[0])
    hour = read_integer(tokens, index)
    if index == start or not hour or not 1 <= hour.value <= 12 or _binds_number(tokens, hour.end):
        return None
    if tokens.is_number(start - 1) or tokens.has_cue(index, "article_ones"):  # "en halv to ganger"
        return None
    minutes = (hour.value * 60 + minutes - 60) % (12 * 60) + 60  # "halb eins" is 12:30
    end = hour.end + _is_clock_word(tokens, hour.end)
    if minutes < _FIRST_MORNING_HOUR * 60 or tokens.is_punctuated:
        return Time(start, end, *divmod(minutes, 60))
    return _build_time(tokens, start, end, minutes)


def _build_time(tokens: TokenSequence, start: int, end: int, minute_of_day: int) -> Time:
    hour, minute = divmod(minute_of_day + 24 * 60 * (minute_of_day < 0), 60)
    return Time(start, end, hour, minute, "" if _is_afternoon(tokens, start, end, hour) else "24")


def _is_afternoon(tokens: TokenSequence, start: int, end: int, hour: int) -> bool:
    """Returns whether `hour` is below 12 and a PM phrase adjoins `tokens[start:end]`."""
    matches = (tokens.match_idiom(index, "day_part") for index in (end, max(start - 2, 0)))
    return hour < 12 and any(match and match[0] == "PM" for match in matches)
