"""Finds words of an n-gram model's vocabulary that are similar to recognized words."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Indel

from stapes.language import Language
from stapes.language.lexicon.fuzzy_matching import FuzzyQuery
from stapes.language.lexicon.lexicon import Lexicon
from stapes.language.phonetics import load_rules
from stapes.rescoring.ngram.model import NUMBER_TOKEN, NgramModel
from stapes.rescoring.proposers.vocabulary.terms import TermIndex

MAX_COMMON_WORDS = 8000  # words in the lexicon, searched by spelling
MAX_SPELLING_MATCHES = 10
MIN_SIMILARITY = 0.6
SHORT_WORD_LETTERS = 4  # short words are confused with each other regardless of spelling
MAX_SHORT_WORDS = 24
MAX_SITE_WORDS = 3000  # words outside the lexicon, also searched by pronunciation
MIN_OCCURRENCES = 3  # a rarer word outside the lexicon may be a typo


class SiteVocabulary:
    def __init__(self, model: NgramModel, lexicon: Lexicon, language: Language) -> None:
        values = language.number_words | language.months | {NUMBER_TOKEN}
        known_words: list[str] = []
        site_words: dict[str, float] = {}
        for index in np.argsort(-model.counts, kind="stable").tolist():
            word = model.words[index]
            # Only VocabularyProposer proposes drugs, so that each competes with its sound-alikes.
            if word in values or lexicon.get_drug(word) or (len(word) == 1 and word != "a"):
                continue
            if lexicon.has_word(word):
                known_words.append(word)
            elif model.counts[index] >= MIN_OCCURRENCES and len(site_words) < MAX_SITE_WORDS:
                site_words[word] = 0
        self._common_words = common = known_words[:MAX_COMMON_WORDS]
        self._short_words = [w for w in common if len(w) <= SHORT_WORD_LETTERS][:MAX_SHORT_WORDS]
        self._matcher = TermIndex(site_words, {}, {}, language.code).matcher if site_words else None
        self._rules = load_rules(language.code)

    def find_replacements(self, words: Sequence[str], include_common: bool) -> list[str]:
        """Returns the replacement texts for `words`, in which "" denotes a deletion."""
        letters, texts = "".join(words), list[str]()
        if self._matcher:
            texts += (m.text for m in self._matcher.find_matches(FuzzyQuery(letters, self._rules)))
        if include_common and len(words) <= 2:
            scorer, limit = Indel.normalized_similarity, MAX_SPELLING_MATCHES
            matches = process.extract(
                letters, self._common_words, scorer=scorer, limit=limit, score_cutoff=MIN_SIMILARITY
            )
            texts += (text for text, _, _ in matches)
        if include_common and len(words) == 1 and len(letters) <= SHORT_WORD_LETTERS:
            texts += [*self._short_words, ""]
        return [text for text in dict.fromkeys(texts) if text not in words]
