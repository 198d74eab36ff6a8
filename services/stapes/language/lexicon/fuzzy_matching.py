"""Fuzzy term lookup by spelling and pronunciation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from stapes.language.lexicon.phonetic_index import PhoneticIndex, coarsen_phonetic_key, hash_ngrams
from stapes.language.phonetics import LanguageRules

MAX_RETRIEVED_TERMS = 150
MAX_MATCHES = 16
MIN_SIMILARITY = 0.45


@dataclass(frozen=True, slots=True)
class FuzzyMatch:
    text: str
    distance: float  # indel distance, averaged over the spelling and the coarse phonetic key


class FuzzyQuery:
    def __init__(self, letters: str, rules: LanguageRules) -> None:
        key = rules.get_phonetic_key(letters)
        self.letters = letters
        self.coarse_key = coarsen_phonetic_key(key)
        self.ngram_hashes = hash_ngrams(key)


@dataclass(frozen=True, repr=False)
class FuzzyMatcher:
    texts: Sequence[str]
    coarse_keys: Sequence[str]
    index: PhoneticIndex

    def find_matches(self, query: FuzzyQuery) -> list[FuzzyMatch]:
        if not (ids := self.index.find_nearest_terms(query.ngram_hashes, MAX_RETRIEVED_TERMS)):
            return []
        texts = [self.texts[i] for i in ids]
        key_distances = _compute_distances(query.coarse_key, [self.coarse_keys[i] for i in ids])
        distances = (_compute_distances(query.letters, texts) + key_distances) / 2
        scores = 1 - distances / (len(query.letters) + np.fromiter(map(len, texts), int))
        best = np.argsort(-(scores + self.index.bonuses[ids]), kind="stable")[:MAX_MATCHES]
        return [FuzzyMatch(texts[i], distances[i]) for i in best if scores[i] >= MIN_SIMILARITY]


def _compute_distances(text: str, candidates: list[str]) -> NDArray[np.float32]:
    return np.asarray(cdist([text], candidates, scorer=Indel.distance, dtype=np.float32)[0])
