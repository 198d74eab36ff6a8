"""Tests vocabulary and keyterm correction with the real model and real recordings."""

import json
import random
from functools import cache, partial

import pytest

from stapes.core.keyterms import Keyterm
from stapes.core.stream_config import Correctors, StreamConfig
from stapes.core.transcript import CorrectionSource, Word, to_samples
from stapes.language import load_language
from stapes.language.lexicon import datasets
from stapes.recognizer.recognizer import Recognizer
from stapes.rescoring.context import RescoringContext
from stapes.rescoring.proposers.vocabulary.proposer import VocabularyProposer
from stapes.rescoring.proposers.vocabulary.terms import compile_keyterms
from stapes.rescoring.proposers.vocabulary.written_forms import apply_written_forms
from tests.support.audio import AUDIO_DIRECTORY
from tests.support.recognition import build_words, join_words, transcribe_recording

ENGLISH = load_language("en")


def build_keyterms(*keyterms):
    return compile_keyterms(tuple(Keyterm(k) if isinstance(k, str) else k for k in keyterms), "en")


def build_uncertain_words(text):
    return build_words(text, confidence=0.5)


def read_spoken_script(recording_name):
    lines = (AUDIO_DIRECTORY / "manifest.jsonl").read_text().splitlines()
    scripts = {record["audio"]: record["spoken"] for record in map(json.loads, lines)}
    return scripts[f"{recording_name}.flac"].split()


def filter_words(words, allowed_words):
    return [word for word in words if word in allowed_words]


def is_subsequence(part, sequence):
    remaining = iter(sequence)
    return all(item in remaining for item in part)


@pytest.fixture(scope="module")
def recognize_words(model, lexicon):
    recognizer = Recognizer(RescoringContext.from_model(model, lexicon, ENGLISH), None)
    get_final = cache(partial(transcribe_recording, model))

    def correct_recording(recording_name, keyterms=None, vocabulary=True):
        config = StreamConfig(correctors=Correctors(vocabulary=vocabulary))
        return recognizer.correct_words(get_final(recording_name).acoustic_output, config, keyterms)

    return correct_recording


def test_misspelled_drug_is_corrected_and_records_original_text(recognize_words):
    raw, drug = recognize_words("dose", vocabulary=False)[1], recognize_words("dose")[1]
    assert raw.text != drug.text == "metoprolol"
    assert (drug.correction.original_text, drug.correction.source) == (
        raw.text,
        CorrectionSource.VOCABULARY,
    )
    assert (drug.start, drug.end, drug.review_flag) == (raw.start, raw.end, None)


def test_rare_terms_are_corrected_and_commands_and_numbers_are_preserved(recognize_words):
    before, after = (
        join_words(recognize_words("note", vocabulary=flag)).split() for flag in (False, True)
    )
    assert {"pyelonephritis", "thrombocytopenia", "rosuvastatin"} <= set(after)
    values = ENGLISH.number_words | {"no"}
    assert filter_words(before, values) == filter_words(after, values)
    # The model may join a command to the next term ("colonibseftri vaxone"), depending on int8
    # rounding. A correction may restore a command that was spoken, but never drop or invent one.
    protected = values | {"period", "colon", "paragraph"}
    old, new = filter_words(before, protected), filter_words(after, protected)
    assert is_subsequence(old, new)
    assert new == old or is_subsequence(new, read_spoken_script("note"))


@pytest.mark.parametrize("recording_name", ["plain", "sentence", "question", "no", "hydroxyzine"])
def test_correctly_recognized_words_are_unchanged(recognize_words, recording_name):
    assert join_words(recognize_words(recording_name)) == join_words(
        recognize_words(recording_name, vocabulary=False)
    )


def test_keyterm_applies_without_lexicon_and_keeps_casing(recognize_words):
    drug = recognize_words("dose", build_keyterms("MetoPROLOL"), vocabulary=False)[1]
    assert (drug.written, drug.correction.source) == ("MetoPROLOL", CorrectionSource.KEYTERM)


def test_keyterm_never_replaces_known_drug(recognize_words):
    words = recognize_words("hydroxyzine", build_keyterms(Keyterm("hydralazine", boost=3)))
    assert join_words(words) == "continue hydroxyzine at night period"


@pytest.mark.parametrize("recording_name", ["dose", "plain", "question"])
def test_thousand_unrelated_keyterms_leave_transcript_unchanged(recognize_words, recording_name):
    names = sorted(
        {s.name for s in datasets.load_substances() if s.name.isalpha()} - {"metoprolol"}
    )
    assert join_words(
        recognize_words(recording_name, build_keyterms(*random.Random(0).sample(names, 1000)))
    ) == join_words(recognize_words(recording_name))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("laparoscopic col cystectomy", "cholecystectomy"),
        ("a speculated nodule", "spiculated"),
        ("start licinopperl", "lisinopril"),
        ("then stopacyiclovir", "stop acyclovir"),
        ("findings coal and there is", "colon"),
    ],
)
def test_joins_splits_and_real_word_errors_are_proposed(lexicon, text, expected):
    edits = VocabularyProposer(lexicon, ENGLISH).propose_edits(build_uncertain_words(text))
    assert expected in {edit.text for edit in edits}


@pytest.mark.parametrize(
    ("text", "index"),
    [
        ("seen by doctor metaprol", 3),
        ("she had a gonioscopy", 3),
        ("it is inhaled", 2),
        ("she is chewing", 2),
        ("malaria after visiting zambia", 3),
    ],
)
def test_names_and_known_words_are_not_edited(lexicon, text, index):
    edits = VocabularyProposer(lexicon, ENGLISH).propose_edits(build_uncertain_words(text))
    assert not [edit for edit in edits if edit.words == range(index, index + 1)]


def test_remainder_of_drug_does_not_become_second_drug(lexicon):
    keyterms = build_keyterms("tazobactam", "acetaminophen")
    edits = VocabularyProposer(lexicon, ENGLISH).propose_edits(
        build_uncertain_words("tazabactamsemophin"), keyterms
    )
    texts = {edit.text for edit in edits}
    assert "tazobactam semicolon" in texts
    assert "tazobactam acetaminophen" not in texts


def test_gap_in_dose_proposes_deleted_number(lexicon):
    words = [
        Word("two", 0, 900),
        Word("hundred", 1000, 2000),
        Word("milligrams", to_samples(0.7), to_samples(1)),
    ]
    assert "hundred fifty" in {
        e.text for e in VocabularyProposer(lexicon, ENGLISH).propose_edits(words)
    }


@pytest.mark.parametrize(
    ("keyterm", "text", "written"),
    [
        ("GLP-1", "a g l p one agonist", "a GLP-1 agonist"),
        (Keyterm("Xeljanz", ("zel jans",)), "start zel jans", "start Xeljanz"),
        ("St. John's wort", "takes saint john's wort", "takes St. John's wort"),
        ("ALL", "all is well", "all is well"),
        ("B12", "b twelve hundred", "b twelve hundred"),
        ("Period", "fever period", "fever period"),
        ("MG", "five mg", "five mg"),
        ("other", "takes eliquis", "takes Eliquis"),
    ],
)
def test_written_forms_are_applied(lexicon, keyterm, text, written):
    assert (
        join_words(
            apply_written_forms(
                build_uncertain_words(text), build_keyterms(keyterm), lexicon, ENGLISH
            )
        )
        == written
    )


def test_compiled_keyterms_are_cached():
    assert build_keyterms("apixaban", "GLP-1") is build_keyterms("apixaban", "GLP-1")
