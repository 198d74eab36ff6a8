from dataclasses import replace

import numpy as np
import pytest

from stapes.core.acoustic import AcousticOutput
from stapes.core.stream_config import Correctors, StreamConfig
from stapes.core.transcript import CorrectionSource, Word, normalize_words
from stapes.language import load_language
from stapes.recognizer.recognizer import Recognizer
from stapes.rescoring.context import RescoringContext
from stapes.rescoring.edit import Edit
from stapes.rescoring.proposers.ngram.proposer import NgramProposer
from stapes.training.ngram.estimation import build_model
from tests.support.recognition import transcribe_recording

ENGLISH = load_language("en")


@pytest.fixture(scope="module")
def proposer(site_model, lexicon):
    return NgramProposer(site_model, lexicon, ENGLISH)


def build_acoustic_output(text):
    """Returns an acoustic output for `text`, in which a word ending in "?" has confidence 0.5."""
    words = (Word(w.rstrip("?"), confidence=0.5 if "?" in w else 1) for w in text.split())
    return AcousticOutput(tuple(words), np.zeros((0, 0), np.float32), 0)


def build_edits(index, *texts):
    return [Edit(range(index, index + 1), text, CorrectionSource.VOCABULARY, 2.0) for text in texts]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("he is? a cough", "has"),
        ("chest pain in? nausea", "and"),
        ("period continued? to monitor", "continue"),
        ("there is a? no splenomegaly", ""),
        ("in the quill? more? clinic", "quillmoor"),
    ],
)
def test_top_edit_matches_training_phrase(proposer, text, expected):
    edit = max(
        proposer.propose_edits(build_acoustic_output(text), [], True),
        key=lambda edit: edit.prior_log_ratio,
    )
    assert (edit.text, edit.source) == (expected, CorrectionSource.LANGUAGE_MODEL)


@pytest.mark.parametrize(
    "text",
    [
        "he is a cough",
        "give fifty? milligrams daily",
        "continue hydroxyzine? at night",
        "by doctor hendersen? period",
        "vitamin a? is low",
    ],
)
def test_confident_words_values_drugs_names_and_letters_are_not_edited(proposer, text):
    assert proposer.propose_edits(build_acoustic_output(text), [], True) == []


def test_punctuation_is_proposed_only_with_spoken_punctuation(proposer):
    output = build_acoustic_output("he has a cough perod? he has")
    assert "period" in [edit.text for edit in proposer.propose_edits(output, [], True)]
    assert "period" not in [edit.text for edit in proposer.propose_edits(output, [], False)]


def test_term_from_training_notes_gets_higher_prior(proposer):
    edits = build_edits(2, "thrombocytopenia", "thrombocytosis")
    used, unused, *_ = proposer.propose_edits(
        build_acoustic_output("with mild thrombosytopia period"), edits, True
    )
    assert used.prior_log_ratio > unused.prior_log_ratio + 5


@pytest.mark.parametrize(
    ("text", "candidates"),
    [
        ("continue hydrazeen at night", ["hydralazine", "hydroxyzine"]),
        ("give fifty milligrams daily", ["fifteen", "sixty"]),
    ],
)
def test_competing_drugs_and_doses_keep_equal_priors(proposer, text, candidates):
    first, second, *new_edits = proposer.propose_edits(
        build_acoustic_output(text), build_edits(1, *candidates), True
    )
    assert first.prior_log_ratio == second.prior_log_ratio
    assert new_edits == []


def test_zero_weight_returns_edits_unchanged(site_model, lexicon):
    proposer = NgramProposer(replace(site_model, weight=0), lexicon, ENGLISH)
    assert proposer.propose_edits(
        build_acoustic_output("he is? a cough"), build_edits(1, "was"), True
    ) == build_edits(1, "was")


def test_empty_utterance_has_no_edits(proposer):
    assert proposer.propose_edits(build_acoustic_output(""), [], True) == []


def correct_recording(recording_name, model, lexicon, proposer):
    output = transcribe_recording(model, recording_name).acoustic_output
    config = StreamConfig(correctors=Correctors(vocabulary=False))
    recognizer = Recognizer(RescoringContext.from_model(model, lexicon, ENGLISH), proposer)
    return output.words, recognizer.correct_words(output, config, None)


def test_terms_are_corrected_in_real_speech(model, lexicon, proposer):
    before, after = correct_recording("note", model, lexicon, proposer)
    terms = {"pyelonephritis", "thrombocytopenia", "splenomegaly"}
    corrected = {word.text for word in after if word.correction} & terms
    assert corrected and corrected == terms - {word.text for word in before}


def test_audio_overrides_contradicting_training_notes(model, lexicon):
    notes = ["The patient has chest pain and shortness of breath."] * 50
    proposer = NgramProposer(build_model(notes, 5, ENGLISH), lexicon, ENGLISH)
    _, after = correct_recording("sentence", model, lexicon, proposer)
    assert normalize_words(after) == "the patient denies chest pain or shortness of breath"
