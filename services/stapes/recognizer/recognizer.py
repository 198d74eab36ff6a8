"""Recognizes one utterance by running the acoustic model and then first-pass rescoring."""

from copy import copy
from dataclasses import replace

from stapes.core.acoustic import AcousticOutput, Adaptation, Clip, resolve_adaptation
from stapes.core.formatting_options import Punctuation
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import RecognitionResult, Utterance, VadConfidence
from stapes.core.transcript import Word
from stapes.models.acoustic.interface import AcousticModel
from stapes.recognizer.output_normalization import PunctuationWordSplitter, normalize_model_output
from stapes.recognizer.spoken_punctuation import SpokenPunctuationDetector
from stapes.rescoring.context import RescoringContext
from stapes.rescoring.proposers.command import CommandProposer
from stapes.rescoring.proposers.ngram.proposer import NgramProposer
from stapes.rescoring.proposers.vocabulary.numbers import flag_number_homophones
from stapes.rescoring.proposers.vocabulary.terms import TermIndex
from stapes.rescoring.proposers.vocabulary.written_forms import apply_written_forms

# Models hallucinate low-confidence words in coughs and babble. The lower the VAD's confidence, the
# higher the required mean word confidence.
MIN_MEAN_CONFIDENCE = {VadConfidence.LOW: 0.82, VadConfidence.MEDIUM: 0.5, VadConfidence.HIGH: 0}


class Recognizer:
    def __init__(self, context: RescoringContext, ngram_proposer: NgramProposer | None) -> None:
        language, lexicon = context.language, context.lexicon
        self.context = context
        self._ngram_proposer = ngram_proposer
        self._model = context.rescorer.model
        self._splitter = PunctuationWordSplitter(language, lexicon) if lexicon.morphology else None
        self._punctuation_detector = SpokenPunctuationDetector(self._model, language)

    def recognize_utterance(
        self, utterance: Utterance, config: StreamConfig, keyterms: TermIndex | None
    ) -> RecognitionResult:
        language = self.context.language
        result = transcribe_utterance(self._model, utterance, language.code, config.adaptation)
        if not result.words:
            return result
        is_spoken = config.formatting.punctuation is Punctuation.SPOKEN
        words = normalize_model_output(result.words, language.code, is_spoken)
        if is_spoken and self._splitter:
            words = self._splitter.split_words(words)
        output = replace(result.acoustic_output, words=words)
        words = self.correct_words(output, config, keyterms)
        if is_spoken:
            words = self._punctuation_detector.restore_punctuation(words, output, utterance.end)
        return RecognitionResult(flag_number_homophones(words, language), output, utterance)

    def copy_with_ngram_proposer(self, ngram_proposer: NgramProposer) -> "Recognizer":
        recognizer = copy(self)
        recognizer._ngram_proposer = ngram_proposer
        return recognizer

    def correct_words(
        self, output: AcousticOutput, config: StreamConfig, keyterms: TermIndex | None
    ) -> tuple[Word, ...]:
        context, words, use_lexicon = self.context, output.words, config.correctors.vocabulary
        if not (use_lexicon or keyterms or self._ngram_proposer or config.commands):
            return words
        is_spoken = config.formatting.punctuation is Punctuation.SPOKEN
        edits = context.vocabulary_proposer.propose_edits(words, keyterms, use_lexicon, is_spoken)
        if self._ngram_proposer:
            edits = self._ngram_proposer.propose_edits(output, edits, is_spoken)
        if config.commands:
            edits = CommandProposer(context, config.commands, output).propose_edits(edits)
        words = context.rescorer.apply_edits(output, words, edits)
        return apply_written_forms(words, keyterms, context.lexicon, context.language)


def transcribe_utterance(
    model: AcousticModel, utterance: Utterance, language: str, adaptation: Adaptation | None = None
) -> RecognitionResult:
    clip = Clip(utterance.audio, utterance.start, language, resolve_adaptation(model, adaptation))
    [output] = model.transcribe([clip])
    confidence = sum(word.confidence for word in output.words) / (len(output.words) or 1)
    is_noise = confidence < MIN_MEAN_CONFIDENCE[utterance.vad_confidence]
    return RecognitionResult(() if is_noise else output.words, output, utterance)
