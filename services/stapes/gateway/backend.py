"""Dependencies injected into the RPC handlers."""

from collections.abc import Callable
from dataclasses import dataclass

from stapes.core.async_streams import Stream
from stapes.core.speaker_adaptation import AdaptationRunner, reject_adaptation
from stapes.core.stream_config import Correctors, StreamConfig
from stapes.core.stream_items import PipelineInput, PipelineOutput
from stapes.gateway.request_stream import ConcurrencyLimiter
from stapes.language.lexicon.lexicon import Lexicon
from stapes.protocol.notes import NotesProvider
from stapes.v1.config_pb2 import Formatting
from stapes.v1.transcript_pb2 import Transcript


@dataclass(frozen=True, slots=True)
class Backend:
    pipeline: Callable[[StreamConfig, Stream[PipelineInput]], Stream[PipelineOutput]]
    available_correctors: Correctors  # configured by the operator
    stream_limiter: ConcurrencyLimiter  # shared by dictations and conversations
    idle_timeout_seconds: float
    notes: NotesProvider
    format_text: Callable[[str, str, Formatting], Transcript]
    load_lexicon: Callable[[str], Lexicon]  # takes a language code; blocking
    run_adaptation: AdaptationRunner = reject_adaptation
