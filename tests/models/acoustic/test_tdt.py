import json
import math
from dataclasses import replace

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from stapes.core.acoustic import Clip, ScoringRequest
from stapes.core.transcript import normalize_words, to_samples
from stapes.models.acoustic.parakeet.language_constraint import LanguageConstraint
from stapes.models.acoustic.parakeet.transducer import Transducer
from stapes.models.loader import prepare_model
from tests.support.audio import AUDIO_DIRECTORY, build_speech, load_recording

TURNS = json.loads((AUDIO_DIRECTORY / "conversation.json").read_bytes())["turns"]


def load_turn_audio(text_prefix):
    [turn] = [turn for turn in TURNS if turn["text"].startswith(text_prefix)]
    start, end = to_samples(turn["start"] - 0.3), to_samples(turn["end"] + 0.15)
    return load_recording("conversation")[start:end]


def transcribe_audio(model, audio, language="en"):
    return model.transcribe([Clip(audio, language=language)])[0]


def join_words(output):
    return " ".join(word.text for word in output.words)


def test_words_include_case_and_punctuation(tdt):
    assert join_words(transcribe_audio(tdt, load_turn_audio("Thank you"))).startswith("Thank you, ")
    assert join_words(transcribe_audio(tdt, load_turn_audio("Any"))) == "Any allergies?"


@pytest.mark.parametrize(("turn_text", "prefix"), [("Uh-uh", "uh"), ("Mm-hm", "m")])
def test_backchannel_answer_is_preserved(tdt, turn_text, prefix):
    assert normalize_words(transcribe_audio(tdt, load_turn_audio(turn_text)).words).startswith(
        prefix
    )


def test_short_word_is_recognized(tdt):
    assert normalize_words(transcribe_audio(tdt, load_recording("no")).words) == "no"


def test_trailing_zeros_do_not_change_words(tdt):
    padded = transcribe_audio(tdt, build_speech("sentence", 0.4))
    assert padded.words == transcribe_audio(tdt, build_speech("sentence")).words != ()


def test_foreign_script_tokens_are_suppressed(tdt, settings, monkeypatch):
    vocabulary = prepare_model(settings.conversation_model, settings) / "tokenizer.json"
    ids, run_joint = json.loads(vocabulary.read_bytes())["model"]["vocab"], Transducer.run_joint

    def run_biased_joint(self, *arguments):
        token_logits, durations = run_joint(self, *arguments)
        token_logits[..., ids["▁Н"]] = token_logits[..., ids["▁No"]] + 2
        return token_logits, durations

    monkeypatch.setattr(Transducer, "run_joint", run_biased_joint)
    audio = build_speech("no", 0.2, "sentence")
    assert normalize_words(transcribe_audio(tdt, audio).words).startswith("no the patient")
    assert join_words(transcribe_audio(tdt, audio, "ru")).startswith("Н")


@pytest.mark.parametrize(
    ("code", "native_tokens", "foreign_tokens"),
    [
        ("en", [" No", "'", "7"], [" Ну", " sí", "ναι"]),
        ("de", ["ß", " Ü", "ä"], [" да", "ł", "ç"]),
        ("fr", ["ç", "œ", "ë", " À"], ["ñ", "я"]),
        ("pt", ["ão", "ê", "ç"], ["ä", "я"]),
        ("el", ["ς", "ά"], ["я"]),
        ("et", ["õ", "š"], ["я", "α"]),
    ],
)
def test_foreign_token_mask_follows_alphabet(code, native_tokens, foreign_tokens):
    mask = LanguageConstraint(code, native_tokens + foreign_tokens).foreign_token_mask
    assert mask.tolist() == [False] * len(native_tokens) + [True] * len(foreign_tokens)


def test_foreign_word_is_out_of_vocabulary():
    words = ["Donc.", "sirve", "Don't", "follow-up,", "25"]
    assert [*filter(LanguageConstraint("en", []).is_oov, words)] == ["Donc.", "sirve"]


@pytest.mark.parametrize("skipped_frames", [range(50), range(20, 55), range(50, 200), range(200)])
def test_deletion_is_recovered(tdt, monkeypatch, skipped_frames):
    audio = build_speech(0.2, "at_present", 0.9, "question", 0.6, "sentence")
    expected, decode = transcribe_audio(tdt, audio), Transducer.decode_frames

    def decode_with_deletion(self, *arguments):
        monkeypatch.undo()
        emissions, remaining, is_kept = decode(self, *arguments), [], True
        for emission in emissions:
            if emission.frame in starts:
                is_kept = emission.frame not in skipped_frames
            remaining += [emission] * is_kept
        return remaining

    starts = {word.start // to_samples(0.08) for word in expected.words}
    monkeypatch.setattr(Transducer, "decode_frames", decode_with_deletion)
    recovered = transcribe_audio(tdt, audio)
    assert recovered.words != expected.words
    assert (
        Levenshtein.distance(*(normalize_words(e.words).split() for e in (recovered, expected)))
        <= 2
    )


def test_noise_burst_yields_no_words(tdt):
    noise = np.random.default_rng(0).normal(0, 0.2, to_samples(0.8)) * np.hanning(to_samples(0.8))
    assert transcribe_audio(tdt, noise.astype(np.float32)).words == ()


def test_score_ignores_case_and_punctuation(tdt):
    output = transcribe_audio(tdt, load_turn_audio("Thank you"))
    words = output.words
    spans = [words[:1], words[1:2], words[2:3], words[1:4], words[3:4], words[-1:]]
    requests = [
        ScoringRequest(span[0].start, span[-1].end, (normalize_words(span),)) for span in spans
    ]
    assert min(score for [score] in tdt.score(output, requests)) > -1.5


def test_rare_word_scores_close_to_its_misrecognition(tdt):
    output = transcribe_audio(tdt, load_recording("dose"))
    misrecognized = output.words[1 : [word.text for word in output.words].index("twenty")]
    texts = (normalize_words(misrecognized), "metoprolol", "metformin", "药")
    [[hypothesis_score, correct_score, incorrect_score, untokenizable_score]] = tdt.score(
        output, [ScoringRequest(misrecognized[0].start, misrecognized[-1].end, texts)]
    )
    assert correct_score > hypothesis_score - 15
    assert correct_score > incorrect_score + 10
    assert untokenizable_score == -math.inf


def test_score_ignores_frames_outside_span_margin(tdt):
    output = transcribe_audio(tdt, load_recording("sentence"))
    word = output.words[1]
    requests = [ScoringRequest(word.start, word.end, ("patient", "parent"))]
    truncated = replace(output, frames=output.frames[:15])
    assert tdt.score(truncated, requests) == tdt.score(output, requests)
