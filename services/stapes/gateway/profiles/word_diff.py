"""Finds the words that a user replaced, and aligns each replacement with its original."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

from rapidfuzz.distance import Indel

Words = tuple[str, ...]
Alignment = tuple[float, slice, slice]  # similarity, old span, new span

TOKEN_PATTERN = re.compile(r"\w+(?:['’+/.-]\w+)*|[^\w\s]")
MAX_OLD_WORDS = 4  # into which the recognizer may split one term
MAX_NEW_WORDS = 3
MAX_EDIT_WORDS = 6  # a longer run is a rewrite, in which some pair would be similar by chance
CONTEXT_WORDS = 3


@dataclass(frozen=True, slots=True)
class Substitution:
    left_context: Words  # both contexts are from the corrected text
    old_words: Words
    new_words: Words
    right_context: Words
    similarity: float  # from 0 to 1


def find_substitutions(
    old_text: str, new_text: str, score_pair: Callable[[Words, Words], float], min_similarity: float
) -> Iterator[Substitution]:
    old_words, new_words = _tokenize_text(old_text), _tokenize_text(new_text)

    def align_spans(old_run: slice, new_run: slice) -> list[Alignment]:
        """Returns, in text order, greedily paired spans that reach `min_similarity`."""
        old_spans = _list_spans(old_words, old_run, MAX_OLD_WORDS)
        pairs = product(old_spans, _list_spans(new_words, new_run, MAX_NEW_WORDS))
        candidates = [(score_pair(old_words[a], new_words[b]), a, b) for a, b in pairs]
        match = max(candidates, key=lambda pair: (pair[0], -len(new_words[pair[2]])), default=None)
        if not match or match[0] < min_similarity:
            return []
        _, old_span, new_span = match
        left = slice(old_run.start, old_span.start), slice(new_run.start, new_span.start)
        right = slice(old_span.stop, old_run.stop), slice(new_span.stop, new_run.stop)
        return [*align_spans(*left), match, *align_spans(*right)]

    for old_run, new_run in _find_replaced_runs(old_words, new_words):
        is_rewrite = max(len(old_words[old_run]), len(new_words[new_run])) > MAX_EDIT_WORDS
        alignments = [] if is_rewrite else align_spans(old_run, new_run)
        for similarity, old_span, new_span in alignments or [(0.0, old_run, new_run)]:
            if any(map(_is_word, old_words[old_span])) and any(map(_is_word, new_words[new_span])):
                left = new_words[max(0, new_span.start - CONTEXT_WORDS) : new_span.start]
                right = new_words[new_span.stop : new_span.stop + CONTEXT_WORDS]
                yield Substitution(
                    left, old_words[old_span], new_words[new_span], right, similarity
                )


def _tokenize_text(text: str) -> Words:
    return tuple(TOKEN_PATTERN.findall(unicodedata.normalize("NFC", text)))


def _find_replaced_runs(old_words: Words, new_words: Words) -> Iterator[tuple[slice, slice]]:
    """Yields each pair of spans whose words differ, ignoring the case of initial letters."""
    keys = ([word[:1].lower() + word[1:] for word in words] for words in (old_words, new_words))
    old_start = new_start = 0
    for block in Indel.editops(*keys).as_matching_blocks():
        if old_start < block.a and new_start < block.b:
            yield slice(old_start, block.a), slice(new_start, block.b)
        old_start, new_start = block.a + block.size, block.b + block.size


def _list_spans(tokens: Words, run: slice, max_length: int) -> Iterator[slice]:
    for start in range(run.start, run.stop):
        for stop in range(start + 1, min(start + max_length, run.stop) + 1):
            if not _is_word(tokens[stop - 1]):
                break
            yield slice(start, stop)


def _is_word(token: str) -> bool:
    return any(map(str.isalnum, token))
