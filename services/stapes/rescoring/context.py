"""The rescoring components for one acoustic model and language, and a cache of them."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import RecognitionResult, Utterance
from stapes.language import Language, load_language
from stapes.language.lexicon.lexicon import Lexicon, load_lexicon
from stapes.language.tags import AUTO_LANGUAGE, get_language_code
from stapes.models.acoustic.interface import AcousticModel
from stapes.models.routing import FORMATTED_LANGUAGES, resolve_model_name
from stapes.rescoring.edit import Edit
from stapes.rescoring.proposers.vocabulary.proposer import VocabularyProposer
from stapes.rescoring.proposers.vocabulary.terms import compile_keyterms
from stapes.rescoring.proposers.vocabulary.written_forms import apply_written_forms
from stapes.rescoring.rescorer import AcousticRescorer
from stapes.rescoring.safety import SafetyRules
from stapes.runtime.settings import Settings


@dataclass(frozen=True, slots=True, eq=False)
class RescoringContext:
    language: Language
    lexicon: Lexicon
    rescorer: AcousticRescorer
    vocabulary_proposer: VocabularyProposer

    @classmethod
    def from_model(cls, model: AcousticModel, lexicon: Lexicon, language: Language) -> Self:
        rescorer = AcousticRescorer(model, SafetyRules(language, lexicon))
        return cls(language, lexicon, rescorer, VocabularyProposer(lexicon, language))

    def apply_edits(self, result: RecognitionResult, edits: Sequence[Edit]) -> RecognitionResult:
        """Returns `result` with the accepted `edits` and the lexicon's written forms applied."""
        words = self.rescorer.apply_edits(result.acoustic_output, result.words, edits)
        keyterms = compile_keyterms(result.keyterms, self.language.code)
        words = apply_written_forms(words, keyterms, self.lexicon, self.language)
        return replace(result, words=words)


class RescoringContextCache:
    def __init__(self, settings: Settings, get_model: Callable[[str], AcousticModel]) -> None:
        self._settings = settings
        self._get_model = get_model
        self._contexts: dict[tuple[str, str], RescoringContext] = {}
        self._locks = {code: threading.Lock() for code in FORMATTED_LANGUAGES}

    def get_context(self, config: StreamConfig) -> RescoringContext | None:
        """Returns the context for `config`, or None if `config.language` has no formatter.

        Blocks while the acoustic model and the lexicon load.
        """
        settings, code = self._settings, get_language_code(config.language)
        if code not in FORMATTED_LANGUAGES:
            return None
        name = resolve_model_name(config, settings)
        model = self._get_model(name)  # outside the lock, so that a download blocks no other model
        with self._locks[code]:
            if (name, code) not in self._contexts:
                lexicon = load_lexicon(settings.cache_dir, code, settings.vocabulary_dir)
                context = RescoringContext.from_model(model, lexicon, load_language(code))
                self._contexts[name, code] = context
        return self._contexts[name, code]


def resolve_language(config: StreamConfig, utterance: Utterance) -> StreamConfig:
    """Returns `config`, with the language of `utterance` if `config.language` is `auto`."""
    is_detected = config.language == AUTO_LANGUAGE
    return replace(config, language=utterance.language) if is_detected else config
