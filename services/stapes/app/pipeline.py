"""Composes the stages. Each runs in this process, or remotely at `STAPES_{ROLE}_ADDRESS`."""

from functools import partial
from typing import TYPE_CHECKING, Any

from stapes.app.local_stages import LocalStages
from stapes.app.roles import ROLE_SPECS, Role
from stapes.app.text_formatting import format_text
from stapes.core.async_streams import Stream
from stapes.core.speaker_adaptation import AdaptationRunner
from stapes.core.stages import StageName
from stapes.core.stream_config import Correctors, StreamConfig
from stapes.core.stream_items import PipelineInput, PipelineOutput
from stapes.diarizer.stage import apply_final_diarization, diarize_by_channel
from stapes.gateway.audio_health.stage import monitor_confidence
from stapes.gateway.backend import Backend
from stapes.gateway.request_stream import ConcurrencyLimiter
from stapes.gateway.segmentation.stage import segment_speech
from stapes.language.lexicon.lexicon import load_lexicon
from stapes.models.acoustic.interface import AcousticModel
from stapes.notes.service import NotesService
from stapes.protocol.notes import NotesProvider
from stapes.rescoring.proposers.ngram.proposer import NgramProposer
from stapes.runtime.settings import Settings
from stapes.runtime.telemetry.stream_metrics import StreamMeter, measure_stage, observe_stream

if TYPE_CHECKING:
    from stapes.mesh.replica_pool import ReplicaPool


class Pipeline:
    def __init__(
        self,
        settings: Settings,
        model: AcousticModel | None = None,
        ngram_proposer: NgramProposer | None = None,
    ) -> None:
        """Builds the stages. `model` and `ngram_proposer` override those in `settings`."""
        self._settings = settings
        self.max_streams = settings.max_streams
        self.local_stages = LocalStages(settings, model, ngram_proposer)
        self.replica_pools: dict[str, ReplicaPool] = {}  # by role
        self._stages = dict(self.local_stages.by_name)
        self._notes: NotesProvider = NotesService(settings)
        self._adapt: AdaptationRunner = self.local_stages.run_adaptation
        for role, spec in ROLE_SPECS.items():
            if not spec.runs_pipeline and (address := getattr(settings, f"{role}_address")):
                self._connect_role(role, address)
        if Role.RECOGNIZER not in self.replica_pools:
            _ = self.local_stages.recognizers  # reads the n-gram model, so a bad one fails now

    def create_backend(self) -> Backend:
        settings = self._settings
        available = Correctors(True, bool(settings.second_opinion), bool(settings.llm_url))
        limiter = ConcurrencyLimiter(self.max_streams, "streams")
        return Backend(
            self.run,
            available,
            limiter,
            settings.idle_seconds,
            self._notes,
            format_text,
            lambda language: load_lexicon(settings.cache_dir, language, settings.vocabulary_dir),
            self._adapt,
        )

    def run(self, config: StreamConfig, requests: Stream[PipelineInput]) -> Stream[PipelineOutput]:
        def run_stage(stage: StageName, items: Stream[Any]) -> Stream[Any]:
            return measure_stage(stage, lambda inputs: self._stages[stage](inputs, config), items)

        meter = StreamMeter(config)
        speech = observe_stream(segment_speech(requests, config), meter.record_input)
        words = monitor_confidence(run_stage(StageName.RECOGNIZE, speech), config)
        if config.correctors.needs_corrector:
            words = run_stage(StageName.CORRECT, words)
        if config.conversation:
            by_channel = config.channel_roles
            words = diarize_by_channel(words) if by_channel else run_stage(StageName.DIARIZE, words)
            words = apply_final_diarization(words) if config.recorded else words
        results = run_stage(StageName.FORMAT, words)
        if config.restyle_prompt:
            results = run_stage(StageName.RESTYLE, results)
        return observe_stream(results, meter.record_output)

    def _connect_role(self, role: Role, address: str) -> None:
        from stapes.mesh import notes, relay, replica_pool, unary_calls

        spec = ROLE_SPECS[role]
        pool = self.replica_pools[role] = replica_pool.ReplicaPool(role, address, self._settings)
        self._stages |= {stage: partial(relay.relay_stream, pool, stage) for stage in spec.stages}
        if StageName.RECOGNIZE in spec.stages:
            self._adapt = partial(unary_calls.run_remote_adaptation, pool)
        if spec.serves_notes:
            self._notes = notes.RemoteNotes(pool)
