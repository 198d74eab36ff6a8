"""Computes the diarization metrics that docs/benchmarks.md defines."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from stapes.audio.manifest import MAX_MEGABYTES, Clip, Turn
from stapes.errors import InvalidInputError
from stapes.evaluation.exact_match import tokenize_text
from stapes.evaluation.rates import Rate, compute_pooled_rate
from stapes.runtime.text_files import add_error_location, read_lines

COLLAR_SECONDS = 0.25  # not scored, on each side of a reference turn's start and end


class Spoken(NamedTuple):
    """A speaker's segment of a transcript, with `start` and `end` in seconds."""

    speaker: str
    start: float
    end: float
    text: str = ""


@dataclass(frozen=True, slots=True)
class SpeakerReport:
    """Pooled diarization rates, each None if no clip has the reference annotation for it."""

    word_speaker_errors: Rate | None
    der: Rate | None  # counts milliseconds
    right_speaker_counts: Rate | None


def score_speakers(clips: Sequence[Clip], hypotheses: Sequence[Sequence[Spoken]]) -> SpeakerReport:
    """Returns the diarization rates of `hypotheses`, which has one segment list per clip."""
    pairs = list(zip(clips, hypotheses, strict=True))
    word_errors = (_count_speaker_errors(c.turns, segments) for c, segments in pairs if c.turns)
    time_errors = (
        _compute_der_durations(read_rttm(c.rttm), segments) for c, segments in pairs if c.rttm
    )
    correct_counts = (
        (len({segment.speaker for segment in segments}) == clip.num_speakers, 1)
        for clip, segments in pairs
        if clip.num_speakers
    )
    return SpeakerReport(
        word_speaker_errors=compute_pooled_rate(word_errors),
        der=compute_pooled_rate(time_errors),
        right_speaker_counts=compute_pooled_rate(correct_counts),
    )


def read_rttm(path: Path) -> list[Spoken]:
    """Returns the turns in the RTTM file `path`, which must describe exactly one recording."""
    turns, recordings = [], set()
    for line_number, line in enumerate(read_lines(path, MAX_MEGABYTES), start=1):
        fields = line.lstrip("\ufeff").split()
        if fields and fields[0].upper() == "SPEAKER":
            with add_error_location(path, line_number):
                turns.append(_parse_rttm_turn(fields))
                recordings.add(fields[1])
                if len(recordings) > 1:
                    raise InvalidInputError("multiple recording ids; expected one per RTTM file")
    if not turns:
        raise InvalidInputError(f"{path} has no SPEAKER lines")
    return turns


def _parse_rttm_turn(fields: list[str]) -> Spoken:
    try:
        start, length, speaker = float(fields[3]), float(fields[4]), fields[7]
        if start >= 0 and length >= 0 and math.isfinite(start + length):
            return Spoken(speaker, start, start + length)
    except (IndexError, ValueError):
        pass
    raise InvalidInputError("fields 4, 5 and 8 must be the start, duration and speaker")


def _count_speaker_errors(turns: Sequence[Turn], segments: Sequence[Spoken]) -> tuple[int, int]:
    """Returns (misattributed, total) counts of aligned words, under the best speaker mapping."""
    from scipy.optimize import linear_sum_assignment  # type: ignore[import-untyped]

    reference, true_speakers = _list_words_and_speakers(turns)
    hypothesis, labels = _list_words_and_speakers(segments)
    pairs = Counter(
        (true_speakers[block.src_start + offset], labels[block.dest_start + offset])
        for block in Levenshtein.opcodes(reference, hypothesis)
        if block.tag in ("equal", "replace")
        for offset in range(block.src_end - block.src_start)
    )
    if not pairs:
        return 0, 0
    table = np.array([[pairs[true, label] for label in set(labels)] for true in set(true_speakers)])
    correct_count = int(table[linear_sum_assignment(table, maximize=True)].sum())
    return pairs.total() - correct_count, pairs.total()


def _list_words_and_speakers(turns: Iterable[Turn | Spoken]) -> tuple[list[str], list[str]]:
    words = [(w, p.speaker) for p in turns for w in tokenize_text(p.text) if w[-1].isalnum()]
    return [word for word, _ in words], [speaker for _, speaker in words]


def _compute_der_durations(turns: Sequence[Spoken], segments: Sequence[Spoken]) -> tuple[int, int]:
    """Returns the DER's error time and total speech time in milliseconds, including overlaps."""
    from pyannote.core import Annotation, Segment, Timeline  # type: ignore[import-untyped]
    from pyannote.metrics.diarization import DiarizationErrorRate

    reference, hypothesis = Annotation(), Annotation()
    for annotation, parts in ((reference, turns), (hypothesis, segments)):
        for track, part in enumerate(parts):
            annotation[Segment(part.start, part.end), track] = part.speaker
    extent = Timeline([Segment(0, max(part.end for part in (*turns, *segments)))])
    metric = DiarizationErrorRate(collar=2 * COLLAR_SECONDS)
    seconds = metric(reference, hypothesis.support(), uem=extent, detailed=True)
    error_seconds = seconds["missed detection"] + seconds["false alarm"] + seconds["confusion"]
    return round(1000 * error_seconds), round(1000 * seconds["total"])
