from stapes.core.transcript import Cause, Event, EventType
from stapes.gateway.requests import parse_events
from stapes.gateway.responses import build_event_message


def test_event_round_trip_preserves_cause_and_channel():
    event = Event(EventType.LONG_SILENCE, 0, 16_000, "", cause=next(iter(Cause)), channel=1)
    assert parse_events([build_event_message(event)]) == (event,)
