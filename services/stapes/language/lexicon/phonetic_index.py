"""An inverted index from phonetic n-grams to terms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

BUCKET_COUNT = 1 << 16
BONUS_PER_ZIPF = 0.05
_VOWELS_PATTERN = re.compile("[aeiou]+")
_DEVOICING_TABLE = str.maketrans("bdgvjm", "ptkfkn")


@dataclass(frozen=True)
class PhoneticIndex:
    """Maps each n-gram hash to the ids of its terms, in flat arrays that load without parsing."""

    offsets: NDArray[np.int32]  # into `postings`, for each bucket
    postings: NDArray[np.int32]
    sizes: NDArray[np.float32]  # n-gram count of each term
    bonuses: NDArray[np.float32]  # added to each term's similarity, which ranges from 0 to 1

    @classmethod
    def from_keys(cls, phonetic_keys: Sequence[str], zipfs: Sequence[float]) -> Self:
        hashes = list(map(hash_ngrams, phonetic_keys))
        sizes = list(map(len, hashes))
        buckets = np.concatenate([np.zeros(0, np.intp), *hashes])
        term_ids = np.repeat(np.arange(len(hashes), dtype=np.int32), sizes)
        offsets = np.append(0, np.bincount(buckets, minlength=BUCKET_COUNT).cumsum())
        postings = term_ids[buckets.argsort(kind="stable")]
        bonuses = BONUS_PER_ZIPF * np.array(zipfs, np.float32)
        return cls(offsets.astype(np.int32), postings, np.array(sizes, np.float32), bonuses)

    def find_nearest_terms(self, hashes: NDArray[np.intp], max_count: int) -> list[int]:
        """Returns the ids of the up to `max_count` terms most similar to `hashes`, unsorted."""
        starts, stops = self.offsets[hashes].tolist(), self.offsets[hashes + 1].tolist()
        postings = (self.postings[a:b] for a, b in zip(starts, stops, strict=True) if a < b)
        overlaps = np.bincount(np.concatenate([self.postings[:0], *postings]))
        ids = np.flatnonzero(overlaps > len(hashes) // 5)
        if len(ids) > max_count:
            similarity = 2 * overlaps[ids] / (len(hashes) + self.sizes[ids]) + self.bonuses[ids]
            ids = ids[np.argpartition(-similarity, max_count)[:max_count]]
        return list(ids.tolist())


def coarsen_phonetic_key(key: str) -> str:
    """Returns `key` with each vowel sequence replaced by "a" and with consonants devoiced."""
    return _VOWELS_PATTERN.sub("a", key).translate(_DEVOICING_TABLE)


def hash_ngrams(key: str) -> NDArray[np.intp]:
    """Returns the distinct bucket indexes of the bigrams and trigrams of the phonetic `key`."""
    padded = f"^{key}$"
    coarse = coarsen_phonetic_key(padded)
    sources = (padded, 2), (padded, 3), (coarse.replace("a", "").upper(), 3), (coarse.upper(), 3)
    ngrams = (text[i : i + n] for text, n in sources for i in range(len(text) - n + 1))
    return np.fromiter({crc32(ngram.encode()) % BUCKET_COUNT for ngram in ngrams}, np.intp)
