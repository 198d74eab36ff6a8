"""Proposes lexicon terms, keyterms and punctuation words for similar low-confidence words."""

from collections.abc import Sequence
from itertools import pairwise

from stapes.core.transcript import CorrectionSource, Word, normalize_word
from stapes.language import Language
from stapes.language.lexicon.lexicon import Lexicon
from stapes.rescoring.edit import Edit, iter_spans
from stapes.rescoring.proposers.vocabulary.candidates import CandidateGenerator
from stapes.rescoring.proposers.vocabulary.numbers import propose_number_edits
from stapes.rescoring.proposers.vocabulary.prior import FREQUENT_WORD_ZIPF, PriorModel
from stapes.rescoring.proposers.vocabulary.search import HIGH_CONFIDENCE, EditSearch
from stapes.rescoring.proposers.vocabulary.terms import TermIndex, compile_punctuation_terms

MAX_SPAN_WORDS = 4
ISOLATED_COMMAND_LOG_RATIO = 12.0


class VocabularyProposer:
    def __init__(self, lexicon: Lexicon, language: Language) -> None:
        self._lexicon = lexicon
        self._language = language
        self._protected_words = {*language.punctuation, *language.cardinals, *language.units}
        self._protected_words |= language.fillers

    def propose_edits(
        self,
        words: Sequence[Word],
        keyterms: TermIndex | None = None,
        use_lexicon: bool = True,
        spoken_punctuation: bool = True,
    ) -> list[Edit]:
        lexicon, texts = self._lexicon, list(map(normalize_word, words))
        indexes = [keyterms] if keyterms else []
        if use_lexicon and spoken_punctuation:
            indexes.append(compile_punctuation_terms(self._language.code))
        matchers = [index.matcher for index in indexes] + [lexicon.matcher] * use_lexicon
        prior = PriorModel(lexicon, [index.zipfs for index in indexes], texts)
        generator = CandidateGenerator(matchers, lexicon)
        search = EditSearch(words, lexicon, prior, generator, keyterms, self._protected_words)
        # The word after a title is a name, which the lexicon is not expected to contain.
        name_indexes = {i + 1 for i, text in enumerate(texts) if text in self._language.titles}
        capitalized_indexes = self._find_capitalized_indexes(words)
        edits = [
            edit
            for span in iter_spans(len(words), MAX_SPAN_WORDS)
            for edit in search.find_edits(span)
            if edit.source is CorrectionSource.KEYTERM or name_indexes.isdisjoint(span)
            if capitalized_indexes.isdisjoint(span)
            or any(map(prior.is_domain_term, (edit.text, *edit.text.split())))
        ]
        if use_lexicon and spoken_punctuation and len(words) == 1:
            edits += self._propose_punctuation_edits(words[0])
        return [*edits, *propose_number_edits(words, self._language)]

    def _find_capitalized_indexes(self, words: Sequence[Word]) -> set[int]:
        """Returns the indexes of `words` that are capitalized mid-sentence."""
        # These are names or drugs, unless the language capitalizes all nouns.
        if self._language.grammar.capitalizes_nouns:
            return set()
        return {
            index
            for index, (previous, word) in enumerate(pairwise(words), start=1)
            if word.text[:1].isupper() and not previous.text.endswith((".", "?", "!", ":"))
        }

    def _propose_punctuation_edits(self, word: Word) -> list[Edit]:
        # Short isolated punctuation words are often misrecognized as rare words.
        zipf = self._lexicon.get_zipf(normalize_word(word)) or 0
        if zipf >= FREQUENT_WORD_ZIPF or word.confidence >= HIGH_CONFIDENCE:
            return []
        names = compile_punctuation_terms(self._language.code).zipfs
        source = CorrectionSource.VOCABULARY
        return [Edit(range(1), name, source, ISOLATED_COMMAND_LOG_RATIO) for name in names]
