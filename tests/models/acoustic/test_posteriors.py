import numpy as np
import pytest

from stapes.core.acoustic import Clip
from stapes.models.acoustic.posteriors import TOP_K, compact_posteriors, expand_posteriors
from tests.support.audio import load_recording


def make_posteriors(token_count):
    logits = np.random.default_rng(0).normal(0, 4, (9, token_count))
    return (logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)).astype(np.float32)


@pytest.mark.parametrize("token_count", [2, 32, TOP_K, TOP_K + 1, 1024, 1025, 8193])
def test_round_trip_preserves_top_k_and_total_probability(token_count):
    posteriors = make_posteriors(token_count)
    restored = expand_posteriors(compact_posteriors(posteriors), token_count)
    is_top_k = posteriors >= np.sort(posteriors)[:, -min(TOP_K, token_count), None]
    np.testing.assert_allclose(restored[is_top_k], posteriors[is_top_k], rtol=2e-3)
    np.testing.assert_allclose(np.exp(restored).sum(axis=1), 1, atol=0.01)


def test_round_trip_preserves_probabilities_of_zero_and_one():
    posteriors = np.full((1, 1025), -np.inf, np.float32)
    posteriors[0, 700] = 0
    np.testing.assert_array_equal(
        np.exp(expand_posteriors(compact_posteriors(posteriors), 1025)), np.exp(posteriors)
    )


def test_compact_frames_are_a_quarter_of_full_size(model):
    [output] = model.transcribe([Clip(load_recording("no"))])
    assert output.frames[0].nbytes < 0.26 * 4 * len(model.vocabulary.tokens)
