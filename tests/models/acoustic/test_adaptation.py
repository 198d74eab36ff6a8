"""Tests adaptations and their gradients in ONNX Runtime and torch, on a random checkpoint."""

import numpy as np
import pytest
import torch

from stapes.models.acoustic.ctc_targets import compute_frame_targets
from stapes.models.acoustic.gpu.batcher import Batcher
from stapes.models.acoustic.gpu.parakeet import ParakeetNetwork
from stapes.models.acoustic.parakeet.gradient import OnnxGradient
from tests.models.acoustic.random_models import (
    BLANK_ID,
    compute_relative_error,
    disable_quantization,
    export_random_model,
    make_clips,
)
from tests.support.audio import load_recording

AUDIO, CLIPS = load_recording("sentence"), make_clips()
TOKEN_IDS = [3, 3, 7, 1]


def make_weights(seed):
    return np.random.default_rng(seed).normal(0, 0.3, (2, 2, 64)).astype(np.float16)


def test_mixed_batch_applies_each_clips_adaptation(tmp_path, monkeypatch):
    disable_quantization(monkeypatch)
    _, encoder = export_random_model("ctc", tmp_path, layer_count=3)
    network = ParakeetNetwork(tmp_path / "checkpoint", "cpu", torch.float32)
    batcher = Batcher(network, "cpu", buckets=[64_000])
    weights = [make_weights(1), None, make_weights(2), None, make_weights(1)]

    batch = batcher.run_batch(CLIPS, weights)

    for clip, clip_weights, frames in zip(CLIPS, weights, batch, strict=True):
        assert compute_relative_error(frames, encoder(clip, clip_weights)) < 1e-3
        is_adapted = compute_relative_error(frames, encoder(clip)) > 0.01
        assert is_adapted == (clip_weights is not None)
    assert compute_relative_error(batcher(AUDIO), encoder(AUDIO)) < 1e-3, "weights must not persist"


@pytest.mark.parametrize(("is_int8", "tolerance"), [(False, 1e-3), (True, 0.1)])
def test_onnx_gradient_matches_torch(tmp_path, monkeypatch, is_int8, tolerance):
    if not is_int8:
        disable_quantization(monkeypatch)
    _, encoder = export_random_model("ctc", tmp_path, layer_count=3)
    targets = compute_frame_targets(encoder(AUDIO), TOKEN_IDS, BLANK_ID)
    network = ParakeetNetwork(tmp_path / "checkpoint", "cpu", torch.float32)

    onnx_outputs = OnnxGradient(tmp_path, 1, 80)(AUDIO, make_weights(1), targets)

    torch_outputs = network.compute_gradient(AUDIO, make_weights(1), targets)
    for actual, expected in zip(onnx_outputs, torch_outputs, strict=True):
        assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


def test_frame_targets_yield_ctc_loss_gradient():
    logits = torch.randn(12, BLANK_ID + 1, generator=torch.manual_seed(0), requires_grad=True)
    posteriors = logits.log_softmax(-1)
    torch.nn.functional.ctc_loss(
        posteriors, torch.tensor(TOKEN_IDS), (12,), (4,), BLANK_ID, "sum"
    ).backward()
    log_probs = posteriors.detach().numpy()

    gradient = np.exp(log_probs) - compute_frame_targets(log_probs, TOKEN_IDS, BLANK_ID)

    np.testing.assert_allclose(gradient, logits.grad, atol=1e-5)
    np.testing.assert_array_equal(
        compute_frame_targets(log_probs[:4], TOKEN_IDS, BLANK_ID), np.exp(log_probs[:4])
    )
