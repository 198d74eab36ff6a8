"""Tests the transcript formats by parsing subtitles with FFmpeg and RTTM with pyannote."""

import io
import random
import re
from datetime import timedelta

import av
import pytest
from pyannote.database.util import load_rttm

from stapes.transcript_formats import rttm, srt, text, vtt
from stapes.v1.transcript_pb2 import Segment, Token, Transcript, Word


def make_segment(speaker, start_seconds, content, role="", word_seconds=0.3):
    """Returns a segment of `content` at `word_seconds` per word, with "_" read as a space."""
    result = Segment(speaker=speaker, role=role, is_final=True)
    for index, item in enumerate(filter(None, content.split(" "))):
        times = {
            "start": timedelta(seconds=start_seconds + index * word_seconds),
            "end": timedelta(seconds=start_seconds + (index + 1) * word_seconds),
        }
        word = item if item == "Dr." else item.rstrip(".,?")
        result.words.append(Word(text=word, **times))
        result.tokens.append(Token(text=word.replace("_", " "), space_before=True, **times))
        if punctuation := item[len(word) :]:
            result.tokens.append(Token(text=punctuation, kind=Token.KIND_PUNCTUATION, **times))
    result.text = "".join(" " * token.space_before + token.text for token in result.tokens)
    return result


def parse_subtitles(format_subtitles, *segments):
    """Returns (start, end, lines) for each cue that FFmpeg decodes from formatted `segments`."""
    data = io.BytesIO(format_subtitles(Transcript(segments=segments)).encode())
    cues = []
    with av.open(data, format="srt" if format_subtitles is srt else "webvtt") as container:
        for packet in container.demux():
            if packet.size:
                (subtitle,) = packet.decode()
                displayed = subtitle.ass.decode().split(",", 8)[8].replace("\u2060", "")
                times = (packet.pts, packet.pts + packet.duration)
                cues.append((*(float(t * packet.time_base) for t in times), displayed.split("\\N")))
    return cues


VISIT = Transcript(
    segments=[
        make_segment("S1", 0, "Any allergies?", "doctor"),
        make_segment("S2", 1, "Uh-uh."),
        make_segment("S1", 1.3, "", "doctor"),
        make_segment("S2", 1.5, "None at all."),
        make_segment("S2", 3661, "Well, nuts."),
    ]
)


def test_text_has_one_line_per_turn():
    assert text(VISIT) == "doctor: Any allergies?\nS2: Uh-uh. None at all. Well, nuts."


def test_text_preserves_dictation_and_flattens_turn_line_breaks():
    assert (
        text(Transcript(segments=[Segment(text="Plan:\nRest"), Segment(text=".")]))
        == "Plan:\nRest."
    )
    injected = make_segment("S1", 0, "Yes\nS2:_no", "the\ndoctor")
    assert text(Transcript(segments=[injected])) == "the doctor: Yes S2: no"


def test_srt_has_numbered_cues_with_speaker_prefix():
    assert srt(VISIT) == (
        "1\n00:00:00,000 --> 00:00:00,600\ndoctor: Any allergies?\n\n"
        "2\n00:00:01,000 --> 00:00:02,400\nS2: Uh-uh. None at all.\n\n"
        "3\n01:01:01,000 --> 01:01:01,600\nS2: Well, nuts.\n\n"
    )


def test_vtt_has_cues_with_voice_tags():
    assert vtt(VISIT) == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:00.600\n<v doctor>Any allergies?\n\n"
        "00:00:01.000 --> 00:00:02.400\n<v S2>Uh-uh. None at all.\n\n"
        "01:01:01.000 --> 01:01:01.600\n<v S2>Well, nuts.\n\n"
    )


def test_empty_transcript_produces_empty_output():
    empty = Transcript()
    assert (text(empty), srt(empty), vtt(empty), rttm(empty, "a")) == ("", "", "WEBVTT\n\n", "")


@pytest.mark.parametrize("format_subtitles", [srt, vtt])
@pytest.mark.parametrize("word_seconds", [0.2, 0.9])
def test_cues_respect_limits_and_preserve_text(format_subtitles, word_seconds):
    rng = random.Random(1)
    content = " ".join(
        rng.choices(
            ["a", "pain", "25_mg", "hydrochlorothiazide", "so,", "no."], [9, 9, 3, 2, 1, 1], k=600
        )
    )
    cues = parse_subtitles(
        format_subtitles, make_segment("S1", 0, content, word_seconds=word_seconds)
    )
    for start, end, lines in cues:
        assert 0 < end - start <= 7.001
        assert len(lines) <= 2
        assert all(len(line) <= 42 and not line.endswith("25") for line in lines)
    displayed = " ".join(line.removeprefix("S1: ") for *_, lines in cues for line in lines)
    assert displayed == content.replace("_", " ")


def test_cue_breaks_at_sentence_end():
    content = (
        "It began last night in bed. Then I rang Dr. Patel and she told me to come straight here."
    )
    first, second = parse_subtitles(vtt, make_segment("S1", 0, content))
    assert first == (0, 1.8, ["It began last night in bed."])
    assert second[2] == ["Then I rang Dr. Patel and she", "told me to come straight here."]


@pytest.mark.parametrize("format_subtitles", [srt, vtt])
@pytest.mark.parametrize(
    "content", ["<5 mm and >2 mm", "<b>D&C</b> &lt;", "a\n\n9\n00:00:05,000 --> 00:00:06,000\nb"]
)
def test_subtitle_markup_is_escaped(format_subtitles, content):
    injected = make_segment("S1", 0, content, "<i>\n\n-->")
    ((_, _, lines),) = parse_subtitles(format_subtitles, injected)
    label = "<i> -->: " * (format_subtitles is srt)
    assert " ".join(lines) == label + re.sub(r"\s+", " ", content)
    assert format_subtitles(Transcript(segments=[injected])).count("-->") == 1


def test_overlapping_cues_are_sorted_by_start():
    overlap = Transcript(
        segments=[make_segment("S2", 0.5, "Mm-hm."), make_segment("S1", 0, "It hurts here.")]
    )
    assert re.findall(r"(\S+) --> (\S+)", vtt(overlap)) == [
        ("00:00:00.000", "00:00:00.900"),
        ("00:00:00.500", "00:00:00.800"),
    ]


def test_rttm_splits_turns_at_pauses_and_sanitizes_file_id(tmp_path):
    segments = [make_segment("S2", 0.5, "Mm-hm."), make_segment("S1", 0, "It hurts here,")]
    segments += [make_segment("S1", 1.5, "and here."), make_segment("S1", 4, "Badly.")]
    path = tmp_path / "turns.rttm"
    path.write_text(rttm(Transcript(segments=segments), "first visit\n2"))
    turns = load_rttm(path)["first_visit_2"].itertracks(yield_label=True)
    assert [(turn.start, round(turn.end, 3), speaker) for turn, _, speaker in turns] == [
        (0, 2.1, "S1"),
        (0.5, 0.8, "S2"),
        (4, 4.3, "S1"),
    ]
