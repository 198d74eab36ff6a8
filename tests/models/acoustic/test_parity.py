"""Compares the features and ONNX graphs with transformers, on small random checkpoints."""

import numpy as np
import pytest
import torch
import transformers

from stapes.core.transcript import SAMPLE_RATE
from stapes.models.acoustic.parakeet.features import compute_log_mel
from stapes.models.acoustic.parakeet.transducer import Transducer
from tests.models.acoustic.random_models import (
    BLANK_ID,
    VOCAB_SIZE,
    compute_relative_error,
    disable_quantization,
    export_random_model,
)
from tests.support.audio import load_recording

AUDIO = load_recording("sentence")


@pytest.fixture(params=["float", "int8"])
def tolerance(request, monkeypatch):
    """Returns the maximum relative error, and disables quantization for the float case."""
    if request.param == "int8":
        return 0.08
    disable_quantization(monkeypatch)
    return 1e-4


def compute_features(mel_count):
    return torch.from_numpy(compute_log_mel(AUDIO, mel_count))[None]


@pytest.mark.parametrize("mel_count", [80, 128])
def test_log_mel_matches_transformers(mel_count):
    extractor = transformers.ParakeetFeatureExtractor(feature_size=mel_count)
    reference = extractor(AUDIO, sampling_rate=SAMPLE_RATE, return_tensors="pt")
    expected = reference["input_features"][0][reference["attention_mask"][0].bool()]
    np.testing.assert_allclose(compute_log_mel(AUDIO, mel_count), expected, atol=2e-3)


def test_ctc_graph_matches_transformers(tmp_path, tolerance):
    reference, encoder = export_random_model("ctc", tmp_path)
    expected = reference(compute_features(80)).logits[0].log_softmax(-1)
    assert compute_relative_error(encoder(AUDIO), expected) < tolerance


def test_transducer_graphs_match_transformers(tmp_path, tolerance):
    reference, encoder = export_random_model("tdt", tmp_path)
    transducer = Transducer(tmp_path, encoder.config)

    frames = reference.get_audio_features(compute_features(128)).pooler_output[0]
    assert compute_relative_error(encoder(AUDIO), frames) < tolerance

    prediction = reference.decoder(torch.tensor([[BLANK_ID, 7, 3, 21]]))[:, -1]
    actual_prediction, _ = transducer.initialize_state([7, 3, 21])
    assert compute_relative_error(actual_prediction, prediction) < tolerance

    logits, inputs = reference.joint(prediction, frames), (prediction.numpy(), frames.numpy())
    actual_logits = np.concatenate(transducer.run_joint(*inputs), axis=-1)[0]
    assert compute_relative_error(actual_logits, logits) < tolerance
    subset = [2, 5, BLANK_ID]
    token_probs, duration_probs = transducer.run_joint_subset(np.array(subset), *inputs)
    assert compute_relative_error(token_probs[0], logits[:, subset].softmax(-1)) < tolerance
    assert compute_relative_error(duration_probs[0], logits[:, VOCAB_SIZE:].softmax(-1)) < tolerance
