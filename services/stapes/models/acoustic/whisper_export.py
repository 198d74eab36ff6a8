"""Converts a Whisper checkpoint to CTranslate2's format without torch."""

import json
import shutil
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from stapes.errors import ModelError

TIMESTAMP_STEP_SECONDS = 0.02


def export_whisper(checkpoint: Path, directory: Path, precision: str = "int8") -> None:
    if not (checkpoint / "tokenizer.json").is_file():
        raise ModelError(f"{checkpoint} has no tokenizer.json")
    config = json.loads((checkpoint / "config.json").read_bytes())
    if (generation := checkpoint / "generation_config.json").is_file():
        config |= json.loads(generation.read_bytes())
    layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
    spec = WhisperSpec(config["encoder_layers"], config["encoder_attention_heads"], layers, heads)
    _WeightLoader(checkpoint).populate_spec(spec)

    ids = Tokenizer.from_file(str(checkpoint / "tokenizer.json")).get_vocab()
    tokens = sorted(ids, key=ids.__getitem__)[: config["vocab_size"]]
    timestamp_count = config["vocab_size"] - len(tokens)
    tokens += [f"<|{n * TIMESTAMP_STEP_SECONDS:.2f}|>" for n in range(timestamp_count)]
    spec.register_vocabulary(tokens)
    spec.config.suppress_ids = config.get("suppress_tokens")
    spec.config.suppress_ids_begin = config.get("begin_suppress_tokens")
    spec.config.lang_ids = list(range(ids["<|startoftranscript|>"] + 1, ids["<|translate|>"]))
    default_heads = list(product(range(layers // 2, layers), range(heads)))
    spec.config.alignment_heads = config.get("alignment_heads") or default_heads
    spec.validate()
    spec.optimize(quantization=precision)
    spec.save(str(directory))
    shutil.copyfile(checkpoint / "tokenizer.json", directory / "tokenizer.json")


class _WeightLoader:
    def __init__(self, checkpoint: Path) -> None:
        self._tensors = {
            name.removeprefix("model."): tensor.astype(np.float16, copy=False)
            for file in checkpoint.glob("model*.safetensors")
            for name, tensor in load_file(file).items()
        }

    def populate_spec(self, spec: Any) -> None:
        self._set_linear(spec.encoder.conv1, "encoder.conv1")
        self._set_linear(spec.encoder.conv2, "encoder.conv2")
        embeddings = self._tensors["decoder.embed_tokens.weight"]
        spec.decoder.embeddings.weight = embeddings
        spec.decoder.projection.weight = self._tensors.get("proj_out.weight", embeddings)
        for name, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
            stack.position_encodings.encodings = self._tensors[f"{name}.embed_positions.weight"]
            self._set_norm(stack.layer_norm, f"{name}.layer_norm")
            for index, layer in enumerate(stack.layer):
                self._set_layer(layer, f"{name}.layers.{index}")

    def _set_layer(self, spec: Any, layer_name: str) -> None:
        self._set_attention(spec.self_attention, f"{layer_name}.self_attn", ["qkv"])
        if layer_name.startswith("decoder"):
            self._set_attention(spec.attention, f"{layer_name}.encoder_attn", ["q", "kv"])
        self._set_linear(spec.ffn.linear_0, f"{layer_name}.fc1")
        self._set_linear(spec.ffn.linear_1, f"{layer_name}.fc2")
        self._set_norm(spec.ffn.layer_norm, f"{layer_name}.final_layer_norm")

    def _set_attention(self, spec: Any, layer_name: str, fused_projections: list[str]) -> None:
        for linear, parts in zip(spec.linear, [*fused_projections, ["out"]], strict=True):
            self._set_linear(linear, *(f"{layer_name}.{part}_proj" for part in parts))
        self._set_norm(spec.layer_norm, f"{layer_name}_layer_norm")

    def _set_linear(self, spec: Any, *layer_names: str) -> None:
        """Sets `spec` to the concatenated weights and biases (default 0) of `layer_names`."""
        weights = [self._tensors.pop(f"{name}.weight") for name in layer_names]
        spec.weight = np.concatenate(weights)
        layers = zip(layer_names, weights, strict=True)
        biases = [self._tensors.get(f"{n}.bias", np.zeros(len(w), np.float16)) for n, w in layers]
        spec.bias = np.concatenate(biases)

    def _set_norm(self, spec: Any, scope: str) -> None:
        spec.gamma, spec.beta = self._tensors[f"{scope}.weight"], self._tensors[f"{scope}.bias"]
