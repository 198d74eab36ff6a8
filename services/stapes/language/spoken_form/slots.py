"""Splits a written note into slots, each with its possible spoken forms, for forced alignment."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import islice, product

from stapes.language import Language, load_language
from stapes.language.spoken_form import numbers
from stapes.language.spoken_form.table import load_verbalization_table
from stapes.language.spoken_form.terms import WORD_PATTERN, verbalize_term
from stapes.language.spoken_form.verbalizer import load_verbalizer, verbalize_text

MAX_SLOT_SPOKEN_FORMS = 48
_ASCII_EQUIVALENTS = str.maketrans("‐‑–−‘’ʼµμ\u00a0\u202f\t", "----'''uu   ")  # preserves offsets
_MODEL_SPELLINGS = {"ok": "okay", "alright": "all right"}  # keyed by the transcript's spelling
_LEXEME = re.compile(rf"{WORD_PATTERN}|\d+|\n\s*\n|[.,:;?!()/\n-]")
# Usually unspoken: timestamps, "[cough]", list numbers, and a line's speaker or heading.
_ANNOTATION = re.compile(
    r"""\[[^\]\n]{1,40}\] | <[^>\n]{1,40}> | \(\d\d?(?::\d\d){1,2}\)
    | ^\ *(?: WEBVTT.* | (?:\d+\n)?[\d:.,]+\ -->\ .* | \d\d?(?::\d\d){1,2}(?=\ *$|\ [^\n:]{1,24}:)
            | \d\d?[.)](?=\ ) | [-*•·#]+(?=\ ) )""",
    re.VERBOSE | re.MULTILINE,
)
_LABEL = re.compile(r"[ *]*[^\W\d_][\w.'-]*(?: [\w.'-]+){0,3}[ *]*:(?!\d\d)\**")


class SlotType(Enum):
    WORD = auto()
    PUNCTUATION = auto()  # kept in the text, whether or not it was spoken
    ANNOTATION = auto()  # kept in the text only if it was spoken


@dataclass(frozen=True, slots=True)
class Slot:
    start: int  # character offset in the text
    end: int
    type: SlotType
    spoken_forms: tuple[str, ...]  # lowercase, with the preferred form first


def build_slots(text: str, language: Language) -> list[Slot]:
    text = text.translate(_ASCII_EQUIVALENTS)
    slots: list[Slot] = []
    offset = 0
    for start, end in _find_annotations(text):
        slots += _iter_slots(text, offset, start, language)
        inner_slots = list(_iter_slots(text, start, end, language))
        # The slots also cover the brackets, which would otherwise remain in the text.
        bounds = [start, *(slot.start for slot in inner_slots[1:]), end]
        for index, forms in enumerate([slot.spoken_forms for slot in inner_slots] or [()]):
            slots.append(Slot(bounds[index], bounds[index + 1], SlotType.ANNOTATION, forms))
        offset = end
    return [*slots, *_iter_slots(text, offset, len(text), language)]


def _find_annotations(text: str) -> Iterator[tuple[int, int]]:
    spans = [match.span() for match in _ANNOTATION.finditer(text)]
    line_starts = [line.end() for line in re.finditer("^", text, re.MULTILINE)]
    labels = (_LABEL.match(text, i, i + 60) for i in (*line_starts, *(end for _, end in spans)))
    offset = 0
    for start, end in sorted(spans + [label.span() for label in labels if label]):
        if start >= offset:
            yield start, (offset := end)


def _iter_slots(text: str, start: int, end: int, language: Language) -> Iterator[Slot]:
    tag, is_formatted = language.tag, language.is_formatted
    entities = load_verbalizer(tag).pattern.finditer(text, start, end) if is_formatted else ()
    for entity_start, entity_end in [*(entity.span() for entity in entities), (end, end)]:
        for lexeme in _LEXEME.finditer(text, start, entity_start):
            if lexeme[0][0].isalnum():
                yield Slot(*lexeme.span(), SlotType.WORD, _list_spoken_forms(lexeme[0], tag))
            else:
                names = _list_symbol_names("\n\n"[: lexeme[0].count("\n")] or lexeme[0], tag)
                yield Slot(*lexeme.span(), SlotType.PUNCTUATION, names)
        if entity_start < entity_end:
            forms = _list_spoken_forms(text[entity_start:entity_end], tag)
            yield Slot(entity_start, entity_end, SlotType.WORD, forms)
        start = entity_end


@lru_cache(maxsize=100)
def _list_symbol_names(symbol: str, tag: str) -> tuple[str, ...]:
    names = (name for name, text in load_language(tag).punctuation.items() if text == symbol)
    return tuple(dict.fromkeys(map(normalize_phrase, names)))


@lru_cache(maxsize=20_000)
def _list_spoken_forms(text: str, tag: str) -> tuple[str, ...]:
    language = load_language(tag)
    if not language.is_formatted:
        return (text.lower(),)
    default = verbalize_text(text, language)
    forms = [_MODEL_SPELLINGS.get(default, ""), default, *_iter_variants(text, default, tag)]
    forms += verbalize_term(text, language)
    return tuple(dict.fromkeys(filter(None, map(normalize_phrase, forms))))[:MAX_SLOT_SPOKEN_FORMS]


def _iter_variants(text: str, phrase: str, tag: str) -> Iterator[str]:
    """Yields `phrase` once per combination of spoken forms of the numbers and unit in `text`."""
    table = load_verbalization_table(tag)
    values = re.findall(table.number_pattern, text)
    alternatives = [numbers.list_spoken_forms(value, table) for value in values]
    originals = [numbers.verbalize_amount(value, table) for value in values]
    if unit := table.units.get(text.split()[-1]):
        alternatives.append([name for name, s in table.language.units.items() if s == unit.symbol])
        originals.append((unit.plural if unit.plural.lower() in phrase else unit.singular).lower())
    for choice in islice(product(*reversed(alternatives)), MAX_SLOT_SPOKEN_FORMS):
        head, tail = "", phrase
        for original, replacement in zip(originals, reversed(choice), strict=True):
            before, match, after = tail.partition(original)
            head, tail = (head + before + replacement, after) if match else (head, tail)
        yield head + tail
    yield phrase.replace(f"{table.cardinals[0]} {table.words['point']}", table.words["point"])


def normalize_phrase(phrase: str) -> str:
    """Returns the words of `phrase` in lowercase, without digits or punctuation."""
    return " ".join(re.findall(WORD_PATTERN, phrase.lower()))
