"""Exports a Parakeet checkpoint as int8 ONNX graphs. Renaming a tensor breaks cached exports."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
from onnx import TensorProto
from rich.console import Console
from rich.progress import track

from stapes.models.acoustic.parakeet import encoder
from stapes.models.acoustic.parakeet.checkpoint import Checkpoint
from stapes.models.acoustic.parakeet.conformer import SLICE_END, ConformerBuilder
from stapes.models.acoustic.parakeet.encoder import ADAPTATION_INPUT, ADAPTED_OUTPUT, BLOCK_OUTPUT
from stapes.models.acoustic.parakeet.graph import OnnxGraph


def export_parakeet(source_directory: Path, directory: Path, include_encoder: bool = True) -> None:
    checkpoint = Checkpoint(source_directory)
    builders = {"model": _build_encoder} if include_encoder else {}
    if _is_ctc(checkpoint):
        # The fingerprint binds an adaptation to these weights, under any name and on any device.
        with (source_directory / "model.safetensors").open("rb") as file:
            fingerprint = hashlib.file_digest(file, "sha256").hexdigest()
        (directory / encoder.FINGERPRINT_FILE).write_text(fingerprint)
    else:
        builders |= {"predictor": _build_predictor, "joint": _build_joint}
        builders |= {"shortlist": _build_shortlist}
    for name, build_graph in builders.items():
        with (directory / f"{name}.weights").open("wb") as weights_file:
            graph = OnnxGraph(weights_file)
            graph.save_model(directory / f"{name}.onnx", **build_graph(graph, checkpoint))
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(source_directory / name, directory / name)


def _is_ctc(checkpoint: Checkpoint) -> bool:
    return bool(checkpoint.config["model_type"] == "parakeet_ctc")


def _build_encoder(graph: OnnxGraph, checkpoint: Checkpoint) -> dict[str, str]:
    op, config, is_ctc = graph.add_op, checkpoint.config["encoder_config"], _is_ctc(checkpoint)
    conformer = ConformerBuilder(graph, checkpoint)
    x = conformer.add_subsampling(graph.add_input("features", None, config["num_mel_bins"]))
    layers = range(config["num_hidden_layers"])
    shape = encoder.get_adaptation_shape(checkpoint.config)
    if is_ctc:
        flat = op("Flatten", graph.add_input(ADAPTATION_INPUT, *shape), axis=2)
        rows = graph.add_split(flat, 2 * shape[0], axis=0)
    for index in track(layers, "Exporting to int8", console=Console(stderr=True)):
        x = conformer.add_block(x, index)
        if is_ctc and index < shape[0]:
            shift, gain = rows[2 * index], op("Add", rows[2 * index + 1], np.ones(1, "f4"))
            scaled = op("Mul", graph.add_alias(x, BLOCK_OUTPUT.format(index)), gain)
            x = graph.add_alias(op("Add", scaled, shift), ADAPTED_OUTPUT.format(index))
    weight, bias = checkpoint.read_affine("ctc_head" if is_ctc else "encoder_projector")
    x = op("Gemm", x, weight.reshape(len(bias), -1), bias, transB=1)
    return {"frames": op("LogSoftmax", x) if is_ctc else x}


def _build_predictor(graph: OnnxGraph, checkpoint: Checkpoint) -> dict[str, str]:
    """Adds one batched LSTM step to `graph`, and returns the output tensors by name."""
    op, layers = graph.add_op, checkpoint.config["num_decoder_layers"]
    token_ids = graph.add_input("pieces", None, dtype=TensorProto.INT64)
    # A row holds each layer's hidden and cell state.
    memory = graph.add_input("memory", None, 2 * layers * checkpoint.config["decoder_hidden_size"])
    state, new_state = graph.add_split(memory, 2 * layers, axis=1), []
    x = op("Gather", checkpoint.read_tensor("decoder.embedding.weight"), token_ids)
    for layer in range(layers):
        # Separate products: the input and the state differ too much in range to share a scale.
        projections = []
        for source, suffix in ((x, "ih"), (state[2 * layer], "hh")):
            weight = checkpoint.read_tensor(f"decoder.lstm.weight_{suffix}_l{layer}")
            bias = checkpoint.read_tensor(f"decoder.lstm.bias_{suffix}_l{layer}")
            projections.append(graph.add_int8_linear(source, weight, bias))
        gates = graph.add_split(op("Add", *projections), 4, axis=1)
        input_gate, forget_gate, candidate, output_gate = gates
        retained = op("Mul", op("Sigmoid", forget_gate), state[2 * layer + 1])
        cell = op("Add", retained, op("Mul", op("Sigmoid", input_gate), op("Tanh", candidate)))
        x = op("Mul", op("Sigmoid", output_gate), op("Tanh", cell))
        new_state += [x, cell]
    prediction = op("Gemm", x, *checkpoint.read_affine("decoder.decoder_projector"), transB=1)
    return {"prediction": prediction, "new_memory": op("Concat", *new_state, axis=1)}


def _build_joint(graph: OnnxGraph, checkpoint: Checkpoint) -> dict[str, str]:
    """Adds the joint network, and returns `logits`: [predictions, frames, tokens + durations]."""
    x = _add_joint_input(graph, checkpoint)
    return {"logits": graph.add_int8_linear(x, *checkpoint.read_affine("joint.head"))}


def _build_shortlist(graph: OnnxGraph, checkpoint: Checkpoint) -> dict[str, str]:
    """Adds the joint network for a token subset. Returns the output tensors by name."""
    op, vocab_size = graph.add_op, checkpoint.config["vocab_size"]
    weight, bias = checkpoint.read_affine("joint.head")
    token_ids = graph.add_input("pieces", None, dtype=TensorProto.INT64)
    rows = op("Concat", token_ids, np.arange(vocab_size, len(bias), dtype=np.int64), axis=0)
    x = _add_joint_input(graph, checkpoint)
    products = op("FusedMatMul", x, op("Gather", weight, rows), transB=1)
    logits, boundary = op("Add", products, op("Gather", bias, rows)), [vocab_size - len(bias)]
    token_probs = op("Softmax", op("Slice", logits, [0], boundary, [2]))
    duration_probs = op("Softmax", op("Slice", logits, boundary, [SLICE_END], [2]))
    return {"of_pieces": token_probs, "of_durations": duration_probs}


def _add_joint_input(graph: OnnxGraph, checkpoint: Checkpoint) -> str:
    op, width = graph.add_op, checkpoint.config["decoder_hidden_size"]
    predictions = op("Unsqueeze", graph.add_input("predictions", None, width), [1])
    return op("Relu", op("Add", predictions, graph.add_input("frames", None, width)))
