"""Compares the CTC forward algorithm with a brute-force sum over all paths."""

import math
from itertools import groupby, product

import numpy as np
import pytest

from stapes.core.acoustic import Clip, ScoringRequest
from stapes.models.acoustic.ctc import CtcModel
from stapes.models.acoustic.ctc_scorer import CtcVocabulary

TOKENS = ["", " a", " ab", "a", "b", "bb", " "]
FRAME_SAMPLES = 100


def transcribe_posteriors(posteriors):
    model = CtcModel(lambda _: posteriors, CtcVocabulary(tuple(TOKENS), 0, FRAME_SAMPLES))
    return model, model.transcribe([Clip(np.zeros(1, np.float32), start=1000)])[0]


def make_peaked_posteriors(*tokens):
    rows = np.full((len(tokens), len(TOKENS)), 0.01, np.float32)
    rows[range(len(tokens)), [TOKENS.index(token) for token in tokens]] = 0.94
    return np.log(rows)


@pytest.mark.parametrize("text", ["a", "ab", "abb", "abbb", "aa", "a ab", "b a"])
def test_score_sums_all_alignments_of_all_tokenizations(text):
    posteriors = np.log(np.random.default_rng(0).dirichlet(np.ones(len(TOKENS)), 5)).astype("f4")
    total = 0
    for path in product(range(len(TOKENS)), repeat=len(posteriors)):
        decoded = "".join(TOKENS[token] for token, _ in groupby(path))
        if decoded in (text, f" {text}", f"{text} ", f" {text} "):
            total += math.exp(posteriors[range(len(path)), path].sum())
    model, output = transcribe_posteriors(posteriors)

    [[other_score, score]] = model.score(output, [ScoringRequest(1000, 2000, ("bb", text))])

    assert score == pytest.approx(math.log(total), abs=1e-4)
    assert math.isfinite(other_score)


def test_untokenizable_text_scores_negative_infinity():
    model, output = transcribe_posteriors(make_peaked_posteriors(" a", "b"))
    assert model.score(output, [ScoringRequest(1000, 1200, ("a7",))]) == [[-math.inf]]


def test_decoding_times_words_and_collapses_repeats():
    _, output = transcribe_posteriors(
        make_peaked_posteriors("", " a", "b", "b", "", "b", " ", "a", "")
    )
    assert [(w.text, w.start, w.end) for w in output.words] == [
        ("abb", 1100, 1600),
        ("a", 1700, 1800),
    ]
    assert output.words[1].confidence == pytest.approx(0.94)


def test_scoring_uses_only_frames_between_adjacent_words():
    model, output = transcribe_posteriors(make_peaked_posteriors(" a", "", " ab", "", " a"))
    middle = output.words[1]
    [[word_score, overlap_score]] = model.score(
        output, [ScoringRequest(middle.start, middle.end, ("ab", "a ab"))]
    )
    assert word_score > math.log(0.8) > math.log(0.1) > overlap_score
