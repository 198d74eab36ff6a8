"""Tags numbered list items: "number one", "next number", or "one period" at a line start."""

from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.cardinals import read_small_cardinal
from stapes.formatter.taggers.entities import ListItem
from stapes.formatter.taggers.units import is_unit_or_counted_noun


def tag_list_item(tokens: TokenSequence, start: int, previous_number: int) -> ListItem | None:
    """Returns the list item marker at `start`, or None. `previous_number` is 0 outside a list."""
    symbol = tokens[start - 1].punctuation if start else None
    starts_line = start == 0 or (symbol is not None and symbol.written.isspace())
    starts_sentence = start == 0 or bool(symbol and (symbol.ends_sentence or symbol.written == ":"))
    is_noun = tokens.is_function_word(start - 1) or tokens.has_cue(start - 1, "numbered")
    is_in_list = previous_number > 0
    if match := tokens.match_idiom(start, "next_item"):
        is_item = starts_sentence or (is_in_list and not is_noun)
        return _build_list_item(tokens, start, match[1], previous_number + 1) if is_item else None
    if match := tokens.match_idiom(start, "numbered_item"):  # "zweitens"
        is_item = int(match[0]) in (1, previous_number + 1)
        return _build_list_item(tokens, start, match[1], int(match[0])) if is_item else None
    has_keyword = tokens.can_consume(start, "list_item")
    number = _read_item_number(tokens, start + has_keyword)
    if number is None:
        return None
    value, end = number
    is_next = value == previous_number + 1
    if has_keyword:
        continues_list = is_in_list and is_next
        is_singular = tokens.has_cue(end, "counted") and not tokens.is_plural(end)
        is_amount = is_unit_or_counted_noun(tokens, end) and not (is_singular and continues_list)
        if is_amount or tokens.has_cue(end, "point", "numbered"):
            return None
        is_item = value == 1 and tokens.get_word_class(start - 1) == "heading"
        is_item |= continues_list and not is_noun
        is_item |= starts_sentence and (is_next or 0 < value < 10)
    else:
        follows_period = is_in_list and symbol is not None and symbol.ends_sentence
        has_text = start > 0 or not tokens.is_boundary(end + 1)
        can_start_item = (starts_line or follows_period) and has_text
        is_item = tokens.get_key(end) == "." and can_start_item and (is_next or value == 1)
    return _build_list_item(tokens, start, end, value) if is_item else None


def _read_item_number(tokens: TokenSequence, index: int) -> tuple[int, int] | None:
    key = tokens.get_key(index)
    if key.isascii() and key.isdigit() and len(key) <= 2:
        return int(key), index + 1
    number = read_small_cardinal(tokens, index)
    return (number.value, number.end) if number and not tokens.is_scale(number.end) else None


def _build_list_item(tokens: TokenSequence, start: int, end: int, number: int) -> ListItem:
    return ListItem(start, end + (tokens.get_key(end) in (".", ",", ":")), number)
