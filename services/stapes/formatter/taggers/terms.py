"""Tags words with a fixed spelling: acronyms, spelled letters and codes such as L4-L5."""

from stapes.core.transcript import TokenType
from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.taggers.cardinals import (
    is_article,
    read_digit,
    read_digit_pair,
    read_small_cardinal,
)
from stapes.formatter.taggers.entities import Term
from stapes.formatter.taggers.quantities import is_stage_letter
from stapes.formatter.taggers.units import is_unit_or_counted_noun, read_measure

_MAX_TUMOUR_STAGE = 4
_MAX_SPELLED_LETTERS = 24


def tag_term(tokens: TokenSequence, start: int) -> Term | None:
    match = tokens.match_term(start)
    if match is None:
        return None
    text, end = match
    if tokens.is_cardinal(end - 1) and _continues_number(tokens, end):
        return None
    # "Her two positive nodes" contains no HER2, and "p t two" no PT.
    is_count = tokens.get_word_class(start) == "her" and tokens.is_plural(end)
    is_count &= not tokens.is_function_word(end)
    if is_count or _is_lowercase_article(tokens, start) or _has_code_prefix(tokens, start):
        return None
    if tokens.is_number(start) and not _is_numeric_idiom(tokens, start, end):
        return None
    if end - start == 1 and not tokens[start].text.islower():
        text = tokens[start].text  # keeps the source's casing
    elif _is_letter(tokens, end - 1) and end - start > 1 and not _can_split_letters(tokens, end):
        return None  # a prefix of a longer spelled word
    return Term(start, end, text, TokenType.WORD if text.istitle() else TokenType.ACRONYM)


def _is_numeric_idiom(tokens: TokenSequence, start: int, end: int) -> bool:
    """Returns whether `tokens[start:end]` is a term ("twenty four seven") and not an amount."""
    if not tokens.is_cardinal(end - 1) or tokens.has_cue(start, "oh"):
        return True
    is_value = tokens.has_cue(start - 1, "measures", "labels") or tokens.is_number(start - 1)
    return not (is_value or tokens.is_number(end) or is_unit_or_counted_noun(tokens, end))


def _is_lowercase_article(tokens: TokenSequence, index: int) -> bool:
    """Returns whether the token at `index` is a lowercase article before a letter: "with a P"."""
    is_lowercase = tokens.has_cue(index, "article") and tokens[index].text.islower()
    return tokens.is_punctuated and is_lowercase and _is_letter(tokens, index + 1)


def _has_code_prefix(tokens: TokenSequence, start: int) -> bool:
    is_prefix = tokens.can_consume(start, "code_prefixes")
    if not (is_prefix and tokens.can_consume(start + 1, "tumour_codes")):
        return False
    code = _read_code(tokens, start + 1)
    return code is not None and int(code[0][1:]) <= _MAX_TUMOUR_STAGE


def tag_suture(tokens: TokenSequence, start: int) -> Term | None:
    size = tokens.get_cardinal(start)
    if size and read_digit(tokens, start + 1) == 0 and tokens.has_cue(start + 2, "sutures"):
        return Term(start, start + 2, f"{size}-0", TokenType.MEASUREMENT)
    return None


def tag_code(tokens: TokenSequence, start: int) -> Term | None:
    """Returns the alphanumeric code at `start`, such as L4-L5, pT2a or G2P1, or None."""
    first = start + _has_code_prefix(tokens, start)
    code = _read_code(tokens, first)
    if code is None:
        return None
    text, end = code
    next_code = _read_code(tokens, end + (tokens.get_key(end) == "-"))
    if next_code and _are_adjacent_vertebrae(tokens, text, next_code[0]):
        text, end = f"{text}-{next_code[0]}", next_code[1]
    elif next_code and all(tokens.can_consume(index, "obstetric_codes") for index in (first, end)):
        text, end = text + next_code[0], next_code[1]
        counts = [read_digit(tokens, end + offset) for offset in range(3)]
        if None not in counts:  # preterm births, abortions and living children: G3P2002
            text, end = text + "".join(map(str, counts)), end + 3
    elif level := _read_next_vertebra(tokens, text, end):
        text, end = level
    elif tokens.can_consume(first, "tumour_codes") and is_stage_letter(tokens, end):
        text, end = text + tokens.get_key(end), end + 1
    return Term(start, end, tokens.get_key(start) * (first > start) + text)


def _read_code(tokens: TokenSequence, start: int) -> tuple[str, int] | None:
    letter = tokens.get_key(start)
    if letter not in tokens.language.code_ranges or tokens.has_cue(start, "letter_words"):
        return None
    if is_article(tokens, start + 1) and tokens.has_cue(start - 1, "lettered"):
        return None
    number = read_small_cardinal(tokens, start + 1)
    low, high = tokens.language.code_ranges[letter]
    if number is None or not low <= number.value <= high or _is_amount(tokens, number.end):
        return None  # "vitamin d one tablet", "hepatitis c two years ago"
    if number.value < 10 and _starts_shorthand(tokens, start, number.end):
        return None
    return f"{letter.capitalize()}{number.value}", number.end


