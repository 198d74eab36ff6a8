"""Tests edit selection with fixed acoustic scores instead of the real model."""

import numpy as np
import pytest

from stapes.core.acoustic import AcousticOutput
from stapes.core.transcript import CorrectionSource, ReviewFlag, ReviewReason
from stapes.language import load_language
from stapes.rescoring.edit import Edit
from stapes.rescoring.rescorer import AcousticRescorer
from stapes.rescoring.safety import SafetyRules
from tests.support.recognition import build_words, join_words


class FakeAcousticModel:
    def __init__(self, scores):
        self.scores = scores

    def score(self, output, requests):
        return [[self.scores.get(text, 0) for text in request.texts] for request in requests]


@pytest.fixture
def apply_edits(lexicon):
    def apply_proposals(recognized, *proposals, words=None):
        """Returns the edited words. A proposal is (start, stop, text, acoustic score, prior)."""
        first_pass = build_words(recognized)
        model = FakeAcousticModel({text: score for _, _, text, score, _ in proposals})
        edits = [
            Edit(range(a, b), text, CorrectionSource.LLM, prior)
            for a, b, text, _, prior in proposals
        ]
        rescorer = AcousticRescorer(model, SafetyRules(load_language("en"), lexicon))
        return rescorer.apply_edits(
            AcousticOutput(first_pass, np.zeros(0), 0), words or first_pass, edits
        )

    return apply_proposals


def test_correction_records_original_text_source_and_confidence(apply_edits):
    _, word = apply_edits("a col cystectomy", (1, 3, "cholecystectomy", -3, 20))
    assert (word.text, word.start, word.end) == ("cholecystectomy", 1000, 2900)
    assert (word.correction.original_text, word.correction.source) == (
        "col cystectomy",
        CorrectionSource.LLM,
    )
    assert word.correction.confidence > 0.99


@pytest.mark.parametrize(("score", "prior"), [(-40, 1000), (-5, 2), (-np.inf, 1000)])
def test_prior_cannot_override_acoustic_score(apply_edits, score, prior):
    assert join_words(apply_edits("a nodool", (1, 2, "nodule", score, prior))) == "a nodool"


def test_two_edits_outscore_one_edit_spanning_both(apply_edits):
    proposals = (0, 1, "pleural", -1, 15), (1, 2, "effusion", -1, 15), (0, 2, "perfusion", -2, 20)
    assert join_words(apply_edits("plurel effushun", *proposals)) == "pleural effusion"


def test_word_joined_to_term_is_restored(apply_edits):
    proposals = (0, 1, "acyclovir", -11, 20), (0, 1, "stop acyclovir", -4, -3)
    assert join_words(apply_edits("stopacyiclovir", *proposals)) == "stop acyclovir"


def test_rescorer_scores_top_spans_within_max_edits(apply_edits, monkeypatch):
    monkeypatch.setattr(FakeAcousticModel, "max_edits_per_utterance", 3, raising=False)
    proposals = (0, 1, "pleural", -1, 15), (1, 2, "effusion", -1, 20)
    assert join_words(apply_edits("plurel effushun", *proposals)) == "plurel effusion"


def test_ambiguous_drugs_are_flagged_and_not_applied(apply_edits):
    proposals = (0, 1, "hydroxyzine", -3, 20), (0, 1, "hydralazine", -4, 20)
    [word] = apply_edits("hydrazzine", *proposals)
    assert (word.text, word.correction) == ("hydrazzine", None)
    assert word.review_flag == ReviewFlag(
        ReviewReason.DOUBTFUL_DRUG, ("hydroxyzine", "hydralazine")
    )


def test_drug_prior_does_not_override_higher_acoustic_score(apply_edits):
    [word] = apply_edits("letrazole", (0, 1, "omeprazole", -12, 45), (0, 1, "letrozole", -1, 15))
    assert word.review_flag.reason is ReviewReason.DOUBTFUL_DRUG
    assert "letrozole" in word.review_flag.alternatives


@pytest.mark.parametrize(
    ("recognized", "competitor", "reason"),
    [
        ("hydroxyzine", "hydralazine", ReviewReason.DOUBTFUL_DRUG),
        ("fifteen", "fifty", ReviewReason.DOUBTFUL_NUMBER),
    ],
)
def test_only_competitor_within_margin_flags_drug_or_number(
    apply_edits, recognized, competitor, reason
):
    [close], [far] = (apply_edits(recognized, (0, 1, competitor, score, 0)) for score in (-1, -12))
    assert (close.text, close.review_flag) == (recognized, ReviewFlag(reason, (competitor,)))
    assert (far.text, far.review_flag) == (recognized, None)


def test_split_divides_time_and_keeps_punctuation(apply_edits):
    words = apply_edits("Chestpane,", (0, 1, "chest pain", -1, 20))
    assert [(w.text, w.start, w.end) for w in words] == [("Chest", 0, 500), ("pain,", 500, 900)]
    assert {word.correction.original_text for word in words} == {"chestpane"}


def test_later_edit_must_exceed_previous_margin(apply_edits):
    first_pass = apply_edits("nodool", (0, 1, "nodule", -4, 20))
    assert join_words(apply_edits("nodool", (0, 1, "noodle", -1, 8), words=first_pass)) == "nodule"
    [word] = apply_edits("nodool", (0, 1, "noodle", -1, 30), words=first_pass)
    assert (word.text, word.correction.original_text) == ("noodle", "nodool")
