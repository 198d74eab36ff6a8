"""Converts fault and health reports into pairs of issue and recovery events, with hysteresis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stapes.core.stream_config import StreamConfig
from stapes.core.transcript import Cause, Event, EventType, to_samples


@dataclass(frozen=True, slots=True)
class AlarmRule:
    raised_type: EventType
    recovered_type: EventType
    causes: Sequence[Cause | None]  # one is reported at a time
    hold_samples: int = 0  # of healthy audio required for a recovery


_QUALITY = EventType.SPEECH_QUALITY_ISSUE, EventType.SPEECH_QUALITY_RECOVERED
_SILENCE = EventType.LONG_SILENCE, EventType.LONG_SILENCE_RECOVERED
_WORDS = EventType.SPEECH_WITHOUT_WORDS, EventType.WORDS_RECOVERED
MASKING = AlarmRule(*_QUALITY, (Cause.NOISE, Cause.COMPETING_SPEECH), to_samples(3.5))
CLIPPING = AlarmRule(*_QUALITY, (Cause.CLIPPING,), to_samples(3))  # only the loudest words clip
LOW_LEVEL = AlarmRule(*_QUALITY, (Cause.TOO_QUIET,), to_samples(2.5))
LONG_SILENCE = AlarmRule(*_SILENCE, (None,))
DEAD_MICROPHONE = AlarmRule(*_SILENCE, (Cause.DEAD_MICROPHONE,))
NO_WORDS = AlarmRule(*_WORDS, (None,), to_samples(2))

# If an issue recurs within this window after its recovery, its hold time is multiplied.
FLAP_WINDOW_SAMPLES, FLAP_HOLD_MULTIPLIER = to_samples(15), 4

EVENT_MESSAGES = {  # (issue, recovery)
    Cause.NOISE: ("there is too much background noise", "the background noise has eased"),
    Cause.COMPETING_SPEECH: ("other voices mask the speech", "other voices no longer mask it"),
    Cause.CLIPPING: ("the audio is clipping: lower the input level", "the audio no longer clips"),
    Cause.TOO_QUIET: (
        "the speech is too quiet: raise the input level, or come closer",
        "the speech is loud enough again",
    ),
    Cause.DEAD_MICROPHONE: (
        "there is no signal: the microphone may be muted or unplugged",
        "the microphone gives a signal again",
    ),
    EventType.LONG_SILENCE: ("a long silence: no speech is heard", "speech is heard again"),
    EventType.SPEECH_WITHOUT_WORDS: ("speech gave no words", "words are recognised again"),
}


class Alarm:
    """The state of one rule on one channel, restored from the events of a resumed stream."""

    def __init__(self, rule: AlarmRule, channel: int, config: StreamConfig) -> None:
        self._rule = rule
        self._channel = channel
        self._prefix = f"{config.channel_roles[channel]}: " if config.channel_roles else ""
        self._healthy_start = self._healthy_samples = 0
        self._hold_samples = rule.hold_samples
        self.active_event: Event | None = None
        self.recovery_offset = 0
        for event in config.resume.events:
            self.apply_event(event)

    def matches_event(self, event: Event) -> bool:
        matches_type = event.type in (self._rule.raised_type, self._rule.recovered_type)
        return matches_type and event.cause in self._rule.causes and event.channel == self._channel

    def apply_event(self, event: Event) -> None:
        if not self.matches_event(event):
            return
        self.reset_hold_time()
        if event.type is self._rule.recovered_type:
            self.active_event, self.recovery_offset = None, event.end
        else:
            self.active_event, self._hold_samples = event, self._rule.hold_samples
            if self.recovery_offset and event.start - self.recovery_offset < FLAP_WINDOW_SAMPLES:
                self._hold_samples *= FLAP_HOLD_MULTIPLIER

    def reset_hold_time(self) -> None:
        self._healthy_samples = 0

    def report_fault(self, start: int, end: int, cause: Cause | None = None) -> Iterator[Event]:
        self.reset_hold_time()
        if not self.active_event:
            start, cause = min(max(start, self.recovery_offset), end), cause or self._rule.causes[0]
            yield self._emit_event(self._rule.raised_type, start, end, cause)

    def report_healthy_span(self, start: int, end: int) -> Iterator[Event]:
        """Accumulates `end - start` healthy samples; yields a recovery at `_hold_samples`."""
        if self.active_event:
            self._healthy_start = self._healthy_start if self._healthy_samples else start
            self._healthy_samples += end - start
            if self._healthy_samples >= self._hold_samples:
                yield from self.emit_recovery(self._healthy_start, end)

    def emit_recovery(self, start: int, end: int) -> Iterator[Event]:
        if self.active_event:
            start = min(max(start, self.active_event.end), end)
            yield self._emit_event(self._rule.recovered_type, start, end, self.active_event.cause)

    def _emit_event(self, type: EventType, start: int, end: int, cause: Cause | None) -> Event:
        message = EVENT_MESSAGES[cause or self._rule.raised_type][self.active_event is not None]
        event = Event(type, start, end, self._prefix + message, cause=cause, channel=self._channel)
        self.apply_event(event)
        return event
