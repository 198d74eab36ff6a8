"""Splits an utterance into phrases, the word spans that are each assigned to one speaker."""

from collections.abc import Sequence
from enum import IntEnum

from stapes.core.transcript import Word, to_samples

MAX_PHRASE_SAMPLES = to_samples(1.6)  # the speaker encoder's training clip length
MIN_PAUSE_SAMPLES = to_samples(0.3)


class BoundaryType(IntEnum):
    """The boundary that a word's trailing punctuation marks. The values are serialized."""

    NONE = 0
    CLAUSE = 1
    SENTENCE = 2
    QUESTION = 3


BOUNDARY_PUNCTUATION = {
    BoundaryType.CLAUSE: tuple(",;:，"),
    BoundaryType.SENTENCE: tuple(".!…。"),
    BoundaryType.QUESTION: tuple("?？"),
}


def get_boundary_type(word: Word) -> BoundaryType:
    text = word.text.rstrip("\"'”“»)")
    matches = (key for key, suffixes in BOUNDARY_PUNCTUATION.items() if text.endswith(suffixes))
    return next(matches, BoundaryType.NONE)


def split_phrases(words: Sequence[Word]) -> list[range]:
    """Returns phrases as index ranges into `words`, split at sentence ends, at pauses of at least
    `MIN_PAUSE_SAMPLES`, and within spans longer than `MAX_PHRASE_SAMPLES`."""
    ends = [
        index
        for index in range(1, len(words))
        if get_boundary_type(words[index - 1]) >= BoundaryType.SENTENCE
        or words[index].start - words[index - 1].end >= MIN_PAUSE_SAMPLES
    ]
    spans = [range(*span) for span in zip([0, *ends], [*ends, len(words)], strict=True)]
    return [phrase for span in spans if span for phrase in _split_long_span(words, span)]


def _split_long_span(words: Sequence[Word], span: range) -> list[range]:
    start, end = words[span[0]].start, words[span[-1]].end
    if end - start <= MAX_PHRASE_SAMPLES or len(span) == 1:
        return [span]

    def score_split(index: int) -> float:
        left_word, right_word = words[index - 1], words[index]
        center_offset = abs(left_word.end + right_word.start - start - end) / 2
        clause_bonus = to_samples(0.2) * (get_boundary_type(left_word) is BoundaryType.CLAUSE)
        return right_word.start - left_word.end + clause_bonus - center_offset / 4

    index = max(span[1:], key=score_split)
    halves = range(span.start, index), range(index, span.stop)
    return [phrase for half in halves for phrase in _split_long_span(words, half)]
