"""Indexes the boosted terms outside the lexicon: keyterms and spoken punctuation."""

import math
from collections.abc import Mapping
from functools import cache, lru_cache

from stapes.core.keyterms import Keyterm
from stapes.language import Language, load_language
from stapes.language.lexicon.fuzzy_matching import FuzzyMatcher
from stapes.language.lexicon.phonetic_index import PhoneticIndex, coarsen_phonetic_key
from stapes.language.phonetics import load_rules
from stapes.language.phrase_matcher import PhraseMatcher
from stapes.language.spoken_form import verbalize_term

# Bonuses are natural logs. The fewer the keyterms, the more probable each one is.
BONUS_PER_LOG10_COUNT = 14.0
ZERO_BONUS_KEYTERM_COUNT = 1000
MAX_KEYTERM_BONUS = 14.0
BONUS_PER_BOOST = 6.0

KEYTERM_ZIPF = 3.5
DEFAULT_PUNCTUATION_ZIPF = 5.0
PUNCTUATION_ZIPFS = {".": 7.3, ",": 7.0, ":": 6.5, "\n": 6.3, "\n\n": 6.3}
MIN_PHRASE_WORD_LETTERS = 6  # a phrase's words of this length are also indexed separately

Scores = Mapping[str, float]


class TermIndex:
    def __init__(self, zipfs: Scores, bonuses: Scores, written: Mapping[str, str], language: str):
        self.zipfs = zipfs  # all three mappings are keyed by spoken form
        self.bonuses = bonuses
        rules = load_rules(language)
        pairs = [(form, key) for form in zipfs for key in rules.get_phonetic_keys(form)]
        forms, keys = [form for form, _ in pairs], [key for _, key in pairs]
        index = PhoneticIndex.from_keys(keys, [zipfs[form] for form in forms])
        self.matcher = FuzzyMatcher(forms, list(map(coarsen_phonetic_key, keys)), index)
        self.written_forms = PhraseMatcher((form.split(), text) for form, text in written.items())


@lru_cache(maxsize=16)
def compile_keyterms(keyterms: tuple[Keyterm, ...], language: str) -> TermIndex:
    table = load_language(language)
    log_ratio = max(0, math.log10(ZERO_BONUS_KEYTERM_COUNT / (len(keyterms) or 1)))
    base_bonus = min(MAX_KEYTERM_BONUS, BONUS_PER_LOG10_COUNT * log_ratio)
    bonuses: dict[str, float] = {}
    written: dict[str, str] = {}
    for keyterm in keyterms:
        bonus = base_bonus + BONUS_PER_BOOST * (keyterm.boost - 1)
        for form in (*keyterm.spoken_forms, keyterm.text):
            for spoken in verbalize_term(form, table):
                written.setdefault(spoken, keyterm.text)
                parts = [word for word in spoken.split() if len(word) >= MIN_PHRASE_WORD_LETTERS]
                for text in (spoken, *parts):
                    bonuses[text] = max(bonus, bonuses.get(text, bonus))
    return TermIndex(dict.fromkeys(bonuses, KEYTERM_ZIPF), bonuses, written, language)


@cache
def compile_punctuation_terms(language: str) -> TermIndex:
    names = get_punctuation_names(load_language(language))
    zipfs = {name: PUNCTUATION_ZIPFS.get(s, DEFAULT_PUNCTUATION_ZIPF) for s, name in names.items()}
    return TermIndex(zipfs, {}, {}, language)


def get_punctuation_names(language: Language) -> dict[str, str]:
    """Returns a mapping from each punctuation symbol to its first spoken name in `language`."""
    return {symbol: name for name, symbol in reversed(list(language.punctuation.items()))}
