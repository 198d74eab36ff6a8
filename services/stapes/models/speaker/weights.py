"""Fetches Resemble AI's GE2E speaker encoder, and exports it as ONNX or safetensors.

The weights are published only in the `resemblyzer` wheel. Installation requires torch and a
compiler, so the wheel is only downloaded, from pip's configured package index.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np
from onnx import TensorProto
from safetensors.numpy import save_file

from stapes.errors import ModelError
from stapes.models.acoustic.parakeet.graph import Array, OnnxGraph
from stapes.models.speaker.features import EMBEDDING_SIZE, MEL_COUNT

PACKAGE = "resemblyzer==0.1.4"
SHA256 = "8f12eb2f1a9982d32e8db7856de754709b59c93a77bcf0ff536584b619a9dd1f"
LAYER_COUNT = 3
LSTM_SUFFIXES = "ih", "hh"  # input weights and recurrent weights
# Byte offsets in the checkpoint. The checksum pins them, so nothing is unpickled.
OUTPUT_BIAS_OFFSET, OUTPUT_WEIGHTS_OFFSET = 6699, 7731
LSTM_WEIGHTS_OFFSET, LSTM_BIASES_OFFSET = 269883, 5676603


def export_onnx(directory: Path) -> None:
    tensors = _read_tensors(_download_checkpoint())
    with (directory / "model.weights").open("wb") as weights_file:
        graph = OnnxGraph(weights_file)
        graph.save_model(directory / "model.onnx", embeddings=_build_network(graph, tensors))


def export_safetensors(directory: Path) -> None:
    save_file(_read_tensors(_download_checkpoint()), directory / "model.safetensors")


def _download_checkpoint() -> bytes:
    with TemporaryDirectory() as directory:
        requirement = Path(directory, "requirement.txt")
        requirement.write_text(f"{PACKAGE} --hash=sha256:{SHA256}")
        pip = [sys.executable, "-I", "-m", "pip", "download", "--no-input", "--no-deps"]
        pip += ["--only-binary=:all:", "--disable-pip-version-check", "--dest", directory]
        if subprocess.run([*pip, "-r", requirement], capture_output=True).returncode:
            cause = f"`pip download --no-deps {PACKAGE}` failed, or the checksum differs"
            raise ModelError(f"cannot fetch the speaker encoder: {cause}")
        with ZipFile(next(Path(directory).glob("*.whl"))) as wheel:
            return wheel.read("resemblyzer/pretrained.pt")


def _read_tensors(checkpoint: bytes) -> dict[str, Array]:
    """Returns the tensors in `checkpoint`, with torch's names and layouts."""

    def read_tensor(offset: int, *shape: int) -> Array:
        return np.frombuffer(checkpoint, "<f4", np.prod(shape), offset).reshape(shape)

    tensors = {
        "linear.weight": read_tensor(OUTPUT_WEIGHTS_OFFSET, EMBEDDING_SIZE, EMBEDDING_SIZE),
        "linear.bias": read_tensor(OUTPUT_BIAS_OFFSET, EMBEDDING_SIZE),
    }
    biases = read_tensor(LSTM_BIASES_OFFSET, LAYER_COUNT, 2, 4 * EMBEDDING_SIZE)
    offset = LSTM_WEIGHTS_OFFSET
    for layer in range(LAYER_COUNT):
        for suffix, bias in zip(LSTM_SUFFIXES, biases[layer], strict=True):
            input_size = MEL_COUNT if (layer, suffix) == (0, "ih") else EMBEDDING_SIZE
            weight, name = read_tensor(offset, 4 * EMBEDDING_SIZE, input_size), f"{suffix}_l{layer}"
            tensors |= {f"lstm.weight_{name}": weight, f"lstm.bias_{name}": bias}
            offset += weight.nbytes
    return tensors


def _build_network(graph: OnnxGraph, tensors: dict[str, Array]) -> str:
    """Adds the network to `graph`, and returns the tensor name of its per-frame embeddings."""

    def reorder_gates(tensor_name: str) -> Array:
        return np.concatenate([np.split(tensors[tensor_name], 4)[i] for i in (0, 3, 1, 2)])[None]

    x = graph.add_input("mels", None, None, MEL_COUNT)
    lengths = graph.add_input("lengths", None, dtype=TensorProto.INT32)
    for layer in range(LAYER_COUNT):
        weights = [reorder_gates(f"lstm.weight_{s}_l{layer}") for s in LSTM_SUFFIXES]
        bias = np.hstack([reorder_gates(f"lstm.bias_{s}_l{layer}") for s in LSTM_SUFFIXES])
        outputs = graph.add_op("LSTM", x, *weights, bias, lengths, hidden_size=EMBEDDING_SIZE)
        x = graph.add_op("Squeeze", outputs, [1])
    product = graph.add_op("MatMul", x, tensors["linear.weight"].T)
    return graph.add_op("Relu", graph.add_op("Add", product, tensors["linear.bias"]))
