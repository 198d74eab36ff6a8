"""Distinguishes recognition errors, which a profile learns from, from changes of content.

A learned term is only a keyterm, so acoustic rescoring and the safety rules still apply. A spoken
form is always rewritten as its term, so it is learned only if it is unambiguous.
"""

import re
from functools import lru_cache

from rapidfuzz.distance import Indel, Prefix

from stapes.core.keyterms import MAX_CHARACTERS
from stapes.gateway.profiles.learned_terms import TermUpdate
from stapes.gateway.profiles.word_diff import Substitution, Words, find_substitutions
from stapes.language import Language
from stapes.language.lexicon.entry import WordCategory
from stapes.language.lexicon.fuzzy_matching import FuzzyQuery
from stapes.language.lexicon.lexicon import Lexicon
from stapes.language.lexicon.phonetic_index import coarsen_phonetic_key
from stapes.language.spoken_form import verbalize_term, verbalize_words
from stapes.rescoring.safety import SafetyRules
from stapes.v1.profile_pb2 import Lesson, Profile

MIN_SIMILARITY = 0.6  # mean of spelling and phonetic similarity, from 0 to 1
COMPETITOR_MARGIN = 0.05  # a known term within this similarity margin may be what was spoken
TYPO_SIMILARITY = 0.85  # an unknown word this similar to a known term is treated as a typo
COMMON_WORD_ZIPF = 3.5  # minimum frequency in general text
MIN_TERM_CHARACTERS = 3
MAX_SUFFIX_CHARACTERS = 2  # by which two inflections of one word differ
IDENTIFIER_PATTERN = re.compile(r"\d{4}|\d\W\d+\W\d")


