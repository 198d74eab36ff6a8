"""Tests command matching in the formatter, on scripted words.

In a script, | ends an utterance after a pause, / is a forced cut, ~ ends an interim, _ is a pause
inside an utterance and ... is a long pause.
"""

import re
from dataclasses import replace

import numpy as np
import pytest

from stapes.core.commands import Command, Slot, SlotType
from stapes.core.stream_config import ResumeState, StreamConfig
from stapes.core.stream_items import (
    CommandsUpdate,
    Drained,
    LongPause,
    RecognitionResult,
    Utterance,
    UtteranceState,
)
from stapes.core.transcript import Event, ReviewFlag, ReviewReason, Segment, Word, to_samples
from stapes.formatter.stage import format_stream
from stapes.language.commands.document import Document
from stapes.language.commands.standard import build_standard_commands
from tests.support.audio import iterate_async

STATE_BY_DELIMITER = {
    "|": UtteranceState.FINISHED,
    "/": UtteranceState.CUT,
    "~": UtteranceState.SPEAKING,
}
WORD_SAMPLES, PAUSE_SAMPLES = to_samples(0.25), to_samples(0.6)
CUSTOM_COMMANDS = (
    Command("score", ("set score to {n}",), (Slot("n", SlotType.NUMBER),)),
    Command(
        "order",
        ("order {test} for {reason}",),
        (Slot("test", values=("CBC", "vitamin B12")), Slot("reason", SlotType.TEXT)),
    ),
)
COMMANDS = (*CUSTOM_COMMANDS, *build_standard_commands("en", templates=("normal chest",)))


def parse_script(script):
    offset = 0
    for text, delimiter in re.findall(r"([^|/~]*)([|/~])", script):
        if text.strip() == "...":
            yield LongPause()
            continue
        start, words = offset, []
        for token in text.split():
            if token != "_":
                words.append(Word(token, offset, offset + WORD_SAMPLES))
            offset += PAUSE_SAMPLES if token == "_" else WORD_SAMPLES
        utterance = Utterance(np.zeros(0), start, offset, STATE_BY_DELIMITER[delimiter])
        yield RecognitionResult(tuple(words), None, utterance, finalized_offset=offset)
        offset = start if delimiter == "~" else offset + PAUSE_SAMPLES * (delimiter == "|")


async def run_formatter(inputs, **config):
    inputs = parse_script(inputs) if isinstance(inputs, str) else inputs
    config = StreamConfig(**{"commands": COMMANDS, **config})
    stream = format_stream(iterate_async([*inputs, Drained(0, ended=True)]), config)
    return [item async for item in stream][:-1]


def summarize_results(results):
    return [
        item.text
        if isinstance(item, Segment)
        else (item.command.id, *dict(item.command.slots).values())
        for item in results
    ]


def build_document_text(results):
    document = Document()
    for item in results:
        if isinstance(item, Segment):
            document.insert_text(item.text)
        else:
            document.apply_effect(item.command.effect, "".join(dict(item.command.slots).values()))
    return document.text


def list_pacing_variants(script):
    return script, script.replace("|", "_").removesuffix("_") + "|"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("she is well | scratch that |", ["She is well", ("scratch_that",)]),
        ("Scratch that. |", [("scratch_that",)]),
        ("uh scratch that |", [("scratch_that",)]),
        ("scratch that scratch that |", [("scratch_that",)] * 2),
        ("undo | that is fine |", [("undo",), "That is fine"]),
        ("go to | plan | rest |", [("go_to", "Plan"), "Rest"]),
        ("go to history of present illness |", [("go_to", "History of present illness")]),
        ("she is well period next field |", ["She is well.", ("next_field",)]),
        ("she is well period set score to five |", ["She is well.", ("score", "5")]),
        ("insert normal chest |", [("insert_template", "normal chest")]),
        ("select twenty five milligrams | no |", [("select", "25 mg"), "No"]),
        ("spell that | j | oscar | e |", [("spell_that", "joe")]),
        ("spell that | she is well |", [("spell_that",), "She is well"]),
        ("the lower load | select lower lobe |", ["The lower load", ("select", "lower load")]),
        ("ten grams | select two grams |", ["10 g", ("select", "2 g")]),
        ("set score to twenty | five |", [("score", "25")]),
        ("set score to two point | five | she agrees |", [("score", "2.5"), "She agrees"]),
        ("Set score to 12. |", [("score", "12")]),
        ("order c b c for chest pain |", [("order", "CBC", "chest pain")]),
        ("order vitamin b twelve for fatigue |", [("order", "vitamin B12", "fatigue")]),
        ("set score to four |", [("score", "4")]),
        ("pulse eighty | next field |", ["Pulse 80", ("next_field",)]),
    ],
)
async def test_command_event_replaces_its_words(script, expected):
    for variant in list_pacing_variants(script):
        assert summarize_results(await run_formatter(variant)) == expected


@pytest.mark.parametrize(
    "script",
    [
        "we will delete that from the list |",
        "delete that from the list |",
        "try not to scratch that |",
        "try not to / scratch that |",
        "scratch that / area gently |",
        "go to | the pharmacy |",
        "go to plan b |",
        "insert the catheter |",
        "select patients were given aspirin daily |",
        "select patients were seen |",
        "she agrees period select patients |",
        "set score to five ten |",
        "spell that for me |",
        "give four hundred | forty four milligrams |",
    ],
)
async def test_command_phrase_in_continuous_speech_is_emitted_as_text(script):
    for variant in list_pacing_variants(script):
        assert build_document_text(await run_formatter(variant)) == build_document_text(
            await run_formatter(variant, commands=())
        )


