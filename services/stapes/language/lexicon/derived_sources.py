"""Collects the lexicon of a language that has no installable terminology.

Terms come from the model-written lists, from English terms respelled by rule, and from the
clinical words of the language's dictionaries. Other words are included to prevent their correction.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from stapes.language.lexicon import datasets, word_lists
from stapes.language.lexicon.derivation import DerivationRules, get_spelling_key, strip_accents
from stapes.language.lexicon.entry import LexiconData, LexiconEntry, WordCategory
from stapes.language.lexicon.orthography import (
    SpellingIndex,
    get_suffix_category,
    has_clinical_affix,
)

# Zipf frequencies in clinical dictation.
_MIN_ZIPF = 1.0
_MAX_UNLISTED_ZIPF = 3.7
_UNATTESTED_PENALTY = 0.5  # for a derived spelling that no source contains
_INFLECTION_PENALTY = 0.5
_FREQUENT_TERM_ZIPF = 2.5  # minimum for generating unattested forms

# Zipf frequencies in general text.
_COMMON_ZIPF = 3.4  # a more frequent word is non-medical, whatever its affixes
_FALSE_COGNATE_ZIPF = 4.2  # a more frequent word is non-medical, even if it is an English term
_RARE_ZIPF = 2.5  # a rarer non-medical word is valid, but never proposed

_MIN_TERM_LETTERS = 6  # a shorter word can resemble a term by chance
_INVARIANT_CATEGORIES = (WordCategory.DRUG, WordCategory.ORGANISM)
_TRANSLATED_PREFIX_PATTERN = re.compile("non|post|mid|un(?!i)|over|under")
_WORD_PATTERN = re.compile(r"[^\W\d_]+(['-][^\W\d_]+)*")


def collect_derived_entries(language: str, english_entries: Iterable[LexiconEntry]) -> LexiconData:
    collector = _EntryCollector(language)
    entries = collector.collect_entries(english_entries)
    weights = {
        bigram: weight
        for phrase, weight in word_lists.read_phrases(language)
        for bigram in pairwise(phrase)
        if entries.keys() >= set(bigram)
    }
    return LexiconData([entries[word] for word in sorted(entries)], weights, collector.rare_words)


class _EntryCollector:
    """Merges the word sources into entries. The first source of a word determines its entry."""

    def __init__(self, language: str) -> None:
        self._language = language
        self._rules = DerivationRules(language)
        self._zipfs = datasets.load_frequencies(language)
        self._dictionary = datasets.load_word_forms(language)
        # The most frequent dictionary word for each spelling key. Web text has many misspellings.
        self._spellings: dict[str, str] = {}
        used_words = [word for word in self._dictionary if word.casefold() in self._zipfs]
        for word in sorted(used_words, key=lambda word: (-self._get_zipf(word), word)):
            if not self._rules.is_foreign_word(word):
                self._spellings.setdefault(get_spelling_key(word), word)
        web_words = filter(_WORD_PATTERN.fullmatch, self._zipfs)
        self._web_keys = {w: get_spelling_key(w) for w in web_words if w not in self._dictionary}
        self._entries: dict[str, LexiconEntry] = {}
        self._proper_names: set[str] = set()
        self.rare_words: set[str] = set()

    def collect_entries(self, english_entries: Iterable[LexiconEntry]) -> dict[str, LexiconEntry]:
        for written, category, zipf in word_lists.read_words(self._language):
            self._add_entry(written, category, zipf)
        self._add_derived_terms(english_entries)
        for word in filter(self._is_rare_term, self._dictionary):
            self._add_term(word)
        self._add_inflections()
        self._add_web_words()
        for word in self._dictionary:
            self._add_common_word(word)
        return self._entries

    def _get_zipf(self, word: str) -> float:
        return self._zipfs.get(word.casefold(), 0.0)

    def _add_entry(self, written: str, category: WordCategory, zipf: float) -> None:
        word, general_zipf = written.lower(), self._get_zipf(written)
        if word not in self._entries and _WORD_PATTERN.fullmatch(word):
            zipf = max(_MIN_ZIPF, zipf, general_zipf - (general_zipf < 6) * 0.5)
            self._entries[word] = LexiconEntry(
                word, written, category, round(zipf, 2), general_zipf
            )

    def _add_term(self, word: str) -> None:
        zipf = min(_MAX_UNLISTED_ZIPF, self._get_zipf(word) + 0.5)
        self._add_entry(self._rules.apply_casing(word), WordCategory.MEDICAL, zipf)

    def _add_common_word(self, word: str) -> None:
        if self._get_zipf(word) >= _RARE_ZIPF:
            self._add_entry(word, WordCategory.COMMON, _MIN_ZIPF)
        elif word not in self._entries:
            self.rare_words.add(word)

    def _is_rare_term(self, word: str) -> bool:
        is_rare = len(word) > _MIN_TERM_LETTERS and self._get_zipf(word) < _COMMON_ZIPF
        return (
            is_rare and self._rules.is_clinical_word(word) and not self._rules.is_foreign_word(word)
        )

    def _add_derived_terms(self, english_entries: Iterable[LexiconEntry]) -> None:
        listed_keys = set(map(get_spelling_key, self._entries))
        web_words = {key: word for word, key in reversed(self._web_keys.items())}
        terms = {entry.word: entry for entry in english_entries if entry.is_medical}
        for word, entry in sorted(terms.items(), key=lambda term: -term[1].zipf):
            is_plural = word.endswith("s") and word[:-1].removesuffix("'") in terms
            if is_plural or entry.variant_of or len(word) < _MIN_TERM_LETTERS:
                continue
            for derived, is_reliable in self._derive_spellings(entry):
                if (key := get_spelling_key(derived.lower())) in listed_keys:
                    continue
                attested = self._find_spelling(derived.lower(), entry, key, web_words.get(key, ""))
                spelling = attested or derived
                is_reliable &= not _TRANSLATED_PREFIX_PATTERN.match(word)
                if (attested or is_reliable) and self._get_zipf(spelling) < _FALSE_COGNATE_ZIPF:
                    zipf = entry.zipf - _UNATTESTED_PENALTY * (not attested)
                    self._add_entry(self._apply_casing(spelling, entry), entry.category, zipf)

    def _apply_casing(self, word: str, source: LexiconEntry) -> str:
        if not source.written.islower():
            self._proper_names.add(word.lower())
            return word.capitalize()
        if source.category is WordCategory.DRUG:
            return self._rules.apply_drug_casing(word)
        is_latin = word == source.word and word.endswith(("alis", "aris", "a", "ae", "i", "us"))
        return word if is_latin else self._rules.apply_casing(word)  # Latin may be an adjective

    def _derive_spellings(self, entry: LexiconEntry) -> Iterator[tuple[str, bool]]:
        """Yields (spelling, whether it is usable without attestation) for English `entry`."""
        word, category = entry.word, entry.category
        if not entry.written.islower():  # a proper name, or a brand that may not be sold locally
            if entry.written.istitle():
                yield entry.written, category is not WordCategory.DRUG
        elif category is WordCategory.DRUG and not word.endswith("ic"):
            yield self._rules.derive_drug_name(word), True
        elif category is WordCategory.ORGANISM:
            yield word, True
        else:
            if term := self._rules.derive_term(word):
                is_greek = bool(has_clinical_affix(word) or get_suffix_category(word))
                yield term, is_greek or entry.zipf >= _FREQUENT_TERM_ZIPF
            if self._rules.can_keep_latin(word):
                yield word, category is WordCategory.ANATOMY or self._rules.must_keep_latin(word)

    def _find_spelling(self, spelling: str, entry: LexiconEntry, key: str, web_word: str) -> str:
        """Returns the form of `spelling` in the dictionary or web corpus, or "" if none."""
        if spelling in self._dictionary:
            return spelling
        is_invariant = entry.category in _INVARIANT_CATEGORIES or not entry.written.islower()
        word = self._spellings.get(key, spelling)
        is_allowed = not is_invariant or strip_accents(word) == strip_accents(spelling)
        if is_allowed and self._get_zipf(word) > self._get_zipf(spelling):
            return word
        if spelling in self._web_keys:
            return spelling
        is_accented = not web_word.isascii() and strip_accents(web_word) == strip_accents(spelling)
        return web_word if is_accented and not self._rules.is_foreign_word(web_word) else ""

    def _add_inflections(self) -> None:
        for entry in list(self._entries.values()):
            if entry.category in _INVARIANT_CATEGORIES or entry.word in self._proper_names:
                continue
            for word in self._rules.generate_inflections(entry.word):
                is_attested = word in self._dictionary or word in self._web_keys
                is_common = self._get_zipf(word) >= _FALSE_COGNATE_ZIPF
                if word in self._entries or is_common or len(word) < _MIN_TERM_LETTERS:
                    continue
                if is_attested or entry.zipf >= _FREQUENT_TERM_ZIPF:
                    written = word if entry.written.islower() else word.capitalize()
                    self._add_entry(written, entry.category, entry.zipf - _INFLECTION_PENALTY)
                    self._entries[word] = replace(self._entries[word], is_generated=True)
                else:
                    self.rare_words.add(word)

    def _add_web_words(self) -> None:
        """Adds web-corpus words by descending frequency, omitting misspellings of known words."""
        known_keys = self._spellings.keys() | map(get_spelling_key, self._entries)
        terms = SpellingIndex(e.word for e in self._entries.values() if not e.is_generated)
        for word, key in self._web_keys.items():
            zipf, spelling = self._zipfs[word], self._spellings.get(key)
            min_zipf = min(self._get_zipf(spelling), _COMMON_ZIPF) if spelling else _COMMON_ZIPF
            if word in self._entries or (key in known_keys and zipf < min_zipf):
                continue
            is_rare = zipf < _RARE_ZIPF and len(word) > _MIN_TERM_LETTERS
            if is_rare and terms.is_within_one_edit(word):
                continue
            if key in known_keys:  # frequent enough to be valid, but propose the known spelling
                self.rare_words.add(word)
            elif self._is_rare_term(word):
                self._add_term(word)
            else:
                self._add_common_word(word)
            known_keys.add(key)
