"""Routes each utterance to the recognizer for its model and language, built on first use."""

import threading
from collections.abc import Callable, Mapping

from stapes.core.acoustic import Samples, resolve_adaptation
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import RecognitionResult, Utterance
from stapes.errors import ModelError
from stapes.language.tags import AUTO_LANGUAGE, get_language_code
from stapes.models.acoustic.interface import AcousticModel
from stapes.models.routing import resolve_model_name
from stapes.recognizer.profile_models import ProfileModelCache
from stapes.recognizer.recognizer import Recognizer, transcribe_utterance
from stapes.rescoring.context import RescoringContext, RescoringContextCache, resolve_language
from stapes.rescoring.proposers.ngram.proposer import NgramProposer, read_site_models
from stapes.rescoring.proposers.vocabulary.terms import TermIndex, compile_keyterms
from stapes.runtime.settings import Settings


class RecognizerRegistry:
    """Caches recognizers by model and language. Methods may block while a model loads."""

    def __init__(
        self,
        settings: Settings,
        get_model: Callable[[str], AcousticModel],
        contexts: RescoringContextCache,
        ngram_proposer: NgramProposer | None = None,
    ) -> None:
        # `ngram_proposer` overrides `settings.language_model`.
        self._settings = settings
        self._get_named_model = get_model
        self._contexts = contexts
        self._ngram_proposer = ngram_proposer
        self._site_models = {} if ngram_proposer else read_site_models(settings.language_model)
        self._recognizers: dict[RescoringContext, Recognizer] = {}
        self._locks: dict[RescoringContext, threading.Lock] = {}
        self.profile_models = ProfileModelCache()

    def get_recognizer(self, config: StreamConfig) -> Recognizer | None:
        """Returns a recognizer, or None if `config.language` is `auto` or has no formatter."""
        if (context := self._contexts.get_context(config)) is None:
            return None
        with self._locks.setdefault(context, threading.Lock()):
            if context not in self._recognizers:
                proposer = self._ngram_proposer
                if model := self._site_models.get(context.language.code):
                    proposer = NgramProposer(model, context.lexicon, context.language)
                self._recognizers[context] = Recognizer(context, proposer)
        return self.profile_models.apply_ngram_model(self._recognizers[context], config)

    def preload_models(self, config: StreamConfig) -> None:
        """Loads the models and compiles the keyterms of `config`, blocking until both are done."""
        resolve_adaptation(self._get_model(config), config.adaptation)
        if self.get_recognizer(config):
            _get_keyterms(config)

    def recognize_utterance(self, utterance: Utterance, config: StreamConfig) -> RecognitionResult:
        config = resolve_language(config, utterance)
        if recognizer := self.get_recognizer(config):
            return recognizer.recognize_utterance(utterance, config, _get_keyterms(config))
        model = self._get_model(config)
        return transcribe_utterance(model, utterance, config.language, config.adaptation)

    def detect_languages(self, audio: Samples) -> Mapping[str, float]:
        model = self._get_model(StreamConfig(AUTO_LANGUAGE))
        if not hasattr(model, "detect_language"):
            raise ModelError("STAPES_DETECTION_MODEL must be a multilingual Whisper model")
        probabilities: Mapping[str, float] = model.detect_language(audio)
        return probabilities

    def _get_model(self, config: StreamConfig) -> AcousticModel:
        return self._get_named_model(resolve_model_name(config, self._settings))


def _get_keyterms(config: StreamConfig) -> TermIndex | None:
    code = get_language_code(config.language)
    return compile_keyterms(config.keyterms, code) if config.keyterms else None
