"""Merges the overlapping parts of a split utterance, without dropping or duplicating words."""

from dataclasses import dataclass, replace
from itertools import pairwise

from stapes.core.stream_items import Utterance
from stapes.core.transcript import Word


@dataclass(slots=True)
class OverlapMerger:
    finalized_offset: int = 0  # words before this sample were final in an earlier utterance

    def trim_words(self, words: tuple[Word, ...], utterance: Utterance) -> tuple[Word, ...]:
        words = tuple(word for word in words if _get_midpoint(word) >= self.finalized_offset)
        if utterance.overlap:
            self.finalized_offset = max(self.finalized_offset, _find_split_sample(words, utterance))
            return tuple(word for word in words if _get_midpoint(word) < self.finalized_offset)
        if utterance.state.final:
            self.finalized_offset = max(self.finalized_offset, utterance.end)
            return tuple(_clamp_word_times(word, utterance.end) for word in words)
        return words


def _get_midpoint(word: Word) -> int:
    return (word.start + word.end) // 2


def _clamp_word_times(word: Word, end: int) -> Word:
    # Models may return word times that extend into the padding after the audio.
    return replace(word, start=min(word.start, end - 1), end=end) if word.end > end else word


def _find_split_sample(words: tuple[Word, ...], utterance: Utterance) -> int:
    """Returns the center sample of the widest gap in `words`, in the middle half of the overlap."""
    first = utterance.end - utterance.overlap * 3 // 4
    last = utterance.end - utterance.overlap // 4
    spans = [(first, first), *((word.start, word.end) for word in words), (last, last)]
    gaps = [(max(left[1], first), min(right[0], last)) for left, right in pairwise(spans)]
    return sum(max(gaps, key=lambda gap: gap[1] - gap[0])) // 2
