"""Audio-health events derived from word confidence."""

import numpy as np

from stapes.core.stream_config import ResumeState, StreamConfig
from stapes.core.stream_items import RecognitionResult, Utterance, UtteranceState
from stapes.core.transcript import SAMPLE_RATE, Cause, Event, EventType, Word, to_samples
from stapes.gateway.audio_health.stage import monitor_confidence
from tests.support.audio import iterate_async

ISSUE, RECOVERED = EventType.SPEECH_QUALITY_ISSUE, EventType.SPEECH_QUALITY_RECOVERED
NO_WORDS, WORDS_RECOVERED = EventType.SPEECH_WITHOUT_WORDS, EventType.WORDS_RECOVERED
COMPETING_SPEECH, NOISE = Cause.COMPETING_SPEECH, Cause.NOISE


def build_recognition_result(
    start_seconds,
    end_seconds,
    confidence=0.95,
    cause=None,
    state=UtteranceState.FINISHED,
    channel=0,
):
    """Returns a recognition result with two words per second, each with `confidence`."""
    word_starts = range(to_samples(start_seconds), to_samples(end_seconds), to_samples(0.5))
    words = tuple(
        Word("word", offset, offset + to_samples(0.5), confidence) for offset in word_starts
    )
    span = to_samples(start_seconds), to_samples(end_seconds)
    return RecognitionResult(
        words,
        None,
        Utterance(np.zeros(0), *span, state, channel=channel, suspected_cause=cause),
    )


def build_event(event_type, start_seconds, end_seconds, cause=None, channel=0):
    return Event(
        event_type,
        to_samples(start_seconds),
        to_samples(end_seconds),
        "",
        cause=cause,
        channel=channel,
    )


async def collect_events(*inputs, **config):
    outputs = [
        item async for item in monitor_confidence(iterate_async(inputs), StreamConfig(**config))
    ]
    assert [i for i in outputs if isinstance(i, RecognitionResult)] == [
        item for item in inputs if isinstance(item, RecognitionResult)
    ]
    return [(e.type, e.cause, e.end / SAMPLE_RATE) for e in outputs if isinstance(e, Event)]


async def test_low_confidence_emits_suspected_cause_and_recovery():
    inputs = (
        build_recognition_result(0, 4, 0.6, COMPETING_SPEECH),
        build_recognition_result(4, 8, 0.6, NOISE),
        build_recognition_result(8, 12, 0.8),
        build_recognition_result(12, 16),
    )
    assert await collect_events(*inputs) == [
        (ISSUE, COMPETING_SPEECH, 4),
        (RECOVERED, COMPETING_SPEECH, 16),
    ]


async def test_low_confidence_is_ignored_in_clean_audio_short_finals_and_interims():
    interim = build_recognition_result(6, 10, 0.3, NOISE, UtteranceState.SPEAKING)
    assert (
        await collect_events(
            build_recognition_result(0, 4, 0.3), build_recognition_result(4, 6, 0.3, NOISE), interim
        )
        == []
    )


async def test_signal_and_confidence_share_one_event_pair():
    inputs = (
        build_recognition_result(0, 4, 0.6, COMPETING_SPEECH),
        build_event(ISSUE, 4, 6, NOISE),
        build_recognition_result(6, 12),
    )
    later_inputs = (
        build_event(RECOVERED, 12, 15, NOISE),
        build_recognition_result(12, 18, 0.5, NOISE),
    )
    assert await collect_events(*inputs, *later_inputs) == [
        (ISSUE, COMPETING_SPEECH, 4),
        (RECOVERED, COMPETING_SPEECH, 15),
    ]


async def test_no_words_alarm_recovers_per_channel_after_hold_time():
    inputs = (
        build_event(NO_WORDS, 0, 1),
        build_recognition_result(1, 2),
        build_event(NO_WORDS, 2, 3),
        build_recognition_result(3, 9, channel=1),
    )
    events = await collect_events(
        *inputs,
        build_recognition_result(9, 10),
        build_recognition_result(10, 11),
        build_recognition_result(11, 15),
        channel_roles=("a", "b"),
    )
    assert events == [(NO_WORDS, None, 1), (NO_WORDS, None, 3), (WORDS_RECOVERED, None, 11)]


async def test_resumed_stream_emits_recovery_once():
    issue, recovery = build_event(NO_WORDS, 0, 1), build_event(WORDS_RECOVERED, 1, 5)
    assert await collect_events(
        build_recognition_result(1, 5), resume=ResumeState(events=(issue,))
    ) == [(WORDS_RECOVERED, None, 5)]
    events = await collect_events(
        issue, build_recognition_result(1, 5), resume=ResumeState(events=(issue, recovery))
    )
    assert events == [(NO_WORDS, None, 1)]  # the caller discards it as a duplicate
