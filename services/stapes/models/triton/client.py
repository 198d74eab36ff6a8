"""A client for an acoustic model on Triton. It loads no model weights."""

from collections.abc import Sequence
from functools import partial

from stapes.core.acoustic import AcousticOutput, Clip, Samples, ScoringRequest, Weights
from stapes.models.acoustic.ctc_scorer import CtcScorer
from stapes.models.triton import messages
from stapes.models.triton.replica_pool import TritonPool


class TritonModel:
    def __init__(self, checkpoint: str, pool: TritonPool) -> None:
        """Reads the model's metadata, which blocks until a replica responds."""
        self._send = partial(pool.send_request, checkpoint)
        metadata: messages.ModelMetadata = self._send(messages.MetadataRequest())
        self._metadata_checksum = metadata.compute_checksum()
        self.max_edits_per_utterance = metadata.max_edits_per_utterance
        self.adaptation_spec = metadata.adaptation_spec
        self._scorer = metadata.vocabulary and CtcScorer(metadata.vocabulary)

    def transcribe(self, clips: Sequence[Clip]) -> list[AcousticOutput]:
        return list(self._send(messages.TranscribeRequest(list(clips), self._metadata_checksum)))

    def score(
        self, output: AcousticOutput, requests: Sequence[ScoringRequest]
    ) -> list[list[float]]:
        if self._scorer:
            return self._scorer.score(output, requests)
        return list(self._send(messages.ScoreRequest(output, list(requests))))

    def compute_gradient(
        self, clip: Clip, spoken_text: str, previous_output: AcousticOutput
    ) -> tuple[AcousticOutput, Weights]:
        return tuple(self._send(messages.GradientRequest(clip, spoken_text, previous_output)))

    def detect_language(self, audio: Samples) -> dict[str, float]:
        """Returns the probability of each language for `audio`. Requires a Whisper model."""
        return dict(self._send(messages.LanguageRequest(audio)))
