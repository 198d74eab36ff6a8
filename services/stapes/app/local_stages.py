"""Runs pipeline stages in this process, and owns their models and threads.

Imports of the recognizer, corrector and diarizer are deferred, to save memory in other roles.
"""

import asyncio
import threading
from contextlib import aclosing, nullcontext
from functools import cached_property
from typing import TYPE_CHECKING

from stapes.core.async_streams import Stream
from stapes.core.speaker_adaptation import AdaptationRequest, AdaptationResult
from stapes.core.stages import Stage, StageName
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import PipelineOutput, RecognizerInput, RecognizerOutput
from stapes.errors import InvalidInputError, UnavailableError
from stapes.formatter.stage import format_stream
from stapes.models.acoustic.interface import AcousticModel
from stapes.models.loader import load_model, load_speaker_encoder
from stapes.models.routing import resolve_model_name
from stapes.models.speaker.encoder import SpeakerEncoder
from stapes.rescoring.context import RescoringContextCache
from stapes.rescoring.proposers.ngram.proposer import NgramProposer
from stapes.runtime.inference_executor import InferenceExecutor
from stapes.runtime.settings import Settings

if TYPE_CHECKING:
    from stapes.models.llm_client import LlmClient
    from stapes.recognizer.registry import RecognizerRegistry

Inputs = Stream[RecognizerInput]
Results = Stream[RecognizerOutput]


class LocalStages:
    """Provides the in-process stages, and loads each model when a stream first needs it."""

    def __init__(
        self,
        settings: Settings,
        model: AcousticModel | None = None,
        ngram_proposer: NgramProposer | None = None,
    ) -> None:
        """Builds the stages. `model` and `ngram_proposer` override the models in `settings`."""
        self._settings = settings
        self._ngram_proposer = ngram_proposer
        self._models = {settings.model: model} if model else {}
        self._model_locks: dict[str, threading.Lock] = {}  # one download must not block another
        self._contexts = RescoringContextCache(settings, self.get_model)
        self._adaptation_lock = asyncio.Lock()
        self.executor = InferenceExecutor(settings.model_calls or max(2, settings.threads))
        self._llm: LlmClient | None = None
        if settings.llm_url:
            from stapes.models import llm_client

            self._llm = llm_client.LlmClient(settings)
        self.by_name: dict[StageName, Stage] = {
            StageName.RECOGNIZE: self._run_recognizer,
            StageName.CORRECT: self._run_corrector,
            StageName.DIARIZE: self._run_diarizer,
            StageName.FORMAT: format_stream,
            StageName.RESTYLE: self._run_restyler,
        }

    @cached_property
    def recognizers(self) -> "RecognizerRegistry":
        from stapes.recognizer.registry import RecognizerRegistry

        return RecognizerRegistry(
            self._settings, self.get_model, self._contexts, self._ngram_proposer
        )

    @cached_property
    def speaker_encoder(self) -> SpeakerEncoder:
        return load_speaker_encoder(self._settings)

    @property
    def second_pass_model(self) -> AcousticModel | None:
        return self.get_model(name) if (name := self._settings.second_opinion) else None

    def get_model(self, model_name: str) -> AcousticModel:
        with self._model_locks.setdefault(model_name, threading.Lock()):
            if model_name not in self._models:
                self._models[model_name] = load_model(model_name, self._settings)
            return self._models[model_name]

    def prepare_recognizer(self, config: StreamConfig) -> None:
        self.recognizers.preload_models(config)

    def prepare_corrector(self) -> None:
        self._contexts.get_context(StreamConfig())
        _ = self.second_pass_model

    async def run_adaptation(self, request: AdaptationRequest) -> AdaptationResult:
        """Fits a speaker adaptation to `request.clips`. `_adaptation_lock` serializes runs."""
        from stapes.models.acoustic.adaptation_file import encode_adaptation
        from stapes.training.recordings import Recording
        from stapes.training.speaker_adaptation import adapt_speaker

        cancelled = threading.Event()

        def check_cancelled(_progress: float) -> None:
            if cancelled.is_set():
                raise UnavailableError("the adaptation request was cancelled")

        def fit_adaptation() -> AdaptationResult:
            name = resolve_model_name(StreamConfig(request.language), self._settings)
            recordings = [Recording(*clip) for clip in request.clips]
            fit = adapt_speaker(self.get_model(name), recordings, request.language, check_cancelled)
            statistics = fit.audio_seconds, fit.word_count, fit.errors_before, fit.errors_after
            return AdaptationResult(encode_adaptation(fit.adaptation), *statistics)

        async with self._adaptation_lock:  # each run uses gigabytes of memory
            try:
                return await self.executor.submit_job(fit_adaptation, background=True)
            finally:
                cancelled.set()

    async def _run_recognizer(self, items: Inputs, config: StreamConfig) -> Results:
        from stapes.recognizer.stage import recognize_stream

        config = self.recognizers.profile_models.apply_adaptation(config)
        results = recognize_stream(items, config, self.recognizers, self.executor)
        with nullcontext() if config.recorded else self.executor.track_live_stream():
            async with aclosing(results):
                async for item in results:
                    yield item

    async def _run_corrector(self, items: Results, config: StreamConfig) -> Results:
        from stapes.corrector.stage import Corrector

        model = await asyncio.to_thread(lambda: self.second_pass_model)
        corrector = Corrector(config, self._contexts.get_context, model, self._llm)
        async with aclosing(corrector.correct_stream(items)) as results:
            async for item in results:
                yield item

    async def _run_diarizer(self, items: Results, config: StreamConfig) -> Results:
        from stapes.diarizer.stage import diarize_by_embedding

        encoder = await asyncio.to_thread(lambda: self.speaker_encoder)
        async with aclosing(diarize_by_embedding(items, config, encoder, self.executor)) as results:
            async for item in results:
                yield item

    def _run_restyler(
        self, items: Stream[PipelineOutput], config: StreamConfig
    ) -> Stream[PipelineOutput]:
        from stapes.corrector.restyle.stage import restyle_stream

        if not self._llm:
            raise InvalidInputError("formatting.restyle_prompt: the corrector has no LLM")
        return restyle_stream(items, self._llm, config.restyle_prompt)
