"""Recognized words for rescoring tests, from text or from the real acoustic model."""

from stapes.core.acoustic import Clip
from stapes.core.stream_items import RecognitionResult, Utterance, UtteranceState
from stapes.core.transcript import Word
from tests.support.audio import build_speech


def build_words(text, confidence=1.0):
    """Returns the words of `text`, each 900 samples long, with starts 1,000 samples apart."""
    words = enumerate(text.split())
    return tuple(Word(word, 1000 * i, 1000 * i + 900, confidence) for i, word in words)


def join_words(words):
    return " ".join(word.written or word.text for word in words)


def transcribe_recording(model, recording_name):
    """Returns the uncorrected final `RecognitionResult` of `model` for `recording_name`."""
    audio = build_speech(0.3, recording_name, 0.15)
    [output] = model.transcribe([Clip(audio)])
    utterance = Utterance(audio, 0, len(audio), UtteranceState.FINISHED)
    return RecognitionResult(output.words, output, utterance)
