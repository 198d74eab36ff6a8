import re
from collections import Counter

import pytest

from stapes.language.lexicon import datasets, orthography, word_lists
from stapes.language.lexicon.corpus_statistics import split_word_sequences
from stapes.language.lexicon.english_sources import collect_english_entries
from stapes.language.lexicon.entry import WordCategory


@pytest.fixture(scope="module")
def lexicon_data():
    return collect_english_entries()


@pytest.fixture(scope="module")
def entries(lexicon_data):
    return {entry.word: entry for entry in lexicon_data.entries}


def test_entries_are_sorted_normalized_words(lexicon_data, entries):
    assert [entry.word for entry in lexicon_data.entries] == sorted(entries)
    for word, entry in entries.items():
        assert re.fullmatch("[a-z']+", word)
        assert entry.written.lower() == word
        assert 1 <= entry.zipf < 8
        assert entry.category is not WordCategory.COMMON or entry.written == word
        assert entry.variant_of is None or entries[entry.variant_of].variant_of is None


def test_each_category_has_minimum_entry_count(lexicon_data):
    counts = Counter(
        e.category for e in lexicon_data.entries if not e.is_generated and not e.variant_of
    )
    assert counts.pop(WordCategory.COMMON) > 90_000
    assert counts.total() > 37_000
    assert counts[WordCategory.DRUG] > 13_000
    assert len(counts) == len(WordCategory) - 1
    assert min(counts.values()) > 250


@pytest.mark.parametrize(
    ("written", "category"),
    [
        ("metoprolol", WordCategory.DRUG),
        ("Eliquis", WordCategory.DRUG),
        ("veltuzumab", WordCategory.DRUG),
        ("Crohn's", WordCategory.CONDITION),
        ("trypanosomiasis", WordCategory.CONDITION),
        ("nodules", WordCategory.CONDITION),
        ("peroneal", WordCategory.ANATOMY),
        ("Staphylococcus", WordCategory.ORGANISM),
        ("cholecystectomy", WordCategory.PROCEDURE),
        ("cholecystectomies", WordCategory.PROCEDURE),
        ("nontender", WordCategory.MEDICAL),
        ("sonata", WordCategory.COMMON),  # also a brand
        ("speculated", WordCategory.COMMON),
        ("mathematician", WordCategory.COMMON),
        ("jennifer", WordCategory.COMMON),
        ("don't", WordCategory.COMMON),
    ],
)
def test_entry_has_expected_casing_and_category(entries, written, category):
    entry = entries[written.lower()]
    assert (entry.written, entry.category) == (written, category)


@pytest.mark.parametrize(
    "word",
    [
        *("metoprololum", "atorvastatina", "simvastatine", "coffeinum"),  # other languages
        *("metaclopramide", "azythromycin", "hypercapnea", "dizzyness", "aneurism"),
        *("opthalmology", "diarhea", "untill", "dont", "metatarsusadductus"),
    ],
)
def test_misspellings_are_excluded(entries, word):
    assert word not in entries


@pytest.mark.parametrize(
    "descending_words",
    [
        ("the", "patient", "metoprolol", "nadolol", "veltuzumab"),
        ("spiculated", "speculated"),
        ("nodule", "nodules", "noodles"),
        ("hemoglobin", "haemoglobin"),
    ],
)
def test_zipf_order_follows_clinical_usage(entries, descending_words):
    zipfs = [entries[word].zipf for word in descending_words]
    assert zipfs == sorted(set(zipfs), reverse=True)


@pytest.mark.parametrize(
    ("word", "us_spelling"),
    [
        ("haemoglobin", "hemoglobin"),
        ("oesophagus", "esophagus"),
        ("tumour", "tumor"),
        ("aciclovir", "acyclovir"),
        ("hemoglobin", None),
        ("haemophilus", None),
        ("advertise", None),
        ("four", None),
        ("mourning", None),
    ],
)
def test_variant_links_to_us_spelling(entries, word, us_spelling):
    assert entries[word].variant_of == us_spelling


@pytest.mark.parametrize(
    ("correct", "incorrect"),
    [
        ("spiculated nodule", "speculated nodule"),
        ("ileal conduit", "iliac conduit"),
        ("peroneal nerve", "perineal nerve"),
        ("perineal pain", "peroneal pain"),
        ("pleural effusion", "plural effusion"),
        ("ferrous sulfate", "ferrous sulfite"),
        ("bowel sounds", "vowel sounds"),
    ],
)
def test_bigram_weights_separate_similar_words(lexicon_data, correct, incorrect):
    assert lexicon_data.bigram_weights[
        tuple(correct.split())
    ] > 10 + lexicon_data.bigram_weights.get(tuple(incorrect.split()), 0)


def test_bigrams_contain_only_lexicon_words(lexicon_data, entries):
    assert {word for pair in lexicon_data.bigram_weights for word in pair} <= entries.keys()


def test_each_listed_word_is_included_and_listed_once(entries):
    listed = Counter(written.lower() for written, _, _ in word_lists.read_words())
    assert [word for word, count in listed.items() if count > 1 or word not in entries] == []
    assert [v for v, us in word_lists.read_variants().items() if entries[v].variant_of != us] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Pleural effusion, left side", [["Pleural", "effusion"], ["left", "side"]]),
        ("Sjögren's syndrome", [["Sjogren's", "syndrome"]]),
        ("Low IgA level", [["Low"], ["level"]]),
        ("Type 2 diabetes", [["Type"], ["diabetes"]]),
        ("Oculo-dental dysplasia", [["dental", "dysplasia"]]),
    ],
)
def test_text_splits_into_word_sequences(text, expected):
    assert [sequence for sequence in split_word_sequences(text) if sequence] == expected


@pytest.mark.parametrize(
    ("word", "is_similar"),
    [("cephalexine", True), ("cephlaexin", True), ("cefalexinum", True), ("cefazolin", False)],
)
def test_spelling_index_detects_similar_words(word, is_similar):
    assert orthography.SpellingIndex(["cephalexin"]).has_similar_word(word) is is_similar


def test_lexicon_has_over_fifty_thousand_terms(lexicon_data, entries):
    sources = datasets.load_icd_terms(), datasets.load_phenotypes(), datasets.load_diseases()
    names = [name for source in sources for name in source.names]
    names += [substance.name for substance in datasets.load_substances()]
    spoken = {
        tuple(word for sequence in split_word_sequences(name) for word in sequence)
        for name in names
    }
    phrases = {term for term in spoken if len(term) > 1 and entries.keys() >= set(term)}
    medical = (entry for entry in lexicon_data.entries if entry.category is not WordCategory.COMMON)
    words = [entry for entry in medical if not entry.is_generated and not entry.variant_of]
    assert len(words) > 35_000
    assert len(words) + len(phrases) > 50_000
