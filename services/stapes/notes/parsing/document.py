"""The text and turns of a source, with a mapping from offsets to segments and timestamps."""

from collections import Counter
from collections.abc import Iterator, Sequence

from stapes.errors import InvalidInputError
from stapes.notes.parsing.rule_table import RuleTable
from stapes.notes.parsing.turns import TextSource, TranscriptSource, Turn
from stapes.v1.clinical_pb2 import Citation
from stapes.v1.notes_pb2 import Source

MAX_CHARACTERS = 2_000_000


class Document:
    def __init__(self, source: Source, table: RuleTable, main_speaker: bool = False) -> None:
        self.table = table
        self._source = _parse_source(source, table)
        self.text = self._source.text
        turns = self._source.turns
        self.turns = _select_main_speaker_turns(turns) if main_speaker else turns
        self.is_transcribed = isinstance(self._source, TranscriptSource)

    def get_citations(self, start: int, end: int, speaker: str) -> Iterator[Citation]:
        source = self._source
        if isinstance(source, TextSource):
            for segment_id in source.get_segment_ids(start, end):
                yield Citation(segment_id=segment_id, speaker=speaker)
            return
        for index in source.get_segment_indexes(start, end):
            segment = source.segments[index]
            first = source.get_token(index, max(start, source.start_offsets[index])) or segment
            last = source.get_token(index, end - 1) or segment
            citation = Citation(segment_id=segment.id or index + 1, speaker=speaker)
            if segment.HasField("end"):
                citation.start.CopyFrom(first.start)
                citation.end.CopyFrom(last.end)
            yield citation

    def get_base_offset(self, offset: int) -> int:
        """Returns the start offset of the segment that contains `offset`, or 0 for plain text."""
        if isinstance(self._source, TextSource):
            return 0
        return self._source.start_offsets[self._source.get_segment_index(offset)]

    def get_alternatives(self, offset: int) -> Sequence[str]:
        """Returns the recognizer's alternative hypotheses for the word at `offset`."""
        if isinstance(self._source, TextSource):
            return ()
        token = self._source.get_token(self._source.get_segment_index(offset), offset)
        return token.review.alternatives if token else ()


def _parse_source(source: Source, table: RuleTable) -> TextSource | TranscriptSource:
    match source.WhichOneof("source"):
        case None:
            raise InvalidInputError("source requires text, transcript or interaction_id")
        case "interaction_id":
            raise InvalidInputError("source.interaction_id is supported only by a gateway")
    segments, text = source.transcript.segments, source.text or source.transcript.text
    if max(len(text), sum(len(segment.text) for segment in segments)) > MAX_CHARACTERS:
        raise InvalidInputError(f"source exceeds the limit of {MAX_CHARACTERS:,} characters")
    return TranscriptSource(segments) if segments else TextSource(text, table)


def _select_main_speaker_turns(turns: list[Turn]) -> list[Turn]:
    character_counts: Counter[str] = Counter()
    for turn in turns:
        character_counts[turn.speaker] += turn.end - turn.start
    main_speaker = max(character_counts, key=character_counts.__getitem__, default="")
    return [turn for turn in turns if turn.speaker == main_speaker]
