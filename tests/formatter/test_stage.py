"""Tests when the formatter stage emits interims and finals.

In a script, "|" ends an utterance, "/" cuts one and "~" ends an interim.
"""

import re
from pathlib import Path

import numpy as np
import pytest

from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import (
    Drained,
    LongPause,
    RecognitionResult,
    Utterance,
    UtteranceState,
)
from stapes.core.transcript import Segment, Word
from stapes.formatter.stage import MAX_PENDING_WORDS, format_stream
from tests.support.audio import iterate_async

STATE_BY_DELIMITER = {
    "|": UtteranceState.FINISHED,
    "/": UtteranceState.CUT,
    "~": UtteranceState.SPEAKING,
}


async def collect_segments(script, **config_fields):
    items, offset = [], 0
    for text, delimiter in re.findall(r"([^|/~]*)([|/~])", script):
        if text.strip() == "...":
            items.append(LongPause())
            continue
        words = tuple(
            Word(w, offset + i * 4000, offset + (i + 1) * 4000) for i, w in enumerate(text.split())
        )
        utterance = Utterance(
            np.zeros(0), offset, offset := offset + len(words) * 4000, STATE_BY_DELIMITER[delimiter]
        )
        items.append(RecognitionResult(words, None, utterance, finalized_offset=offset))
    results = format_stream(
        iterate_async([*items, Drained(offset, ended=True)]), StreamConfig(**config_fields)
    )
    return [result async for result in results if isinstance(result, Segment)]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("she is well | period |", ["She is well", "."]),
        ("give four hundred | forty four milligrams |", ["Give 444 mg"]),
        ("give four hundred | and | forty four milligrams |", ["Give 444 mg"]),
        ("give one | point | five milligrams |", ["Give 1.5 mg"]),
        ("take two | and a | half milligrams |", ["Take 2.5 mg"]),
        ("pressure one twenty | over | eighty |", ["Pressure 120/80"]),
        ("she is well new | paragraph |", ["She is well\n\n"]),
        ("give twenty | ... | she agrees |", ["Give 20", " she agrees"]),
        ("pulse eighty | and she is aged twenty | two |", ["Pulse 80", " and she is aged 22"]),
    ],
)
async def test_incomplete_phrase_delays_final(script, expected):
    assert [segment.text for segment in await collect_segments(script)] == expected


async def test_text_is_independent_of_cut_position():
    lines = Path(__file__).with_name("en.tsv").read_text(encoding="utf-8").splitlines()
    mismatches = []
    for line in lines:
        words = ("she said that " + line.partition("\t")[0]).split()
        if "\t" not in line or set("|/~") & set("".join(words)):
            continue
        scripts = [" ".join([*words[:i], "/", *words[i:], "|"]) for i in range(len(words))]
        texts = {"".join(s.text for s in await collect_segments(script)) for script in scripts}
        mismatches += [texts] * (len(texts) > 1)
    assert mismatches == []


async def test_pending_word_count_is_bounded():
    segments = await collect_segments("one two three four five |" * 100)
    assert max(len(segment.words) for segment in segments) <= MAX_PENDING_WORDS + 5
    assert sum(len(segment.words) for segment in segments) == 500


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("she ~ she ~ she is |", [(1, False, "She"), (1, True, "She is")]),
        ("she ~ | no |", [(1, False, "She"), (1, True, ""), (2, True, "No")]),
        ("give ten | grams daily |", [(1, False, "Give 10"), (1, True, "Give 10 g daily")]),
    ],
    ids=["deduplicated", "retracted", "includes pending words"],
)
async def test_interims_track_pending_words(script, expected):
    assert [
        (s.id, s.final, s.text) for s in await collect_segments(script, interims=True)
    ] == expected
