"""Collects the English lexicon from the model-written lists and the dependencies' data.

A misspelled entry would attract misrecognized words. Reliable sources are therefore added first.
A word from a noisy source (synonyms, definitions, web text) is added only if no entry is similar.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from math import log10

from rapidfuzz import fuzz

from stapes.language.lexicon import datasets, orthography, word_lists
from stapes.language.lexicon.corpus_statistics import CorpusStatistics, split_word_sequences
from stapes.language.lexicon.datasets import Substance
from stapes.language.lexicon.entry import LexiconData, LexiconEntry, WordCategory
from stapes.language.lexicon.orthography import SpellingIndex

# Zipf frequencies in clinical dictation.
_MIN_ZIPF = 1.0
_MARKETED_DRUG_ZIPF = 3.0
_MAX_UNLISTED_ZIPF = 3.7  # more frequent medical words are in the word lists
_PHRASE_WORD_ZIPF = 3.5
_INFLECTION_PENALTY = 0.8
_VARIANT_PENALTY = 1.0

# Zipf frequencies in general English.
_COMMON_ZIPF = 3.2  # a more frequent unlisted word is non-medical, whatever else it denotes
_RARE_ZIPF = 2.5  # a rarer word that is not in the dictionary is usually misspelled or foreign

_WORD_PATTERN = re.compile(r"[a-z]+('[a-z]+)?")


def collect_english_entries() -> LexiconData:
    terminologies = [
        datasets.load_icd_terms(),
        datasets.load_phenotypes(),
        datasets.load_diseases(),
    ]
    corpus, substances = CorpusStatistics(terminologies), datasets.load_substances()
    entries = _EntryCollector(corpus, substances).collect_entries()
    weights = dict(corpus.bigram_weights)
    drug_names = (substance.name for substance in substances if substance.is_marketed)
    drug_phrases = ((words, 1.0) for name in drug_names for words in split_word_sequences(name))
    for phrase, weight in (*drug_phrases, *word_lists.read_phrases()):
        for bigram in pairwise(phrase):
            weights[bigram] = weights.get(bigram, 0.0) + weight
    weights = {(a, b): weight for (a, b), weight in weights.items() if entries.keys() >= {a, b}}
    return LexiconData([entries[word] for word in sorted(entries)], weights)


class _EntryCollector:
    """Merges the word sources into entries. The first source of a word determines its entry."""

    def __init__(self, corpus: CorpusStatistics, substances: list[Substance]) -> None:
        self._corpus = corpus
        self._substances = sorted(substances, key=lambda s: (not s.is_marketed, not s.is_drug))
        self._zipfs = datasets.load_english_frequencies()
        self._dictionary = datasets.load_english_dictionary()
        self._misspellings = word_lists.read_misspellings()
        self._variants = word_lists.read_variants()
        self._entries: dict[str, LexiconEntry] = {}

    def collect_entries(self) -> dict[str, LexiconEntry]:
        corpus, dictionary = self._corpus, self._dictionary
        phrase_words = [word for phrase, _ in word_lists.read_phrases() for word in phrase]
        self._add_entries(self._read_listed_entries())
        self._add_entries(self._generate_inflections())
        self._add_entries(self._find_substance_names())
        self._add_entries(map(self._build_term, sorted(corpus.preferred_words)))
        self._add_entries(map(self._build_term, sorted(dictionary & corpus.word_counts.keys())))
        self._add_entries(map(self._build_term, filter(orthography.has_clinical_affix, dictionary)))
        self._add_entries(self._build_common_entry(w) for w in self._zipfs if w in dictionary)
        self._add_entries(map(self._build_term, phrase_words))
        self._add_entries(self._find_common_plurals())
        self._add_entries(self._generate_inflections())
        self._add_entries(self._find_spelling_variants())

        index = SpellingIndex(self._entries)
        self._add_entries(self._find_web_words(index))
        for entry in chain(self._find_corpus_terms(index), self._find_synonyms(index)):
            self._add_entries([entry])
            index.add_word(entry.word)
        self._add_entries(self._generate_inflections())
        for word in phrase_words:
            entry = self._entries[word]
            self._entries[word] = replace(entry, zipf=max(entry.zipf, _PHRASE_WORD_ZIPF))
        self._link_variants()
        return self._entries

    def _add_entries(self, entries: Iterable[LexiconEntry]) -> None:
        for entry in entries:
            if _WORD_PATTERN.fullmatch(entry.word) and entry.word not in self._misspellings:
                self._entries.setdefault(entry.word, entry)

    def _build_entry(self, written: str, category: WordCategory, zipf: float) -> LexiconEntry:
        word = written.lower()
        return LexiconEntry(word, written, category, round(zipf, 2), self._zipfs.get(word, 0.0))

    def _read_listed_entries(self) -> Iterator[LexiconEntry]:
        for written, category, zipf in word_lists.read_words():
            min_zipf = self._build_common_entry(written).zipf
            yield self._build_entry(written, category, max(zipf, min_zipf))

    def _build_common_entry(self, word: str) -> LexiconEntry:
        # Dictation shares its function words with general English, but little of the long tail.
        zipf = self._zipfs.get(word.lower(), 0.0)
        return self._build_entry(word, WordCategory.COMMON, max(_MIN_ZIPF, zipf - (zipf < 6) * 0.5))

    def _build_term(self, word: str) -> LexiconEntry:
        """Returns an entry for `word`, with a frequency estimated from the terminologies."""
        corpus, general_zipf = self._corpus, self._zipfs.get(word, 0.0)
        suffix_category = orthography.get_suffix_category(word)
        category = suffix_category or WordCategory.MEDICAL
        source_count = corpus.terminology_counts[word]
        zipf = _MIN_ZIPF + 0.4 * source_count + 0.4 * log10(max(1, corpus.word_counts[word]))
        is_rare_term = general_zipf < _RARE_ZIPF and source_count > 1 and word in corpus.term_words
        is_clinical = is_rare_term or orthography.has_clinical_affix(word) or suffix_category
        is_common = general_zipf >= _COMMON_ZIPF or (word in self._dictionary and not is_clinical)
        if len(word) < 4 or is_common:
            entry = self._build_common_entry(word)
            return replace(entry, zipf=round(max(entry.zipf, zipf), 2))
        if corpus.is_proper_name(word) and word not in self._dictionary:
            return self._build_entry(word.capitalize(), category, max(zipf, general_zipf - 0.5))
        zipf = min(_MAX_UNLISTED_ZIPF, max(zipf, general_zipf + 0.5))
        return self._build_entry(word, category, zipf)

    def _find_substance_names(self) -> Iterator[LexiconEntry]:
        for substance in self._substances:
            word, general_zipf = substance.name, self._zipfs.get(substance.name, 0.0)
            if len(word) < 5 or general_zipf >= _COMMON_ZIPF:
                continue
            is_medicine = substance.is_marketed or orthography.has_chemical_affix(word)
            if substance.is_drug and (is_medicine or word not in self._dictionary):
                min_zipf = _MARKETED_DRUG_ZIPF if substance.is_marketed else _MIN_ZIPF + 0.3
                zipf = max(min_zipf, min(general_zipf + 0.5, _MARKETED_DRUG_ZIPF))
                yield self._build_entry(word, WordCategory.DRUG, zipf)
            elif word not in self._dictionary:
                yield self._build_term(word)

    def _get_us_entry(self, word: str) -> LexiconEntry | None:
        return self._entries.get(self._variants.get(word) or orthography.apply_us_spelling(word))

    def _find_spelling_variants(self) -> Iterator[LexiconEntry]:
        words = {*self._zipfs, *self._corpus.term_words, *self._variants}
        for word in sorted(words - self._entries.keys()):
            if us_entry := self._get_us_entry(word):
                written = word if us_entry.written.islower() else word.capitalize()
                yield self._build_entry(written, us_entry.category, us_entry.zipf)

    def _find_common_plurals(self) -> Iterator[LexiconEntry]:
        """Yields attested non-medical plurals that are missing from the dictionary."""
        for word in self._zipfs:
            if word.endswith(("ions", "ments", "ists", "ers")) and word[:-1] in self._dictionary:
                singular = self._entries.get(word[:-1])
                if len(word) > 8 and singular and not singular.is_medical:
                    yield self._build_common_entry(word)

    def _generate_inflections(self) -> Iterator[LexiconEntry]:
        for entry in list(self._entries.values()):
            if entry.is_medical and not entry.is_generated and (form := self._inflect_term(entry)):
                zipf = max(entry.zipf - _INFLECTION_PENALTY, self._build_common_entry(form).zipf)
                yield replace(self._build_entry(form, entry.category, zipf), is_generated=True)

    def _inflect_term(self, entry: LexiconEntry) -> str | None:
        """Returns the possessive of a proper-name `entry`, the plural of any other, or None."""
        possessive, plural = f"{entry.word}'s", f"{entry.word}s"
        if not entry.written.islower():
            is_attested = possessive in self._corpus.word_counts or possessive in self._zipfs
            is_drug = entry.category is WordCategory.DRUG
            return f"{entry.written}'s" if is_attested and not is_drug else None
        is_frequent = plural in self._zipfs and entry.zipf >= _PHRASE_WORD_ZIPF
        is_attested = plural in self._dictionary or is_frequent
        if is_attested and len(plural) > 4 and entry.word[-1] not in "syiuo":
            return plural
        return orthography.pluralize_noun(entry.word)

    def _find_web_words(self, index: SpellingIndex) -> Iterator[LexiconEntry]:
        """Yields entries for the names, neologisms and clinical words of the web corpus."""
        for word, zipf in self._zipfs.items():
            if word in self._entries or not _WORD_PATTERN.fullmatch(word):
                continue
            if f"{word[:-1]}'{word[-1]}" in self._dictionary:  # "dont", "thats"
                continue
            if zipf >= _COMMON_ZIPF:
                yield self._build_common_entry(word)
            elif word in self._corpus.term_words or not index.is_pronounceable(word):
                continue
            elif len(word) >= 9 and orthography.has_clinical_affix(word):
                if not index.has_similar_word(word):
                    yield self._build_term(word)
            elif zipf >= _RARE_ZIPF and (len(word) < 6 or not index.has_similar_word(word)):
                yield self._build_common_entry(word)

    def _find_corpus_terms(self, index: SpellingIndex) -> Iterator[LexiconEntry]:
        """Yields entries for new corpus words, by descending occurrence count."""
        # In this order, a word is indexed before its misspellings are checked.
        corpus = self._corpus
        for word, count in corpus.word_counts.most_common():
            if word in self._entries or len(word) < 5 or not index.is_pronounceable(word):
                continue
            if any((word[:i], word[i:]) in corpus.bigram_weights for i in range(4, len(word) - 3)):
                continue  # a missing space
            is_confirmed = corpus.terminology_counts[word] > 1 and word in self._zipfs
            is_attested = word in corpus.term_words or count > 1 or word in self._zipfs
            is_long = len(word) >= 12 or orthography.get_suffix_category(word)
            if is_confirmed or ((is_attested or is_long) and not index.has_similar_word(word)):
                yield self._build_term(word)

    def _find_synonyms(self, index: SpellingIndex) -> Iterator[LexiconEntry]:
        for substance in self._substances:
            for name in filter(str.isascii, (substance.name, *substance.synonyms)):
                for word in chain.from_iterable(split_word_sequences(name)):
                    if self._is_new_word(word, name, substance, index):
                        yield self._build_synonym_entry(word, name, substance)

    def _is_new_word(self, word: str, synonym: str, drug: Substance, index: SpellingIndex) -> bool:
        if word in self._entries or len(word) < 5:
            return False
        # Brand names are coined to be unlike other words, so they may have unusual trigrams.
        is_brand = drug.is_marketed and word == synonym and len(word) > 5
        if not (is_brand or index.is_pronounceable(word)):
            return False
        if synonym != drug.name:
            is_respelling = any(fuzz.ratio(word, part) >= 80 for part in drug.name.split())
            if is_respelling or orthography.has_foreign_suffix(word):
                return False
            # Multi-word synonyms are often Latin, Spanish or botanical names.
            if word != synonym and not orthography.has_chemical_affix(word):
                return False
        return not index.has_similar_word(word)

    def _build_synonym_entry(self, word: str, synonym: str, substance: Substance) -> LexiconEntry:
        zipf, is_full_name = max(_MIN_ZIPF, self._zipfs.get(word, 0.0)), word == synonym
        if word in self._dictionary or zipf >= _RARE_ZIPF:
            return self._build_common_entry(word)
        if not (substance.is_marketed or (substance.is_drug and is_full_name)):
            return self._build_entry(word, WordCategory.MEDICAL, zipf)
        is_brand = is_full_name and (len(word) < 9 or not orthography.has_chemical_affix(word))
        zipf += 0.5 * (substance.is_marketed and is_full_name)
        return self._build_entry(word.capitalize() if is_brand else word, WordCategory.DRUG, zipf)

    def _link_variants(self) -> None:
        for word, entry in self._entries.items():
            us_entry = self._get_us_entry(word)
            if not us_entry or us_entry is entry:
                continue
            # The rules also map "advertise" to "advertize", which is the rarer spelling.
            is_rarer = us_entry.general_zipf < entry.general_zipf - 0.5
            if is_rarer and word in self._dictionary and word not in self._variants:
                continue
            zipf = round(max(_MIN_ZIPF, us_entry.zipf - _VARIANT_PENALTY), 2)
            self._entries[word] = replace(
                entry, category=us_entry.category, zipf=zipf, variant_of=us_entry.word
            )
