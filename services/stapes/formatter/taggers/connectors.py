"""Parses the connector between two amounts: a range, a ratio, a dimension or a sum."""

from dataclasses import replace

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.cardinals import read_ordinal
from stapes.formatter.taggers.digit_rules import is_label_or_value
from stapes.formatter.taggers.entities import Amount, Connector, Number
from stapes.formatter.taggers.numbers import read_number
from stapes.formatter.taggers.units import is_unit_or_counted_noun, read_measure

_RATIO_UNITS = ("mmHg", "mg", "mcg", "µg", "cmH2O", "cmHg")  # 120/80 mmHg, 25/100 mg
_MAX_SCORES = (5, 6, 10, 15, 30)  # scales for strength, murmurs, pain, coma and cognition
_SYMBOLS = {"slash": "/", "hyphen": "-", "equals": "=", "margin": " ± ", "plus": "+"}


def expand_shared_scale(
    minimum: Amount, connector: Connector, maximum: Number
) -> tuple[str, str] | None:
    """Returns the range with and without the scale of `maximum` applied to `minimum`, or None."""
    scaled_low = minimum.number.value * max(maximum.scale, 100)
    if (
        connector.name not in ("range", "choice")
        or minimum.measure
        or not 0 < scaled_low < maximum.value
    ):
        return None
    suffix = (connector.symbol or f" {connector.text} ") + maximum.digits
    return f"{scaled_low:.0f}{suffix}", f"{minimum.number.digits}{suffix}"


def read_connector(
    tokens: TokenSequence, quantity_start: int, left: Amount
) -> tuple[Connector, Amount] | None:
    """Returns the connector and the amount after `left`, or None if there is no valid pair."""
    match = tokens.match_idiom(left.end, "connector")
    if match is None:
        return None
    name, index = match
    number = read_number(tokens, index)
    if not isinstance(number, Number) or tokens.match_idiom(number.end, "meridiem"):
        return None
    if (ordinal := read_ordinal(tokens, index)) and not tokens.has_cue(ordinal.end - 1, "second"):
        return None
    right = Amount(number, read_measure(tokens, number.end))
    connector = Connector(name, tokens.get_text(left.end, index), _SYMBOLS.get(name))
    if name == "range":
        result = _resolve_range(tokens, quantity_start, connector, left, right)
    elif name in ("ratio", "score"):
        result = _resolve_ratio(tokens, quantity_start, connector, left, right)
    elif name in ("choice", "through"):
        is_cued = is_label_or_value(tokens, quantity_start, right.end)
        is_cued |= tokens.has_cue(quantity_start - 1, "between")
        is_cued |= tokens.match_idiom(right.end, "out_of") is not None  # "six or seven out of ten"
        is_exact = right.measure is not None or not number.is_integer
        shares_unit = is_exact and not tokens.has_cue(quantity_start - 1, "not_a_count")
        is_valid = not left.measure and (is_cued or shares_unit or name == "through")
        result = connector if is_valid else None
    else:
        result = _resolve_operator(tokens, connector, left, right)
    # A conversation keeps the connector's words: "a scale of 1 to 10", "7 out of 10".
    keeps_words = name in ("range", "score") or tokens.match_idiom(left.end, "out_of")
    if result and keeps_words and tokens.is_punctuated and not right.measure:
        result = replace(result, symbol=None)
    return (result, right) if result else None


def _resolve_range(
    tokens: TokenSequence, start: int, connector: Connector, left: Amount, right: Amount
) -> Connector | None:
    low, high = left.number.value, right.number.value
    if left.measure or tokens.has_cue(start - 1, "not_a_count"):
        return None
    if tokens.has_cue(left.end, "at") and not _is_range(tokens, start, left, right):
        return None
    is_cued = tokens.has_cue(right.end, "dilutions")
    is_cued |= bool(tokens.find_prior_cue(start, "dilutions", window=4))
    if is_cued and 1 in (low, high) and not is_unit_or_counted_noun(tokens, right.end):
        return Connector("ratio", connector.text, ":")
    if low == high:
        return None
    # A dash would turn "increase ten to twenty" from a dose change into a range.
    is_change = tokens.find_prior_cue(start, "changes", "links", "by", window=4) == "changes"
    is_dilution = low == 1 and high >= 1000 and not right.measure
    if is_change or is_dilution or tokens.has_cue(start - 1, "from") or not 0 <= low < high:
        return connector
    return replace(connector, symbol="–")


def _is_range(tokens: TokenSequence, start: int, left: Amount, right: Amount) -> bool:
    """Returns whether the "à" between `left` and `right` marks a range instead of meaning "at"."""
    if tokens.has_cue(right.end, "hour_words"):
        return tokens.has_cue(start - 1, "before_duration", "before_span")
    is_label = tokens.has_cue(start - 1, "grades", "labels", "measures", "at")
    is_value = is_label or left.number.start > start or left.number.value >= right.number.value
    return not (is_value and tokens.has_cue(right.end, "durations"))


def _resolve_ratio(
    tokens: TokenSequence, start: int, connector: Connector, left: Amount, right: Amount
) -> Connector | None:
    low, high = left.number.value, right.number.value
    if tokens.has_cue(left.end, "by") and _has_length_unit(tokens, right):  # "três por quatro cm"
        return _resolve_operator(tokens, replace(connector, name="dimension"), left, right)
    # "Five hundred over two hours" is a rate, and "one over fifty kilograms" is not a ratio.
    has_other_unit = right.measure and right.measure.unit.symbol not in _RATIO_UNITS
    if left.measure or has_other_unit or tokens.has_cue(right.end, "durations"):
        return None
    if connector.name == "score":  # the word usually means "of"
        is_score = high in _MAX_SCORES and low <= high
        is_score &= not is_unit_or_counted_noun(tokens, right.number.end)
        if not is_score or (low == high and tokens.has_cue(start - 1, "from")):
            return None
    is_dilution = low == 1 and tokens.find_prior_cue(start, "dilutions", window=4)
    symbol = tokens.language.formats["dilution"] if is_dilution else "/"
    return Connector("ratio", connector.text, symbol)


def _has_length_unit(tokens: TokenSequence, amount: Amount) -> bool:
    measure = amount.measure
    if measure is None and tokens.has_cue(amount.end, "by"):
        next_number = read_number(tokens, amount.end + 1)
        measure = read_measure(tokens, next_number.end) if next_number else None
    return measure is not None and measure.unit.type == "length"


def _resolve_operator(
    tokens: TokenSequence, connector: Connector, left: Amount, right: Amount
) -> Connector | None:
    if connector.name == "slash":
        return connector
    if connector.name == "dimension":
        is_size = all(not a.measure or a.measure.unit.type == "length" for a in (left, right))
        is_idiom = left.number.value == right.number.value == 1 and not right.measure  # one by one
        if tokens.match_idiom(right.end, "connector") is None:
            is_size &= not (is_idiom or tokens.has_cue(right.end, "durations"))
        return replace(connector, symbol=" x ") if is_size else None
    has_right_unit = right.measure or tokens.has_cue(right.end, "counted")
    return None if left.measure or (connector.name == "plus" and has_right_unit) else connector
