"""The interface of all acoustic models."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from stapes.core.acoustic import AcousticOutput, Clip, ScoringRequest, Weights

Frames = NDArray[np.float32]  # one row per frame
Scores = list[list[float]]  # by request, then by text


class AcousticModel(Protocol):
    """Transcribes audio and scores texts against it. Both methods are stateless and thread-safe.

    A model may define `max_edits_per_utterance` to limit how many edits the rescorer scores.
    """

    def transcribe(self, clips: Sequence[Clip]) -> list[AcousticOutput]:
        """Transcribes each of `clips` independently, and returns one output per clip."""

    def score(self, output: AcousticOutput, requests: Sequence[ScoringRequest]) -> Scores:
        """Returns the log-likelihood of each text as a replacement for its request's span.

        Scores are comparable only within a request. A text that cannot be tokenized gets -inf.
        """


class AdaptableModel(AcousticModel, Protocol):
    """An acoustic model that accepts speaker adaptations that match its `adaptation_spec`."""

    def compute_gradient(
        self, clip: Clip, spoken_text: str, previous_output: AcousticOutput
    ) -> tuple[AcousticOutput, Weights]:
        """Returns the output for `clip`, and the loss gradient at the weights of its adaptation.

        `previous_output`, an earlier output for the same audio, is used to align `spoken_text`.
        """
