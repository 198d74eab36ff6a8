"""Accepts a restyled text only if it aligns with the formatter's tokens from left to right.

A token may change case, merge into a listed abbreviation, or be dropped if it is a listed function
word. Separators may change only where that cannot reattach a value or alter a negation's scope.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stapes.core.transcript import Token, TokenType, join_tokens
from stapes.corrector.restyle.abbreviations import load_abbreviations
from stapes.language import Language
from stapes.language.phonetics import load_rules

MAX_PHRASE_TOKENS = 4
_SYMBOLS = ",;:."
_SEPARATOR_PATTERN = re.compile(rf"(?P<symbol>[{_SYMBOLS}]?)(?P<space> *\n\n? *| +)")
_HEADING_PATTERN = re.compile(r"[A-Z ]+:")
_NONE, _COMMA, _SENTENCE, _LINE = range(4)  # boundary strengths of a separator


@dataclass(frozen=True, slots=True)
class _Item:
    separator: tuple[Token, ...]  # the punctuation and line breaks before the token
    token: Token

    @property
    def separator_text(self) -> str:
        return join_tokens(self.separator) + " " * self.token.space_before


def align_restyled_text(
    tokens: Sequence[Token], text: str, language: Language
) -> tuple[Token, ...] | None:
    """Returns `text` as tokens, or None if its content differs from that of `tokens`.

    Punctuation at both ends is preserved, since the sentence may continue in the next final.
    """
    items, separator = [], list[Token]()
    for token in tokens:
        if token.type is TokenType.PUNCTUATION and not token.text.strip(_SYMBOLS + "\n"):
            separator.append(token)
        else:
            items.append(_Item(tuple(separator), token))
            separator = []
    if not items:
        return tuple(tokens)
    text = text.strip().removeprefix(join_tokens(items[0].separator).strip()).lstrip()
    text = text.removesuffix(join_tokens(tuple(separator)).rstrip())
    aligned = _TokenAligner(items, text, language).align_tokens()
    return None if aligned is None else (*aligned, *separator)


class _TokenAligner:
    def __init__(self, items: Sequence[_Item], text: str, language: Language) -> None:
        self._items = items
        self._language = language
        self._table = load_abbreviations(language.code)
        self._negations = load_rules(language.code).negations
        first = items[0].token.text  # a list item brings its own line break
        self._text = first.removesuffix(first.lstrip()) + text
        self._offset = 0  # character offset in the text
        self._cursor = 0  # number of items aligned or dropped
        self._output: list[Token] = []

    def align_tokens(self) -> list[Token] | None:
        for i in range(len(self._items)):
            if i >= self._cursor and not self._match_token(i) and not self._can_drop_word(i):
                return None
        rest = self._text[self._offset :].strip(_SYMBOLS)
        return self._output if self._cursor == len(self._items) and not rest else None

    def _match_token(self, index: int) -> bool:
        for punctuation, space_before, start in self._find_separators(index):
            for form, stop in self._find_written_forms(index, start):
                end = start + len(form)
                if self._text.startswith(form, start) and self._is_word_boundary(stop, end):
                    first, last = self._items[index].token, self._items[stop - 1].token
                    words = range(first.words.start, last.words.stop)
                    token = replace(first, text=form, words=words, space_before=space_before)
                    self._output += [*punctuation, token]
                    self._offset, self._cursor = end, stop
                    return True
        return False

    def _is_word_boundary(self, stop_index: int, end_offset: int) -> bool:
        """Returns whether `end_offset` is a word boundary in the restyled text."""
        next_character = self._text[end_offset : end_offset + 1].lower()
        next_items = self._items[stop_index : stop_index + 1]
        joined = [item.token.text[:1].lower() for item in next_items if not item.separator_text]
        return next_character in joined or not next_character.isalnum()

    def _find_separators(self, index: int) -> Iterator[tuple[Sequence[Token], bool, int]]:
        """Yields (tokens, space_before, end offset) per valid separator before `index`."""
        old = self._items[self._cursor]
        dropped = [self._get_drop_rule(i) for i in range(self._cursor, index)]
        if not self._output:
            yield old.separator, old.token.space_before, 0
            return
        current = _get_boundary_strength(self._output[-1].text[-1:] + old.separator_text)
        required = max(current, _COMMA if "for_a_comma" in dropped else _NONE)
        if current == required and self._text.startswith(old.separator_text, self._offset):
            yield old.separator, old.token.space_before, self._offset + len(old.separator_text)
        new = _SEPARATOR_PATTERN.match(self._text, self._offset)
        has_space = old.separator_text[-1:].isspace()
        if new and has_space and self._accepts_separator(index, old, new[0], required):
            line_break = new["space"].strip(" ")
            source = old.separator[0] if old.separator else self._output[-1]
            texts = filter(None, (new["symbol"], line_break))
            tokens = [Token(t, source.words, TokenType.PUNCTUATION, False) for t in texts]
            yield tokens, not line_break, new.end()

    def _accepts_separator(self, index: int, item: _Item, text: str, minimum: int) -> bool:
        # A new separator must not change a negation's scope or detach a value from its label.
        before = self._cursor - 1
        strength = _get_boundary_strength(self._output[-1].text[-1:] + text)
        if ":" in item.separator_text:
            return ":" in text and strength >= minimum
        if ":" in text:
            return (
                minimum == _NONE and not self._is_quantity(before) and not self._is_negated(before)
            )
        if strength == minimum or _SENTENCE <= minimum <= strength:
            return True
        return strength > minimum and self._is_quantity(before) and self._starts_measurement(index)

    def _is_negated(self, index: int) -> bool:
        """Returns whether the token at `index` is or follows a negation in its sentence."""
        for item in reversed(self._items[: index + 1]):
            if not self._negations.isdisjoint(item.token.text.lower().split()):
                return True
            if _get_boundary_strength(item.separator_text) >= _SENTENCE:
                break
        return False

    def _find_written_forms(self, index: int, start: int) -> Iterator[tuple[str, int]]:
        """Yields (text, stop index) for each valid written form of the tokens from `index`."""
        for stop in range(index + MAX_PHRASE_TOKENS, index, -1):
            for short in self._table.short_forms.get(self._get_phrase(index, stop), ()):
                yield short, stop
                if not short.isupper():  # "pt" is a patient, but "PT" is a clotting time
                    yield short[0].swapcase() + short[1:], stop
        token = self._items[index].token
        yield token.text, index + 1
        is_word = token.type is TokenType.WORD and token.text[1:].islower()
        if is_word and not token.review_flag and token.text not in self._language.units.values():
            yield token.text.lower(), index + 1
            yield token.text.capitalize(), index + 1
            # Outside a heading, upper case would turn "all" into the leukemia ALL.
            if len(token.text) > 4 or _HEADING_PATTERN.match(self._text, start):
                yield token.text.upper(), index + 1

    def _can_drop_word(self, index: int) -> bool:
        is_first = index == self._cursor
        if self._items[index + 1 :] == [] or self._items[index + 1].separator_text != " ":
            return False
        is_inside = index > 0 and self._items[index].separator_text == " " and bool(self._output)
        match self._get_drop_rule(index):
            case "anywhere":
                return True
            case "inside_a_clause":
                return is_inside
            case "before_a_measure":
                return self._starts_measurement(index + 1)
            case "after_a_measure":
                return is_inside and self._ends_label(index) and self._is_quantity(index + 1)
            case "for_a_comma":
                return is_first and bool(self._output)
        return False

    def _get_drop_rule(self, index: int) -> str | None:
        if self._items[index].token.text.isupper() and index > 0:  # an acronym
            return None
        return self._table.droppable_words.get(self._get_phrase(index, index + 1))

    def _starts_measurement(self, index: int) -> bool:
        """Returns whether a measurement label and its value start at token `index`."""
        return any(
            self._is_label(index, stop)
            and (
                self._is_quantity(stop)
                or (self._is_quantity(stop + 1) and self._get_drop_rule(stop))
            )
            for stop in range(index + 1, index + MAX_PHRASE_TOKENS + 1)
        )

    def _ends_label(self, stop: int) -> bool:
        return any(self._is_label(i, stop) for i in range(max(0, stop - MAX_PHRASE_TOKENS), stop))

    def _is_label(self, start: int, stop: int) -> bool:
        return self._get_phrase(start, stop) in self._table.measurement_labels

    def _is_quantity(self, index: int) -> bool:
        types = (TokenType.NUMBER, TokenType.RANGE, TokenType.MEASUREMENT)
        return index < len(self._items) and self._items[index].token.type in types

    def _get_phrase(self, start: int, stop: int) -> str:
        # A phrase must not contain a review flag or punctuation.
        items = self._items[start:stop]
        if stop > len(self._items) or any(item.token.review_flag for item in items):
            return ""
        if any(item.separator_text != " " for item in items[1:]):
            return ""
        return " ".join(item.token.text.lower() for item in items)


def _get_boundary_strength(separator: str) -> int:
    if "\n" in separator:
        return _LINE
    if any(symbol in separator for symbol in ".;?!"):
        return _SENTENCE
    return _COMMA if "," in separator else _NONE
