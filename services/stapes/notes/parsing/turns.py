"""Finds speaker turns, from the labels in plain text or from the segments of a transcript."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from stapes.notes.parsing.rule_table import RuleTable
from stapes.v1.transcript_pb2 import Segment, Token

_CLOCK = r"(?:[\[(]?\d\d?:\d\d[\d:.,]{0,7}[\])]?[ \t-]{0,3})?"
_NAME = r"[^\W\d][\w .'’-]{0,24}?"
_LABEL = re.compile(
    rf"(?:(?P<first>^[ \t>*-]{{0,8}})|(?<=[.?!] )){_CLOCK}"
    rf"(?:\[(?P<bracketed>{_NAME})\]:?|(?P<plain>{_NAME}) ?{_CLOCK}\**:\**(?!\d\d\b))",
    re.MULTILINE,
)
_NUMBERED = re.compile(r"(s|spk|speaker)[ _-]?\d+|speaker[ _][a-z]", re.IGNORECASE)
_LINE_BREAK = re.compile(r"\r\n?|\n")


@dataclass(frozen=True, slots=True)
class Turn:
    start: int
    end: int
    speaker: str


class TextSource:
    """Plain text, in which each line is a segment."""

    def __init__(self, text: str, table: RuleTable) -> None:
        self.text = text
        self._line_offsets = [0, *(match.end() for match in _LINE_BREAK.finditer(text))]
        labels = _find_speaker_labels(re.sub(r"\r(?!\n)", "\n", text), table)
        ends = [*(label.start() for label in labels), len(text)]
        self.turns = [Turn(0, ends[0], "")]
        for label, end in zip(labels, ends[1:], strict=True):
            self.turns.append(Turn(label.end(), end, _get_speaker(label)))

    def get_segment_ids(self, start: int, end: int) -> range:
        first, last = (bisect_right(self._line_offsets, offset) for offset in (start, end - 1))
        return range(first, last + 1)


class TranscriptSource:
    def __init__(self, segments: Sequence[Segment]) -> None:
        self.segments = [segment for segment in segments if segment.text]
        self.turns: list[Turn] = []
        self.start_offsets: list[int] = []
        parts, offset = [], 0
        for segment in self.segments:
            speaker = segment.role or segment.speaker
            is_same_turn = bool(self.turns) and self.turns[-1].speaker == speaker
            has_separator = segment.text[0].isspace() or not segment.text[0].isalnum()
            gap = "" if is_same_turn and has_separator else " "
            parts += [gap, segment.text]
            self.start_offsets.append(offset + len(gap))
            start = self.turns.pop().start if is_same_turn else offset
            offset += len(gap) + len(segment.text)
            self.turns.append(Turn(start, offset, speaker))
        self.text = "".join(parts)
        self._token_ends: dict[int, list[int]] = {}

    def get_segment_index(self, offset: int) -> int:
        return max(0, bisect_right(self.start_offsets, offset) - 1)

    def get_segment_indexes(self, start: int, end: int) -> range:
        return range(self.get_segment_index(start), bisect_right(self.start_offsets, end - 1))

    def get_token(self, segment_index: int, offset: int) -> Token | None:
        """Returns the token at `offset`, or None if the segment has no tokens or was edited."""
        segment = self.segments[segment_index]
        if segment_index not in self._token_ends:
            lengths = (token.space_before + len(token.text) for token in segment.tokens)
            self._token_ends[segment_index] = list(accumulate(lengths))
        ends = self._token_ends[segment_index]
        if not ends or ends[-1] != len(segment.text):
            return None
        token_index = bisect_right(ends, offset - self.start_offsets[segment_index])
        return segment.tokens[min(token_index, len(ends) - 1)]


def get_role(speaker: str, table: RuleTable) -> str:
    name = speaker.replace("_", " ")
    return next((role for role, pattern in table.roles.items() if pattern.fullmatch(name)), "")


def _find_speaker_labels(text: str, table: RuleTable) -> list[re.Match[str]]:
    """Returns the labels in `text` that are roles, numbered speakers or recurring names."""
    labels = list(_LABEL.finditer(text))
    counts = Counter(_get_speaker(label) for label in labels if label["first"] is not None)
    names = {_get_speaker(label) for label in labels}
    speakers = {name for name in names if get_role(name, table) or _NUMBERED.fullmatch(name)}
    line_count = sum(bool(line.strip()) for line in text.split("\n"))
    candidates = speakers | {name for name, n in counts.items() if n > 1 and len(name.split()) <= 3}
    if 2 <= len(candidates) <= 6 and 2 * sum(counts[name] for name in candidates) > line_count:
        speakers = candidates
    if len(speakers) < 2:  # a lone "P:" is more likely the heading of a plan
        speakers = {name for name in speakers if len(name) > 1}
    return [label for label in labels if _get_speaker(label) in speakers]


def _get_speaker(label: re.Match[str]) -> str:
    return (label["bracketed"] or label["plain"]).strip()
