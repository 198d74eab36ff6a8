"""Tests the editor in Chromium. The real formatter processes scripted words, without a model."""

import asyncio
import json
import queue
import re

import pytest
from playwright.sync_api import expect

from stapes.core.stream_config import Correctors
from stapes.core.stream_items import (
    Drained,
    LongPause,
    RecognitionResult,
    Utterance,
    UtteranceState,
)
from stapes.core.transcript import Word, to_samples
from stapes.formatter.stage import format_stream
from stapes.gateway.backend import Backend
from stapes.gateway.request_stream import ConcurrencyLimiter
from stapes.language.commands.standard import build_standard_commands
from tests.gateway.auth.servers import run_server

pytestmark = pytest.mark.servers

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def console(open_page, serve, local_store):
    """Yields a page with an open dictation and a blocking `dictate_phrases` method."""
    phrases = queue.SimpleQueue()

    async def recognize_phrases(requests):
        offset = 0
        async for _ in requests:
            while not phrases.empty():
                offset += to_samples(1)
                text, interim_marker, _ = phrases.get().partition("~")
                words = tuple(Word(word, offset, offset + 1) for word in text.split())
                state = UtteranceState.SPEAKING if interim_marker else UtteranceState.FINISHED
                yield RecognitionResult(
                    words, None, Utterance(None, offset, offset, state), (), offset
                )
                if interim_marker:
                    await asyncio.Future()  # the utterance never ends
                yield LongPause()
                yield Drained(offset)
        yield Drained(offset, ended=True)

    def run_pipeline(config, requests):
        return format_stream(recognize_phrases(requests), config)

    backend = Backend(
        run_pipeline, Correctors(), ConcurrencyLimiter(1, "streams"), 600, None, None, None
    )
    with run_server(serve.loop, backend, local_store) as server:
        page, frames = open_page(server.http_url), []
        page.on("websocket", lambda socket: socket.on("framereceived", lambda f: frames.append(f)))

        def dictate_phrases(*new_phrases):
            frames.clear()
            final_count = sum(not phrase.endswith("~") for phrase in new_phrases)
            for phrase in new_phrases:
                phrases.put(phrase)
            while sum("flushed" in json.loads(frame) for frame in frames) < final_count:
                page.wait_for_timeout(20)

        page.dictate_phrases, page.textarea = dictate_phrases, page.get_by_label("Dictated text")
        page.keyboard.press("F2")
        expect(page.locator("#dictate .record")).to_have_text("Stop")
        yield page
        page.close()


def test_standard_commands_edit_text(console):
    for script, text in [
        ("she is well period | he is | scratch that | she eats", "She is well. She eats"),
        ("she is | unwell | scratch that | scratch that | undo | well", "She is well"),
        ("the left knee period | select left | right | it hurts", "The right knee. It hurts"),
        ("left knee | select left | right | undo | hurts", "Left knee hurts"),
        ("the left knee | select left | scratch that | hurts", "The knee hurts"),
        ("take two point five milligrams | select five milligrams | daily", "Take 2.5 mg daily"),
        ("from | mercy hospital ten milligrams | cap that", "From Mercy Hospital 10 mg"),
        ("seen by doctor smith | spell that s m y t h | today", "Seen by Dr. Smyth today"),
        ("cough | go to plan | rest | go to allergies | none | go to plan | and fluids",
         "Cough\n\nPlan:\nRest and fluids\n\nAllergies:\nNone"),
        ("insert radiology report | clear | next field | scratch that | go to impression | normal",
         "Findings:\n\n\nImpression:\nNormal"),
        (f"say {MARKUP}", f"Say {MARKUP}"),
    ]:  # fmt: skip
        console.textarea.fill("")
        console.dictate_phrases(*script.split(" | "))
        assert console.textarea.input_value() == text
    assert console.locator("main img").count() == 0


def test_dictation_uses_typed_context_and_shares_undo_history(console):
    console.dictate_phrases("no fever period")
    console.keyboard.type(" She has a")
    console.dictate_phrases("dry cough period")
    console.keyboard.press("Control+Home")
    console.dictate_phrases("well today period")
    expect(console.textarea).to_have_value("Well today. No fever. She has a dry cough.")

    console.keyboard.type("Typed. ")
    console.dictate_phrases("scratch that")
    expect(console.locator("#dictate .alert")).to_contain_text("nothing to act on")
    console.keyboard.press("Control+z")
    console.keyboard.press("Control+z")
    expect(console.textarea).to_have_value("No fever. She has a dry cough.")
    console.keyboard.press("Control+Shift+z")
    expect(console.textarea).to_have_value("Well today. No fever. She has a dry cough.")


def test_review_flag_persists_until_words_are_edited(console):
    console.dictate_phrases("take three twenty five milligram tablets")
    console.keyboard.press("Control+Home")
    console.keyboard.type("Plan: ")
    expect(console.locator(".overlay .doubtful")).to_have_text("three twenty five milligram")
    expect(console.locator(".checks")).to_contain_text("325 mg")
    console.dictate_phrases("select twenty five milligram", "select three", "two")
    expect(console.locator(".overlay .doubtful")).to_have_count(0)


def test_interim_is_shown_without_changing_text(console):
    console.dictate_phrases("no fever period", "she has ~")
    expect(console.locator(".overlay .interim")).to_have_text("She has")
    expect(console.textarea).to_have_value("No fever.")


def test_each_hint_matches_standard_command(console):
    for language in console.locator("#language option").evaluate_all("o => o.map(x => x.value)"):
        console.get_by_label("Language").select_option(language)
        commands = build_standard_commands(language, templates=("any",))
        phrases = [re.sub(r"\{\w+\}", ".+", phrase) for c in commands for phrase in c.phrases]
        hints = console.locator(".phrases li").all_inner_texts()
        assert len(hints) >= len(commands)
        assert [r for r in hints if not re.fullmatch("|".join(phrases), r)] == []


def test_note_escapes_markup_and_separates_rejected_statements(console):
    statement = {"text": MARKUP, "citations": []}
    rejected = {
        "statement": {**statement, "text": "50 mg"},
        "section": "Plan",
        "reason": "REASON_NUMBER",
    }
    sections = [{"title": "Plan", "statements": [statement]}, {"title": "Exam", "statements": []}]
    note = {
        "sections": sections,
        "heldBack": [rejected],
        "entities": [],
        "noInformation": "None given",
    }
    console.route("**/notes", lambda route: route.fulfill(json={"note": note}))
    console.evaluate(
        "async () => new (await import('/console/review/notes.js'))"
        ".NotesPanel(document.querySelector('.checks')).showNote({})"
    )
    expect(console.locator(".held-back")).to_contain_text("50 mgPlan: the number was not said")
    expect(console.locator(".note > div > ul")).to_have_text(MARKUP)
    expect(console.locator(".note")).to_contain_text("ExamNone given")
    assert console.locator("main img").count() == 0
