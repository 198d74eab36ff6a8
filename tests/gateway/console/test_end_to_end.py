"""End-to-end tests of the console, with the real models."""

import os
import re
import wave
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from stapes.client import Client, ProfileSettings
from stapes.core.transcript import to_samples
from tests.gateway.auth.servers import run_authenticated_server
from tests.support.audio import build_speech, encode_audio
from tests.support.conversation import TURNS, FaultInjectionProxy, load_first_turns

pytestmark = pytest.mark.servers


def save_screenshot(page, name):
    if directory := os.environ.get("SCREENSHOTS"):
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=Path(directory, f"{name}-{scheme}.png"))


def has_unload_warning(page):
    return not page.evaluate("dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def open_proxy(server):
    return closing(FaultInjectionProxy(server.http_url.removeprefix("http://")))


def capture_playback(page, action):
    count = page.evaluate("played.length")
    action()
    while page.evaluate("played.length") == count:
        page.wait_for_timeout(50)
    return page.evaluate("played.at(-1)")


def test_dictation_with_commands_resumes_after_disconnect(open_page, server):
    audio = build_speech(
        *(1, "commands/insert_progress_note", 1, "sentence", 1, "at_present", 1),
        *("commands/scratch_that", 1, "commands/go_to_plan", 1, "dose", 1),
        *("commands/stop_listening", 1),
    )
    with open_proxy(server) as proxy:
        page = open_page(f"http://{proxy.address}", audio)
        text = page.get_by_label("Dictated text")
        assert not has_unload_warning(page)
        page.keyboard.press("F2")
        expect(text).to_have_value(re.compile("breath"))
        proxy.drop_connections()
        expect(page.get_by_role("meter").first).not_to_have_js_property("value", 0)
        expect(page.locator("#dictate .record")).to_have_text("Dictate")
    expect(text).to_have_value(
        "Subjective:\nThe patient denies chest pain or shortness of breath\n\n"
        "Objective:\n[findings]\n\nAssessment:\n[diagnosis]\n\n"
        "Plan:\nStart metoprolol 25 mg twice daily."
    )

    highlight = page.locator(".overlay .corrected").last
    expect(highlight).to_have_text("metoprolol")
    box = highlight.bounding_box()
    _, duration = capture_playback(page, lambda: page.mouse.click(box["x"] + 20, box["y"] + 8))
    assert 0.7 < duration < 2
    expect(page.locator("#dictate .word")).to_contain_text(re.compile("metoprolol.*Heard.+"))
    save_screenshot(page, "dictate")

    assert has_unload_warning(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save text").click()
    assert download.value.path().read_text() == text.input_value()
    assert not has_unload_warning(page)


def test_conversation_loses_no_audio_during_outage(open_page, server, local_store):
    with open_proxy(server) as proxy:
        page = open_page(
            f"http://{proxy.address}", np.concatenate([build_speech(1), load_first_turns(3)])
        )
        page.get_by_role("tab", name="Dictate").press("ArrowRight")
        page.keyboard.press("F2")
        turns = page.locator("#conversation .turns")
        expect(turns.locator(".turn").first).to_contain_text("Good morning")
        proxy.discard_responses()
        page.wait_for_timeout(1500)
        proxy.drop_connections()
        assert has_unload_warning(page)
        expect(turns.locator(".turn").last).to_contain_text("fever")
        save_screenshot(page, "conversation")
        page.keyboard.press("F2")
        expect(page.locator("#conversation .note")).to_contain_text("cough")
        assert not has_unload_warning(page)

        expect(turns.locator("strong")).to_have_text(["Speaker 1", "Speaker 2", "Speaker 1"])
        with server.open_http_client() as http_client:
            [stored] = http_client.get("/transcripts").json()["interactions"]
            stored_text = http_client.get(f"/transcripts/{stored['id']}/transcript").json()[
                "transcript"
            ]["text"]
        assert " ".join(turns.locator("p").all_inner_texts()).split() == stored_text.split()
        assert stored_text.count("cough") == stored_text.count("sorry") == 1

        page.get_by_role("tab", name="Recordings").click()
        page.locator(".library .link").click()
        word = page.locator("#recordings .turns").get_by_role("button", name="cough")
        start, duration = capture_playback(page, word.click)
        assert (start, duration) == pytest.approx((5, int(stored["audioBytes"]) / 32000), abs=0.7)


def test_upload_produces_transcript_and_playable_note(open_page, server):
    page = open_page(server.http_url)
    page.get_by_role("tab", name="Recordings").click()
    file_input = page.locator("input[type=file]")
    file_input.set_input_files({"name": "a.wav", "mimeType": "audio/wav", "buffer": b"not audio"})
    expect(page.locator("#recordings .alert")).to_be_visible()

    medication_turn = load_first_turns(7)[to_samples(TURNS[6]["start"] - 0.4) :]
    flac = encode_audio(np.concatenate([load_first_turns(2), medication_turn]), "flac", "flac")
    file_input.set_input_files({"name": "a.flac", "mimeType": "audio/flac", "buffer": flac})
    expect(page.locator("#recordings .entities")).to_contain_text("metoprolol 25 mg")
    statement = page.locator("#recordings .statement", has_text="cough").first
    start, _ = capture_playback(page, statement.click)
    assert start == pytest.approx(3.3, abs=0.5)
    expect(page.locator("#recordings .cited").first).to_contain_text("cough")

    page.locator("#recordings .turns [tabindex='0']").focus()
    for key in ("ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    start, _ = capture_playback(page, lambda: page.keyboard.press("Enter"))
    assert start == pytest.approx(3.4, abs=0.5)
    expect(page.locator("#recordings .word strong")).to_have_text("have")
    save_screenshot(page, "upload")

    page.get_by_role("button", name="All recordings").click()
    expect(page.locator(".library tbody tr").first).to_contain_text("Done")
    save_screenshot(page, "library")
    page.once("dialog", lambda dialog: dialog.accept())
    page.locator(".library tr", has_text="Done").get_by_role("button", name="Delete").click()
    expect(page.locator(".library")).not_to_contain_text("Done")


def test_key_prompt_authenticates_and_audio_alert_clears(
    open_page, serve, pipeline, local_store, tmp_path
):
    with run_authenticated_server(
        serve.loop, pipeline.create_backend(), local_store, tmp_path
    ) as server:
        key = server.create_key()
        page = open_page(server.endpoint.http_url, build_speech(5, "at_present", 1))
        field = page.get_by_label("API key or token")
        field.fill("wrong")
        field.press("Enter")
        expect(page.locator("#key .error-message")).not_to_be_empty()
        save_screenshot(page, "key")
        field.fill(key)
        field.press("Enter")
        expect(field).to_be_hidden()
        page.keyboard.press("F2")
        expect(page.locator("#dictate .alert")).to_contain_text("No signal")
        expect(page.get_by_label("Dictated text")).to_have_value("At present")
        expect(page.locator("#dictate .alerts")).not_to_contain_text("No signal")
        assert key not in page.evaluate("JSON.stringify([localStorage, sessionStorage, location])")
        page.close()


def test_unsent_audio_can_be_downloaded(open_page, server):
    with open_proxy(server) as proxy:
        page = open_page(f"http://{proxy.address}", build_speech(0.5, "sentence"))
        page.get_by_role("tab", name="Conversation").click()
        page.keyboard.press("F2")
        expect(page.locator("#conversation .record")).to_have_text("Stop")
    expect(page.locator("#conversation .alert").first).to_contain_text("Reconnecting")
    expect(page.locator("#conversation .time")).to_have_text(re.compile("0:0[2-9]"))
    save_screenshot(page, "reconnecting")
    page.keyboard.press("F2")
    page.get_by_role("button", name="Give up").click()
    expect(page.locator("#conversation .record")).to_have_text("Record")
    assert has_unload_warning(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Save audio").click()
    with wave.open(str(download.value.path())) as file:
        assert file.getframerate() == 16_000
        assert np.abs(np.frombuffer(file.readframes(32_000), "<i2")).max() > 3000
    assert not has_unload_warning(page)


def test_profile_is_applied_and_unknown_profile_is_reported(open_page, server):
    formatting = {"replacements": [{"find": "twice daily", "replace": "morning and night"}]}
    with Client(server.grpc_address) as client:
        client.profiles.save("ward", ProfileSettings(formatting=formatting))
    page = open_page(server.http_url, build_speech(1, "dose", 1, "commands/stop_listening", 1))
    page.get_by_label("Profile").fill("wrad")
    page.keyboard.press("F2")
    expect(page.locator("#dictate")).to_contain_text("no profile with this name")
    page.reload()
    page.get_by_label("Profile").fill("ward")
    page.keyboard.press("F2")
    expect(page.get_by_label("Dictated text")).to_have_value(re.compile("morning and night"))
