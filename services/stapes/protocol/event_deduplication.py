"""Deduplicates events: a resumed stream reprocesses the audio after its last final."""

from collections.abc import Iterable

from stapes.v1.transcript_pb2 import Event


def is_duplicate_event(event: Event, earlier_events: Iterable[Event]) -> bool:
    """Returns whether one of `earlier_events` has the key of `event` and spans its midpoint."""
    midpoint = (event.start.ToNanoseconds() + event.end.ToNanoseconds()) // 2
    matches = (old for old in earlier_events if _get_event_key(old) == _get_event_key(event))
    return any(old.start.ToNanoseconds() <= midpoint <= old.end.ToNanoseconds() for old in matches)


def get_latest_events(events: Iterable[Event]) -> list[Event]:
    """Returns the last of `events` per (type, cause, channel), ordered by last occurrence."""
    latest: dict[tuple[int, int, int], Event] = {}
    for event in events:
        latest.pop(_get_event_key(event), None)
        latest[_get_event_key(event)] = event
    return list(latest.values())


def _get_event_key(event: Event) -> tuple[int, int, int]:
    return event.type, event.cause, event.channel
