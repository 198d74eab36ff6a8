"""The inputs and outputs of acoustic models, and speaker adaptation weights."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stapes.core.transcript import Word
from stapes.core.wire_tags import wire_tags
from stapes.errors import InvalidInputError

Samples = NDArray[np.float32]  # mono, at SAMPLE_RATE
Weights = NDArray[np.floating]  # [blocks, 2, width]: for each block its shift, then its gain


@wire_tags("model weights optional")
@dataclass(frozen=True, slots=True, eq=False)
class Adaptation:
    """Speaker weights that map each non-final block's output `x` to `x * (1 + gain) + shift`."""

    model: str  # the fingerprint of the checkpoint that it was fitted on
    weights: Weights
    optional: bool = False  # if set, another model ignores it instead of rejecting the stream


@wire_tags("fingerprint shape")
@dataclass(frozen=True, slots=True)
class AdaptationSpec:
    """The checkpoint fingerprint and weight shape that an adaptation of a model must have."""

    fingerprint: str
    shape: tuple[int, int, int]  # of the weights


def get_adaptation_spec(model: object) -> AdaptationSpec:
    spec: AdaptationSpec | None = getattr(model, "adaptation_spec", None)
    if spec is None:
        raise InvalidInputError(
            "adaptation: only a Parakeet CTC model can be adapted to a speaker. By default that"
            " is the model for English dictation, unless punctuation is automatic"
        )
    return spec


def resolve_adaptation(model: object, adaptation: Adaptation | None) -> Adaptation | None:
    """Returns `adaptation` if it was fitted on `model`, and otherwise None.

    Raises `InvalidInputError` instead if the models differ and `adaptation.optional` is False.
    """
    if adaptation is None:
        return None
    spec = AdaptationSpec(adaptation.model, adaptation.weights.shape)
    if getattr(model, "adaptation_spec", None) == spec:
        return adaptation
    if adaptation.optional:
        return None
    get_adaptation_spec(model)
    raise InvalidInputError("adaptation: fitted on another model; refit it on the current model")


@wire_tags("audio start language adaptation")
@dataclass(frozen=True, slots=True)
class Clip:
    audio: Samples
    start: int = 0  # the offset of the clip in its stream
    language: str = "en"
    adaptation: Adaptation | None = None  # only for a model that has an `adaptation_spec`


@wire_tags("words frames start language weight")
@dataclass(frozen=True, slots=True)
class AcousticOutput:
    """A clip's recognized words, and the frames from which any replica can score other texts."""

    words: tuple[Word, ...]  # in order, timed from the start of the stream, never overlapping
    frames: NDArray[np.float32]  # a row for each frame: compact posteriors, or encoder output
    start: int
    language: str = "en"
    weight: float = 1.0  # scales the scores to match a prior that was fitted on CTC scores

    def get_context_words(self, start: int, end: int) -> tuple[list[Word], list[Word]]:
        """Returns the recognized words before `start` and after `end`."""
        return [w for w in self.words if w.end <= start], [w for w in self.words if w.start >= end]


@wire_tags("start end texts")
@dataclass(frozen=True, slots=True)
class ScoringRequest:
    """Candidate spoken texts to score against the audio from sample `start` to `end`."""

    start: int
    end: int
    texts: tuple[str, ...]
