"""The stage after the recognizer: derives audio-health events from word confidence."""

from collections.abc import Iterator
from contextlib import aclosing
from statistics import fmean

from stapes.core.async_streams import Stream
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import RecognitionResult, RecognizerOutput
from stapes.core.transcript import Event, EventType
from stapes.gateway.audio_health.alarm import MASKING, NO_WORDS, Alarm

LOW_CONFIDENCE, HIGH_CONFIDENCE = 0.76, 0.85  # thresholds of an utterance's mean word confidence
MIN_WORD_COUNT = 5  # with fewer, one rare name could lower the mean below the threshold


async def monitor_confidence(
    items: Stream[RecognizerOutput], config: StreamConfig
) -> Stream[RecognizerOutput]:
    monitors = [_ConfidenceMonitor(i, config) for i in range(len(config.channel_roles) or 1)]
    async with aclosing(items):
        async for item in items:
            if isinstance(item, Event):
                for event in monitors[item.channel].forward_event(item):
                    yield event
                continue
            if isinstance(item, RecognitionResult) and item.final and item.words:
                for event in monitors[item.utterance.channel].detect_events(item):
                    yield event
            yield item


class _ConfidenceMonitor:
    """Merges masking detected from the signal and from word confidence into one event pair."""

    def __init__(self, channel: int, config: StreamConfig) -> None:
        self._masking = Alarm(MASKING, channel, config)
        self._no_words = Alarm(NO_WORDS, channel, config)
        self._is_signal_masked = bool(self._masking.active_event)

    def forward_event(self, event: Event) -> Iterator[Event]:
        if self._masking.matches_event(event):
            self._is_signal_masked = event.type is EventType.SPEECH_QUALITY_ISSUE
            if self._is_signal_masked:
                yield from self._masking.report_fault(event.start, event.end, event.cause)
            else:
                yield from self._masking.emit_recovery(event.start, event.end)
        else:
            # A resumed stream repeats the issue event of audio from before the recovery.
            if event.end > self._no_words.recovery_offset:
                self._no_words.apply_event(event)
            yield event

    def detect_events(self, result: RecognitionResult) -> Iterator[Event]:
        words, cause = result.words, result.utterance.suspected_cause
        start, end = words[0].start, words[-1].end
        if self._no_words.active_event and end > self._no_words.active_event.end:
            yield from self._no_words.report_healthy_span(start, end)
        if self._is_signal_masked or start < self._masking.recovery_offset:
            return
        confidence = fmean(word.confidence for word in words)
        if confidence < LOW_CONFIDENCE and len(words) >= MIN_WORD_COUNT and cause:
            yield from self._masking.report_fault(start, end, cause)
        elif confidence >= HIGH_CONFIDENCE:
            yield from self._masking.report_healthy_span(start, end)
