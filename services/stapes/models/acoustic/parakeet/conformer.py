"""Parakeet's FastConformer encoder as an ONNX graph, for one clip at a time.

The graph is built directly from the checkpoint, one tensor in memory at a time, so exporting needs
no torch. Computations that do not depend on the audio are folded into the weights.
"""

from typing import Any

import numpy as np

from stapes.models.acoustic.parakeet.checkpoint import Checkpoint
from stapes.models.acoustic.parakeet.encoder import MAX_FRAMES
from stapes.models.acoustic.parakeet.graph import OnnxGraph

NORM_EPSILON = 1e-5
SLICE_END = np.iinfo(np.int64).max


class ConformerBuilder:
    def __init__(self, graph: OnnxGraph, checkpoint: Checkpoint) -> None:
        config = checkpoint.config["encoder_config"]
        self._graph = graph
        self._read_tensor = checkpoint.read_tensor
        self._read_affine = checkpoint.read_affine
        self._width: int = config["hidden_size"]
        self._head_count: int = config["num_attention_heads"]
        self._input_scale = self._width**0.5 if config["scale_input"] else 1.0

        # Sinusoidal encodings of relative positions, descending from MAX_FRAMES.
        frequencies = 10_000.0 ** (-np.arange(0, self._width, 2) / self._width)
        angles = np.arange(MAX_FRAMES, -MAX_FRAMES, -1)[:, None] * frequencies
        waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
        self._positions = waves.reshape(-1, self._width)

    def add_subsampling(self, features: str) -> str:
        """Adds layers that subsample `features` to 80 ms frames, and returns their output name."""
        op = self._graph.add_op

        def add_conv(x: str, layer_index: int, **attributes: Any) -> str:
            weight, bias = self._read_affine(f"encoder.subsampling.layers.{layer_index}")
            return op("Conv", x, weight, bias, **attributes)

        stride_2 = {"strides": [2, 2], "pads": [1, 1, 1, 1]}
        channels = len(self._read_tensor("encoder.subsampling.layers.0.bias"))
        x = op("Relu", add_conv(op("Unsqueeze", features, [0, 1]), 0, **stride_2))
        for layer in (2, 5):
            x = op("Relu", add_conv(add_conv(x, layer, group=channels, **stride_2), layer + 1))
        x = op("Flatten", op("Transpose", x, perm=[0, 2, 1, 3]), axis=2)
        weight, bias = self._read_affine("encoder.subsampling.linear")
        # Not quantized: the input has outliers that int8 cannot represent.
        return op("Gemm", x, weight * self._input_scale, bias * self._input_scale, transB=1)

    def add_block(self, x: str, block_index: int) -> str:
        layer = f"encoder.layers.{block_index}"
        for norm, name, add_module in (
            ("norm_feed_forward1", "feed_forward1", self._add_feed_forward),
            ("norm_self_att", "self_attn", self._add_attention),
            ("norm_conv", "conv", self._add_convolution),
            ("norm_feed_forward2", "feed_forward2", self._add_feed_forward),
        ):
            residual = add_module(self._add_norm(x, f"{layer}.{norm}"), f"{layer}.{name}")
            x = self._graph.add_op("Add", x, residual)
        return self._add_norm(x, f"{layer}.norm_out")

    def _add_norm(self, x: str, layer_name: str) -> str:
        gain, shift = self._read_affine(layer_name)
        return self._graph.add_op("LayerNormalization", x, gain, shift, epsilon=NORM_EPSILON)

    def _add_linear(self, x: str, layer_name: str, gain: float = 1.0) -> str:
        weight, bias = self._read_affine(layer_name)
        return self._graph.add_int8_linear(x, weight.reshape(len(bias), -1) * gain, bias * gain)

    def _add_feed_forward(self, x: str, layer_name: str) -> str:
        hidden = self._graph.add_silu(self._add_linear(x, f"{layer_name}.linear1"))
        return self._add_linear(hidden, f"{layer_name}.linear2", gain=0.5)

    def _add_attention(self, x: str, scope: str) -> str:
        graph, op = self._graph, self._graph.add_op
        head_count, head_size = self._head_count, self._width // self._head_count
        gain = head_size**-0.5
        weights, biases = zip(*(self._read_affine(f"{scope}.{p}_proj") for p in "qkv"), strict=True)
        gains = np.repeat(np.array([gain, 1, 1], np.float32), self._width)
        fused = np.concatenate(weights) * gains[:, None], np.concatenate(biases) * gains
        qkv = op("Reshape", graph.add_int8_linear(x, *fused), [0, 3 * head_count, head_size])
        query, key, value = graph.add_split(op("Transpose", qkv, perm=[1, 0, 2]), 3, axis=0)

        def add_query_bias(bias_name: str) -> str:
            return op("Add", query, self._read_tensor(f"{scope}.{bias_name}")[:, None] * gain)

        content_scores = op("FusedMatMul", add_query_bias("bias_u"), key, transB=1)
        position_scores = self._add_position_scores(add_query_bias("bias_v"), scope)
        attended = op("MatMul", op("Softmax", op("Add", content_scores, position_scores)), value)
        merged = op("Flatten", op("Transpose", attended, perm=[1, 0, 2]), axis=1)
        return self._add_linear(merged, f"{scope}.o_proj")

    def _add_position_scores(self, query: str, scope: str) -> str:
        """Adds relative position scores, [heads, frames, frames], and returns their tensor name."""
        op = self._graph.add_op
        table = self._positions @ self._read_tensor(f"{scope}.relative_k_proj.weight").T
        # Summed in float64, or the last bit, and so some words, would depend on the thread count.
        table = table.astype(np.float32)
        table = table.reshape(len(table), self._head_count, -1).transpose(1, 0, 2)
        length, center = op("Shape", query, start=1, end=2), [MAX_FRAMES]
        positions = op("Slice", table, op("Sub", center, length), op("Add", center, length), [1])
        scores = op("FusedMatMul", query, positions, transB=1)
        # Relative shift: rows one element shorter shift row i by i, mapping distances to keys.
        flat = op("Slice", op("Flatten", scores, axis=1), length, [SLICE_END], [1])
        rows = op("Reshape", flat, op("Concat", [self._head_count], length, [-1], axis=0))
        return op("Slice", rows, [0], length, [2])

    def _add_convolution(self, x: str, scope: str) -> str:
        graph, op = self._graph, self._graph.add_op
        signal, gate = graph.add_split(self._add_linear(x, f"{scope}.pointwise_conv1"), 2, axis=1)
        x = op("Mul", signal, op("Sigmoid", gate))

        kernel, bias = self._read_affine(f"{scope}.depthwise_conv")
        gain, shift = self._read_affine(f"{scope}.norm")
        gain = gain / np.sqrt(self._read_tensor(f"{scope}.norm.running_var") + NORM_EPSILON)
        bias = (bias - self._read_tensor(f"{scope}.norm.running_mean")) * gain + shift
        kernel = (kernel * gain[:, None, None])[:, :, None, :]
        padding = kernel.shape[-1] // 2
        # A 2-D convolution, since only that has a vectorized depthwise kernel.
        x = op("Transpose", op("Reshape", x, [1, 1, -1, self._width]), perm=[0, 3, 1, 2])
        x = op("Conv", x, kernel, bias, group=self._width, pads=[0, padding, 0, padding])
        x = op("Flatten", op("Transpose", x, perm=[0, 2, 3, 1]), axis=3)
        return self._add_linear(graph.add_silu(x), f"{scope}.pointwise_conv2")
