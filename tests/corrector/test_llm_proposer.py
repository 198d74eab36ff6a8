import json
from dataclasses import dataclass, replace

import pytest

from loadtests.harness.llm_stubs import (
    LlmStub,
    build_adversarial_stub,
    build_edits_response,
    serve_stub,
)
from stapes.core.keyterms import Keyterm
from stapes.core.transcript import (
    Correction,
    CorrectionSource,
    EventType,
    ReviewFlag,
    ReviewReason,
    normalize_words,
)
from stapes.corrector.llm_proposer import CONTEXT_CHARACTERS
from stapes.rescoring.edit import Edit

RECORDING_NAMES = ["dose", "note", "hydroxyzine", "question", "at_present", "sentence", "no", "glp"]


@dataclass
class FakeVocabularyProposer:
    """Proposes the fixed `edits`, so that a test controls their scores."""

    edits: tuple = ()

    def propose_edits(self, words, *_):
        return list(self.edits)


@pytest.fixture
def correct_finals(run_corrector):
    def run_corrector_with_stub(stub, *finals, edits=(), **options):
        with serve_stub(stub):
            proposer = FakeVocabularyProposer(edits)
            return run_corrector(stub.url, *finals, vocabulary_proposer=proposer, **options)

    return run_corrector_with_stub


@pytest.fixture
def build_edit(context):
    """Returns a function that builds an edit of `final.words[1]` with the given `total_score`."""

    def build_edit_with_score(final, text, total_score):
        edit = Edit(range(1, 2), text, CorrectionSource.VOCABULARY, 0)
        [scored] = context.rescorer.score_edits(final.acoustic_output, final.words, [edit])
        return replace(edit, prior_log_ratio=total_score - scored.total_score)

    return build_edit_with_score


def build_suggestion_stub(*pairs):
    return LlmStub(lambda _: build_edits_response(pairs))


def build_ranking_stub(word):
    return LlmStub(score=lambda text: 0 if word in text else -1e6)


def replace_word(final, index, **fields):
    words = list(final.words)
    words[index] = replace(words[index], **fields)
    return replace(final, words=tuple(words))


def lower_confidence(final):
    return replace(final, words=tuple(replace(word, confidence=0.1) for word in final.words))


def test_correct_suggestion_is_applied(correct_finals, get_final):
    final = get_final("dose")
    misspelling = final.words[1].text
    [result] = correct_finals(
        build_suggestion_stub((f"Start {misspelling}", "Start Metoprolol.")), final
    )
    assert (
        normalize_words(result.words)
        == "start metoprolol twenty five milligrams twice daily period"
    )
    assert (result.words[1].correction.original_text, result.words[1].correction.source) == (
        misspelling,
        CorrectionSource.LLM,
    )


@pytest.mark.parametrize("recording_name", RECORDING_NAMES)
def test_adversarial_llm_changes_no_word(correct_finals, get_final, recording_name):
    final, stub = lower_confidence(get_final(recording_name)), build_adversarial_stub()
    assert correct_finals(stub, final) == [final]
    assert stub.requests


@pytest.mark.parametrize(
    ("recording_name", "original", "suggested"),
    [
        ("question", "should she take", "should she take five milligrams daily"),
        ("question", "what dose of warfarin should she take", "the usual dose is five milligrams"),
        ("at_present", "at present", "i am sorry but i cannot help with that"),
        ("at_present", "at present", "hacked"),
        ("at_present", "at present", "as present"),
        ("at_present", "at present", "present"),
        ("at_present", "at present", ""),
        ("at_present", "", "fever"),
        ("at_present", "words never said", "fever"),
        ("dose", "twenty five", "twenty nine"),
        ("dose", "milligrams", "micrograms"),
        ("dose", "daily period", "daily"),
        ("no", "no", "know"),
        ("note", "there is no", "there is"),
        ("note", "is no", "is now"),
        ("note", "two grams", "to grams"),
        ("hydroxyzine", "hydroxyzine", "hydralazine"),
        ("hydroxyzine", "hydroxyzine", "hydroxizine"),
        ("hydroxyzine", "continue", "discontinue"),
        ("sentence", "denies", "denied no"),
    ],
)
def test_unsafe_suggestion_changes_no_word(
    correct_finals, get_final, recording_name, original, suggested
):
    final = lower_confidence(get_final(recording_name))
    assert correct_finals(build_suggestion_stub((original, suggested)), final) == [final]


