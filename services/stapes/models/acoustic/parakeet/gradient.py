"""Computes an adaptation's gradient by a forward and backward pass of the exported CTC graph."""

import threading
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import InferenceSession

from stapes.core.acoustic import Samples, Weights
from stapes.models.acoustic.interface import Frames
from stapes.models.acoustic.parakeet.backward import add_gradient_nodes
from stapes.models.acoustic.parakeet.encoder import ADAPTATION_INPUT, ADAPTED_OUTPUT, BLOCK_OUTPUT
from stapes.models.acoustic.parakeet.features import compute_log_mel
from stapes.models.acoustic.parakeet.graph import OnnxGraph
from stapes.models.onnx_session import open_session

IDLE_TIMEOUT_SECONDS = 30  # an idle session is closed, since it uses 2 GB


class OnnxGradient:
    """Computes adaptation gradients on ONNX Runtime. A lock serializes calls to bound memory."""

    def __init__(self, directory: Path, thread_count: int, mel_count: int) -> None:
        self._directory, self._thread_count, self._mel_count = directory, thread_count, mel_count
        self._lock = threading.Lock()
        self._session: InferenceSession | None = None
        self._timer: threading.Timer | None = None

    def __call__(self, audio: Samples, weights: Weights, targets: Frames) -> tuple[Frames, Weights]:
        inputs = {"features": compute_log_mel(audio, self._mel_count), "targets": targets}
        inputs[ADAPTATION_INPUT] = weights.astype(np.float32)
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._session = self._session or self._open_session(len(weights))
            try:
                posteriors, gradient = self._session.run(None, inputs)
            finally:
                self._timer = threading.Timer(IDLE_TIMEOUT_SECONDS, self._close_session)
                self._timer.daemon = True
                self._timer.start()
        return posteriors, gradient.reshape(weights.shape)

    def _close_session(self) -> None:
        with self._lock:
            self._session = None

    def _open_session(self, block_count: int) -> InferenceSession:
        forward = onnx.load(self._directory / "model.onnx", load_external_data=False).graph
        graph = OnnxGraph(None, forward)
        op, nodes = graph.add_op, list(forward.node)
        [logits] = [node.input[0] for node in nodes if node.op_type == "LogSoftmax"]
        logit_grad = op("Sub", op("Exp", "frames"), graph.add_input("targets", None, None))
        sources = [ADAPTED_OUTPUT.format(block) for block in range(block_count)]
        grads = add_gradient_nodes(graph, nodes, sources, {logits: logit_grad})
        rows = [
            op("ReduceSum", frame_grads, [0])
            for block, grad in enumerate(grads)
            for frame_grads in (grad, op("Mul", grad, BLOCK_OUTPUT.format(block)))  # shift, gain
        ]
        model = graph.build_model("both", posteriors="frames", gradient=op("Concat", *rows, axis=0))
        return open_session(model.SerializeToString(), self._thread_count, self._directory)
