"""Tests how the corrector stage loads and uses rescoring contexts."""

import subprocess
import sys

import numpy as np

from stapes.core.stream_config import Correctors, StreamConfig
from stapes.core.stream_items import RecognitionResult, Utterance, UtteranceState
from stapes.core.transcript import EventType
from stapes.corrector.stage import Corrector
from stapes.errors import UnavailableError
from stapes.rescoring.context import RescoringContextCache
from tests.support.audio import iterate_async
from tests.support.recognition import build_words

PREPARE_CORRECTOR = """
import sys
from stapes.app.local_stages import LocalStages
from stapes.runtime.settings import Settings

LocalStages(Settings(), model=object()).prepare_corrector()
services = ("stapes.recognizer", "stapes.diarizer")
print([name for name in sys.modules if name.startswith(services)])
"""


def build_final(language):
    utterance = Utterance(np.zeros(900), 0, 900, UtteranceState.FINISHED, language=language)
    return RecognitionResult(build_words("metaprool"), None, utterance)


async def correct_final(final, get_context):
    config = StreamConfig("auto", correctors=Correctors(second_opinion=True))
    corrector = Corrector(config, get_context, object(), None)
    return [item async for item in corrector.correct_stream(iterate_async([final]))]


async def test_unformatted_language_is_unchanged_and_loads_no_model(settings):
    final, loaded_names = build_final("es"), []
    contexts = RescoringContextCache(settings, loaded_names.append)
    assert await correct_final(final, contexts.get_context) == [final]
    assert loaded_names == []


async def test_unavailable_model_emits_event_and_keeps_final(settings):
    def get_model(model_name):
        raise UnavailableError("no replica")

    final, contexts = build_final("en"), RescoringContextCache(settings, get_model)
    event, result = await correct_final(final, contexts.get_context)
    assert (event.type, result) == (EventType.CORRECTION_SKIPPED, final)


def test_preparing_corrector_does_not_import_recognizer_or_diarizer():
    output = subprocess.check_output([sys.executable, "-c", PREPARE_CORRECTOR], text=True)
    assert output.strip() == "[]"
