"""A text buffer that applies the effects of voice commands, as a client's editor does."""

import re
from collections import deque
from dataclasses import dataclass

from rapidfuzz.fuzz import ratio
from rapidfuzz.process import extractOne

from stapes.core.commands import Effect
from stapes.language.commands.patterns import get_match_key

MAX_HISTORY_LENGTH = 200  # phrases that can be scratched, and changes that can be undone
SEARCH_WINDOW_CHARACTERS = 2000
MIN_SIMILARITY_PERCENT = 75
_NUMBER = re.compile(r"\d[\d.,/]*\d|\d")
_WORD = re.compile(r"\w+(?:['’.,/-]\w+)*")
# "25 mg" must not become "25 Mg", nor "pH" "PH".
_CAPITALIZABLE = re.compile(r"(?<![\w'’/])(?<!\d )[^\W\d_][\w'’]*")


@dataclass(frozen=True, slots=True)
class _UndoRecord:
    span: range  # of the inserted text
    replaced_text: str
    phrases: list[range]
    section_start_index: int


class Document:
    """Editable text with undo history. Without a selection, the cursor is at the end."""

    def __init__(self, text: str = "") -> None:
        self.text = text
        self._phrases: list[range] = []  # in the order spoken
        self._selection: range | None = None
        self._section_start_index = 0  # the cursor's index after the last move
        self._history: deque[_UndoRecord] = deque(maxlen=MAX_HISTORY_LENGTH)

    @property
    def has_selection(self) -> bool:
        return self._selection is not None

    @property
    def text_before_cursor(self) -> str:
        if self._selection is None:
            return self.text[self._section_start_index :]
        return self.text[: self._selection.start]

    def insert_text(self, phrase: str) -> None:
        if phrase:
            span = self._selection or range(len(self.text), len(self.text))
            inserted_span = self._replace_span(span, phrase)
            self._phrases = [*self._phrases, inserted_span][-MAX_HISTORY_LENGTH:]

    def apply_effect(self, effect: Effect, slot_value: str = "") -> bool:
        """Applies `effect` with `slot_value`. Returns False if `effect` has no target."""
        target = self._selection or (self._phrases[-1] if self._phrases else None)
        match effect:
            case Effect.SCRATCH if target:
                has_space = self.has_selection and self.text[: target.start].endswith(" ")
                self._replace_span(range(target.start - has_space, target.stop), "")
            case Effect.UNDO if self._history:
                record = self._history.pop()
                self._splice_text(record.span, record.replaced_text)
                self._phrases = record.phrases
                self._section_start_index = record.section_start_index
            case Effect.SELECT:
                self._selection = self._find_last_match(slot_value)
                return self.has_selection
            case Effect.CAPITALIZE if target:
                self._replace_span(target, self._capitalize_words(target))
            case Effect.RESPELL if word := self._selection or self._find_last_word():
                self._selection = word
                is_capitalized = self.text[word.start].isupper()
                self.insert_text(slot_value.capitalize() if is_capitalized else slot_value)
            case Effect.MOVE:
                end, heading = len(self.text.rstrip()), f"{slot_value}:\n" if slot_value else ""
                self._replace_span(range(end, len(self.text)), "\n\n" * bool(end) + heading)
                self._section_start_index = len(self.text)
            case _:
                return effect is Effect.NONE
        return True

    def find_closest_text(self, text: str) -> str | None:
        """Returns `text` if the document contains it, else the most similar n-gram, or None.

        An n-gram must be in the last `SEARCH_WINDOW_CHARACTERS`, contain the same numbers as
        `text` and reach `MIN_SIMILARITY_PERCENT`.
        """
        if self._find_last_match(text):
            return text
        window_start = max(0, len(self.text) - SEARCH_WINDOW_CHARACTERS)
        words = list(_WORD.finditer(self.text, window_start))[::-1]
        word_count, numbers = len(_WORD.findall(text)), _NUMBER.findall(text)
        ngrams = [
            self.text[first.start() : last.end()]
            for length in range(max(1, word_count - 1), word_count + 2)
            for last, first in zip(words, words[length - 1 :], strict=False)
        ]
        ngrams = [ngram for ngram in ngrams if _NUMBER.findall(ngram) == numbers]
        best = extractOne(
            text, ngrams, scorer=ratio, processor=get_match_key, score_cutoff=MIN_SIMILARITY_PERCENT
        )
        return best[0] if best else None

    def _replace_span(self, span: range, text: str) -> range:
        """Replaces `span` with `text` as one undoable change. Returns the span of `text`."""

        def map_index(index: int) -> int:
            return index if index <= span.start else max(index, span.stop) - len(span) + len(text)

        def map_phrase(phrase: range) -> range:
            mapped = range(map_index(phrase.start), map_index(phrase.stop))
            return phrase if mapped == phrase else mapped  # undo records share unchanged ranges

        new_span = range(span.start, span.start + len(text))
        old_text = self._splice_text(span, text)
        record = _UndoRecord(new_span, old_text, self._phrases, self._section_start_index)
        self._history.append(record)
        self._phrases = list(filter(None, map(map_phrase, self._phrases)))
        self._section_start_index = map_index(self._section_start_index)
        return new_span

    def _splice_text(self, span: range, text: str) -> str:
        """Replaces `span` with `text` and clears the selection. Returns the replaced text."""
        old_text, self._selection = self.text[span.start : span.stop], None
        self.text = self.text[: span.start] + text + self.text[span.stop :]
        return old_text

    def _capitalize_words(self, span: range) -> str:
        characters = list(self.text[span.start : span.stop])
        for word in _CAPITALIZABLE.finditer(self.text, span.start, span.stop):
            if word[0].islower():
                characters[word.start() - span.start] = word[0][0].title()
        return "".join(characters)

    def _find_last_word(self) -> range | None:
        words = list(_WORD.finditer(self.text))
        return range(*words[-1].span()) if words else None

    def _find_last_match(self, text: str) -> range | None:
        """Returns the span of the last whole-word match of `text`, or None if there is none."""
        query = [_get_word_key(word) for word in _WORD.findall(text)]
        words = list(_WORD.finditer(self.text))
        keys = [_get_word_key(word[0]) for word in words]
        for index in range(len(words) - len(query), -1, -1) if query else ():
            if keys[index : index + len(query)] == query:
                return range(words[index].start(), words[index + len(query) - 1].end())
        return None


def _get_word_key(word: str) -> str:
    return word if word[0].isdigit() else get_match_key(word)
