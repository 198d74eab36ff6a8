"""Scores word substitutions with an n-gram model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes.language import Language
from stapes.language.lexicon.lexicon import Lexicon
from stapes.rescoring.ngram.model import MISSING_ID, NUMBER_TOKEN, NgramModel, tokenize_words
from stapes.rescoring.proposers.vocabulary.terms import compile_punctuation_terms

OOV_ZIPF = -1.0  # of each out-of-vocabulary string
NUMBER_ZIPF = 7.5


class ScoreDelta(NamedTuple):
    """The unigram and context terms of the log-probability ratio of new to recognized words."""

    unigram_log_ratio: float  # from the lexicon's word frequencies
    context_log_ratio: float  # what the n-gram model adds for the words in context


class NgramScorer:
    def __init__(self, model: NgramModel, lexicon: Lexicon, language: Language) -> None:
        self._model = model
        self._lexicon = lexicon
        self._language = language
        self._zipfs = {**compile_punctuation_terms(language.code).zipfs, NUMBER_TOKEN: NUMBER_ZIPF}

    def score_substitutions(
        self, words: Sequence[str], substitutions: Sequence[tuple[range, str]]
    ) -> list[ScoreDelta]:
        if not substitutions:
            return []
        spans = list(dict.fromkeys(span for span, _ in substitutions))
        baselines = [(span, " ".join(words[span.start : span.stop])) for span in spans]
        width, windows = len(self._model.tables) - 1, []
        for span, text in (*baselines, *substitutions):
            before = words[max(0, span.start - width) : span.start]
            windows.append([*before, *text.split(), *words[span.stop : span.stop + width]])
        scores = self._score_windows(windows)
        baseline_rows = {span: row for row, span in enumerate(spans)}
        deltas = scores[len(spans) :] - scores[[baseline_rows[span] for span, _ in substitutions]]
        return [ScoreDelta(*row) for row in deltas.tolist()]

    def _score_windows(self, windows: Sequence[Sequence[str]]) -> NDArray[np.float64]:
        """Returns one row of (unigram log-probability, context gain) for each of `windows`."""
        sequences = [["", *tokenize_words(window, self._language)] for window in windows]
        tokens = [token for sequence in sequences for token in sequence]
        probabilities = {token: self._get_token_probability(token) for token in set(tokens)}
        background = np.array([probabilities[token] for token in tokens])
        ids = np.array([self._model.word_ids.get(token, MISSING_ID) for token in tokens])
        unigram_scores = np.log(background)
        # The training notes lack most valid phrases, so an unseen n-gram is not penalized.
        gains = np.maximum(self._model.compute_log_probs(ids, background) - unigram_scores, 0)
        starts = np.cumsum([0, *map(len, sequences[:-1])])
        return np.add.reduceat(np.stack([unigram_scores, gains], axis=1), starts)

    def _get_token_probability(self, token: str) -> float:
        zipf = self._zipfs.get(token) or self._lexicon.get_zipf(token)
        return 10 ** ((OOV_ZIPF if zipf is None else zipf) - 9)
