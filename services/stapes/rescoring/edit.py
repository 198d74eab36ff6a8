"""A proposed replacement of recognized words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import TypeVar

from stapes.core.transcript import CorrectionSource, Word, normalize_word

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Edit:
    words: range  # indexes of the words to replace; never empty
    text: str  # lower-case spoken form; never empty, so that a word can carry the Correction
    source: CorrectionSource
    # The proposer's natural-log prior ratio of `text` to the recognized words. The acoustic score
    # must make up for a negative ratio, and can veto a positive one.
    prior_log_ratio: float


def slice_span(items: Sequence[T], span: range) -> Sequence[T]:
    return items[span.start : span.stop]


def iter_spans(word_count: int, max_length: int) -> Iterator[range]:
    for start in range(word_count):
        for stop in range(start + 1, min(start + max_length, word_count) + 1):
            yield range(start, stop)


def get_original_text(words: Sequence[Word]) -> str:
    """Returns the uncorrected text of `words`. A shared Correction contributes its text once."""
    firsts = (next(group) for _, group in groupby(words, lambda word: id(word.correction or word)))
    texts = (w.correction.original_text if w.correction else normalize_word(w) for w in firsts)
    return " ".join(texts)


def interpolate_word_times(old_words: Sequence[Word], texts: Sequence[str]) -> list[Word]:
    """Returns `texts` as words that divide the duration of `old_words` by character count."""
    start, duration = old_words[0].start, old_words[-1].end - old_words[0].start
    offsets = list(accumulate(map(len, texts), initial=0))
    times = [start + duration * offset // offsets[-1] for offset in offsets]
    confidence = min(word.confidence for word in old_words)
    return [Word(text, times[i], times[i + 1], confidence) for i, text in enumerate(texts)]
