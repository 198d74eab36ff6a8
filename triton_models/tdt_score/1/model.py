"""Scores texts with Parakeet TDT, on a queue separate from transcription requests."""

import json

import numpy as np

from stapes.models.acoustic.parakeet import tdt
from stapes.models.loader import prepare_model
from stapes.models.triton.backend import BackendModel


class TritonPythonModel(BackendModel):
    def load_model(self, checkpoint, settings):
        # A request carries its encoder output, so only the warm-up calls this stub network.
        directory = prepare_model(checkpoint, settings)
        width = json.loads((directory / "config.json").read_bytes())["decoder_hidden_size"]
        return tdt.load_model(
            directory, 1, network=lambda _, _weights: np.zeros((4, width), np.float32)
        )
