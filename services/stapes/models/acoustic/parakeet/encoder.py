"""Runs an exported Parakeet encoder."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from stapes.core.acoustic import Samples, Weights
from stapes.models.acoustic.interface import Frames
from stapes.models.acoustic.parakeet.features import HOP_SAMPLES, compute_log_mel
from stapes.models.onnx_session import open_session

MAX_FRAMES = 400  # 80 ms each; the size of the projected position table
FINGERPRINT_FILE = "fingerprint.txt"
# Names in a CTC graph: the adaptation input, and each block's output before and after adaptation.
ADAPTATION_INPUT, BLOCK_OUTPUT, ADAPTED_OUTPUT = "adaptation", "state_{}", "adapted_{}"

Network = Callable[[Samples, Weights | None], Frames]


def get_adaptation_shape(config: dict[str, Any]) -> tuple[int, int, int]:
    encoder = config["encoder_config"]
    return encoder["num_hidden_layers"] - 1, 2, encoder["hidden_size"]


class Encoder:
    def __init__(self, directory: Path, thread_count: int, network: Network | None = None) -> None:
        """Loads the encoder in `directory`. `network` overrides the ONNX implementation."""
        self.config = json.loads((directory / "config.json").read_bytes())
        self.frame_samples: int = HOP_SAMPLES * self.config["encoder_config"]["subsampling_factor"]
        # A space is a word boundary. Special tokens are empty.
        self.tokens = [""] * self.config["vocab_size"]
        vocabulary = json.loads((directory / "tokenizer.json").read_bytes())["model"]["vocab"]
        for token, index in vocabulary.items():
            self.tokens[index] = "" if token.startswith("<") else token.replace("▁", " ")
        self.mel_count: int = self.config["encoder_config"]["num_mel_bins"]
        self.adaptation_shape = get_adaptation_shape(self.config)
        self._network = network or load_network(directory, thread_count, self.mel_count)

    def __call__(self, audio: Samples, adaptation: Weights | None = None) -> Frames:
        return self._network(self.prepare_audio(audio), adaptation)

    def prepare_audio(self, audio: Samples) -> Samples:
        """Pads `audio` to at least one frame. Raises ValueError if `audio` exceeds `MAX_FRAMES`."""
        if len(audio) > (max_samples := MAX_FRAMES * self.frame_samples):
            raise ValueError(f"a clip must have at most {max_samples} samples")
        return np.pad(audio, (0, max(0, self.frame_samples - len(audio))))


def load_network(directory: Path, thread_count: int, mel_count: int) -> Network:
    session = open_session(directory / "model.onnx", thread_count)
    adaptation_inputs = [i for i in session.get_inputs() if i.name == ADAPTATION_INPUT]
    defaults = {i.name: np.zeros(i.shape, "f4") for i in adaptation_inputs}

    def run_network(audio: Samples, weights: Weights | None) -> Frames:
        inputs = defaults if weights is None else {ADAPTATION_INPUT: weights.astype(np.float32)}
        [frames] = session.run(None, {"features": compute_log_mel(audio, mel_count), **inputs})
        return np.asarray(frames)

    return run_network
