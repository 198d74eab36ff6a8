"""Finds candidate edits for a span of recognized words, and computes their priors."""

from collections.abc import Iterable, Sequence, Set

from rapidfuzz.distance import Prefix
from rapidfuzz.fuzz import partial_ratio, ratio

from stapes.core.transcript import CorrectionSource, Word, normalize_word
from stapes.language.lexicon.fuzzy_matching import FuzzyMatch
from stapes.language.lexicon.lexicon import Lexicon
from stapes.rescoring.edit import Edit, slice_span
from stapes.rescoring.proposers.vocabulary.candidates import CandidateGenerator
from stapes.rescoring.proposers.vocabulary.prior import (
    FREQUENT_WORD_ZIPF,
    EditFeatures,
    PhraseFeatures,
    PriorModel,
    compute_prior_log_ratio,
)
from stapes.rescoring.proposers.vocabulary.terms import TermIndex

HIGH_CONFIDENCE = 0.9  # the acoustic model's confidence in a word
MAX_SPAN_LETTERS = 26
CONFIDENT_LETTERS_PER_UNCERTAINTY = 3
MAX_KNOWN_WORD_DISTANCE_RATIO = 0.6  # edit distance per letter, for spans with known words
MAX_EDITS_PER_SPAN = 12  # applies separately to single terms and to splits
MIN_SPLIT_LOG_RATIO = -10.0  # negative, since EditSelector may extend a term to a split
# A keyterm's bonus ramps up over this similarity range, or it would replace any unknown word.
KEYTERM_SIMILARITY_RANGE = 0.55, 0.75
PARTIAL_MATCH_PENALTY = 0.15  # a substring match overstates similarity by this much
MAX_JOIN_DISTANCE = 1.5  # edit distance at which several valid words may be one split term
RARE_WORD_ZIPF = 2.5  # a rarer word is usually a misrecognition
LONG_WORD_LETTERS = 6
MIN_JOIN_SIMILARITY_PERCENT = 60  # for a multi-word span that contains a long valid word
FUNCTION_WORD_ZIPF = 5.0
HOMOPHONE_BONUS = 10.0  # natural log
MIN_BIGRAM_SCORE_GAIN = 3.0  # required to replace a frequent valid word


