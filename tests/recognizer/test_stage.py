"""Tests job scheduling and result ordering in the recognizer stage."""

import threading

import numpy as np

from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import (
    Drained,
    KeytermsUpdate,
    RecognitionResult,
    Utterance,
    UtteranceState,
)
from stapes.core.transcript import Word
from stapes.recognizer.stage import recognize_stream
from stapes.runtime.inference_executor import InferenceExecutor
from tests.support.audio import iterate_async


class FakeRecognizerRegistry:
    def __init__(self, on_call=lambda utterance: None):
        self.call_count, self._on_call = 0, on_call

    detect_languages = None

    def preload_models(self, config):
        pass

    def recognize_utterance(self, utterance, config):
        self.call_count += 1
        self._on_call(utterance)
        return RecognitionResult((Word("word", utterance.start, utterance.end),), None, utterance)


def build_utterance(start, end, state=UtteranceState.FINISHED):
    return Utterance(np.zeros(end - start), start, end, state)


async def run_recognizer(registry, *items, executor=None, **config):
    stream = recognize_stream(
        iterate_async(items), StreamConfig(**config), registry, executor or InferenceExecutor(2)
    )
    return [item async for item in stream]


async def test_final_reuses_speculative_job_started_at_pause():
    registry = FakeRecognizerRegistry()
    [final] = await run_recognizer(
        registry, build_utterance(0, 9, UtteranceState.PAUSED), build_utterance(0, 9)
    )
    assert (final.utterance.state, registry.call_count) == (UtteranceState.FINISHED, 1)


async def test_speculative_job_is_discarded_after_more_speech_or_new_keyterms():
    for rest in [build_utterance(0, 20)], [KeytermsUpdate(()), build_utterance(0, 9)]:
        registry = FakeRecognizerRegistry()
        [final] = await run_recognizer(
            registry, build_utterance(0, 9, UtteranceState.PAUSED), *rest
        )
        assert (final.words[0].end, registry.call_count) == (rest[-1].end, 2)


async def test_utterances_run_concurrently_and_yield_in_input_order():
    second_started = threading.Event()
    registry = FakeRecognizerRegistry(
        lambda u: second_started.set() if u.start else 1 / second_started.wait(10)
    )
    first, second, last = await run_recognizer(
        registry, build_utterance(0, 9), build_utterance(9, 20), Drained(20)
    )
    assert (first.words[0].start, second.words[0].start, last) == (0, 9, Drained(20))


async def test_interims_are_shed_under_load_and_finals_are_not():
    executor, done = InferenceExecutor(2), threading.Event()
    blocking_job = executor.submit_job(done.wait, False)
    items = build_utterance(0, 5, UtteranceState.SPEAKING), build_utterance(0, 9)
    under_load = await run_recognizer(
        FakeRecognizerRegistry(), *items, executor=executor, interims=True
    )
    done.set()
    await blocking_job
    assert [item.utterance.end for item in under_load] == [9]
    idle = await run_recognizer(FakeRecognizerRegistry(), *items, executor=executor, interims=True)
    assert len(idle) == 2
