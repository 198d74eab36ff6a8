import numpy as np
import pytest

from stapes.core.acoustic import Clip
from stapes.core.transcript import normalize_words, to_samples
from stapes.errors import InvalidInputError
from stapes.models.acoustic.whisper import WhisperModel, trim_repetition
from tests.support.audio import build_speech, load_recording

FIRST_SENTENCE = " The patient denies chest pain or shortness of breath."
SECOND_SENTENCE = " What dose of warfarin should she take?"
SAMPLE_TIMES = np.arange(to_samples(3)) / to_samples(1)


def transcribe_to_text(model, audio, language="en"):
    return normalize_words(
        model.transcribe([Clip(audio.astype(np.float32), language=language)])[0].words
    )


def stub_next_generation(monkeypatch, text):
    def generate_tokens(self, encoded, tokenizer, sample_count):
        monkeypatch.undo()
        return tokenizer.encode(text)

    monkeypatch.setattr(WhisperModel, "_generate_tokens", generate_tokens)


@pytest.mark.parametrize(
    "noise",
    [
        0 * SAMPLE_TIMES,
        np.random.default_rng(0).normal(0, 0.1, len(SAMPLE_TIMES)),
        np.sin(2000 * SAMPLE_TIMES) / 4,
    ],
)
def test_silence_and_noise_yield_no_words(whisper, noise):
    assert transcribe_to_text(whisper, noise) == ""


@pytest.mark.parametrize("generated_text", [FIRST_SENTENCE, SECOND_SENTENCE])
def test_sentence_deletion_is_recovered(whisper, monkeypatch, generated_text):
    stub_next_generation(monkeypatch, generated_text)
    text = transcribe_to_text(whisper, build_speech("sentence", 0.8, "question"))
    assert text.startswith("the patient denies chest pain or shortness of breath what dose")
    assert text.endswith("should she take")
    assert text.count("patient") == text.count("take") == 1


@pytest.mark.parametrize("silence_seconds", [0, 4])
def test_hallucination_after_speech_is_dropped(whisper, monkeypatch, silence_seconds):
    stub_next_generation(
        monkeypatch, FIRST_SENTENCE + " Thank you for watching, see you next time."
    )
    assert transcribe_to_text(whisper, build_speech("sentence", silence_seconds)).endswith(
        "shortness of breath"
    )


def test_low_probability_short_phrase_is_dropped(whisper, monkeypatch):
    stub_next_generation(monkeypatch, " Thank you.")
    assert transcribe_to_text(whisper, load_recording("no")) == ""


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([1, 2, 3, 3, 3, 3], [1, 2, 3]),
        ([1, 2, 3, 4, 2, 3, 4, 2, 3, 4, 2], [1, 2, 3, 4]),
        ([5, 5, 5, 1, 2, 3], [5, 5, 5, 1, 2, 3]),
        ([], []),
    ],
)
def test_repetition_is_trimmed_to_one_cycle(tokens, expected):
    assert trim_repetition(tokens) == expected


def test_unsupported_language_is_rejected(whisper):
    with pytest.raises(InvalidInputError, match="language"):
        transcribe_to_text(whisper, load_recording("no"), "xx")
