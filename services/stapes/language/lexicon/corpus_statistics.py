"""Counts words and bigrams in the medical terminologies."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from math import log2

from stapes.language.lexicon.datasets import Terminology

_DEFINITION_WEIGHT = 0.3  # of a bigram in a definition; one in a name has weight 1
_SEPARATOR_PATTERN = re.compile(r"[^\w' -]+|\S*[\d_]\S*")
_WORD_PATTERN = re.compile(r"[A-Za-z]+(?:'s)?-?")


class CorpusStatistics:
    def __init__(self, terminologies: list[Terminology]) -> None:
        self.preferred_words: set[str] = set()  # words of preferred terms
        self.term_words: set[str] = set()  # words of preferred terms and synonyms
        self.word_counts: Counter[str] = Counter()
        self.terminology_counts: Counter[str] = Counter()  # terminologies that use the word
        self.bigram_weights: dict[tuple[str, str], float] = defaultdict(float)
        self._capitalized_counts: Counter[str] = Counter()
        self._lower_case_counts: Counter[str] = Counter()
        for terminology in terminologies:
            preferred_words = self._add_word_counts(terminology.names, 1.0)
            term_words = preferred_words | self._add_word_counts(terminology.synonyms, 1.0)
            definition_words = self._add_word_counts(terminology.definitions, _DEFINITION_WEIGHT)
            self.preferred_words |= preferred_words
            self.term_words |= term_words
            self.terminology_counts.update(term_words | definition_words)

    def is_proper_name(self, word: str) -> bool:
        return self._capitalized_counts[word] > self._lower_case_counts[word]

    def _add_word_counts(self, texts: list[str], weight: float) -> set[str]:
        words: Counter[str] = Counter()
        bigrams: Counter[tuple[str, str]] = Counter()
        for text in texts:
            for sequence in split_word_sequences(text):
                words.update(map(str.lower, sequence))
                bigrams.update(pairwise(map(str.lower, sequence)))
                if not text.islower():
                    self._count_casing(sequence)
        self.word_counts.update(words)
        # Logarithmic, since a terminology repeats one phrase for every side, site and subtype.
        for bigram, count in bigrams.items():
            self.bigram_weights[bigram] += weight * log2(1 + count)
        return set(words)

    def _count_casing(self, sequence: list[str]) -> None:
        for index, (word, next_word) in enumerate(pairwise([*sequence, ""])):
            if word.islower():
                self._lower_case_counts[word] += 1
            elif index or word.endswith("'s") or next_word in ("syndrome", "disease"):
                self._capitalized_counts[word.lower()] += 1


def split_word_sequences(text: str) -> Iterator[list[str]]:
    """Yields the word lists of `text` between punctuation, numbers, abbreviations and prefixes."""
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    for part in filter(str.isascii, _SEPARATOR_PATTERN.split(text)):
        sequence: list[str] = []
        for token in _WORD_PATTERN.findall(part):
            if token.endswith("o-") or token[1:] != token[1:].lower():
                yield sequence
                sequence = []
            else:
                sequence.append(token.rstrip("-"))
        yield sequence
