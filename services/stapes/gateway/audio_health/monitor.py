"""Monitors the signal of all channels. Events depend on sample offsets, not on chunk sizes."""

from collections.abc import Iterator, Sequence

from stapes.core.stream_config import StreamConfig
from stapes.core.transcript import Event, to_samples
from stapes.gateway.audio_health.activity import ActivityTracker
from stapes.gateway.audio_health.alarm import DEAD_MICROPHONE, LONG_SILENCE, Alarm
from stapes.gateway.audio_health.meter import SignalMeter, WindowStats
from stapes.gateway.audio_health.quality import HOP_SAMPLES, QualityAnalyzer, has_speech

NO_SIGNAL_SAMPLES = to_samples(3)  # timeout of the dead-microphone alarm
MUTED_CHANNEL_SAMPLES = to_samples(30)  # a participant may be muted while another speaks
CROSSTALK_MARGIN_DB = 10  # a signal this far below another channel's speech is crosstalk


class ChannelState:
    def __init__(self, channel: int, start: int, config: StreamConfig) -> None:
        self.start_offset = start
        self.meter = SignalMeter()
        self.activity = ActivityTracker(start)
        self.quality = QualityAnalyzer(channel, config)
        self.silence_alarm = Alarm(LONG_SILENCE, channel, config)
        self.no_signal_alarm = Alarm(DEAD_MICROPHONE, channel, config)


class AudioHealthMonitor:
    def __init__(self, config: StreamConfig, start_offsets: Sequence[int]) -> None:
        self.channels = [ChannelState(i, start, config) for i, start in enumerate(start_offsets)]
        self._long_silence_samples = config.long_silence_samples
        # Events are ordered with the finals, so the caller has every event before these offsets.
        event_ends = [event.end for event in config.resume.events]
        self._reported_offset = max([0, *config.resume.finalized_offsets.values(), *event_ends])

    def detect_events(
        self, offset: int, is_flush: bool = False, is_ended: bool = False
    ) -> Iterator[Event]:
        """Yields the events up to `offset`: a hop boundary, a flush offset or the stream end."""
        windows = {}
        for channel in self.channels:
            if len(frames := channel.meter.measure_frames()):
                channel.activity.add_frames(frames, offset)
            if channel.meter.has_frames and (len(frames) or is_flush):
                windows[channel] = channel.meter.compute_stats()
        for channel, window in windows.items():
            is_crosstalk = any(_is_crosstalk(window, other) for other in windows.values())
            if not is_crosstalk:
                channel.quality.add_window(window, offset)
            if offset >= self._reported_offset:
                yield from self._detect_silence(channel, offset, is_ended)
                if not is_crosstalk:
                    yield from channel.quality.detect_events(window, offset, is_flush)

    def _detect_silence(self, channel: ChannelState, end: int, is_ended: bool) -> Iterator[Event]:
        no_signal, silence = channel.no_signal_alarm, channel.silence_alarm
        activity, signal_fault = channel.activity, no_signal.active_event
        speech_end = max(other.activity.speech_end for other in self.channels)
        if signal_fault and activity.had_signal and activity.signal_end > signal_fault.end:
            yield from no_signal.emit_recovery(activity.signal_start, end)
        if silence.active_event and speech_end > silence.active_event.end:
            yield from silence.emit_recovery(end - HOP_SAMPLES, end)

        may_be_muted = speech_end > activity.signal_end and (activity.had_signal or not is_ended)
        timeout_samples = MUTED_CHANNEL_SAMPLES if may_be_muted else NO_SIGNAL_SAMPLES
        if activity.expects_signal and end - activity.signal_end >= timeout_samples:
            yield from no_signal.report_fault(activity.signal_end, end)
        silence_start = max(speech_end, channel.start_offset, no_signal.recovery_offset)
        if end - silence_start >= self._long_silence_samples and not no_signal.active_event:
            yield from silence.report_fault(silence_start, end)


def _is_crosstalk(window: WindowStats, peer: WindowStats) -> bool:
    return peer.level_dbfs > window.level_dbfs + CROSSTALK_MARGIN_DB and has_speech(peer)
