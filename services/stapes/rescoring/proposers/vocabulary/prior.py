"""A log-linear prior over edits, computed without the audio."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from stapes.language.lexicon.lexicon import Lexicon

FREQUENT_WORD_ZIPF = 3.4


class PhraseFeatures(NamedTuple):
    word_count: float
    zipf_sum: float  # over the in-vocabulary words
    bigram_score: float  # within the phrase and with its neighbors
    oov_count: float
    frequent_count: float  # words at or above FREQUENT_WORD_ZIPF
    medical_count: float  # domain terms
    medical_in_context_count: float  # the same, if the rest of the utterance has a domain term


class EditFeatures(NamedTuple):
    bias: float
    replaces_known_words: float
    letters_changed: float
    letters_dropped: float
    letters_written: float
    split_count: float
    confidence: float  # the acoustic model's mean over the replaced words
    known_word_confidence: float  # its sum over those that are in the vocabulary


# Natural-log weights from a softmax regression over each word's candidates, on the tuning
# dictations and read speech. The weights of `bias` and `split_count` were then tuned separately.
PHRASE_FEATURE_WEIGHTS = PhraseFeatures(-31.3, 2.8, 0.9, 9.5, 5.1, 3.9, 7.5)
EDIT_FEATURE_WEIGHTS = EditFeatures(5, 2.6, -0.8, -2, 0.35, -5, -10.4, -3.9)


class PriorModel:
    def __init__(
        self, lexicon: Lexicon, boosted_zipfs: Sequence[Mapping[str, float]], words: Sequence[str]
    ) -> None:
        self._lexicon = lexicon
        self._boosted_zipfs = boosted_zipfs
        self._words = words
        self._term_indexes = [i for i, word in enumerate(words) if self.is_domain_term(word)]

    def get_zipf(self, text: str) -> float | None:
        """Returns the higher of the lexicon and boosted Zipf of `text`, or None if unknown."""
        best = self._lexicon.get_zipf(text)
        for zipfs in self._boosted_zipfs:
            if text in zipfs:
                best = max(zipfs[text], best or 0)
        return best

    def is_boosted(self, text: str) -> bool:
        """Returns whether `text` is a keyterm or spoken punctuation."""
        return any(text in zipfs for zipfs in self._boosted_zipfs)

    def is_domain_term(self, text: str) -> bool:
        return self.is_boosted(text) or self._lexicon.is_medical(text)

    def extract_features(self, span: range, text: str) -> PhraseFeatures:
        terms = [text] if self.get_zipf(text) is not None else text.split()
        zipfs = [zipf for zipf in map(self.get_zipf, terms) if zipf is not None]
        before = self._words[span.start - 1 : span.start]
        window = [*before, *text.split(), *self._words[span.stop : span.stop + 1]]
        medical_count = sum(map(self.is_domain_term, terms))
        return PhraseFeatures(
            word_count=len(terms),
            zipf_sum=sum(zipfs),
            bigram_score=sum(self._lexicon.get_bigram_score(*pair) for pair in pairwise(window)),
            oov_count=len(terms) - len(zipfs),
            frequent_count=sum(zipf >= FREQUENT_WORD_ZIPF for zipf in zipfs),
            medical_count=medical_count,
            medical_in_context_count=medical_count * any(i not in span for i in self._term_indexes),
        )


def compute_prior_log_ratio(
    source: PhraseFeatures, target: PhraseFeatures, edit: EditFeatures
) -> float:
    gain = sum(w * (b - a) for w, a, b in zip(PHRASE_FEATURE_WEIGHTS, source, target, strict=True))
    return gain + sum(w * x for w, x in zip(EDIT_FEATURE_WEIGHTS, edit, strict=True))
