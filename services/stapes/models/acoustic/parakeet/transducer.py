"""The predictor and joint networks of a token-and-duration transducer, and greedy decoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.models.onnx_session import open_session

Floats = NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class Emission:
    token_id: int
    frame: int
    duration: int  # frames
    probability: float


class Transducer:
    def __init__(self, directory: Path, config: dict[str, Any]) -> None:
        self.blank_id: int = config["blank_token_id"]
        self.durations: list[int] = config["durations"]
        self._token_count: int = config["vocab_size"]
        self._max_symbols_per_step: int = config["max_symbols_per_step"]
        self._state_size = 2 * config["num_decoder_layers"] * config["decoder_hidden_size"]
        # These networks are too small to benefit from more threads.
        paths = (directory / f"{name}.onnx" for name in ("predictor", "joint", "shortlist"))
        self._predictor, self._joint, self._shortlist = (open_session(path, 1) for path in paths)

    def initialize_state(self, token_ids: Sequence[int] = ()) -> tuple[Floats, Floats]:
        """Returns the predictor's output and state after `token_ids`, each as a batch of one."""
        state = np.zeros((1, self._state_size), np.float32)
        for token_id in (self.blank_id, *token_ids):
            prediction, state = self.run_predictor([token_id], state)
        return prediction, state

    def run_predictor(self, token_ids: Sequence[int], state: Floats) -> tuple[Floats, Floats]:
        inputs = {"pieces": np.array(token_ids, np.int64), "memory": state}
        prediction, state = self._predictor.run(None, inputs)
        return prediction, state

    def run_joint(self, predictions: Floats, frames: Floats) -> tuple[Floats, Floats]:
        """Returns token and duration logits for every pair of `predictions` and `frames`."""
        [logits] = self._joint.run(None, {"predictions": predictions, "frames": frames})
        return logits[..., : self._token_count], logits[..., self._token_count :]

    def run_joint_subset(
        self, token_ids: NDArray[np.int64], predictions: Floats, frames: Floats
    ) -> tuple[Floats, Floats]:
        """Returns token and duration probabilities, with the vocabulary set to `token_ids`."""
        inputs = {"pieces": token_ids, "predictions": predictions, "frames": frames}
        token_probs, duration_probs = self._shortlist.run(None, inputs)
        return token_probs, duration_probs

    def decode_frames(self, frames: Floats, banned_mask: NDArray[np.bool_]) -> list[Emission]:
        """Returns the greedy decoding of `frames`, excluding the tokens in `banned_mask`."""
        emissions: list[Emission] = []
        prediction, state = self.initialize_state()
        frame = symbol_count = 0
        while frame < len(frames):
            outputs = self.run_joint(prediction, frames[frame : frame + 1])
            logits, durations = (output[0, 0] for output in outputs)
            logits[banned_mask] = -np.inf
            token_id, duration = int(logits.argmax()), self.durations[durations.argmax()]
            symbol_count += 1
            if token_id == self.blank_id or symbol_count >= self._max_symbols_per_step:
                duration = max(duration, 1)
            if token_id != self.blank_id:
                odds = np.exp(logits - logits.max(), dtype=np.float64)
                probability = float(odds[token_id] / odds.sum())
                emissions.append(Emission(token_id, frame, duration, probability))
                prediction, state = self.run_predictor([token_id], state)
            if duration:
                frame, symbol_count = frame + duration, 0
        return emissions
