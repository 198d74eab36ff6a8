"""Converts pipeline results to response messages."""

from collections.abc import Iterator, Sequence

from google.protobuf.duration_pb2 import Duration

from stapes.core.stream_items import Drained
from stapes.core.transcript import SAMPLE_RATE, CommandMatch, Event, ReviewFlag, Segment, Word
from stapes.v1 import command_pb2, dictation_pb2
from stapes.v1 import transcript_pb2 as pb


def build_drained_message(drained: Drained) -> dictation_pb2.Drained:
    return dictation_pb2.Drained(offset=build_duration(drained.offset))


def build_event_message(event: Event) -> pb.Event:
    return pb.Event(
        type=pb.Event.Type.Value(f"TYPE_{event.type.name}"),
        start=build_duration(event.start),
        end=build_duration(event.end),
        message=event.message,
        cause=pb.Event.Cause.Value(f"CAUSE_{event.cause.name if event.cause else 'UNSPECIFIED'}"),
        channel=event.channel,
        command=_build_command_match_message(event.command) if event.command else None,
    )


def _build_command_match_message(match: CommandMatch) -> pb.CommandMatch:
    return pb.CommandMatch(
        id=match.id,
        slots=dict(match.slots),
        effect=command_pb2.Command.Effect.Value(f"EFFECT_{match.effect.name}"),
        verbatim=match.verbatim,
        review=_build_review_message(match.review_flag) if match.review_flag else None,
        settled=build_duration(match.finalized_offset),
        text_before=match.text_before,
    )


def format_speaker_label(speaker: int) -> str:
    return f"S{speaker}" if speaker else ""


def parse_speaker_label(label: str) -> int:
    return int(label[1:] or 0)


def build_segment_message(segment: Segment, roles: Sequence[str] = ()) -> pb.Segment:
    start, end = _get_time_span(segment.words)
    return pb.Segment(
        id=segment.id,
        is_final=segment.final,
        text=segment.text,
        verbatim=segment.verbatim,
        speaker=format_speaker_label(segment.speaker),
        role=roles[segment.speaker - 1] if roles and segment.speaker else "",
        settled=build_duration(segment.finalized_offset) if segment.finalized_offset else None,
        language=segment.language,
        start=start,
        end=end,
        words=map(_build_word_message, segment.words),
        tokens=_build_token_messages(segment),
    )


def _build_word_message(word: Word) -> pb.Word:
    start, end = _get_time_span([word])
    message = pb.Word(text=word.text, start=start, end=end, confidence=word.confidence)
    if correction := word.correction:
        message.correction.heard = correction.original_text
        message.correction.source = pb.Correction.Source.Value(f"SOURCE_{correction.source.name}")
        message.correction.confidence = correction.confidence
    return message


def _build_token_messages(segment: Segment) -> Iterator[pb.Token]:
    for token in segment.tokens:
        words = segment.words[token.words.start : token.words.stop]
        start, end = _get_time_span(words)
        flag = token.review_flag or next((w.review_flag for w in words if w.review_flag), None)
        yield pb.Token(
            text=token.text,
            kind=pb.Token.Kind.Value(f"KIND_{token.type.name}"),
            space_before=token.space_before,
            first_word=token.words.start,
            word_count=len(token.words),
            start=start,
            end=end,
            review=_build_review_message(flag) if flag else None,
        )


def _build_review_message(flag: ReviewFlag) -> pb.Review:
    reason = pb.Review.Reason.Value(f"REASON_{flag.reason.name}")
    return pb.Review(reason=reason, alternatives=flag.alternatives)


def _get_time_span(words: Sequence[Word]) -> tuple[Duration, Duration]:
    start, end = (words[0].start, words[-1].end) if words else (0, 0)
    return build_duration(start), build_duration(end)


def build_duration(sample_count: int) -> Duration:
    seconds, remainder = divmod(sample_count, SAMPLE_RATE)
    return Duration(seconds=seconds, nanos=remainder * 10**9 // SAMPLE_RATE)
