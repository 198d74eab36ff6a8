"""Maps a misspelled or misrecognized word to a similar term, unless the match is ambiguous."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import zip_longest

from rapidfuzz import process
from rapidfuzz.distance import OSA

from stapes.language.phonetics import load_rules
from stapes.notes.entities.terms import TermIndex
from stapes.notes.parsing.document import Document
from stapes.notes.parsing.tokens import Token

MIN_WORD_LENGTH = 6
MAX_WORD_LENGTH = 30
MIN_SKELETON_LENGTH = 7  # three syllables
MAX_SEARCH_COUNT = 3000  # per document; bounds the cost of input made up of unknown words


class SpellingCorrector:
    """Corrects the spelling of one document's tokens, caching up to `MAX_SEARCH_COUNT` words."""

    def __init__(self, document: Document, terms: TermIndex) -> None:
        self._document = document
        self._is_transcribed = document.is_transcribed
        self._terms = terms
        self._rules = load_rules("en")
        self._corrections: dict[str, str | None] = {}

    def is_unknown_word(self, key: str) -> bool:
        terms = self._terms
        if not terms.is_english or not key.isalnum() or key[0].isdigit():
            return False
        is_known_word = key in terms.known_words or key in terms.table.tags_by_key
        return not (is_known_word or terms.get_term(key))

    def correct_tokens(self, tokens: Sequence[Token]) -> tuple[list[Token], set[int]]:
        """Returns the corrected tokens, and the indexes of those whose key changed."""
        result: list[Token] = []
        changed: set[int] = set()
        for token, following in zip_longest(tokens, tokens[1:]):
            if result and token.start < result[-1].end:
                continue  # merged into the previous token
            merged = following and self._merge_split_term(token, following)
            if corrected := merged or self._correct_token(token):
                changed.add(len(result))
            result.append(corrected or token)
        return result, changed

    def _merge_split_term(self, left_token: Token, right_token: Token) -> Token | None:
        """Returns `left_token` and `right_token` merged if they form one term, else None."""
        keys = left_token.key, right_token.key
        is_candidate = self._is_transcribed and any(map(self.is_unknown_word, keys))
        if not is_candidate or any(map(self._terms.get_term, keys)):
            return None
        key = self._find_correction("".join(keys))
        covers_both = key and len(key) > max(map(len, keys)) + 1 and self._terms.get_term(key)
        return Token(key, left_token.start, right_token.end) if key and covers_both else None

    def _correct_token(self, token: Token) -> Token | None:
        """Returns `token` with a corrected key, or None if its key is known or uncorrectable."""
        if not self.is_unknown_word(token.key):
            return None
        if not self._is_transcribed and self._terms.infer_type(token.key):
            return None  # a typed word with a medical suffix
        alternatives = self._document.get_alternatives(token.start)
        keys = map(self._terms.table.tokenizer.get_phrase_key, alternatives)
        terms = (key for key in keys if " " not in key and self._terms.get_term(key))
        key = next(terms, None) or self._find_correction(token.key)
        return token._replace(key=key) if key else None

    def _find_correction(self, key: str) -> str | None:
        if not (MIN_WORD_LENGTH <= len(key) <= MAX_WORD_LENGTH and key.isalpha()):
            return None
        if key not in self._corrections and len(self._corrections) < MAX_SEARCH_COUNT:
            self._corrections[key] = self._find_nearest_word(key) or self._match_skeleton(key)
        return self._corrections.get(key)

    def _find_nearest_word(self, key: str) -> str | None:
        candidates, get_phonetic_key = self._terms.spelling_candidates, self._rules.get_phonetic_key
        matches = process.extract(key, candidates, scorer=OSA.distance, score_cutoff=4, limit=8)
        phonetic_key = get_phonetic_key(key)
        # The score is the mean of the orthographic and the phonetic edit distance.
        scored = sorted(
            ((distance + OSA.distance(phonetic_key, get_phonetic_key(word))) / 2, word)
            for word, distance, _ in matches
        )
        if not scored or scored[0][0] > (1 if len(key) < 8 else 1.5 if len(key) < 10 else 2):
            return None
        (distance, best), *others = scored
        competitors = (word for score, word in others if score <= distance + 0.5)
        # A choice between two drugs, or between hypo- and hyper-, is unsafe.
        is_ambiguous = any(
            w[:6] != best[:6] or self._are_different_drugs(w, best) for w in competitors
        )
        return None if is_ambiguous else best

    def _match_skeleton(self, key: str) -> str | None:
        """Returns the term with the consonant skeleton of `key`, or None if 0 or 2+ match."""
        if not self._is_transcribed or len(skeleton := _get_skeleton(key)) < MIN_SKELETON_LENGTH:
            return None
        words = _build_skeleton_index(self._terms).get(skeleton, [])
        names = {term.name for term in map(self._terms.get_term, words) if term}
        return min(words, key=lambda word: OSA.distance(word, key)) if len(names) == 1 else None

    def _are_different_drugs(self, first_key: str, second_key: str) -> bool:
        first, second = self._terms.get_term(first_key), self._terms.get_term(second_key)
        return bool(first and second and first.type == "DRUG" and first.name != second.name)


def _get_skeleton(word: str) -> str:
    return re.sub("[aeiou]+", "a", load_rules("en").get_phonetic_key(word))


@cache
def _build_skeleton_index(terms: TermIndex) -> dict[str, list[str]]:
    words: dict[str, list[str]] = {}
    for word in terms.spelling_candidates:
        if len(word) >= MIN_SKELETON_LENGTH and terms.get_term(word):
            words.setdefault(_get_skeleton(word), []).append(word)
    return words
