"""Latency and volume metrics of a stream, whether its stages are local or remote."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import aclosing
from typing import Any, TypeVar

from stapes.core.async_streams import Stream
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import Drained, RecognitionResult, Utterance
from stapes.core.transcript import SAMPLE_RATE, Event, Segment
from stapes.runtime.telemetry import metrics

T = TypeVar("T")
MAX_TRACKED_UTTERANCES = 256  # more than can be in flight in the stages


async def observe_stream(items: Stream[T], observer: Callable[[T], None]) -> Stream[T]:
    async with aclosing(items):
        async for item in items:
            observer(item)
            yield item


def measure_stage(
    label: str, stage: Callable[[Stream[Any]], Stream[Any]], items: Stream[Any]
) -> Stream[Any]:
    entry_times: deque[float] = deque(maxlen=MAX_TRACKED_UTTERANCES)

    def record_entry(item: object) -> None:
        if isinstance(item, Utterance | RecognitionResult | Segment) and item.final:
            entry_times.append(time.monotonic())

    def record_exit(item: object) -> None:
        if isinstance(item, RecognitionResult | Segment) and item.final and entry_times:
            # Results map one to one to inputs. A segment is timed from the latest input.
            while isinstance(item, Segment) and len(entry_times) > 1:
                entry_times.popleft()
            metrics.STAGE_SECONDS.labels(label).observe(time.monotonic() - entry_times.popleft())

    return observe_stream(stage(observe_stream(items, record_entry)), record_exit)


class StreamMeter:
    """Records metrics from the utterances that enter the pipeline and the results that leave."""

    def __init__(self, config: StreamConfig) -> None:
        live_mode = "conversation" if config.conversation else "dictation"
        self._mode = "recorded" if config.recorded else live_mode
        self._is_live = not config.recorded
        self._offset = config.resume.audio_start
        self._arrivals: deque[tuple[int, float]] = deque(maxlen=MAX_TRACKED_UTTERANCES)

    def record_input(self, item: object) -> None:
        if isinstance(item, Utterance):
            self._arrivals.append((item.end, time.monotonic()))
        if isinstance(item, Utterance | Drained):
            offset = max(self._offset, item.offset if isinstance(item, Drained) else item.end)
            metrics.AUDIO_SECONDS.labels(self._mode).inc((offset - self._offset) / SAMPLE_RATE)
            self._offset = offset

    def record_output(self, item: object) -> None:
        if isinstance(item, Event):
            cause = item.cause.name.lower() if item.cause else ""
            metrics.EVENTS.labels(item.type.name.lower(), cause).inc()
        elif self._is_live and isinstance(item, Segment) and item.final and item.words:
            end = item.words[-1].end
            for offset, arrival_time in self._arrivals:
                if offset >= end:
                    delay = time.monotonic() - arrival_time + (offset - end) / SAMPLE_RATE
                    metrics.FINAL_DELAY_SECONDS.labels(self._mode).observe(delay)
                    break
