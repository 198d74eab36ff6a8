"""Tests the alignment of recordings with their text, using the default acoustic model."""

import stat

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from stapes.cli.adapt.command_group import app
from stapes.core.transcript import to_samples
from stapes.errors import InvalidInputError
from stapes.evaluation import read_manifest
from stapes.language import load_language
from stapes.language.spoken_form.slots import SlotType, build_slots
from stapes.training.alignment.aligner import TextMismatchError, align_recording
from stapes.training.alignment.word_matching import match_words
from stapes.training.ngram.tuning import CachingModel
from stapes.training.recordings import Recording, split_windows
from tests.support.audio import build_speech, load_recording

ENGLISH = load_language("en")
NOTE = (
    "She has pyelonephritis with mild thrombocytopenia. Blood pressure is 118/76. There is no"
    " splenomegaly.\n\nPlan: give ceftriaxone 2 g daily and continue rosuvastatin 10 mg at night."
)
SPOKEN_TEXT = (
    "she has pyelonephritis with mild thrombocytopenia period blood pressure is one eighteen over"
    " seventy six period there is no splenomegaly period new paragraph plan colon give ceftriaxone"
    " two grams daily and continue rosuvastatin ten milligrams at night period"
)
CONVERSATION_AUDIO = build_speech("question", 0.5, "sentence", 0.5, "glp")
FIRST_TURN, SECOND_TURN, THIRD_TURN = TURNS = (
    "What dose of warfarin should she take?",
    "The patient denies chest pain or shortness of breath.",
    "She takes a GLP-1 agonist.",
)


@pytest.fixture(scope="module")
def caching_model(model):
    return CachingModel(model)


@pytest.fixture
def align_clips(caching_model):
    return lambda audio, text: align_recording(caching_model, Recording(audio, text), ENGLISH).clips


def test_clip_has_written_and_spoken_text(align_clips):
    [clip] = align_clips(load_recording("note"), NOTE)
    assert (clip.text, clip.spoken_text) == (NOTE, SPOKEN_TEXT)


def test_unspoken_headings_and_paragraphs_are_omitted(align_clips):
    unspoken = "The lungs are clear and there is no rash. She has no fever at night.\n" * 40
    text = "CLINIC NOTE OF THE DAY\n\n" + NOTE.replace("Plan:", f"{unspoken}Plan:") + unspoken
    [clip] = align_clips(load_recording("note"), text)
    assert (clip.text.strip(), clip.spoken_text) == (NOTE, SPOKEN_TEXT)


@pytest.mark.parametrize(
    ("original", "replacement"),
    [("2 g", "1 g"), ("118/76", "180/76"), ("rosuvastatin", "lisinopril")],
)
def test_mismatched_span_is_excluded_from_clips(align_clips, original, replacement):
    clips = align_clips(load_recording("note"), NOTE.replace(original, replacement))
    assert len(clips) == 2
    assert all(clip.spoken_text in SPOKEN_TEXT and clip.text.strip() in NOTE for clip in clips)
    assert not any(original in clip.text for clip in clips)


@pytest.mark.parametrize(
    "layout",
    [
        "D: {}\n\nP: {}\n\nD: {}",
        "[00:00:01] Dr. Lee: {}\n[00:00:04] Speaker 2: {} [cough]\n[00:00:08] Dr. Lee: {}",
        "1\n00:00:00,000 --> 00:00:03,000\n{}\n\n2\n00:00:03,000 --> 00:00:06,000\n{} {}",
        "1. {}\n2. {}\n- {}",
    ],
)
def test_speaker_labels_and_timestamps_are_omitted(align_clips, layout):
    [clip] = align_clips(CONVERSATION_AUDIO, layout.format(*TURNS))
    assert clip.text.split() == " ".join(TURNS).split()


def test_speech_missing_from_text_is_excluded(align_clips):
    first, last = align_clips(CONVERSATION_AUDIO, f"{FIRST_TURN} {THIRD_TURN}")
    assert (first.text, last.text) == (FIRST_TURN, THIRD_TURN)
    assert first.start + len(first.audio) <= len(build_speech("question", 0.6))
    max_start = len(CONVERSATION_AUDIO) - len(build_speech("glp"))
    assert len(build_speech("question", 0.4, "sentence")) <= last.start <= max_start


def test_unrelated_text_is_rejected(align_clips):
    with pytest.raises(TextMismatchError, match="does not match the recording"):
        align_clips(CONVERSATION_AUDIO, NOTE)


@pytest.mark.parametrize(
    ("written_text", "spoken_form"),
    [
        ("164/98 mmHg", "one sixty four over ninety eight millimeters of mercury"),
        ("0.5 mg", "point five milligrams"),
        ("2–3", "two to three"),
        ("25 µg", "twenty five microgram"),
        ("OK", "okay"),
    ],
)
def test_slot_includes_spoken_form(written_text, spoken_form):
    [slot] = build_slots(written_text, ENGLISH)
    assert spoken_form in slot.spoken_forms


def test_long_repetitive_text_is_matched_in_order():
    words = [f"{a}{b}{c}" for a in "bcdfg" for b in "aeiou" for c in "lmnp"] * 300
    slots = build_slots(" ".join(words), ENGLISH)
    hypothesis = ["misrecognized" if i % 17 == 0 else word for i, word in enumerate(words)]
    matches = match_words(hypothesis, slots, set())
    assert all(slot.type is SlotType.WORD for slot in slots)
    assert all(matches[i].word_range.start == i for i in range(len(words)) if i % 17)


def test_windows_cover_audio_and_end_in_pauses():
    audio = np.tile(build_speech("sentence", 0.5), 40)
    windows = list(split_windows(audio, to_samples(28)))
    assert [w.start for w in windows] == [0, *(w.stop for w in windows[:-1])]
    assert windows[-1].stop == len(audio)
    assert all(len(w) <= to_samples(28) and not audio[w.stop - 99 : w.stop].any() for w in windows)


@pytest.fixture
def run_command(caching_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("stapes.models.loader.load_model", lambda *_: caching_model)
    soundfile.write("talk.flac", CONVERSATION_AUDIO, 16_000)

    def invoke_command(text):
        (tmp_path / "talk.txt").write_bytes(text)
        arguments = ["align", "talk.flac", "talk.txt", "--out", "clips"]
        return CliRunner().invoke(app, arguments, catch_exceptions=False)

    return invoke_command


def test_command_writes_private_clips_without_overwriting(run_command, tmp_path):
    text = "D: {}\r\nP: {}\r\nD: {}\r\n".format(*TURNS).encode("utf-16")
    run_command(text)
    [clip] = read_manifest(tmp_path / "clips" / "manifest.jsonl")
    assert clip.text == "\n".join(TURNS)
    assert soundfile.info(clip.audio).frames == pytest.approx(len(CONVERSATION_AUDIO), rel=0.05)
    files = [tmp_path / "clips", *(tmp_path / "clips").iterdir()]
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o700, 0o600, 0o600]
    with pytest.raises(InvalidInputError, match="would be overwritten"):
        run_command(text)


@pytest.mark.parametrize(
    ("text", "message"), [(NOTE, "does not match the recording"), ("", "no words")]
)
def test_mismatched_text_writes_no_output(run_command, tmp_path, text, message):
    with pytest.raises(InvalidInputError, match=message):
        run_command(text.encode())
    assert not (tmp_path / "clips").exists()
