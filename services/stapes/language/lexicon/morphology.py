"""Infers entries for valid unlisted words: elided, hyphenated, compound and inflected forms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from stapes.language.lexicon.entry import LexiconEntry, WordCategory
from stapes.language.phonetics import LanguageRules

RARE_WORD_ZIPF = 1.5
MAX_COMPOUND_ZIPF = 2.4
COMPOUND_ZIPF_PENALTY = 1.0
MIN_PART_ZIPF = 2.5
MIN_PART_ZIPF_BY_LENGTH = {3: 3.8, 4: 3.0}  # like "Arm": almost any three letters are a rare word
MIN_PART_LETTERS = 3
LONG_WORD_LETTERS = 7  # a misrecognition of this length does not match a rare word by chance
MAX_COMPOUND_LETTERS = 45

EntryLookup = Callable[[str], LexiconEntry | None]


def hash_word(word: str) -> int:
    return crc32(word.encode())


class MorphologicalAnalyzer:
    def __init__(
        self, lookup: EntryLookup, rare_hashes: NDArray[np.uint32], rules: LanguageRules
    ) -> None:
        self._get_listed_entry = lookup
        self._rare_hashes = rare_hashes  # sorted hashes of valid words that are too rare to list
        self._rules = rules
        self.get_entry = lru_cache(maxsize=20_000)(self._analyze_word)

    def _analyze_word(self, word: str) -> LexiconEntry | None:
        if entry := self._get_listed_entry(word):
            return entry
        clitic, host = self._rules.split_elision(word)
        if clitic:
            entry = self.get_entry(host)
            return entry and replace(entry, word=word, written=clitic + entry.written)
        if len(word) > MAX_COMPOUND_LETTERS:
            return None
        if parts := self._get_hyphen_parts(word) if "-" in word else self._split_compound(word):
            is_medical = any(part.is_medical for part in parts)
            category = WordCategory.MEDICAL if is_medical else WordCategory.COMMON
            zipf = min(MAX_COMPOUND_ZIPF, min(p.zipf for p in parts) - COMPOUND_ZIPF_PENALTY)
            written = word if "-" in word or parts[-1].written.islower() else word.capitalize()
            return LexiconEntry(word, written, category, zipf, 0)
        return self._get_rare_entry(word) or self._get_inflected_entry(word)

    def _get_rare_entry(self, word: str) -> LexiconEntry | None:
        key = np.uint32(hash_word(word))
        is_rare = self._rare_hashes.take(self._rare_hashes.searchsorted(key), mode="clip") == key
        return LexiconEntry(word, word, WordCategory.COMMON, RARE_WORD_ZIPF, 0) if is_rare else None

    def _get_inflected_entry(self, word: str) -> LexiconEntry | None:
        suffixes = self._rules.inflection_suffixes if len(word) >= LONG_WORD_LETTERS else ()
        for suffix in filter(word.endswith, suffixes):
            stem = self._get_listed_entry(word.removesuffix(suffix))
            if stem and stem.category not in (WordCategory.COMMON, WordCategory.DRUG):
                zipf = min(RARE_WORD_ZIPF, stem.zipf)
                return LexiconEntry(word, stem.written + suffix, stem.category, zipf, 0)
        return None

    def _get_hyphen_parts(self, word: str) -> Sequence[LexiconEntry]:
        parts = [self.get_entry(part) for part in word.split("-")]
        return [part for part in parts if part] if all(parts) else []

    def _split_compound(self, word: str, max_parts: int = 3) -> Sequence[LexiconEntry]:
        for index in range(len(word) - MIN_PART_LETTERS, MIN_PART_LETTERS - 1, -1):
            head, tail = word[:index], word[index:]
            stems = map(head.removesuffix, filter(head.endswith, self._rules.compound_linkers))
            if first := next(filter(None, map(self.get_compound_part, stems)), None):
                if last := self.get_compound_part(tail):
                    return first, last
                if max_parts > 2 and (rest := self._split_compound(tail, max_parts - 1)):
                    return first, *rest
        return ()

    def get_compound_part(self, word: str) -> LexiconEntry | None:
        """Returns the entry of `word`, or None if it is not a valid part of a compound."""
        entry = self._get_listed_entry(word) if len(word) >= MIN_PART_LETTERS else None
        if len(word) >= LONG_WORD_LETTERS:
            return entry or self._get_rare_entry(word)
        min_zipf = MIN_PART_ZIPF_BY_LENGTH.get(len(word), MIN_PART_ZIPF)
        return entry if entry and entry.zipf >= min_zipf else None
