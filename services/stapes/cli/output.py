"""Prints results, messages and progress bars."""

import json
import sys
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import TypeVar

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from stapes.v1.transcript_pb2 import Event, Review, Segment

T = TypeVar("T")


class OutputFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def print_message(message: str) -> None:
    print(f"stapes: {message}", file=sys.stderr)


def print_json(message: Message) -> None:
    fields = MessageToDict(message, always_print_fields_with_no_presence=True)
    print(json.dumps(fields, ensure_ascii=False), flush=True)


def format_review_flags(segment: Segment) -> list[str]:
    messages = []
    for token in segment.tokens:
        if token.HasField("review"):
            reason = Review.Reason.Name(token.review.reason).removeprefix("REASON_").lower()
            time = f" at {token.start.ToMilliseconds() / 1000:.1f} s" * bool(token.end.ByteSize())
            options = "".join(f'; or "{text}"' for text in token.review.alternatives)
            messages.append(f'check "{token.text}"{time}: {reason.replace("_", " ")}{options}')
    return messages


def format_event(event: Event) -> str:
    start, end = (time.ToMilliseconds() / 1000 for time in (event.start, event.end))
    return f"{start:.1f}–{end:.1f} s: {event.message}"


def track_progress(tasks: Sequence[T], title: str) -> Iterable[T]:
    """Returns an iterable over `tasks` that shows a progress bar if stderr is a terminal."""
    from rich import console, progress

    stderr = console.Console(stderr=True)
    return progress.track(tasks, title, console=stderr, disable=not (tasks and stderr.is_terminal))
