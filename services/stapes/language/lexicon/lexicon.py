"""The compiled lexicon: word frequencies, categories, bigram scores and a phonetic index."""

import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from stapes.language.data_files import DATA_DIRECTORY
from stapes.language.lexicon.entry import LexiconEntry, WordCategory
from stapes.language.lexicon.fuzzy_matching import FuzzyMatcher
from stapes.language.lexicon.morphology import MorphologicalAnalyzer
from stapes.language.lexicon.phonetic_index import PhoneticIndex
from stapes.language.lexicon.site_lists import find_site_files
from stapes.language.phonetics import load_rules
from stapes.runtime.artifact_cache import get_or_build_directory

CATEGORIES = list(WordCategory)


class Lexicon:
    def __init__(self, path: Path) -> None:
        """Loads the compiled lexicon at `path`, whose stem is the language code."""
        with np.load(path) as arrays:
            written, variants, coarse_keys = (
                arrays[name].tobytes().decode() for name in ("written", "variant_of", "coarse_keys")
            )
            self._categories: bytes = arrays["categories"].tobytes()
            self._zipfs: list[float] = arrays["zipfs"].tolist()
            self._general_zipfs = arrays["general_zipfs"]
            bigrams = arrays["bigram_keys"].tolist(), arrays["bigram_scores"].tolist()
            index = PhoneticIndex(*(arrays[name] for name in PhoneticIndex.__annotations__))
            entry_ids, rare_hashes = arrays["entry_ids"].tolist(), arrays["rare_hashes"]
        words = written.lower().split("\n")
        self._written_forms: list[str] = written.split("\n")
        self._us_forms: list[str] = variants.split("\n")
        self._ids = dict(zip(words, range(len(words)), strict=True))
        self._bigram_scores: dict[int, float] = dict(zip(*bigrams, strict=True))
        self.matcher = FuzzyMatcher([words[i] for i in entry_ids], coarse_keys.split("\n"), index)
        self.rules = load_rules(path.stem)
        analyzer = MorphologicalAnalyzer(self.get_listed_entry, rare_hashes, self.rules)
        self.morphology = analyzer if len(rare_hashes) else None  # English lists all its words

    def has_word(self, word: str) -> bool:
        return word in self._ids or self._infer_entry(word) is not None

    def get_zipf(self, word: str) -> float | None:
        if (i := self._ids.get(word)) is not None:
            return self._zipfs[i]
        return entry.zipf if (entry := self._infer_entry(word)) else None

    def get_category(self, word: str) -> WordCategory | None:
        if (i := self._ids.get(word)) is not None:
            return CATEGORIES[self._categories[i]]
        return entry.category if (entry := self._infer_entry(word)) else None

    def is_medical(self, word: str) -> bool:
        return self.get_category(word) not in (None, WordCategory.COMMON)

    def get_entry(self, word: str) -> LexiconEntry | None:
        return self.get_listed_entry(word) or self._infer_entry(word)

    def get_listed_entry(self, word: str) -> LexiconEntry | None:
        """Returns the stored entry of `word` without morphological inference, or None."""
        if (i := self._ids.get(word)) is None:
            return None
        written, category = self._written_forms[i], CATEGORIES[self._categories[i]]
        zipfs = self._zipfs[i], float(self._general_zipfs[i])
        return LexiconEntry(word, written, category, *zipfs, self._us_forms[i] or None)

    def iter_entries(self) -> Iterator[LexiconEntry]:
        return filter(None, map(self.get_listed_entry, self._ids))

    def get_drug(self, word: str) -> str | None:
        """Returns the canonical spelling of the drug `word`, or None if it is not a drug."""
        i = self._get_word_id(word)
        if i < 0 or CATEGORIES[self._categories[i]] is not WordCategory.DRUG:
            return None
        return self._us_forms[i] or self._written_forms[i].lower()

    def get_bigram_score(self, left_word: str, right_word: str) -> float:
        """Returns the bigram's pointwise mutual information, or 0 if the bigram is not listed."""
        return self._bigram_scores.get(
            self._get_word_id(left_word) << 32 | self._get_word_id(right_word), 0.0
        )

    def _get_word_id(self, word: str) -> int:
        return self._ids.get(self.rules.split_elision(word)[1] if "'" in word else word, -1)

    def _infer_entry(self, word: str) -> LexiconEntry | None:
        return self.morphology.get_entry(word) if self.morphology and " " not in word else None


def load_lexicon(
    cache_dir: Path, language: str = "en", vocabulary_dir: Path | None = None
) -> Lexicon:
    """Returns the lexicon with the site terms in `vocabulary_dir`, compiled on a cache miss."""
    return _load_lexicon(cache_dir, language, tuple(find_site_files(vocabulary_dir, language)))


@cache
def _load_lexicon(cache_dir: Path, language: str, site_files: tuple[Path, ...]) -> Lexicon:
    def build_lexicon(directory: Path) -> None:
        from stapes.language.lexicon.compiler import compile_lexicon

        english = () if language == "en" else load_lexicon(cache_dir).iter_entries()
        compile_lexicon(directory / f"{language}.npz", language, english, site_files)

    # The cache key covers the compiler and its inputs, so a change to either recompiles.
    lists = (path for code in {"en", language} for path in DATA_DIRECTORY.glob(f"{code}/lexicon/*"))
    sources = sorted([*Path(__file__).parent.glob("*.py"), *lists])
    contents = (path.name.encode() + path.read_bytes() for path in (*sources, *site_files))
    rules = load_rules(language)
    rewrites = repr((rules.phonetic_rewrites, rules.pronunciation_rewrites)).encode()
    key = hashlib.sha256(b"".join([*contents, rewrites])).hexdigest()[:12]
    directory = get_or_build_directory(cache_dir / f"vocabulary-{key}", build_lexicon)
    return Lexicon(directory / f"{language}.npz")
