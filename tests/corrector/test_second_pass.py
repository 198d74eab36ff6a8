import threading
from dataclasses import replace

import numpy as np
import pytest

from stapes.core.acoustic import AcousticOutput
from stapes.core.stream_items import RecognitionResult, Utterance, UtteranceState
from stapes.core.transcript import (
    CorrectionSource,
    ReviewFlag,
    ReviewReason,
    Word,
    normalize_words,
    to_samples,
)
from stapes.corrector.second_pass import SecondPassProposer
from stapes.errors import UnavailableError
from stapes.language import load_language
from stapes.models.loader import load_model
from stapes.rescoring.edit import slice_span
from tests.support.recognition import transcribe_recording

ENGLISH = load_language("en")
SAMPLE_COUNT = to_samples(3)


def build_timed_words(text):
    """Returns the words of `text`, evenly timed over 3 s. A "~" prefix sets confidence 0.3."""
    parts = text.split()
    step = SAMPLE_COUNT // max(1, len(parts))
    return tuple(
        Word(part.strip("~"), i * step, (i + 1) * step, 0.3 if "~" in part else 1)
        for i, part in enumerate(parts)
    )


class FakeAcousticModel:
    def __init__(self, get_text):
        self._get_text = get_text

    def transcribe(self, clips):
        return [
            AcousticOutput(build_timed_words(self._get_text()), clip.audio, clip.start)
            for clip in clips
        ]


async def propose_replacements(lexicon, words, get_text, **options):
    audio = np.zeros(SAMPLE_COUNT, np.float32)
    utterance = Utterance(audio, 0, len(audio), UtteranceState.FINISHED)
    final = RecognitionResult(words, AcousticOutput(words, audio, 0), utterance)
    proposer = SecondPassProposer(FakeAcousticModel(get_text), lexicon, ENGLISH, **options)
    edits = await proposer.propose_edits(final)
    return [(normalize_words(slice_span(words, edit.words)), edit.text) for edit in edits]


@pytest.mark.parametrize(
    ("first_pass", "second_pass", "expected"),
    [
        ("start metaprool today", "Start Metoprolol, today.", [("metaprool", "metoprolol")]),
        ("metaprool twenty five milligrams", "Metoprolol 25 mg", [("metaprool", "metoprolol")]),
        ("a col sistectomy", "A cholecystectomy.", [("col sistectomy", "cholecystectomy")]),
        ("mild plurleffusion", "Mild pleural effusion", [("plurleffusion", "pleural effusion")]),
        ("a ~speculated nodule", "A spiculated nodule", [("speculated", "spiculated")]),
        ("a speculated ~nodule", "A spiculated nodule", []),  # only the uncertain word may change
        ("start metaprool today", "Start metaprolil today", []),  # also out of vocabulary
        ("start metaprool today", "Thank you for watching", []),
        ("start metaprool today", "", []),
        ("give ~fifteen ~units", "Give fifty units", []),
        ("take ~fore tablets", "Take 4 tablets", []),
        ("take ~fore tablets", "Take four tablets", []),
        ("no ~coma today", "No comma today", []),
        ("~fever ~comma cough", "Fever, calmer cough", []),
        (
            "metaprool and a b c d e f g h",
            "I j k l m n o p and metoprolol",
            [],
        ),  # not aligned in time
    ],
)
async def test_proposer_aligns_second_hypothesis_with_uncertain_words(
    lexicon, first_pass, second_pass, expected
):
    assert (
        await propose_replacements(lexicon, build_timed_words(first_pass), lambda: second_pass)
        == expected
    )


@pytest.mark.parametrize(
    ("alternatives", "expected"),
    [
        (("hydroxyzine",), [("hydrozine", "hydroxyzine")]),
        (("hydralazine",), []),
        (("hydroxyzine", "hydralazine"), []),
    ],
)
async def test_flagged_drug_is_proposed_only_as_sole_alternative(lexicon, alternatives, expected):
    [word] = build_timed_words("hydrozine")
    flagged = replace(word, review_flag=ReviewFlag(ReviewReason.DOUBTFUL_DRUG, alternatives))
    assert await propose_replacements(lexicon, (flagged,), lambda: "Hydroxyzine.") == expected


async def test_model_runs_only_for_uncertain_words(lexicon):
    calls = []
    for text in ("no chest pain", "give ~fifteen milligrams ~period", "no ~chest pain"):
        await propose_replacements(
            lexicon, build_timed_words(text), lambda text=text: calls.append(text) or ""
        )
    assert calls == ["no ~chest pain"]


async def test_timeout_raises_unavailable(lexicon):
    release = threading.Event()
    with pytest.raises(UnavailableError, match=r"within 0\.05 s"):
        await propose_replacements(
            lexicon,
            build_timed_words("metaprool"),
            lambda: release.wait() and "",
            timeout_seconds=0.05,
        )
    release.set()


async def test_model_failure_raises_unavailable_without_transcript(lexicon):
    def raise_error():
        raise RuntimeError("metaprool")

    with pytest.raises(UnavailableError) as raised:
        await propose_replacements(lexicon, build_timed_words("metaprool"), raise_error)
    assert "metaprool" not in str(raised.value)


async def test_whisper_corrects_word_supported_by_audio(settings, model, lexicon, context):
    final = transcribe_recording(model, "sentence")
    words = tuple(replace(w, text=w.text.replace("shortness", "shortniss")) for w in final.words)
    result = replace(
        final, words=words, acoustic_output=replace(final.acoustic_output, words=words)
    )
    proposer = SecondPassProposer(load_model("openai/whisper-tiny", settings), lexicon, ENGLISH)
    corrected = context.apply_edits(result, await proposer.propose_edits(result)).words
    assert normalize_words(corrected) == normalize_words(final.words)
    sources = [word.correction.source for word in corrected if word.correction]
    assert sources == [CorrectionSource.SECOND_OPINION]