class EditSearch:
    def __init__(
        self,
        words: Sequence[Word],
        lexicon: Lexicon,
        prior: PriorModel,
        generator: CandidateGenerator,
        keyterms: TermIndex | None,
        protected_words: Set[str],
    ) -> None:
        self._texts = [normalize_word(word) for word in words]
        self._confidences = [word.confidence for word in words]
        self._lexicon = lexicon
        self._prior = prior
        self._generator = generator
        self._keyterm_bonuses = keyterms.bonuses if keyterms else {}
        self._zipfs = [prior.get_zipf(text) for text in self._texts]
        self._uncertainties = list(map(_compute_uncertainty, self._confidences, self._zipfs))
        self._protected_words = protected_words

    def find_edits(self, span: range) -> list[Edit]:
        texts, zipfs = slice_span(self._texts, span), slice_span(self._zipfs, span)
        letters = "".join(texts).replace("-", "") if self._lexicon.morphology else "".join(texts)
        if len(letters) > MAX_SPAN_LETTERS or not letters.replace("'", "").isalpha():
            return []
        if not self._should_search_span(span):
            is_listed = self._lexicon.get_listed_entry(letters) or self._prior.is_boosted(letters)
            is_join = len(span) > 1 and is_listed
            return self._build_ranked_edits(span, [FuzzyMatch(letters, 0)]) if is_join else []
        matches = self._generator.find_matches(letters)
        if self._lexicon.morphology:
            matches += self._generator.find_word_forms(texts)
        if None not in zipfs or any((zipf or 0) >= FREQUENT_WORD_ZIPF for zipf in zipfs):
            max_distance = MAX_KNOWN_WORD_DISTANCE_RATIO * len(letters)
            matches = [match for match in matches if match.distance <= max_distance]
        splits = self._generator.find_splits(letters) if None in zipfs and len(span) <= 2 else ()
        ranked = sorted(filter(self._is_valid_split, splits), key=lambda split: split.distance)
        edits = self._build_ranked_edits(span, matches)
        return edits + self._build_ranked_edits(span, ranked[:MAX_EDITS_PER_SPAN])

    def _is_valid_split(self, split: FuzzyMatch) -> bool:
        lexicon, words = self._lexicon, split.text.split()
        # The remainder of one drug must not become a second, unless the pair is a known bigram.
        if all(map(lexicon.get_drug, words[-2:])) and lexicon.get_bigram_score(*words[-2:]) <= 0:
            return False
        # In a language with closed compounds, two nouns recognized as one word stay one word.
        zipfs = (self._prior.get_zipf(word) or 0 for word in words)
        return not lexicon.rules.compound_linkers or max(zipfs) >= FUNCTION_WORD_ZIPF

    def _should_search_span(self, span: range) -> bool:
        # A longer span requires a higher total uncertainty.
        if len(span) > 2 and not self._protected_words.isdisjoint(slice_span(self._texts, span)):
            return False
        confident_letters = sum(len(self._texts[i]) for i in span if not self._uncertainties[i])
        uncertainty = sum(slice_span(self._uncertainties, span))
        max_letters = CONFIDENT_LETTERS_PER_UNCERTAINTY * uncertainty
        return uncertainty >= max(1, len(span) - 1) and confident_letters <= max_letters

    def _build_ranked_edits(self, span: range, matches: Iterable[FuzzyMatch]) -> list[Edit]:
        texts = slice_span(self._texts, span)
        letters, old = "".join(texts), self._prior.extract_features(span, " ".join(texts))
        confidence = sum(self._confidences[i] for i in span) / len(span)
        known_confidence = sum(self._confidences[i] for i in span if self._zipfs[i] is not None)
        is_drug, edits = len(span) == 1 and self._lexicon.get_drug(texts[0]), []
        for match in {match.text: match for match in matches}.values():
            text, words = match.text, match.text.split()
            # A shorter span covers the edits that keep a word, and no edit may only delete words.
            if not set(words).isdisjoint(texts) or self._deletes_long_word(span, text):
                continue
            new = self._prior.extract_features(span, text)
            is_drug_pair = is_drug and self._lexicon.get_drug(text)
            if not (old.oov_count or is_drug_pair or self._can_replace_span(span, old, match, new)):
                continue
            features = EditFeatures(
                bias=1,
                replaces_known_words=not old.oov_count,
                letters_changed=match.distance,
                letters_dropped=max(0, len(letters) - sum(map(len, words))),
                letters_written=len(text),
                split_count=len(words) - 1,
                confidence=confidence,
                known_word_confidence=known_confidence,
            )
            log_ratio = compute_prior_log_ratio(old, new, features)
            # A model that misspells a correctly recognized word is confident in its spelling.
            if self._lexicon.morphology and old.oov_count and self._is_homophone(letters, text):
                log_ratio += HOMOPHONE_BONUS
            if self._keyterm_bonuses:
                log_ratio += self._compute_keyterm_gain(texts, old, match)
            if log_ratio > (MIN_SPLIT_LOG_RATIO if len(words) > 1 else 0) or is_drug_pair:
                is_keyterm = any(t in self._keyterm_bonuses for t in (" ".join(words), *words))
                source = CorrectionSource.KEYTERM if is_keyterm else CorrectionSource.VOCABULARY
                edits.append(Edit(span, text, source, log_ratio))
        return sorted(edits, key=lambda edit: -edit.prior_log_ratio)[:MAX_EDITS_PER_SPAN]

    def _deletes_long_word(self, span: range, text: str) -> bool:
        letters = "".join(slice_span(self._texts, span))
        if len(span) == 1 or ratio(letters, text) >= MIN_JOIN_SIMILARITY_PERCENT:
            return False
        # Rescoring cannot reject this, since transducers are biased toward deletions.
        long_indexes = (i for i in span if len(self._texts[i]) >= LONG_WORD_LETTERS)
        return any((self._zipfs[i] or 0) >= RARE_WORD_ZIPF for i in long_indexes)

    def _is_homophone(self, letters: str, term: str) -> bool:
        rules = self._lexicon.rules
        return rules.get_phonetic_key(letters) in rules.get_phonetic_keys(term)

    def _compute_keyterm_gain(
        self, texts: Sequence[str], features: PhraseFeatures, match: FuzzyMatch
    ) -> float:
        bonuses, letters, text = self._keyterm_bonuses, "".join(texts), match.text
        old_bonus = max(bonuses.get(term, 0) for term in (" ".join(texts), *texts))
        if features.frequent_count == features.word_count == 1:  # "continued" is not "comminuted"
            return -old_bonus
        if text in bonuses:
            similarities = {text: 1 - match.distance / (len(letters) + len(text))}
        else:  # two words that were recognized as one
            ratios = {word: partial_ratio(word, letters) / 100 for word in text.split()}
            similarities = {word: value - PARTIAL_MATCH_PENALTY for word, value in ratios.items()}
        low, high = KEYTERM_SIMILARITY_RANGE
        return -old_bonus + max(
            bonuses.get(term, 0) * min(1, max(0, (similarity - low) / (high - low)))
            for term, similarity in similarities.items()
        )

    def _can_replace_span(
        self, span: range, old: PhraseFeatures, match: FuzzyMatch, new: PhraseFeatures
    ) -> bool:
        # Only a domain term may replace in-vocabulary words, and only with more evidence.
        lexicon, texts = self._lexicon, slice_span(self._texts, span)
        if not new.medical_count:
            return False
        if len(span) > 1 and match.distance <= MAX_JOIN_DISTANCE:
            return True
        if any(_is_inflection(word, match.text) for word in texts):
            return False  # the acoustic model predicts suffixes better than the prior does
        is_rare = min(self._zipfs[i] or 0 for i in span) < RARE_WORD_ZIPF
        if lexicon.morphology and old.medical_count and lexicon.get_listed_entry(" ".join(texts)):
            is_rare = False  # the term frequencies of a derived lexicon are unreliable
        is_single_term = old.medical_count and len(span) == 1
        is_boosted = self._prior.is_boosted(match.text) and not is_single_term
        return is_rare or is_boosted or new.bigram_score >= old.bigram_score + MIN_BIGRAM_SCORE_GAIN


def _is_inflection(word: str, other_word: str) -> bool:
    return Prefix.similarity(word, other_word) >= max(5, len(word) - 2, len(other_word) - 4)


def _compute_uncertainty(confidence: float, zipf: float | None) -> int:
    return 2 if zipf is None else (zipf < FREQUENT_WORD_ZIPF) + (confidence < HIGH_CONFIDENCE)
