"""Sets each utterance's language to the requested one, or to the detected one for `auto`."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import aclosing
from dataclasses import replace

import numpy as np

from stapes.core.acoustic import Samples
from stapes.core.async_streams import Stream
from stapes.core.stream_items import RecognizerInput, Utterance, UtteranceState
from stapes.core.transcript import Event, EventType, to_samples
from stapes.language.tags import AUTO_LANGUAGE, get_language_code
from stapes.models.routing import DEFAULT_MODELS, FORMATTED_LANGUAGES, WHISPER_MODEL

NO_FORMATTING_MESSAGE = "this language is transcribed without formatting, vocabulary or commands"
MIN_INTERIM_SAMPLES = to_samples(2)
MIN_DECISION_SAMPLES = to_samples(5)
MAX_DETECTION_SAMPLES = to_samples(30)  # detection ends here, whatever the probability
MIN_DECISION_PROBABILITY = 0.9
# A cough or an "okay" matches any language, and the rarer languages need a large, slow model.
MIN_LANGUAGE_PROBABILITY = 0.5
FORMATTED_PRIOR_ODDS = 5  # of a formatted language to an unformatted one
_FALLBACK_LANGUAGES = [c for c in FORMATTED_LANGUAGES if DEFAULT_MODELS.get(c) != WHISPER_MODEL]

LanguageClassifier = Callable[[Samples], Mapping[str, float]]


async def assign_languages(
    items: Stream[RecognizerInput], requested_language: str, classifier: LanguageClassifier
) -> Stream[RecognizerInput | Event]:
    detector, has_warned = _LanguageDetector(requested_language, classifier), False
    async with aclosing(items):
        async for item in items:
            if not isinstance(item, Utterance):
                yield item
            elif language := await detector.detect_language(item):
                if not has_warned and get_language_code(language) not in FORMATTED_LANGUAGES:
                    has_warned, span = True, (item.start, item.end)
                    yield Event(EventType.FORMATTING_SKIPPED, *span, NO_FORMATTING_MESSAGE)
                yield replace(item, language=language)


class _LanguageDetector:
    """Detects a stream's language from the concatenated audio of its final utterances."""

    def __init__(self, requested_language: str, classifier: LanguageClassifier) -> None:
        self._classifier = classifier
        self._is_decided = requested_language != AUTO_LANGUAGE
        self._language = requested_language if self._is_decided else ""
        self._probability = 0.0
        self._final_audio: Samples = np.zeros(0, np.float32)
        self._last_key: object = None  # a paused utterance recurs as a final with the same audio

    async def detect_language(self, utterance: Utterance) -> str:
        """Returns the language of `utterance`, or "" if none has been detected yet."""
        is_interim = utterance.state is UtteranceState.SPEAKING
        is_short = len(utterance.audio) < MIN_INTERIM_SAMPLES
        if self._is_decided or (is_interim and (self._language or is_short)):
            return self._language
        audio = np.concatenate([self._final_audio, utterance.audio])[-MAX_DETECTION_SAMPLES:]
        if (key := (utterance.channel, utterance.start, len(audio))) != self._last_key:
            probabilities = await asyncio.to_thread(self._classifier, audio)
            self._language, self._probability = select_language(probabilities, len(audio))
            self._last_key = key
        if utterance.state.final:
            is_confident = self._probability >= MIN_DECISION_PROBABILITY
            min_samples = MIN_DECISION_SAMPLES if is_confident else MAX_DETECTION_SAMPLES
            self._is_decided = len(audio) >= min_samples
            self._final_audio = audio[:0] if self._is_decided else audio
        return self._language


def select_language(probabilities: Mapping[str, float], sample_count: int) -> tuple[str, float]:
    """Returns the language code selected from `probabilities`, and its posterior probability."""
    odds: Counter[str] = Counter()
    for tag, probability in probabilities.items():
        code = get_language_code(tag)
        prior = FORMATTED_PRIOR_ODDS if code in FORMATTED_LANGUAGES else 1
        odds.update({code: probability * prior})
    [(best, best_odds)] = odds.most_common(1)
    if best_odds < MIN_LANGUAGE_PROBABILITY * odds.total() or sample_count < MIN_INTERIM_SAMPLES:
        best = max(_FALLBACK_LANGUAGES, key=odds.__getitem__)
    return best, odds[best] / odds.total()
