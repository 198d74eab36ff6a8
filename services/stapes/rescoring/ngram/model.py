"""An interpolated n-gram model in sorted arrays, which scores many texts in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stapes.language import Language

DEFAULT_WEIGHT = 1.0
NUMBER_TOKEN = "#"  # replaces every number, so that the model cannot favor one dose
MISSING_ID = -1

IdArray = NDArray[np.int64]


@dataclass(frozen=True)
class NgramTable:
    """The n-grams of one order. The id of an n-gram is its index in `keys`."""

    keys: IdArray  # sorted: context id * vocabulary size + id of the last word
    shares: NDArray[np.float32]  # discounted probability given the context
    leftovers: NDArray[np.float32]  # backoff mass of each context

    def find_ngram_ids(self, keys: IdArray) -> IdArray:
        if not len(self.keys):
            return np.full_like(keys, MISSING_ID)
        indexes = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[indexes] == keys, indexes, MISSING_ID)


@dataclass(frozen=True, repr=False)
class NgramModel:
    language: str
    words: Sequence[str]
    counts: IdArray  # occurrences of each word in the training notes
    tables: Sequence[NgramTable]  # by ascending order, from unigrams
    weight: float = DEFAULT_WEIGHT

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def compute_log_probs(
        self, ids: IdArray, background_probs: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Returns the log-probability of each of `ids` given the ids since the last `MISSING_ID`.

        Unigrams back off to `background_probs`, each word's probability in the lexicon.
        """
        probabilities = background_probs.copy()
        contexts = np.zeros_like(ids)
        for table in self.tables:
            ngrams = table.find_ngram_ids(pack_keys(contexts, ids, len(self.words)))
            probabilities[contexts >= 0] *= table.leftovers[contexts[contexts >= 0]]
            probabilities[ngrams >= 0] += table.shares[ngrams[ngrams >= 0]]
            contexts = get_context_ids(ngrams)
        return np.log(probabilities)


def pack_keys(contexts: IdArray, ids: IdArray, word_count: int) -> IdArray:
    return np.where((contexts >= 0) & (ids >= 0), contexts * word_count + ids, MISSING_ID)


def get_context_ids(ngram_ids: IdArray) -> IdArray:
    """Returns the context id of each word, which is the previous element of `ngram_ids`."""
    return np.append(MISSING_ID, ngram_ids)[:-1]


def tokenize_words(words: Sequence[str], language: Language) -> list[str]:
    """Returns `words` with each number, of one or more words, replaced by one `NUMBER_TOKEN`."""
    tokens: list[str] = []
    for word in words:
        in_number = bool(tokens) and tokens[-1] == NUMBER_TOKEN
        if in_number and (word in language.number_words or word[:1].isdigit()):
            continue
        is_joined = language.grammar.joins_numbers and language.is_number(word)
        is_number = word in language.cardinals or is_joined or word[:1].isdigit()
        tokens.append(NUMBER_TOKEN if is_number else word)
    return tokens