class TermLearner:
    """Derives the terms to add to or remove from a profile from a user's text corrections."""

    def __init__(self, language: Language, lexicon: Lexicon, profile: Profile) -> None:
        self._language = language
        self._lexicon = lexicon
        self._safety = SafetyRules(language, lexicon)
        self._learned = {term.text.casefold(): term for term in profile.learned}
        self._terms = {*self._learned, *(t.text.casefold() for t in profile.settings.keyterms)}
        self._titles = {*language.titles, *(t.lower().strip(".") for t in language.titles.values())}
        self._verbalize = lru_cache(4096)(
            lambda words: tuple(verbalize_words(" ".join(words), language))
        )
        self._get_phonetic_key = lru_cache(4096)(
            lambda text: coarsen_phonetic_key(lexicon.rules.get_phonetic_key(text))
        )

    def extract_updates(self, old_text: str, new_text: str) -> list[TermUpdate]:
        edits = find_substitutions(old_text, new_text, self._score_written_forms, MIN_SIMILARITY)
        return list(map(self._build_update, edits))

    def _build_update(self, edit: Substitution) -> TermUpdate:
        old_text, new_text = " ".join(edit.old_words), " ".join(edit.new_words)
        hypothesis, reference = self._verbalize(edit.old_words), self._verbalize(edit.new_words)
        learned_term = self._learned.get(old_text.casefold())
        if learned_term and " ".join(reference) in learned_term.spoken_forms:
            return TermUpdate(old_text, new_text, Lesson.OUTCOME_UNLEARNED, learned_term.text)
        if rejection := self._find_rejection_reason(edit, hypothesis, reference):
            return TermUpdate(old_text, new_text, rejection)
        oov_words = [word for word in edit.new_words if not self._lexicon.has_word(word.lower())]
        if len(oov_words) == 1 < len(edit.new_words):  # merged with its neighbour: "calver extent"
            return TermUpdate(old_text, new_text, Lesson.OUTCOME_LEARNED, oov_words[0])
        entry = self._lexicon.get_entry(new_text.lower())
        term = entry.written if entry and new_text[1:].islower() else new_text
        threshold = self._score_spoken_forms(hypothesis, reference) - COMPETITOR_MARGIN
        is_unambiguous = not (
            self._safety.are_known_words(hypothesis)
            or " ".join(hypothesis) in verbalize_term(term, self._language)
            or self._has_similar_term(hypothesis, reference, threshold)
        )
        spoken_form = " ".join(hypothesis) if is_unambiguous else ""
        return TermUpdate(old_text, new_text, Lesson.OUTCOME_LEARNED, term, spoken_form)

    def _find_rejection_reason(
        self, edit: Substitution, hypothesis: Words, reference: Words
    ) -> Lesson.Outcome.ValueType | None:
        old_text, new_text = " ".join(edit.old_words), " ".join(edit.new_words)
        if self._is_personal_name(edit) or IDENTIFIER_PATTERN.search(new_text):
            return Lesson.OUTCOME_PERSONAL
        if max(len(old_text), len(new_text), len(" ".join(hypothesis))) > MAX_CHARACTERS:
            return Lesson.OUTCOME_REWORDED
        left, right = self._verbalize(edit.left_context), self._verbalize(edit.right_context)
        if self._safety.find_violation(left, hypothesis, reference, right):
            return Lesson.OUTCOME_CHANGES_MEANING
        if edit.similarity < MIN_SIMILARITY:
            return Lesson.OUTCOME_REWORDED
        if "".join(hypothesis) != "".join(reference):
            if self._is_term_confusion(hypothesis, new_text, edit.similarity - COMPETITOR_MARGIN):
                return Lesson.OUTCOME_CHANGES_MEANING
            is_common = len(hypothesis) == 1 and self._is_common_word(hypothesis[0])
            if is_common and not self._is_term(reference):
                return Lesson.OUTCOME_ORDINARY  # probably a typo
        if len(new_text) < MIN_TERM_CHARACTERS or all(
            map(self._is_value_or_common_word, edit.new_words)
        ):
            return Lesson.OUTCOME_ORDINARY
        return None

    def _is_personal_name(self, edit: Substitution) -> bool:
        """Returns whether `edit.new_words` contain a title, or continue a name after a title."""
        words = [word for word in edit.left_context if word != "."]
        while words and words[-1].istitle() and words[-1].lower() not in self._titles:
            words.pop()
        return not self._titles.isdisjoint(map(str.lower, [*words[-1:], *edit.new_words]))

    def _is_value_or_common_word(self, word: str) -> bool:
        values = self._language.number_words | self._language.unit_words | self._language.months
        is_value = values.issuperset(self._verbalize((word,)))
        return is_value or (word[1:] == word[1:].lower() and self._is_common_word(word.lower()))

    def _is_common_word(self, word: str) -> bool:
        if not (entry := self._lexicon.get_entry(word)):
            return False
        return entry.category is not WordCategory.DRUG and entry.general_zipf >= COMMON_WORD_ZIPF

    def _is_term(self, words: Words) -> bool:
        category = self._lexicon.get_category(words[0]) if len(words) == 1 else None
        return category not in (None, WordCategory.COMMON)

    def _is_term_confusion(self, hypothesis: Words, new_text: str, threshold: float) -> bool:
        """Returns whether `new_text` is a mistyped term, or `hypothesis` matches another term."""
        reference, text = self._verbalize((new_text,)), "".join(hypothesis)
        for term in self._terms - {new_text.casefold()}:
            is_candidate = Indel.normalized_similarity(text, term) >= 2 * threshold - 1
            if is_candidate and self._score_spoken_forms(hypothesis, (term,)) >= threshold:
                return True
        if not self._safety.are_known_words(reference):
            return self._has_similar_term(reference, reference, TYPO_SIMILARITY)
        return self._is_term(hypothesis) or self._has_similar_term(hypothesis, reference, threshold)

    def _has_similar_term(self, words: Words, reference: Words, threshold: float) -> bool:
        query = FuzzyQuery("".join(words), self._lexicon.rules)
        matches = self._lexicon.matcher.find_matches(query)
        terms = (match.text for match in matches if self._is_other_term(match.text, reference))
        return any(self._score_spoken_forms(words, (term,)) >= threshold for term in terms)

    def _is_other_term(self, word: str, reference: Words) -> bool:
        if drug := self._lexicon.get_drug(word):
            return drug not in self._safety.find_drugs(reference)
        if not self._safety.are_known_words(reference):
            return self._is_term((word,))
        stem_length = max(len(word), len("".join(reference))) - MAX_SUFFIX_CHARACTERS
        return self._is_term((word,)) and Prefix.similarity(word, "".join(reference)) < stem_length

    def _score_written_forms(self, old_words: Words, new_words: Words) -> float:
        if max(len("".join(old_words)), len("".join(new_words))) > MAX_CHARACTERS:
            return 0
        return self._score_spoken_forms(self._verbalize(old_words), self._verbalize(new_words))

    def _score_spoken_forms(self, first_form: Words, second_form: Words) -> float:
        texts = "".join(first_form), "".join(second_form)
        keys = map(self._get_phonetic_key, texts)
        return (Indel.normalized_similarity(*texts) + Indel.normalized_similarity(*keys)) / 2
