"""Caches a profile's parsed models until their `Attachment` objects are garbage-collected."""

import threading
from dataclasses import replace
from weakref import WeakKeyDictionary

from stapes.core.acoustic import Adaptation
from stapes.core.attachments import Attachment
from stapes.core.stream_config import StreamConfig
from stapes.models.acoustic.adaptation_file import decode_adaptation
from stapes.recognizer.recognizer import Recognizer
from stapes.rescoring.ngram.model import NgramModel
from stapes.rescoring.ngram.model_file import parse_model
from stapes.rescoring.proposers.ngram.proposer import NgramProposer


class ProfileModelCache:
    def __init__(self) -> None:
        self._models = WeakKeyDictionary[Attachment, NgramModel]()
        self._proposers = WeakKeyDictionary[Attachment, NgramProposer]()
        self._adaptations = WeakKeyDictionary[Attachment, Adaptation]()
        self._parse_lock = threading.Lock()

    def apply_ngram_model(self, recognizer: Recognizer, config: StreamConfig) -> Recognizer:
        """Returns `recognizer` with the profile's n-gram model, if their languages match."""
        if (file := config.profile_models.language_model) is None:
            return recognizer
        if (model := self._models.get(file)) is None:
            with self._parse_lock:
                model = self._models.get(file) or parse_model(file.data, "the profile's file")
                self._models[file] = model
        lexicon, language = recognizer.context.lexicon, recognizer.context.language
        if model.language != language.code:
            return recognizer
        if (proposer := self._proposers.get(file)) is None:
            with self._parse_lock:
                proposer = self._proposers.get(file) or NgramProposer(model, lexicon, language)
                self._proposers[file] = proposer
        return recognizer.copy_with_ngram_proposer(proposer)

    def apply_adaptation(self, config: StreamConfig) -> StreamConfig:
        """Returns `config` with its profile's adaptation, unless `config.adaptation` is set."""
        if config.adaptation or (file := config.profile_models.adaptation) is None:
            return config
        if file not in self._adaptations:  # optional, so that an incompatible model ignores it
            self._adaptations[file] = replace(decode_adaptation(file.data), optional=True)
        return replace(config, adaptation=self._adaptations[file])