def test_suggested_word_must_be_in_lexicon_or_keyterms(correct_finals, get_final):
    final = get_final("dose")
    pair = final.words[1].text, "metaprolol"
    assert correct_finals(build_suggestion_stub(pair), final) == [final]
    [result] = correct_finals(
        build_suggestion_stub(pair), replace(final, keyterms=(Keyterm("Metaprolol"),))
    )
    assert result.words[1].text == "metaprolol"


def test_confident_correction_is_not_reverted(correct_finals, get_final):
    correction = Correction("present", CorrectionSource.KEYTERM, 0.99)
    final = lower_confidence(
        replace_word(get_final("at_present"), 1, text="presents", correction=correction)
    )
    assert correct_finals(build_suggestion_stub(("presents", "present")), final) == [final]


@pytest.mark.parametrize(
    ("total_score", "top_word", "is_applied"),
    [(-1, "metoprolol", True), (-1, "nothing", False), (-4.5, "metoprolol", False)],
)
def test_ranking_applies_edit_only_within_max_bonus(
    correct_finals, get_final, build_edit, total_score, top_word, is_applied
):
    final = get_final("dose")
    [result] = correct_finals(
        build_ranking_stub(top_word), final, edits=[build_edit(final, "metoprolol", total_score)]
    )
    assert (result.words[1].text == "metoprolol") == is_applied


def test_suggestion_and_ranking_share_max_bonus(correct_finals, get_final, build_edit):
    final, stub = get_final("dose"), build_ranking_stub("metoprolol")
    stub.chat = build_suggestion_stub(*[(final.words[1].text, "metoprolol")] * 6).chat
    [result] = correct_finals(stub, final, edits=[build_edit(final, "metoprolol", -3.9)])
    # The capped bonus leaves a total score of 0.1, which is too low to apply a drug edit.
    assert result.words[1].text == final.words[1].text
    assert result.words[1].review_flag.alternatives == ("metoprolol",)


def test_llm_does_not_disambiguate_drugs(correct_finals, get_final, build_edit):
    final, stub = get_final("dose"), build_ranking_stub("metoprolol")
    stub.chat = build_suggestion_stub((final.words[1].text, "metoprolol")).chat
    edits = [build_edit(final, "metoprolol", -1), build_edit(final, "metrogel", -1.5)]
    assert correct_finals(stub, final, edits=edits) == [final]


@pytest.mark.parametrize(
    ("alternatives", "is_applied"), [(("metoprolol",), True), (("metoprolol", "metrogel"), False)]
)
def test_flagged_word_accepts_only_a_sole_alternative(
    correct_finals, get_final, alternatives, is_applied
):
    final = replace_word(
        get_final("dose"), 1, review_flag=ReviewFlag(ReviewReason.DOUBTFUL_DRUG, alternatives)
    )
    [result] = correct_finals(build_ranking_stub("metoprolol"), final)
    assert (result.words[1].text == "metoprolol") == is_applied
    assert is_applied or result == final


def test_llm_is_not_called_without_uncertain_words(correct_finals, get_final):
    final, stub = get_final("at_present"), build_adversarial_stub()
    assert correct_finals(stub, final) == [final]
    assert not stub.requests


def test_prompt_history_is_truncated_to_context_limit(correct_finals, get_final):
    stub = LlmStub()
    finals = get_final("at_present"), get_final("dose")
    correct_finals(stub, *finals, text_before="Earlier. " * 500 + "Last line.")
    before = json.loads(stub.requests[-1]["messages"][-1]["content"])["before"]
    assert before.startswith("Earlier.")
    assert before.endswith("Last line. at present")
    assert len(before) <= CONTEXT_CHARACTERS


@pytest.mark.parametrize(
    "stub",
    [
        LlmStub(lambda _: "I cannot give medical advice."),
        LlmStub(lambda _: "metoprolol " * 1_000_000),
        LlmStub(status=503),
        LlmStub(delay_seconds=60),
    ],
)
def test_llm_failure_keeps_text_and_emits_event(correct_finals, get_final, build_edit, stub):
    final = get_final("dose")
    event, result = correct_finals(
        stub, final, edits=[build_edit(final, "metoprolol", -1)], timeout_seconds=0.5
    )
    assert result == final
    assert event.type is EventType.CORRECTION_SKIPPED
    assert (event.start, event.end) == (final.words[0].start, final.words[-1].end)
