"""The recognizer stage: recognizes utterances concurrently, and yields results in input order."""

import asyncio
import time
from collections import defaultdict
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial

from stapes.core.async_streams import Stream, prefetch_stream
from stapes.core.keyterms import Keyterm
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import (
    CommandsUpdate,
    KeytermsUpdate,
    RecognitionResult,
    RecognizerInput,
    RecognizerOutput,
    Utterance,
    UtteranceState,
)
from stapes.core.transcript import SAMPLE_RATE, Event, EventType
from stapes.recognizer.language_detection import assign_languages
from stapes.recognizer.overlap_merging import OverlapMerger
from stapes.recognizer.registry import RecognizerRegistry
from stapes.runtime.inference_executor import InferenceExecutor
from stapes.runtime.telemetry.metrics import LOAD_SHED, REAL_TIME_FACTOR

NO_WORDS_MESSAGE = "speech was detected, but no words were recognised"


@dataclass(frozen=True, slots=True)
class _Job:
    utterance: Utterance
    future: asyncio.Future[RecognitionResult]
    keyterms: tuple[Keyterm, ...]


async def recognize_stream(
    items: Stream[RecognizerInput],
    config: StreamConfig,
    registry: RecognizerRegistry,
    executor: InferenceExecutor,
) -> Stream[RecognizerOutput]:
    offsets = config.resume.finalized_offsets
    mergers = defaultdict(OverlapMerger, {c: OverlapMerger(offsets[c]) for c in offsets})
    scheduler = _JobScheduler(config, registry, executor)
    items = assign_languages(items, config.language, registry.detect_languages)
    prefetch_count = 8 * executor.thread_count  # two utterances each, and the items between them
    try:
        async with prefetch_stream(scheduler.schedule_jobs(items), prefetch_count) as jobs:
            async for job in jobs:
                if not isinstance(job, _Job):
                    yield job
                    continue
                utterance, result = job.utterance, await job.future
                is_final, merger = utterance.state.final, mergers[utterance.channel]
                if is_final and not result.words and utterance.end > merger.finalized_offset:
                    fields = utterance.start, utterance.end, NO_WORDS_MESSAGE
                    yield Event(EventType.SPEECH_WITHOUT_WORDS, *fields, channel=utterance.channel)
                if is_final or config.interims:
                    words = merger.trim_words(result.words, utterance)
                    result = replace(result, words=words, finalized_offset=merger.finalized_offset)
                    yield replace(result, utterance=utterance, keyterms=job.keyterms)
    finally:
        for future in scheduler.running_futures:
            future.cancel()


class _JobScheduler:
    def __init__(
        self, config: StreamConfig, registry: RecognizerRegistry, executor: InferenceExecutor
    ) -> None:
        self._config = config
        self._registry = registry
        self._executor = executor
        self._speculative_jobs: dict[int, _Job] = {}  # by channel; started at a pause
        self.running_futures: set[asyncio.Future[RecognitionResult]] = set()

    async def schedule_jobs(
        self, items: Stream[RecognizerInput]
    ) -> Stream[_Job | RecognizerOutput]:
        async with aclosing(items):
            await self._set_keyterms(self._config.keyterms)
            async for item in items:
                if isinstance(item, KeytermsUpdate):
                    await self._set_keyterms(item.keyterms)
                elif isinstance(item, CommandsUpdate):
                    self._config = replace(self._config, commands=item.commands)
                    self._speculative_jobs.clear()
                    yield item
                elif not isinstance(item, Utterance):
                    yield item
                elif job := self._start_job(item):
                    yield job

    async def _set_keyterms(self, keyterms: tuple[Keyterm, ...]) -> None:
        self._config = replace(self._config, keyterms=keyterms)
        self._speculative_jobs.clear()
        await asyncio.to_thread(self._registry.preload_models, self._config)

    def _start_job(self, utterance: Utterance) -> _Job | None:
        config, job = self._config, self._speculative_jobs.pop(utterance.channel, None)
        if job and _get_audio_key(job.utterance) == _get_audio_key(utterance):
            return replace(job, utterance=utterance)
        if not self._has_idle_threads(utterance.state):
            LOAD_SHED.labels("interim").inc(config.interims)
            return None
        future = self._executor.submit_job(
            partial(self._run_job, utterance, config), config.recorded
        )
        self.running_futures.add(future)
        future.add_done_callback(self.running_futures.discard)
        job = _Job(utterance, future, config.keyterms)
        if utterance.state is UtteranceState.PAUSED:
            self._speculative_jobs[utterance.channel] = job
        return job

    def _run_job(self, utterance: Utterance, config: StreamConfig) -> RecognitionResult:
        start = time.perf_counter()
        result = self._registry.recognize_utterance(utterance, config)
        REAL_TIME_FACTOR.observe((time.perf_counter() - start) * SAMPLE_RATE / len(utterance.audio))
        return result

    def _has_idle_threads(self, state: UtteranceState) -> bool:
        if state is UtteranceState.SPEAKING:  # an interim leaves one thread for the next final
            return not self.running_futures and self._executor.idle_thread_count > 1
        return state.final or self._executor.idle_thread_count > 0


def _get_audio_key(utterance: Utterance) -> tuple[int, int, str]:
    return utterance.start, len(utterance.audio), utterance.language
