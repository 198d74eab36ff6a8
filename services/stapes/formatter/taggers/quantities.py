"""Tags numbers with their units, and chains of them: ranges, ratios, dimensions and sums."""

from dataclasses import replace

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.ambiguity import build_ambiguity
from stapes.formatter.taggers.cardinals import read_cardinal, read_small_cardinal
from stapes.formatter.taggers.connectors import expand_shared_scale, read_connector
from stapes.formatter.taggers.decimals import read_post_unit_decimals
from stapes.formatter.taggers.digit_rules import is_label_or_value
from stapes.formatter.taggers.entities import (
    AmbiguousNumber,
    Amount,
    Connector,
    Measure,
    Number,
    Quantity,
)
from stapes.formatter.taggers.numbers import read_number
from stapes.formatter.taggers.units import is_unit_or_counted_noun, read_measure

_MAX_CHAIN_LENGTH = 6
_SNELLEN_DISTANCE_FEET = 20


def tag_acuity(tokens: TokenSequence, start: int) -> Quantity | None:
    if tokens.get_cardinal(start) != _SNELLEN_DISTANCE_FEET:
        return None
    line = read_cardinal(tokens, start + 1)
    if not line or line.value < 10 or line.value % 5 or is_unit_or_counted_noun(tokens, line.end):
        return None
    is_cued = tokens.find_prior_cue(start, "acuities", "before_year") == "acuities"
    if not (is_cued or tokens.has_cue(line.end, "acuities")):
        return None
    if tokens.has_cue(start - 1, "before_month") and not tokens.has_cue(start - 1, "of", "from"):
        return None
    distance = Amount(Number(start, start + 1, str(_SNELLEN_DISTANCE_FEET)), None)
    amounts = distance, Amount(Number(start + 1, line.end, str(line.value)), None)
    return Quantity(start, line.end, amounts, (Connector("ratio", "", "/"),), needs_digits=True)


def tag_interval(tokens: TokenSequence, start: int) -> Quantity | None:
    """Returns the dosing interval at `start`, such as "q six hours", or None."""
    if not tokens.can_consume(start, "every"):
        return None
    hours = tag_quantity(tokens, start + 1)
    if not isinstance(hours, Quantity) or not tokens.can_consume(hours.end, "hours"):
        return None
    template = tokens.language.formats["interval"]
    return replace(hours, start=start, end=hours.end + 1, needs_digits=True, template=template)


def tag_quantity(tokens: TokenSequence, start: int) -> Quantity | AmbiguousNumber | None:
    number = read_number(tokens, start)
    if not isinstance(number, Number):
        return number
    amounts = [Amount(number, _read_unit(tokens, number))]
    if amount := read_post_unit_decimals(tokens, amounts[0]):
        return Quantity(start, amount.end, (amount,))
    connectors: list[Connector] = []
    while len(amounts) < _MAX_CHAIN_LENGTH and (link := read_connector(tokens, start, amounts[-1])):
        connector, amount = link
        if alternatives := expand_shared_scale(amounts[-1], connector, amount.number):
            return build_ambiguity(tokens, start, amount.number.end, *alternatives)
        connectors.append(connector)
        amounts.append(amount)
        if [c.name for c in connectors[-2:]] == ["range", "range"]:
            connectors[-2:] = [replace(c, symbol=None) for c in connectors[-2:]]
    quantity = Quantity(start, amounts[-1].end, tuple(amounts), tuple(connectors))
    if amounts[-1].measure:
        return quantity
    if extended := _read_suffix(tokens, quantity):
        return extended
    needs_digits = bool(connectors) or is_label_or_value(tokens, start, quantity.end)
    return replace(quantity, needs_digits=needs_digits, is_pronoun=_is_pronoun(tokens, number))


def _read_unit(tokens: TokenSequence, number: Number) -> Measure | None:
    """Returns the unit after `number`, or None. Rejects a unit that ends in a ratio's divisor."""
    measure = read_measure(tokens, number.end)
    if measure and tokens.get_key(measure.end - 1) in tokens.language.hundreds:  # "por cento e dez"
        divisor = read_cardinal(tokens, measure.end - 1)
        if divisor and divisor.value < number.value and not tokens.is_count_noun(divisor.end):
            return None
    return measure


def _is_pronoun(tokens: TokenSequence, number: Number) -> bool:
    """Returns whether `number` is the pronoun "one" or another homonym, such as French "neuf"."""
    index = number.start
    if len(number.digits) > 1 or is_unit_or_counted_noun(tokens, index + 1):
        return False
    if number.digits != "1":
        return tokens.has_cue(index, "number_homonyms") and tokens.is_content_word(index - 1)
    is_head = not tokens.is_content_word(index + 1)
    is_determined = tokens.is_determiner(index - 1) or (is_head and tokens.is_determiner(index - 2))
    return is_determined or tokens.get_word_class(index + 1) in ("of", "verb", "determiner")


def _read_suffix(tokens: TokenSequence, quantity: Quantity) -> Quantity | None:
    """Returns `quantity` extended over an age suffix, "plus" or a stage letter, or else None."""
    end, key, number = quantity.end, tokens.get_key(quantity.end), quantity.amounts[-1].number
    if tokens.has_cue(end, "age_suffixes", "number_suffixes"):  # "siebenundsechzigjährig"
        is_age = tokens.has_cue(end, "age_suffixes") and not tokens.has_cue(end - 1, "article_ones")
        needs_digits = is_age or bool(quantity.connectors)
        return replace(quantity, end=end + 1, needs_digits=needs_digits, template="{}-" + key)
    if tokens.can_consume(end, "durations") and tokens.can_consume(end + 1, "old"):
        if tokens.is_plural(end):
            return replace(quantity, needs_digits=True)
        template = tokens.language.formats["age"].format(number="{}", unit=key)
        return replace(quantity, end=end + 2, needs_digits=True, template=template)
    is_grade = number.value <= 4 and number.is_integer
    if is_grade and tokens.can_consume(end, "plus") and not tokens.is_determiner(end + 1):
        match = tokens.match_idiom(end + 1, "connector")
        if match and match[0] == "ratio" and (maximum := read_small_cardinal(tokens, match[1])):
            template = f"{{}}+/{maximum.value}"
            return replace(quantity, end=maximum.end, needs_digits=True, template=template)
        if not read_number(tokens, end + 1):
            return replace(quantity, end=end + 1, needs_digits=True, template="{}+")
    if tokens.has_cue(quantity.start - 1, "grades") and is_stage_letter(tokens, end):
        return replace(quantity, end=end + 1, needs_digits=True, template="{}" + key.upper())
    return None


def is_stage_letter(tokens: TokenSequence, index: int) -> bool:
    """Returns whether the token at `index` is a stage letter, not an article or a spelled word."""
    if not tokens.can_consume(index, "stage_letters"):
        return False
    if tokens.has_cue(index + 1, "durations", "quantifiers") or tokens.match_term(index):
        return False
    next_key = tokens.get_key(index + 1)
    precedes_code = next_key in tokens.language.code_ranges and tokens.is_cardinal(index + 2)
    precedes_letter = next_key.isalpha() and len(next_key) == 1
    return precedes_code or bool(tokens.match_term(index + 1)) or not precedes_letter
