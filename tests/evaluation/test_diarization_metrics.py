import json
from pathlib import Path

import pytest

from stapes.errors import InvalidInputError
from stapes.evaluation import Clip, Spoken, Turn, read_manifest, score, score_speakers
from stapes.evaluation.diarization_metrics import read_rttm

TURNS = (Turn("doctor", "Any allergies to drugs?"), Turn("patient", "No, none at all."))
LINE = "SPEAKER visit 1 {} {} <NA> <NA> {} <NA> <NA>"
RTTM = f"{LINE.format(0, 10.5, 'doctor')}\n{LINE.format(20, 10.5, 'zoë')}\n"


def write_manifest(directory, **row):
    (directory / "manifest.jsonl").write_text(json.dumps({"audio": "a.flac", **row}))
    return read_manifest(directory / "manifest.jsonl")


@pytest.mark.parametrize(
    ("hypothesis", "expected"),
    [
        ([("2", "any allergies to drugs"), ("1", "no none at all")], (0, 8)),
        ([("1", "Any allergies to drugs? No,"), ("2", "none at all.")], (1, 8)),
        ([("1", "Any allergies to drugs? No, none at all.")], (4, 8)),
        ([("1", "Any allergies to drugs?"), ("2", "No, none"), ("3", "at all.")], (2, 8)),
        ([("1", "Um, any allergies to rugs?"), ("2", "No, none.")], (0, 6)),
    ],
)
def test_word_speaker_errors_use_optimal_speaker_mapping(hypothesis, expected):
    segments = [Spoken(speaker, 0, 1, text) for speaker, text in hypothesis]
    rate = score_speakers([Clip(Path(), "", turns=TURNS)], [segments]).word_speaker_errors
    assert (rate.count, rate.total) == expected


@pytest.mark.parametrize(
    ("extra_line", "hypothesis", "expected"),
    [
        ("", [("b", 0, 10.5), ("a", 20, 30.5)], (0, 20_000)),
        ("", [("b", 0.25, 10.75), ("a", 19.75, 30.25)], (0, 20_000)),  # within the collar
        ("", [("b", 0, 6), ("b", 5, 10.5), ("a", 20, 30.5)], (0, 20_000)),
        ("", [("a", 0, 10.5), ("a", 20, 30.5)], (10_000, 20_000)),
        ("", [("b", 0, 10.5), ("a", 20, 30.5), ("a", 40, 42)], (2_000, 20_000)),
        ("", [], (20_000, 20_000)),
        (LINE.format(4, 2.5, "zoë"), [("b", 0, 10.5), ("a", 20, 30.5)], (2_000, 21_000)),
    ],
)
def test_der_counts_miss_false_alarm_and_confusion(tmp_path, extra_line, hypothesis, expected):
    (tmp_path / "a.rttm").write_text(RTTM + extra_line, encoding="utf-8")
    clips = write_manifest(tmp_path, rttm="a.rttm")
    rate = score_speakers(clips, [[Spoken(*segment) for segment in hypothesis]]).der
    assert (rate.count, rate.total) == expected


def test_metric_skips_clips_without_its_reference():
    clips = [Clip(Path(), "", num_speakers=count) for count in (1, 2, None)]
    report = score_speakers(clips, [[Spoken("1", 0, 1, "Hello.")]] * 3)
    assert (report.right_speaker_counts.count, report.right_speaker_counts.total) == (1, 2)
    assert report.der is None and report.word_speaker_errors is None


def test_text_defaults_to_turns_and_rttm_only_clip_is_not_noise(tmp_path):
    turns = [{"speaker": 1, "text": "Any pain?", "start": 0.5}, {"speaker": 2, "text": "No."}]
    [clip] = write_manifest(tmp_path, turns=turns)
    assert (clip.text, clip.turns[1]) == ("Any pain? No.", Turn("2", "No."))
    assert score(write_manifest(tmp_path, rttm="a.rttm"), ["Any pain?"]).invented_words == 0


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"turns": [{"text": "No."}]}, '"turns" must be a list of objects'),
        ({"text": "", "num_speakers": 0}, '"num_speakers" must be a positive integer'),
    ],
)
def test_invalid_manifest_field_is_named_in_error(tmp_path, row, message):
    with pytest.raises(InvalidInputError, match=message):
        write_manifest(tmp_path, **row)


@pytest.mark.parametrize(
    "content",
    [
        RTTM.encode(),
        f"\ufeff;; note\n\n{RTTM}".replace("\n", "\r\n").replace(" ", "\t").encode(),
        RTTM.encode("utf-16"),
    ],
)
def test_rttm_encoding_variants_parse_identically(tmp_path, content):
    (tmp_path / "a.rttm").write_bytes(content)
    assert read_rttm(tmp_path / "a.rttm") == [Spoken("doctor", 0, 10.5), Spoken("zoë", 20, 30.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no SPEAKER lines"),
        (RTTM + "SPEAKER visit 1 3", "line 3: fields 4, 5 and 8"),
        (LINE.format("1,5", 2, "a"), "line 1: fields 4, 5 and 8"),
        (LINE.format(1, "inf", "a"), "line 1: fields 4, 5 and 8"),
        (LINE.format(1, -2, "a"), "line 1: fields 4, 5 and 8"),
        (RTTM + RTTM.replace("visit", "other"), "line 3: multiple recording ids"),
    ],
)
def test_invalid_rttm_error_has_line_and_cause(tmp_path, content, message):
    (tmp_path / "a.rttm").write_text(content, encoding="utf-8")
    with pytest.raises(InvalidInputError, match=message):
        read_rttm(tmp_path / "a.rttm")
