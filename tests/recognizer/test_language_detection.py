"""Tests language detection with a fake classifier. The integration tests use the real one."""

import numpy as np
import pytest

from stapes.core.stream_items import Utterance, UtteranceState
from stapes.core.transcript import to_samples
from stapes.recognizer.language_detection import assign_languages, select_language


async def detect_languages(utterances, probabilities):
    async def generate_utterances():
        for index, (seconds, state) in enumerate(utterances):
            yield Utterance(np.zeros(to_samples(seconds), np.float32), index, index + 1, state)

    stream = assign_languages(generate_utterances(), "auto", lambda _: probabilities.pop(0))
    return [item.language async for item in stream]


async def test_short_first_utterance_does_not_finalize_language():
    probabilities = [{"en": 0.99, "de": 0.01}, {"de": 0.99, "en": 0.01}]
    finals = [(seconds, UtteranceState.FINISHED) for seconds in (1, 6, 6)]
    assert await detect_languages(finals, probabilities) == ["en", "de", "de"]


async def test_interim_needs_minimum_audio_and_does_not_affect_final():
    utterances = [
        (1, UtteranceState.SPEAKING),
        (3, UtteranceState.SPEAKING),
        (8, UtteranceState.FINISHED),
    ]
    assert await detect_languages(utterances, [{"fr": 1.0}, {"pt": 1.0}]) == ["fr", "pt"]


@pytest.mark.parametrize(
    ("probabilities", "seconds", "expected"),
    [
        ({"no": 0.3, "nn": 0.3, "sv": 0.4}, 5, "nb"),
        ({"es": 0.95, "pt": 0.05}, 5, "es"),
        ({"gl": 0.6, "pt": 0.4}, 5, "pt"),
        ({"ko": 0.97, "de": 0.02, "en": 0.01}, 0.5, "de"),
    ],
)
def test_unformatted_language_needs_higher_probability(probabilities, seconds, expected):
    assert select_language(probabilities, to_samples(seconds))[0] == expected
