import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from stapes.errors import InvalidInputError
from stapes.language import load_language
from stapes.rescoring.ngram.model import MISSING_ID
from stapes.training.ngram import estimation
from stapes.training.ngram.estimation import FALLBACK_DISCOUNTS, build_model

ENGLISH = load_language("en")
WORDS = ["ache", "back", "chest", "dull", "ear", "foot", "gum"]


def make_random_notes(note_count, word_count):
    rng = random.Random(0)
    return [rng.choices(WORDS, [32, 16, 8, 4, 2, 1, 1], k=word_count) for _ in range(note_count)]


def compute_probability(model, words):
    """Returns the probability of the last of `words`, with a uniform background distribution."""
    ids = np.array([model.word_ids.get(word, MISSING_ID) for word in words])
    return np.exp(model.compute_log_probs(ids, np.full(len(ids), 1 / 8))[-1])


@pytest.mark.parametrize("order", [3, 5, 7])
@pytest.mark.parametrize("word_count", [1, 2, 40])
def test_probabilities_sum_to_one_after_any_context(order, word_count):
    notes = make_random_notes(150, word_count)
    model = build_model(map(" ".join, notes), order, ENGLISH)
    for context in ([], ["ache"] * 6, ["gum", "unknown"], *(note[:6] for note in notes[:10])):
        total = sum(compute_probability(model, [*context, word]) for word in [*WORDS, "unknown"])
        assert total == pytest.approx(1, abs=1e-5)


def test_model_matches_reference_kneser_ney(monkeypatch):
    monkeypatch.setattr(estimation, "_estimate_discounts", lambda _: np.array(FALLBACK_DISCOUNTS))
    notes = make_random_notes(10, 30)
    model = build_model(map(" ".join, notes), 3, ENGLISH)
    counts, predecessors = Counter(), defaultdict(set)
    for note in notes:
        counts.update(zip(note, note[1:], note[2:], strict=False))
        for i in range(len(note)):
            for ngram in (note[i : i + 1], note[i : i + 2]):
                predecessors[tuple(ngram)].add(note[i - 1] if i else None)
    counts.update({ngram: len(words) for ngram, words in predecessors.items()})

    def compute_reference_probability(ngram):
        if not ngram:
            return 1 / 8
        siblings = {other: n for other, n in counts.items() if other[:-1] == ngram[:-1]}
        if not siblings:
            return compute_reference_probability(ngram[1:])
        total = sum(siblings.values())
        discounted = {other: n - FALLBACK_DISCOUNTS[min(n, 3) - 1] for other, n in siblings.items()}
        return (
            discounted.get(ngram, 0)
            + (total - sum(discounted.values())) * compute_reference_probability(ngram[1:])
        ) / total

    for ngram in make_random_notes(60, 3):
        assert compute_probability(model, ngram) == pytest.approx(
            compute_reference_probability(tuple(ngram)), rel=1e-5
        )


def test_vocabulary_excludes_numbers(site_model):
    assert "fifteen" not in site_model.words
    assert "milligrams" in site_model.words


@pytest.mark.parametrize("notes", [[], [""], ["Too short."]])
def test_small_corpus_is_rejected(notes):
    with pytest.raises(InvalidInputError, match="fewer than 100 words"):
        build_model(notes, 5, ENGLISH)
