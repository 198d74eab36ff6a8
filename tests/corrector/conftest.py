import asyncio
from dataclasses import replace
from functools import cache, partial

import pytest

from stapes.core.stream_config import Correctors, StreamConfig
from stapes.corrector.stage import Corrector
from stapes.language import load_language
from stapes.models.llm_client import LlmClient
from stapes.rescoring.context import RescoringContext
from stapes.runtime.settings import Settings
from tests.support.audio import iterate_async
from tests.support.recognition import transcribe_recording


@pytest.fixture(scope="session")
def get_final(model):
    """Returns a cached function that maps a recording name to its uncorrected final."""
    return cache(partial(transcribe_recording, model))


@pytest.fixture(scope="session")
def context(model, lexicon):
    return RescoringContext.from_model(model, lexicon, load_language("en"))


@pytest.fixture
def run_corrector(context):
    """Returns a function that runs the corrector stage on `finals` with the LLM at `url`."""

    def correct_finals(url, *finals, vocabulary_proposer=None, timeout_seconds=60, **options):
        llm = LlmClient(Settings(llm_url=url, llm_seconds=timeout_seconds))
        proposer = vocabulary_proposer or context.vocabulary_proposer
        stream_context = replace(context, vocabulary_proposer=proposer)
        config = StreamConfig(correctors=Correctors(llm=True), **options)
        corrector = Corrector(config, lambda _: stream_context, None, llm)

        async def collect_outputs():
            return [item async for item in corrector.correct_stream(iterate_async(finals))]

        return asyncio.run(collect_outputs())

    return correct_finals
