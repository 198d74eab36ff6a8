"""Compiles the lexicon into an archive of NumPy arrays."""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stapes.language.lexicon.derived_sources import collect_derived_entries
from stapes.language.lexicon.english_sources import collect_english_entries
from stapes.language.lexicon.entry import LexiconData, LexiconEntry, WordCategory
from stapes.language.lexicon.morphology import hash_word
from stapes.language.lexicon.phonetic_index import PhoneticIndex, coarsen_phonetic_key
from stapes.language.lexicon.site_lists import merge_site_terms, read_site_terms
from stapes.language.phonetics import load_rules

MIN_COMMON_CANDIDATE_ZIPF = 2.5  # rarer non-medical words are valid, but never proposed
UNSEEN_BIGRAM_WEIGHT = 100  # smoothing weight of each word, for bigrams that no phrase contains
MIN_BIGRAM_SCORE = 0.5


def compile_lexicon(
    output_path: Path, language: str, sources: Iterable[LexiconEntry], site_files: Sequence[Path]
) -> None:
    # For a `language` other than English, terms are derived from the English entries in `sources`.
    print(f"Compiling the medical vocabulary ({language})", file=sys.stderr)
    site_terms = read_site_terms(site_files)  # first, so that an invalid file fails fast
    is_english = language == "en"
    data = collect_english_entries() if is_english else collect_derived_entries(language, sources)
    data = merge_site_terms(data, site_terms)
    entries = sorted(data.entries, key=lambda entry: not _is_indexable(entry))
    get_keys = load_rules(language).get_phonetic_keys
    keys = [(i, key) for i, e in enumerate(entries) if _is_indexable(e) for key in get_keys(e.word)]
    entry_ids, phonetic_keys = zip(*keys, strict=True)
    ids = {entry.word: i for i, entry in enumerate(entries)}
    bigram_scores = {ids[a] << 32 | ids[b]: score for (a, b), score in _score_bigrams(data).items()}
    np.savez(
        output_path,
        written=_encode_lines(entry.written for entry in entries),
        variant_of=_encode_lines(entry.variant_of or "" for entry in entries),
        coarse_keys=_encode_lines(map(coarsen_phonetic_key, phonetic_keys)),
        categories=np.array([list(WordCategory).index(e.category) for e in entries], np.uint8),
        zipfs=np.array([entry.zipf for entry in entries], np.float32),
        general_zipfs=np.array([entry.general_zipf for entry in entries], np.float32),
        bigram_keys=np.array(list(bigram_scores), np.int64),
        bigram_scores=np.array(list(bigram_scores.values()), np.float32),
        rare_hashes=np.unique(np.fromiter(map(hash_word, data.rare_words), np.uint32)),
        entry_ids=np.array(entry_ids, np.int32),
        **asdict(PhoneticIndex.from_keys(phonetic_keys, [entries[i].zipf for i in entry_ids])),
    )


def _is_indexable(entry: LexiconEntry) -> bool:
    return not entry.variant_of and (entry.is_medical or entry.zipf >= MIN_COMMON_CANDIDATE_ZIPF)


def _score_bigrams(lexicon_data: LexiconData) -> dict[tuple[str, str], float]:
    """Returns the pointwise mutual information by bigram, omitting any below `MIN_BIGRAM_SCORE`."""
    priors = {entry.word: 10 ** (entry.zipf - 9) for entry in lexicon_data.entries}
    totals: Counter[str] = Counter()
    for pair, weight in lexicon_data.bigram_weights.items():
        totals.update(dict.fromkeys(pair, weight))
    scores = {}
    for pair, weight in lexicon_data.bigram_weights.items():
        rarer, other = sorted(pair, key=priors.__getitem__)
        scores[pair] = math.log1p(weight / (totals[rarer] + UNSEEN_BIGRAM_WEIGHT) / priors[other])
    return {pair: score for pair, score in scores.items() if score >= MIN_BIGRAM_SCORE}


def _encode_lines(texts: Iterable[str]) -> NDArray[np.uint8]:
    return np.frombuffer("\n".join(texts).encode(), np.uint8)
