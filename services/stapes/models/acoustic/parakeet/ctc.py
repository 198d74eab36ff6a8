"""Parakeet CTC, which accepts a speaker adaptation with each clip."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from tokenizers import Tokenizer

from stapes.core import acoustic
from stapes.core.acoustic import AcousticOutput, AdaptationSpec, Clip, Samples, Weights
from stapes.models.acoustic.ctc import CtcModel
from stapes.models.acoustic.ctc_scorer import CtcVocabulary
from stapes.models.acoustic.ctc_targets import compute_frame_targets
from stapes.models.acoustic.interface import Frames
from stapes.models.acoustic.parakeet.encoder import FINGERPRINT_FILE, Encoder, Network
from stapes.models.acoustic.parakeet.gradient import OnnxGradient
from stapes.models.acoustic.posteriors import expand_posteriors

# Maps audio, adaptation weights and frame targets to posteriors and the gradient at the weights.
GradientFunction = Callable[[Samples, Weights, Frames], tuple[Frames, Weights]]


def convert_checkpoint(checkpoint: Path, directory: Path) -> None:
    from stapes.models.acoustic.parakeet.export import export_parakeet

    export_parakeet(checkpoint, directory)


def load_model(
    directory: Path,
    thread_count: int,
    network: Network | None = None,
    gradient_fn: GradientFunction | None = None,
) -> "ParakeetCtc":
    """Returns the model in `directory`. `network` and `gradient_fn` replace the ONNX defaults."""
    encoder = Encoder(directory, thread_count, network)
    gradient_fn = gradient_fn or OnnxGradient(directory, thread_count, encoder.mel_count)
    return ParakeetCtc(directory, encoder, gradient_fn)


class ParakeetCtc(CtcModel):
    def __init__(self, directory: Path, encoder: Encoder, gradient_fn: GradientFunction) -> None:
        tokens, blank_id = tuple(encoder.tokens), encoder.config["pad_token_id"]
        super().__init__(encoder, CtcVocabulary(tokens, blank_id, encoder.frame_samples))
        fingerprint = (directory / FINGERPRINT_FILE).read_text()
        self.adaptation_spec = AdaptationSpec(fingerprint, encoder.adaptation_shape)
        self._directory, self._encoder, self._gradient_fn = directory, encoder, gradient_fn

    def transcribe(self, clips: Sequence[Clip]) -> list[AcousticOutput]:
        return [self._decode_frames(self._encoder(c.audio, self._get_weights(c)), c) for c in clips]

    def compute_gradient(
        self, clip: Clip, spoken_text: str, previous_output: AcousticOutput
    ) -> tuple[AcousticOutput, Weights]:
        if (weights := self._get_weights(clip)) is None:
            raise ValueError("clip.adaptation is required to compute a gradient")
        token_ids = self._tokenizer.encode(spoken_text, add_special_tokens=False).ids
        posteriors = expand_posteriors(previous_output.frames, len(self.vocabulary.tokens))
        targets = compute_frame_targets(posteriors, token_ids, self.vocabulary.blank_id)
        audio = self._encoder.prepare_audio(clip.audio)
        posteriors, gradient = self._gradient_fn(audio, weights, targets)
        return self._decode_frames(posteriors, clip), gradient

    def _get_weights(self, clip: Clip) -> Weights | None:
        adaptation = acoustic.resolve_adaptation(self, clip.adaptation)
        return adaptation.weights if adaptation else None

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer.from_file(str(self._directory / "tokenizer.json"))
