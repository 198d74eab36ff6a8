"""Formats a transcript as text, subtitles (SRT, WebVTT) or RTTM. Internal times are in ms."""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from stapes.v1.transcript_pb2 import Segment, Token, Transcript

MAX_CUE_MS = 7000
MAX_PAUSE_MS = 1000  # inside a cue or an RTTM turn
MAX_LINE_CHARACTERS = 42

_SENTENCE_END = re.compile(r"""[.?!…]["”»)\]]*$""")
# SRT has no escapes, so an invisible word joiner breaks up sequences that a player parses.
_SRT_MARKUP = re.compile(r"[<{\\]|&(?=#?\w+;)|--(?=>)")


@dataclass(frozen=True, slots=True)
class _Span:
    start: int
    end: int
    text: str = ""
    ends_sentence: bool = False


@dataclass(frozen=True, slots=True)
class _Cue:
    start: int
    end: int
    name: str
    lines: list[str]


def text(transcript: Transcript) -> str:
    """Returns `transcript` as one "speaker: text" line per turn, or as is without speakers."""
    lines = []
    for name, segments in _group_turns(transcript):
        if not name:
            lines.append("".join(segment.text for segment in segments))
        elif content := " ".join(word for segment in segments for word in segment.text.split()):
            lines.append(f"{name}: {content}")
    return "\n".join(lines)


def srt(transcript: Transcript) -> str:
    blocks = []
    for number, cue in enumerate(_build_cues(transcript, _format_srt_label), 1):
        content = _format_srt_label(cue.name) + "\n".join(cue.lines)
        content = _SRT_MARKUP.sub("\\g<0>\u2060", content)
        blocks.append(f"{number}\n{_format_timing(cue, ',')}\n{content}\n\n")
    return "".join(blocks)


def vtt(transcript: Transcript) -> str:
    blocks = ["WEBVTT\n\n"]
    for cue in _build_cues(transcript, lambda _: ""):
        voice = cue.name and f"<v {html.escape(cue.name, quote=False)}>"
        content = html.escape("\n".join(cue.lines), quote=False)
        blocks.append(f"{_format_timing(cue, '.')}\n{voice}{content}\n\n")
    return "".join(blocks)


def rttm(transcript: Transcript, file_id: str) -> str:
    """Returns one RTTM line per run of one speaker's words, including fillers."""
    turns = []
    for speaker, segments in groupby(transcript.segments, lambda segment: segment.speaker):
        words = [
            _Span(word.start.ToMilliseconds(), word.end.ToMilliseconds())
            for segment in segments
            for word in segment.words
        ]
        turns += [(*_get_time_range(run), speaker or "S1") for run in _split_at_pauses(words)]
    return "".join(
        f"SPEAKER {_format_rttm_field(file_id)} 1 {start / 1000:.3f} {(end - start) / 1000:.3f}"
        f" <NA> <NA> {_format_rttm_field(speaker)} <NA> <NA>\n"
        for start, end, speaker in sorted(turns)
    )


def _format_rttm_field(value: str) -> str:
    return "_".join(value.split()) or "_"


def _format_srt_label(speaker_name: str) -> str:
    return speaker_name and f"{speaker_name}: "


def _group_turns(transcript: Transcript) -> Iterator[tuple[str, list[Segment]]]:
    """Yields (speaker name, non-empty segments) for each speaker turn of `transcript`."""
    spoken = (segment for segment in transcript.segments if segment.text)
    for (speaker, role), segments in groupby(spoken, lambda s: (s.speaker, s.role)):
        yield " ".join(role.split()) or speaker, list(segments)


def _build_cues(transcript: Transcript, format_label: Callable[[str], str]) -> list[_Cue]:
    """Returns cues sorted by start time, reserving line width for the `format_label` prefix."""
    cues = []
    for name, segments in _group_turns(transcript):
        indent = len(format_label(name))
        for run in _split_at_pauses(_group_tokens(segments)):
            first = 0
            while first < len(run):
                words = run[first : first + _count_cue_words(run, first, indent)]
                cues.append(_Cue(*_get_time_range(words), name, _wrap_lines(words, indent)))
                first += len(words)
    return sorted(cues, key=lambda cue: cue.start)


def _group_tokens(segments: Sequence[Segment]) -> list[_Span]:
    """Returns one span per word of `segments`, joined with its adjacent punctuation tokens."""
    groups: list[list[Token]] = []
    for segment in segments:
        for index, token in enumerate(segment.tokens):
            starts_segment = index == 0 and token.kind != Token.KIND_PUNCTUATION
            if not groups or starts_segment or token.space_before or groups[-1][-1].text.isspace():
                groups.append([])
            groups[-1].append(token)
    words = []
    for group in groups:
        if content := " ".join("".join(token.text for token in group).split()):
            start, end = group[0].start.ToMilliseconds(), group[-1].end.ToMilliseconds()
            is_punctuated = group[-1].kind == Token.KIND_PUNCTUATION  # not the dot of "Dr."
            ends_sentence = is_punctuated and bool(_SENTENCE_END.search(content))
            words.append(_Span(start, end, content, ends_sentence))
    return words


def _split_at_pauses(words: Sequence[_Span]) -> list[list[_Span]]:
    runs: list[list[_Span]] = []
    for word in words:
        if not runs or word.start - runs[-1][-1].end > MAX_PAUSE_MS:
            runs.append([])
        runs[-1].append(word)
    return runs


def _get_time_range(words: Sequence[_Span]) -> tuple[int, int]:
    """Returns the start and end of `words` in milliseconds, at least 1 ms apart."""
    start = min(word.start for word in words)
    return start, max(start + 1, *(word.end for word in words))  # players skip empty cues


def _count_cue_words(run: Sequence[_Span], start: int, indent: int) -> int:
    """Returns the word count of the cue at `run[start]`, preferring a break at punctuation."""
    count = 1
    while start + count < len(run) and _fits_in_cue(run[start : start + count + 1], indent):
        count += 1
    if start + count == len(run):
        return count
    words = list(enumerate(run[start : start + count], 1))
    sentences = [n for n, word in words if word.ends_sentence]
    clauses = [n for n, word in words[count // 2 :] if word.text.endswith((",", ";", ":"))]
    return (sentences or clauses or [count])[-1]


def _fits_in_cue(words: Sequence[_Span], indent: int) -> bool:
    is_brief = words[-1].end - words[0].start <= MAX_CUE_MS
    return is_brief and _get_max_width(_wrap_lines(words, indent), indent) <= MAX_LINE_CHARACTERS


def _wrap_lines(words: Sequence[_Span], indent: int) -> list[str]:
    """Returns `words` as one line if within `MAX_LINE_CHARACTERS`, else two balanced lines."""
    texts = [word.text for word in words]
    single_line = [" ".join(texts)]
    if _get_max_width(single_line, indent) <= MAX_LINE_CHARACTERS:
        return single_line
    halves = ([" ".join(texts[:n]), " ".join(texts[n:])] for n in range(1, len(texts)))
    return min(halves, key=lambda lines: _get_max_width(lines, indent), default=single_line)


def _get_max_width(lines: Sequence[str], indent: int) -> int:
    return max(indent + len(lines[0]), len(lines[-1]))


def _format_timing(cue: _Cue, separator: str) -> str:
    return " --> ".join(
        f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{separator}{ms % 1000:03}"
        for ms in (cue.start, cue.end)
    )
