"""Interprets a sequence of adjacent numbers, such as "one twenty five"."""

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.ambiguity import build_ambiguity
from stapes.formatter.taggers.articles import is_numeral_one
from stapes.formatter.taggers.cardinals import Cardinal, read_cardinal, read_digit, read_digit_pair
from stapes.formatter.taggers.decimals import read_decimals
from stapes.formatter.taggers.entities import AmbiguousNumber, Number
from stapes.formatter.taggers.units import is_unit_or_counted_noun, read_measure
from stapes.formatter.taggers.years import read_year

_MAX_RUN_LENGTH = 24  # no identifier has more digits
_MAX_TABLETS_PER_DOSE = 3


def read_cardinal_sequence(tokens: TokenSequence, start: int) -> list[Cardinal]:
    run: list[Cardinal] = []
    index = start
    while len(run) < _MAX_RUN_LENGTH:
        number = read_cardinal(tokens, index)
        if number is None and tokens.can_consume(index, "oh"):
            is_in_digits = run and (len(run) > 1 or read_digit(tokens, index + 1) is not None)
            if is_in_digits or tokens.can_consume(index + 1, "point"):
                number = Cardinal(index, index + 1, 0)
        if number is None and tokens.can_consume(index, "digit_six"):
            is_in_digits = run or read_digit(tokens, index + 1) is not None
            if is_in_digits and not is_unit_or_counted_noun(tokens, index + 1):
                number = Cardinal(index, index + 1, 6)
        if number is None or (run and tokens.can_consume(index, "one_article")):
            break
        can_be_article = number.end == index + 1 and tokens.can_consume(index, "article_ones")
        if can_be_article and not is_numeral_one(tokens, index, run):
            break
        run.append(number)
        index = number.end
    return run


def resolve_sequence(tokens: TokenSequence, numbers: list[Cardinal]) -> Number | AmbiguousNumber:
    start, end = numbers[0].start, numbers[-1].end
    first = Number(start, numbers[0].end, str(numbers[0].value), scale=numbers[0].scale)
    if len(numbers) == 1 or _is_first_number_separate(tokens, numbers):
        return first
    if not tokens.grammar.short_hundreds:
        return _resolve_long_form_sequence(tokens, numbers) or first
    if _is_shorthand(tokens, numbers):
        if _may_be_two_numbers(tokens, numbers):
            return _build_sequence_ambiguity(tokens, numbers)
        return Number(start, end, join_digits(numbers), is_code=True)
    if (year := read_year(tokens, start)) and year.end == end:
        return Number(start, end, str(year.value), is_code=True)
    is_digit_string = len(numbers) > 2 and all(number.value < 10 for number in numbers)
    is_amount = tokens.is_count_noun(end) or _is_item_size(tokens, end, numbers[0].value)
    if is_digit_string and not is_amount:
        return Number(start, end, join_digits(numbers), is_code=True)
    if len(numbers) > 2 and _is_shorthand(tokens, numbers[:-1]) and _is_count(tokens, numbers[-1]):
        return resolve_sequence(tokens, numbers[:-1])  # "one twenty five two times a day"
    if _is_four_digit_label(tokens, numbers):
        return Number(start, end, join_digits(numbers))
    return _build_sequence_ambiguity(tokens, numbers)


def _resolve_long_form_sequence(
    tokens: TokenSequence, numbers: list[Cardinal]
) -> Number | AmbiguousNumber | None:
    """Returns `numbers` merged into one entity, or None if the first is a separate number."""
    start, end, values = numbers[0].start, numbers[-1].end, [number.value for number in numbers]
    if (year := read_year(tokens, start)) and year.end == end:
        return Number(start, end, str(year.value), is_code=True)
    is_label = tokens.has_cue(start - 1, "labels", "list_item")
    if len(numbers) > 2 and max(values) < 10 and (is_label or len(numbers) > 4):
        return Number(start, end, join_digits(numbers), is_code=True)
    # A daily dose schedule: "eins null eins", "zehn null acht Einheiten".
    has_skipped_dose = 0 in values[1:] and 10 <= max(values) < 100
    if len(numbers) in (3, 4) and (max(values) <= _MAX_TABLETS_PER_DOSE or has_skipped_dose):
        schedule = tokens.language.formats["dose_separator"].join(map(str, values))
        return Number(start, end, "0", schedule)
    is_continued = is_unit_or_counted_noun(tokens, end) or tokens.can_consume(end, "point")
    is_continued |= tokens.match_idiom(end, "connector") is not None
    is_separate = values[0] >= 10 or is_label or values[1] >= 100
    if len(values) == 2 and is_continued and (is_separate or _is_item_size(tokens, end, values[0])):
        return None
    if len(numbers) == 2 and values[1] < 100 and 0 < values[0] < 100:
        # "Eins achtzig" may be a height, and "trente-huit cinq" a temperature.
        separators = (".", "", " ") if values[0] < 10 <= values[1] else (".", " ")
        alternatives = (f"{values[0]}{separator}{values[1]}" for separator in separators)
        return build_ambiguity(tokens, start, end, *alternatives)
    return _build_sequence_ambiguity(tokens, numbers)