@pytest.mark.parametrize(
    ("seconds", "expected"), [(0.6, ("spell_that", "fox")), (0.3, "Spell that fox")]
)
async def test_word_matches_letters_slot_only_with_sufficient_duration(seconds, expected):
    [item] = parse_script("spell that fox |")
    last = replace(item.words[-1], end=item.words[-1].start + to_samples(seconds))
    assert summarize_results(
        await run_formatter([replace(item, words=(*item.words[:-1], last))])
    ) == [expected]


@pytest.mark.parametrize(("punctuation", "expected_count"), [(".", 1), ("", 0)])
async def test_sentence_punctuation_lowers_pause_threshold(punctuation, expected_count):
    [item] = parse_script(f"Fine{punctuation} _ Undo. |")
    stretched = replace(item.words[0], end=item.words[1].start - to_samples(0.2))
    results = await run_formatter([replace(item, words=(stretched, item.words[1]))])
    assert sum(isinstance(result, Event) for result in results) == expected_count


async def test_long_pause_flushes_partial_command_as_text():
    assert summarize_results(await run_formatter("go to | ... | plan |")) == ["Go to", " plan"]


async def test_complete_command_is_emitted_immediately():
    async def yield_input_then_fail():
        for item in parse_script("undo |"):
            yield item
        raise AssertionError("the formatter read past the complete command")

    assert (
        await anext(format_stream(yield_input_then_fail(), StreamConfig(commands=COMMANDS)))
    ).command.id == "undo"


@pytest.mark.parametrize(
    ("script", "expected_text"),
    [
        ("she is well period | he is | scratch that | she eats |", "She is well. She eats"),
        ("she is | unwell period | scratch that | well |", "She is well"),
        ("she is | unwell | scratch that | scratch that | no |", "No"),
        ("pulse eighty | and regular | scratch that |", "Pulse 80"),
        ("she is well period | scratch that | undo | she eats |", "She is well. She eats"),
        ("the left knee period | select left | right | it hurts |", "The right knee. It hurts"),
        ("left knee | select left | right | hurts |", "Right knee hurts"),
        ("the left knee | select left | scratch that |", "The knee"),
        ("take two point five milligrams | select five milligrams | daily |", "Take 2.5 mg daily"),
        ("from | mercy hospital | cap that | today |", "From Mercy Hospital today"),
        ("give | ten milligrams now | cap that |", "Give 10 mg Now"),
        ("seen by doctor smith | spell that s m y t h | today |", "Seen by Dr. Smyth today"),
        ("she is | next field | no rash |", "She is\n\nNo rash"),
        ("she is | set score to five | well |", "She is well"),
    ],
)
async def test_case_and_spacing_follow_command_effect(script, expected_text):
    for variant in list_pacing_variants(script):
        assert build_document_text(await run_formatter(variant)) == expected_text


async def test_command_clears_its_interim():
    results = await run_formatter("scratch ~ scratch that |", interims=True)
    assert summarize_results(results) == ["Scratch", "", ("scratch_that",)]


async def test_commands_update_applies_between_utterances():
    first, second, third = parse_script("undo | undo | undo |")
    results = await run_formatter(
        [first, CommandsUpdate(COMMANDS), second, CommandsUpdate(()), third], commands=()
    )
    assert summarize_results(results) == ["Undo", ("undo",), "Undo"]


async def test_number_review_flag_propagates_to_command():
    [item] = parse_script("set score to fifteen |")
    review_flag = ReviewFlag(ReviewReason.DOUBTFUL_NUMBER, ("fifty",))
    words = *item.words[:-1], replace(item.words[-1], review_flag=review_flag)
    [event] = await run_formatter([replace(item, words=words)])
    assert (event.command.slots, event.command.review_flag) == ((("n", "15"),), review_flag)


async def test_resume_after_any_result_yields_same_output():
    script = (
        "she is well period | he is | scratch that | she eats period next field | go to | plan | "
        "rest |"
    )
    for variant in list_pacing_variants(script):
        expected, text, last_id = await run_formatter(variant), "", 0
        for count, last in enumerate(expected, 1):
            if isinstance(last, Event):
                offset, text = last.command.finalized_offset, last.command.text_before
            else:
                offset, text, last_id = last.finalized_offset, text + last.text, last.id
            remaining = [
                replace(
                    item,
                    words=tuple(w for w in item.words if w.start + w.end >= 2 * offset),
                )
                for item in parse_script(variant)
            ]
            resumed = await run_formatter(
                remaining, text_before=text, resume=ResumeState(last_id=last_id)
            )
            assert summarize_results(resumed) == summarize_results(expected[count:])


@pytest.mark.parametrize(
    ("language", "script", "expected"),
    [
        ("de", "Gehe zum Befund. | Rückgängig. |", [("go_to", "Befund"), ("undo",)]),
        ("de", "Vorlage Brief einfügen. |", [("insert_template", "Brief")]),
        ("de", "score zweiundvierzig |", [("score", "42")]),
        ("de", "Score 2,5. |", [("score", "2.5")]),
        ("fr", "Efface ça ! | Aller à conclusion. |", [("scratch_that",), ("go_to", "Conclusion")]),
        ("fr", "score quatre-vingt-dix |", [("score", "90")]),
        ("pt", "Próximo campo. | score vinte e dois |", [("next_field",), ("score", "22")]),
        ("nb", "Gå til plan. | score tjuefem |", [("go_to", "Plan"), ("score", "25")]),
    ],
)
async def test_commands_match_in_other_languages(language, script, expected):
    score = Command("score", ("score {n}",), (Slot("n", SlotType.NUMBER),))
    commands = score, *build_standard_commands(language, templates=("Brief",))
    assert (
        summarize_results(await run_formatter(script, language=language, commands=commands))
        == expected
    )