def _starts_shorthand(tokens: TokenSequence, start: int, end: int) -> bool:
    """Returns whether the digit of the code at `start` begins a number, as in "v two fifty"."""
    pair = read_digit_pair(tokens, end)
    follows_code = tokens.has_cue(start - 2, "obstetric_codes")  # G3 P2002
    if pair is None or follows_code or tokens.has_cue(start, "numbered_vitamins"):
        return False
    measure = read_measure(tokens, pair.end)
    is_dose = measure is not None and measure.unit.is_dose and not measure.divisors
    is_name = tokens.has_cue(start - 1, "lettered") or tokens.has_cue(start, "vital_letters")
    return is_dose or is_name or pair.value < 10


def _continues_number(tokens: TokenSequence, index: int) -> bool:
    is_decimal = tokens.can_consume(index, "point") and read_digit(tokens, index + 1) is not None
    return is_decimal or tokens.is_scale(index)


def _is_amount(tokens: TokenSequence, number_end: int) -> bool:
    return _continues_number(tokens, number_end) or is_unit_or_counted_noun(tokens, number_end)


def _are_adjacent_vertebrae(tokens: TokenSequence, upper_code: str, lower_code: str) -> bool:
    # S1 S2 is more often a pair of heart sounds.
    if upper_code[0].lower() not in tokens.language.cues["spine"] or upper_code[0] == "S":
        return False
    is_junction = (upper_code, lower_code) in (("C7", "T1"), ("T12", "L1"), ("L5", "S1"))
    return is_junction or lower_code == f"{upper_code[0]}{int(upper_code[1:]) + 1}"


def _read_next_vertebra(tokens: TokenSequence, code: str, index: int) -> tuple[str, int] | None:
    """Returns ("L4-5", end index) if the vertebra after `code` ("L4") is at `index`, or None."""
    number = read_small_cardinal(tokens, index + (tokens.get_key(index) == "-"))
    if number is None or _is_amount(tokens, number.end):
        return None
    is_adjacent = _are_adjacent_vertebrae(tokens, code, f"{code[0]}{number.value}")
    return (f"{code}-{number.value}", number.end) if is_adjacent else None


def tag_letters(tokens: TokenSequence, start: int) -> Term | None:
    """Returns the letter or spelled letter sequence at `start` as an uppercase term, or None."""
    if not _is_letter(tokens, start):
        return None
    if tokens.has_cue(start, "letter_words"):
        is_stutter = tokens.get_key(start + 1) == tokens.get_key(start)  # "I I I think"
        if is_stutter or _is_lowercase_article(tokens, start):
            return None
        if tokens.has_cue(start - 1, "lettered") and is_stage_letter(tokens, start):
            return Term(start, start + 1, tokens.get_key(start).upper())
        if _can_split_letters(tokens, start + 1) or not _is_letter(tokens, start + 2):
            return None
        if tokens.has_cue(start + 1, "letter_words") and tokens.has_cue(start + 2, "letter_words"):
            return None
    end = start + 1
    if not tokens.has_cue(start - 1, "lettered"):
        while end - start < _MAX_SPELLED_LETTERS and not _ends_spelling(tokens, start, end):
            end += 1
    is_symbol = tokens.has_cue(start, "lower_case_letters")
    is_symbol |= tokens.get_key(start - 1)[-1:].isdigit()
    is_symbol |= tokens.is_punctuated and tokens.grammar.has_dictionary
    if end - start == 1 and is_symbol:
        return None
    return Term(start, end, "".join(tokens.keys[start:end]).upper())


def _ends_spelling(tokens: TokenSequence, start: int, index: int) -> bool:
    if not _is_letter(tokens, index) or _read_code(tokens, index):
        return True
    return index - start == 1 and _is_one_letter_word(tokens, index)  # "plan b a second time"


def _can_split_letters(tokens: TokenSequence, index: int) -> bool:
    if not _is_letter(tokens, index) or tokens.can_consume(index, "every"):
        return True
    if _read_code(tokens, index) or _is_one_letter_word(tokens, index) or tokens.match_term(index):
        return True
    return tokens.has_cue(index, "article", "letter_words") and bool(tokens.match_term(index + 1))


def _is_one_letter_word(tokens: TokenSequence, index: int) -> bool:
    return tokens.has_cue(index, "letter_words") and not _is_letter(tokens, index + 1)


def _is_letter(tokens: TokenSequence, index: int) -> bool:
    key = tokens.get_key(index)
    return len(key) == 1 and key.isascii() and key.isalpha()
