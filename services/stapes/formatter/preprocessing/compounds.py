"""Splits one written word into tokens: "20mg", "twenty-five", "hundertzwanzig", "l'ECG"."""

import re

from stapes.formatter.preprocessing.token_sequence import InputToken, TokenSequence
from stapes.formatter.taggers.cardinals import read_cardinal, read_ordinal
from stapes.language import Language

_NUMBER_WITH_SUFFIX = re.compile(r"(-?[\d.,:]*\d)([^\d/]+)(/\D+)?", re.ASCII)  # 5mg/kg, 8:30pm
_ELISION = re.compile(r"(\w+['’])(\w.*)")
_SUFFIX_CUES = ("old", "age_suffixes", "number_suffixes", "fraction_parts")


def split_compound(text: str, language: Language) -> list[tuple[str, str]]:
    """Returns a (part, preceding separator) pair for each part of the compound `text`."""
    elision = _ELISION.fullmatch(text)
    if elision and elision[1].lower().replace("’", "'") in language.cues["elisions"]:
        return [(elision[1], " "), *_split_number_word(elision[2], language)]
    if match := _NUMBER_WITH_SUFFIX.fullmatch(text):
        number, suffix = match[1], match[2]
        is_unit = language.unit_phrases.match_phrase([suffix.lower()], 0) is not None
        is_label = suffix in language.cues["label_letters"]
        if (is_unit and not is_label) or is_meridiem(suffix, language):
            return [(number, " "), (text[len(number) :], " ")]
    return _split_number_word(text, language)


def is_meridiem(text: str, language: Language) -> bool:
    return language.idioms["meridiem"].match_phrase([text.lower()], 0) is not None


def _split_number_word(text: str, language: Language) -> list[tuple[str, str]]:
    keys = language.split_word(text.lower())
    if len(keys) == 1 or len(text.lower()) != len(text) or not _is_single_number(keys, language):
        return [(text, " ")]
    parts: list[tuple[str, str]] = []
    offset = 0
    for key in keys:
        separator = "-" if text[offset] == "-" else ""
        offset += len(separator)
        parts.append((text[offset : offset + len(key)], separator if parts else " "))
        offset += len(key)
    return parts


def _is_single_number(keys: list[str], language: Language) -> bool:
    """Returns whether `keys` form one number, as "twenty-five" does and "five-ten" does not."""
    if keys[0] not in language.number_words or not all(keys):
        return False
    parts = (InputToken(key, key, range(0), separator="-") for key in keys)
    tokens = TokenSequence(parts, language)
    if (ordinal := read_ordinal(tokens, 0)) and ordinal.end == len(keys):
        return True
    number = read_cardinal(tokens, 0)
    if number is None or not number.end:
        return False
    tail = range(number.end, len(keys))
    return all(keys[i] in language.unit_words or tokens.has_cue(i, *_SUFFIX_CUES) for i in tail)