def join_digits(numbers: list[Cardinal]) -> str:
    return "".join(str(number.value) for number in numbers)


def _is_shorthand(tokens: TokenSequence, numbers: list[Cardinal]) -> bool:
    """Returns whether `numbers` form one number with "hundred" omitted: "one sixty six"."""
    pair = read_digit_pair(tokens, numbers[1].start)
    return 0 < numbers[0].value < 10 and pair is not None and pair.end == numbers[-1].end


def _is_four_digit_label(tokens: TokenSequence, numbers: list[Cardinal]) -> bool:
    """Returns whether `numbers` are two digit pairs that label a location, such as a room."""
    pair, start, end = read_digit_pair(tokens, numbers[1].start), numbers[0].start, numbers[-1].end
    if not (10 <= numbers[0].value < 100 and pair and pair.end == end):
        return False
    return tokens.has_cue(start - 1, "locations") and not is_unit_or_counted_noun(tokens, end)


def _is_first_number_separate(tokens: TokenSequence, numbers: list[Cardinal]) -> bool:
    first, second, end = numbers[0], numbers[1], numbers[-1].end
    if first.value < 10 and tokens.has_cue(first.start - 1, "grades"):
        return not tokens.has_cue(first.start - 1, "measures")  # "level one twenty" is 120
    if len(numbers) > 2:
        return False
    if _is_count(tokens, second):
        return first.value >= 10
    if tokens.can_consume(end, "point") and read_digit(tokens, end + 1) is not None:
        end = _skip_decimals(tokens, end)  # "two two point five milligram tablets"
    elif second.value >= 100:
        return first.value < 10 and is_unit_or_counted_noun(tokens, end)
    return first.value < 10 and second.value < 10 and _is_item_size(tokens, end, first.value)


def _skip_decimals(tokens: TokenSequence, start: int) -> int:
    end = start
    while tokens.can_consume(end, "point") or (end > start and read_digit(tokens, end) is not None):
        end += 1
    return end


def _is_count(tokens: TokenSequence, number: Cardinal) -> bool:
    return 0 < number.value < 10 and tokens.is_count_noun(number.end)


def _is_item_size(tokens: TokenSequence, index: int, noun_count: int) -> bool:
    """Returns whether the unit at `index` modifies a counted noun, as in "milligram tablets"."""
    measure = read_measure(tokens, index)
    if measure is None and not tokens.has_cue(index, "durations", "plain_units"):
        return False
    noun_start = measure.end if measure else index + 1
    if tokens.has_cue(noun_start, "counted"):
        return True
    if tokens.is_plural(index):
        return False
    for position in range(noun_start, noun_start + 3):
        if not tokens.is_content_word(position) or tokens.has_cue(position, "timing"):
            break
        if noun_count == 1 or tokens.is_plural(position):
            return True
    return False


def _may_be_two_numbers(tokens: TokenSequence, numbers: list[Cardinal]) -> bool:
    start, end = numbers[0].start, numbers[-1].end
    if numbers[1].value == 0:
        return False
    if tokens.has_pause_before(numbers[1].start) and is_unit_or_counted_noun(tokens, end):
        return True
    unit_index = _skip_decimals(tokens, end)
    follows_article = tokens.has_cue(start - 1, "article")
    if _is_item_size(tokens, unit_index, numbers[0].value) and not follows_article:
        return True
    if tokens.is_count_noun(unit_index):  # "five ten minutes"
        return True
    if tokens.has_cue(start - 1, "labels") and is_unit_or_counted_noun(tokens, unit_index):
        return True  # "day one twenty milligrams"
    if numbers[0].value >= 5 and numbers[1].value <= 12:  # "five ten": a height or a range
        return not tokens.find_prior_cue(start, "measures", "locations", window=3)
    # "Increase two twenty milligrams" may be a misrecognition of "to twenty".
    cue = tokens.find_prior_cue(start, "changes", "links", "by", "from", window=4)
    return cue == "changes" and tokens.has_cue(start, "to_homophones")


def _build_sequence_ambiguity(tokens: TokenSequence, numbers: list[Cardinal]) -> AmbiguousNumber:
    last = Number(numbers[-1].start, numbers[-1].end, "")
    decimals = read_decimals(tokens, last) or last
    joined = join_digits(numbers) + decimals.digits
    separate = " ".join(str(number.value) for number in numbers) + decimals.digits
    return build_ambiguity(tokens, numbers[0].start, decimals.end, joined, separate)
