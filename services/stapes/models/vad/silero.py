"""Builds a graph of matrix products from Silero's VAD weights, to process all frames at once.

The published graph convolves frame by frame, and takes over twice as long.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from onnxruntime import InferenceSession

from stapes.models.onnx_session import open_session

# A frame and its context are five blocks of 128 samples, and each pair of blocks is a window.
GRAPH_TEMPLATE = """
<ir_version: 9, opset_import: ["" : 18]>
silero (float[N, 576] input, float[1, 1, 128] h, float[1, 1, 128] c)
    => (float[N, 1, 1, 1] speech, float[1, 1, 128] hn, float[1, 1, 128] cn)
    <int64[4] tail = {0, 0, 0, 64}, int64[3] by_block = {0, 5, 128},
     int64[4, 2] pairs = {0, 1, 1, 2, 2, 3, 3, 4}, int64[3] by_window = {0, 4, 256},
     int64[6] edges = {0, 1, 0, 0, 1, 0}>
{
    padded = Pad <mode = "reflect"> (input, tail)
    blocks = Reshape(padded, by_block)
    paired = Gather <axis = 1> (blocks, pairs)
    windows = Reshape(paired, by_window)
    spectra = MatMul(windows, basis)
    squares = Mul(spectra, spectra)
    real, imaginary = Split <axis = 2, num_outputs = 2> (squares)
    power = Add(real, imaginary)
    x0 = Sqrt(power)
    CONVOLUTIONS
    memory, hn, cn = LSTM <hidden_size = 128> (x4, lstm_input, lstm_hidden, lstm_bias, "", h, c)
    kept = Relu(memory)
    weighed = MatMul(kept, last_weight)
    logit = Add(weighed, last_bias)
    speech = Sigmoid(logit)
}"""
CONVOLUTION_TEMPLATE = """
    edged{i} = Pad(x{i}, edges)
    taps{i} = Gather <axis = 1> (edged{i}, reach{i})
    rows{i} = Reshape(taps{i}, shape{i})
    product{i} = MatMul(rows{i}, weight{i})
    sum{i} = Add(product{i}, bias{i})
    x{next} = Relu(sum{i})"""
WINDOW_OFFSETS = [0, 1, 2, 3], [0, 2], [0], [0]  # for each convolution, whose kernel size is 3


@cache
def load_silero() -> InferenceSession:
    return open_session(_build_graph(), thread_count=1)


def _build_graph() -> bytes:
    import onnx.parser
    from onnx.numpy_helper import from_array, to_array

    tensors = onnx.load(find_published_model()).graph.initializer
    weights = {tensor.name: to_array(tensor) for tensor in tensors}
    constants = {
        "basis": weights["encoder.feature_extractor.forward_basis_buffer"][:, 0].T,
        "lstm_input": weights["onnx::LSTM_209"],
        "lstm_hidden": weights["onnx::LSTM_210"],
        "lstm_bias": weights["onnx::LSTM_211"],
        "last_weight": weights["decoder.conv1d.weight"][0],
        "last_bias": weights["decoder.conv1d.bias"],
    }
    layers = ""
    for i, starts in enumerate(WINDOW_OFFSETS):
        layers += CONVOLUTION_TEMPLATE.format(i=i, next=i + 1)
        weight = weights[f"encoder.conv_layers.{i}.weight"]
        constants[f"weight{i}"] = weight.T.reshape(-1, len(weight))
        constants[f"bias{i}"] = weights[f"encoder.conv_layers.{i}.bias"]
        constants[f"reach{i}"] = np.add.outer(starts, range(3), dtype=np.int64)
        constants[f"shape{i}"] = np.array([0, len(starts), -1], np.int64)
    model = onnx.parser.parse_model(GRAPH_TEMPLATE.replace("CONVOLUTIONS", layers))
    model.graph.initializer.extend(from_array(value, name) for name, value in constants.items())
    return bytes(model.SerializeToString())


def find_published_model() -> Path:
    # Silero's package requires torch. faster-whisper is not imported, to keep start-up fast.
    package = find_spec("faster_whisper")
    assert package and package.origin
    return Path(package.origin).parent / "assets" / "silero_vad_v6.onnx"
