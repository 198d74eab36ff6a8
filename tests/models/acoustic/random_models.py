"""Small Parakeet checkpoints with random weights, for comparing runtimes."""

import numpy as np
import torch
import transformers

from stapes.models.acoustic.parakeet.encoder import Encoder
from stapes.models.acoustic.parakeet.export import export_parakeet
from stapes.models.acoustic.parakeet.graph import OnnxGraph
from tests.support.audio import build_speech, load_recording

VOCAB_SIZE = 40
BLANK_ID = VOCAB_SIZE - 1
SMALL_ENCODER = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 4,
    "num_hidden_layers": 2,
    "subsampling_conv_channels": 16,
}
NO_BIASES = {"attention_bias": False, "convolution_bias": False, "scale_input": False}


def build_model(architecture, layer_count):
    encoder_config = SMALL_ENCODER | {"num_hidden_layers": layer_count}
    if architecture == "ctc":
        config = transformers.ParakeetCTCConfig(
            vocab_size=VOCAB_SIZE, pad_token_id=BLANK_ID, encoder_config=encoder_config
        )
        return transformers.ParakeetForCTC(config)
    config = transformers.ParakeetTDTConfig(
        vocab_size=VOCAB_SIZE,
        blank_token_id=BLANK_ID,
        decoder_hidden_size=32,
        encoder_config=encoder_config | NO_BIASES | {"num_mel_bins": 128},
    )
    return transformers.ParakeetForTDT(config)


def export_random_model(architecture, directory, layer_count=2):
    """Exports a random model to `directory`, and returns the torch model and its ONNX encoder."""
    torch.manual_seed(0)
    model = build_model(architecture, layer_count).eval().requires_grad_(False)
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var") or ("norm" in name and name.endswith("weight")):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point():
            tensor.normal_(0, tensor[0].numel() ** -0.5 if tensor.ndim > 1 else 0.1)
    model.save_pretrained(directory / "checkpoint")
    (directory / "checkpoint" / "tokenizer.json").write_text('{"model": {"vocab": {}}}')
    export_parakeet(directory / "checkpoint", directory)
    return model, Encoder(directory, thread_count=1)


def disable_quantization(monkeypatch):
    def add_float_linear(graph, x, weight, bias):
        return graph.add_op("Add", graph.add_op("MatMul", x, weight.T), bias)

    monkeypatch.setattr(OnnxGraph, "add_int8_linear", add_float_linear)


def make_clips():
    """Returns clips of varied lengths, including one with a partial frame and one of one frame."""
    sentence = load_recording("sentence")
    short_clips = [load_recording("no"), sentence[8000:9280]]
    return [sentence, sentence[:-333], *short_clips, build_speech("no", 2.5)]


def compute_relative_error(actual, expected):
    expected = np.asarray(expected)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected - expected.mean())
