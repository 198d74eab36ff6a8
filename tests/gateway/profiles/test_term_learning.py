"""Tests that terms are learned from recognition errors, and never from changes of content."""

import pytest

from stapes.gateway.profiles import learned_terms
from stapes.gateway.profiles.term_learning import TermLearner
from stapes.language import load_language
from stapes.v1.profile_pb2 import Lesson, Profile


@pytest.fixture
def learn_terms(lexicon):
    def learn_terms(written, corrected, profile=None):
        profile = profile or Profile()
        updates = TermLearner(load_language("en"), lexicon, profile).extract_updates(
            written, corrected
        )
        learned_terms.apply_updates(updates, 1, profile)
        learn_terms.outcomes = [update.outcome for update in updates]
        return {term.text: list(term.spoken_forms) for term in profile.learned}

    return learn_terms


@pytest.mark.parametrize(
    ("written", "corrected", "expected"),
    [
        ("Start zorvatrell today.", "Start Zorvatrel today.", {"Zorvatrel": ["zorvatrell"]}),
        ("Start zorba trell today.", "Start Zorvatrel today.", {"Zorvatrel": ["zorba trell"]}),
        ("zorba trell", "Zorvatrel", {"Zorvatrel": ["zorba trell"]}),
        ("Tirzepetide was stopped.", "Tirzepatide was stopped.", {"tirzepatide": ["tirzepetide"]}),
        ("He takes quillmab.", "He takes QuillMab.", {"QuillMab": []}),
        # Dictionary words may be intended elsewhere, so they do not become a spoken form.
        ("Seen at Quill more clinic.", "Seen at Quillmoor clinic.", {"Quillmoor": []}),
        ("The lumen scanner.", "The Lumivant scanner.", {"Lumivant": []}),
        ("A calver extent was placed.", "A Kaltherix stent was placed.", {"Kaltherix": []}),
        # Adjacent edits are not part of the term.
        ("Start zorbatrel 10 mg.", "Start Zorvatrel 20 mg.", {"Zorvatrel": ["zorbatrel"]}),
        ("Give oral zorbatrel.", "Give Zorvatrel nightly.", {"Zorvatrel": ["zorbatrel"]}),
    ],
)
def test_recognition_error_adds_term(learn_terms, written, corrected, expected):
    assert learn_terms(written, corrected) == expected


@pytest.mark.parametrize(
    ("written", "corrected"),
    [
        ("Give 15 mg daily.", "Give 50 mg daily."),
        ("Give 15 mg daily.", "Give 15 mcg daily."),
        ("Give fifteen milligrams.", "Give fifty micrograms."),
        ("Take it BID.", "Take it TID."),
        ("Take it q6h.", "Take it q8h."),
        ("Give it IV.", "Give it IM."),
        ("Fracture at T4.", "Fracture at T5."),
        ("Fracture at T4.", "Fracture at C4."),
        ("Continue hydroxyzine.", "Continue hydralazine."),
        ("Continue hydroxazine.", "Continue hydralazine."),
        ("Continue clonazapam.", "Continue lorazepam."),
        ("Start Celebrex.", "Start Celexa."),
        ("Start metoprolol.", "Start metoprlol."),
        ("Start metropolol.", "Start metoprlol."),
        ("Start metoprolol tartrate.", "Start metoprolol succinate."),
        ("Start zorbatrel.", "Start amoxicillin."),
        ("Pain in the left knee.", "Pain in the right knee."),
        ("She has hypertension.", "She has hypotension."),
        ("She has hypertenshun.", "She has hypotension."),
        ("She has dysphagia.", "She has dysphasia."),
        ("She has disphagea.", "She has dysphasia."),
        ("She has dysphagia.", "She has dysphagai."),
        ("The ileum is normal.", "The ilium is normal."),
        ("There is noedema.", "There is edema."),
        ("There is no edema.", "There is edema."),
        ("She is febrile.", "She is afebrile."),
        ("The patient is well.", "The pateint is well."),
        ("Their pain is worse.", "The pain is worse."),
        ("She feels tired and has lost weight.", "Fatigue with cachexia, query lymphoma."),
        ("He is short of breath.", "He is dyspneic."),
        ("Seen with Mrs. Kowalsky.", "Seen with Mrs. Kowalczyk."),
        ("Seen with Mr Jan Kowalsky.", "Seen with Mr Jan Kowalczyk."),
        ("Record ab 12345.", "Record AB12345."),
        ("She is well.", ""),
    ],
)
def test_edit_other_than_recognition_error_adds_no_term(learn_terms, written, corrected):
    assert learn_terms(written, corrected) == {}
    assert Lesson.OUTCOME_LEARNED not in learn_terms.outcomes


def test_replacing_learned_term_with_similar_term_is_ignored(learn_terms):
    profile = Profile(learned=[{"text": "Zorvatrel"}])
    assert learn_terms("Start Zorvatrel.", "Start Zorvatrix.", profile) == {"Zorvatrel": []}
    assert learn_terms("Start zorvatrell.", "Start Zorvatrix.", profile) == {"Zorvatrel": []}


def test_reverting_term_removes_it(learn_terms):
    profile = Profile(learned=[{"text": "Zorvatrel", "spoken_forms": ["zorbatrel"]}])
    assert learn_terms("Start Zorvatrel.", "Start zorbatrel.", profile) == {}
    assert learn_terms.outcomes == [Lesson.OUTCOME_UNLEARNED]


def test_oldest_terms_and_spoken_forms_are_evicted():
    profile, outcome = Profile(), Lesson.OUTCOME_LEARNED
    new_terms = [
        learned_terms.TermUpdate("", "", outcome, f"term{n}")
        for n in range(learned_terms.MAX_TERMS + 1)
    ]
    new_forms = [learned_terms.TermUpdate("", "", outcome, "term1", f"form{n}") for n in range(6)]
    learned_terms.apply_updates([*new_terms, *new_forms], 1, profile)
    assert [term.text for term in profile.learned] == [
        "term1",
        *(f"term{n}" for n in range(200, 1, -1)),
    ]
    assert profile.learned[0].spoken_forms == ["form5", "form4", "form3", "form2", "form1"]
