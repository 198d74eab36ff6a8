"""Reads a safetensors checkpoint one tensor at a time, to bound memory use."""

import json
from pathlib import Path

import numpy as np
from safetensors import safe_open

from stapes.models.acoustic.parakeet.graph import Affine, Array


class Checkpoint:
    def __init__(self, directory: Path) -> None:
        self.config = json.loads((directory / "config.json").read_bytes())
        self._path = directory / "model.safetensors"
        with safe_open(self._path, "numpy") as file:
            self._names = set(file.keys())

    def read_tensor(self, tensor_name: str) -> Array:
        # Reopened for each tensor: pages that were read stay resident while the file is mapped.
        with safe_open(self._path, "numpy") as file:
            return np.asarray(file.get_tensor(tensor_name), np.float32)

    def read_affine(self, layer_name: str) -> Affine:
        """Returns the weight and bias of `layer_name`. A missing bias defaults to zeros."""
        weight, name = self.read_tensor(f"{layer_name}.weight"), f"{layer_name}.bias"
        bias = self.read_tensor(name) if name in self._names else np.zeros(len(weight), "f4")
        return weight, bias
