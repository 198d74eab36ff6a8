"""The requests to a model on Triton. A request and its response are each one byte tensor."""

import zlib
from dataclasses import dataclass
from typing import Any, ClassVar

from stapes.core import acoustic
from stapes.core.acoustic import AcousticOutput, Clip, Samples
from stapes.core.wire_tags import wire_tags
from stapes.models.acoustic.ctc_scorer import CtcVocabulary
from stapes.runtime.serialization import encode_value

INPUT_TENSOR, OUTPUT_TENSOR = "REQUEST", "RESPONSE"
# The parameters of a Triton model's config.
CHECKPOINT_KEY, TASK_KEY = "checkpoint", "task"
TRANSCRIBE_TASK, SCORE_TASK = "transcribe", "score"


@wire_tags("vocabulary max_edits adaptation")
@dataclass(frozen=True, slots=True)
class ModelMetadata:
    vocabulary: CtcVocabulary | None  # of a CTC model, so that the client can score locally
    max_edits_per_utterance: int | None
    adaptation_spec: acoustic.AdaptationSpec | None = None

    def compute_checksum(self) -> int:
        return zlib.crc32(encode_value(self))


class _Request:
    task: ClassVar[str] = TRANSCRIBE_TASK
    response_type: ClassVar[Any]


@wire_tags("", "metadata")
@dataclass(frozen=True, slots=True)
class MetadataRequest(_Request):
    response_type = ModelMetadata


@wire_tags("clips metadata_checksum", "transcribe")
@dataclass(frozen=True, slots=True)
class TranscribeRequest(_Request):
    clips: list[Clip]
    metadata_checksum: int  # detects that a model with another vocabulary has replaced it
    response_type = list[AcousticOutput]


@wire_tags("acoustic_output requests", "score")
@dataclass(frozen=True, slots=True)
class ScoreRequest(_Request):
    acoustic_output: AcousticOutput
    requests: list[acoustic.ScoringRequest]
    task = SCORE_TASK
    response_type = list[list[float]]


@wire_tags("clip spoken_text previous_output", "gradient")
@dataclass(frozen=True, slots=True)
class GradientRequest(_Request):
    clip: Clip
    spoken_text: str
    previous_output: AcousticOutput
    response_type = tuple[AcousticOutput, acoustic.Weights]


@wire_tags("audio", "language")
@dataclass(frozen=True, slots=True)
class LanguageRequest(_Request):
    audio: Samples
    response_type = dict[str, float]


@wire_tags("clips", "embed")
@dataclass(frozen=True, slots=True)
class EmbedRequest(_Request):
    clips: list[Samples]
    response_type = Samples


AcousticRequest = TranscribeRequest | ScoreRequest | GradientRequest | LanguageRequest
InferenceRequest = MetadataRequest | AcousticRequest | EmbedRequest


@wire_tags("checkpoint type_tag request trace_headers")
@dataclass(frozen=True, slots=True)
class RequestEnvelope:
    checkpoint: str  # a Triton may have restarted with another since the client listed them
    type_tag: str
    request: bytes
    trace_headers: dict[str, str]  # W3C headers, which Triton does not pass to a Python model
