"""Tests the statistics against published worked examples."""

import math
from pathlib import Path

import numpy as np
import pytest
from sacrebleu import corpus_bleu

from stapes.evaluation import Clip, score
from stapes.evaluation.agreement import compute_agreement
from stapes.evaluation.comparison import compare_systems, estimate_difference
from stapes.evaluation.metrics import count_bleu_ngrams
from stapes.evaluation.rates import compute_mean
from stapes.evaluation.ratings import Ratings
from stapes.evaluation.scoring import score_clips
from stapes.evaluation.similarity import Embedder

# Darwin's differences in height between paired maize plants, as tested in Wilcoxon (1945).
MAIZE = [6, 8, 14, 16, 23, 24, 28, 29, 41, -48, 49, 56, 60, -67, 75]
# How many of 14 raters chose each of 5 grades: the example in Wikipedia's "Fleiss' kappa".
GRADES = [
    [0, 0, 0, 0, 14],
    [0, 2, 6, 4, 2],
    [0, 0, 3, 5, 6],
    [0, 3, 9, 2, 0],
    [2, 2, 8, 1, 1],
    [7, 7, 0, 0, 0],
    [3, 2, 6, 3, 0],
    [2, 5, 3, 2, 2],
    [6, 5, 2, 1, 0],
    [0, 2, 2, 3, 7],
]


def make_clips(*texts, **fields):
    return [Clip(Path("clip.flac"), text, **fields) for text in texts]


def compute_column_agreement(*columns, **metrics):
    def index_ratings_by_note(column):
        return {str(note): value for note, value in enumerate(column) if value is not None}

    by_rater = {str(rater): index_ratings_by_note(column) for rater, column in enumerate(columns)}
    return compute_agreement(
        Ratings("rating", by_rater, {k: index_ratings_by_note(v) for k, v in metrics.items()})
    )


def test_wilcoxon_matches_published_p_value_and_drops_ties():
    base = np.arange(18) * 1000.0
    one, other = (np.c_[values, np.ones(18)] for values in (base + np.r_[MAIZE, 0, 0, 0], base))
    result = estimate_difference(one, other, compute_mean)
    assert result.p_value == pytest.approx(0.04126, abs=1e-5)
    assert (result.value, result.clips) == (pytest.approx(sum(MAIZE) / 18), 18)
    assert result.high - result.low < 40  # unpaired, the interval would span thousands


def test_system_compared_with_itself_has_zero_difference():
    scored = score_clips(make_clips("no fever", "", "a dry cough"), ["no fever", "eh", "a cough"])
    result = compare_systems(scored, scored)
    assert set(result) == {"wer", "cer", "bleu"}
    assert {(d.value, d.low, d.high, d.clips, d.p_value) for d in result.values()} == {
        (0, 0, 0, 2, 1)
    }


def test_fleiss_kappa_matches_published_value():
    ratings = np.array([np.repeat(np.arange(5.0), counts) for counts in GRADES])
    assert compute_column_agreement(*ratings.T).kappa == pytest.approx(0.210, abs=5e-4)


def test_kendall_tau_with_ties_matches_scipy_example():
    [pair] = compute_column_agreement([12, 2, 1, 12, 2], [1, 4, 7, 1, 0]).taus
    assert (pair.tau, pair.p_value) == pytest.approx((-0.4714, 0.2827), abs=1e-4)


def test_missing_rating_excludes_only_affected_note():
    result = compute_column_agreement([1, 2, 3, 3], [1, 2, None, 3], wer=[0.5, 0.3, 0.1, None])
    assert (result.notes, result.kappa, result.kappa_notes) == (4, 1, 3)
    assert [(pair.one, pair.notes, pair.tau) for pair in result.taus] == [
        ("0", 3, 1),
        ("wer", 3, -1),
    ]


def test_undefined_statistic_is_none():
    result = compute_column_agreement([5, 5], [5, 5])
    assert result.kappa is result.taus[0].tau is None
    labels = compute_column_agreement(["good", "poor"], ["good", "poor"])
    assert (labels.kappa, labels.taus) == (1, [])


def test_bleu_clips_repeated_ngrams_as_in_papineni_2002():
    counts = count_bleu_ngrams(["the", "cat", "is", "on", "the", "mat"], ["the"] * 7)
    assert (counts[0], counts[4]) == (2, 7)


def test_bleu_is_corpus_level_with_brevity_penalty():
    references, hypotheses = ["a b c d e f", "g h i j k"], ["a b c d e x", "g h i j"]
    expected = 100 * math.exp(1 - 11 / 10) * (9 / 10 * 7 / 8 * 5 / 6 * 3 / 4) ** 0.25
    result = score(make_clips(*references), hypotheses).bleu.value
    assert result == pytest.approx(expected) == corpus_bleu(hypotheses, [references]).score
    assert score(make_clips("No fever."), ["no fever"]).bleu.value == pytest.approx(100)


@pytest.fixture(scope="module")
def embedder():
    return Embedder()


def test_similarity_ranks_paraphrase_above_unrelated_text(embedder):
    def compute_similarity(text):
        return score(make_clips("He has a high fever."), [text], embedder=embedder).similarity.value

    assert compute_similarity("he has a high fever") == pytest.approx(1)
    assert (
        compute_similarity("his temperature is raised")
        > compute_similarity("he has a high fence")
        > 0
    )
    assert compute_similarity("") == 0


def test_similarity_does_not_truncate_long_text(embedder):
    prefix = "the chest is clear " * 150
    assert embedder.compute_similarity(prefix + "rash " * 600, prefix + "knee " * 600) < 0.9


def test_default_embedder_skips_non_english_clips(embedder):
    assert (
        score(make_clips("Fieber", language="de"), ["Fieber"], embedder=embedder).similarity is None
    )
