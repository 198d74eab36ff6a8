"""Tracks the offsets, in samples, at which one channel last had speech and any signal."""

from collections import deque

from stapes.gateway.audio_health.meter import WINDOW_FRAMES, FrameFeatures
from stapes.gateway.segmentation.endpointer import ONSET_THRESHOLD
from stapes.models.vad.detector import FRAME_SAMPLES

MIN_WORD_FRAMES = 6
MAX_DITHER_AMPLITUDE = 3.5 / 2**15  # peak to peak, in a frame without signal
MIN_ROOM_TONE_FRAMES = 48  # of signal without speech; exceeds a noise gate's hold time
CUTOFF_MARGIN_DB = 6  # a noise gate does not close within this margin of the recent peak level


class ActivityTracker:
    def __init__(self, start_offset: int) -> None:
        self.speech_end = 0
        self.signal_end = start_offset
        self.signal_start = start_offset  # after the last digital silence that was a fault
        self.had_signal = False
        # Whether digital silence now would be a fault, and not a noise gate or a synthetic pause.
        self.expects_signal = start_offset == 0
        self._speech_frames = self._pause_frames = 0  # consecutive
        self._has_room_tone = False
        self._levels: deque[float] = deque(maxlen=WINDOW_FRAMES)

    def add_frames(self, frames: FrameFeatures, end_offset: int) -> None:
        columns = (frames[name].tolist() for name in ("speech", "peak_to_peak", "level"))
        for index, (probability, amplitude, level) in enumerate(zip(*columns, strict=True)):
            frame_end = end_offset - (len(frames) - 1 - index) * FRAME_SAMPLES
            if amplitude > MAX_DITHER_AMPLITUDE:
                self._add_signal_frame(probability >= ONSET_THRESHOLD, level, frame_end)
            elif self._levels:
                self._handle_signal_loss()

    def _add_signal_frame(self, is_speech: bool, level: float, frame_end: int) -> None:
        if not self._levels and self.expects_signal:
            self.signal_start = frame_end - FRAME_SAMPLES
        self.signal_end, self.had_signal = frame_end, True
        self._levels.append(level)
        self._speech_frames = self._speech_frames + 1 if is_speech else 0
        self._pause_frames = 0 if is_speech else self._pause_frames + 1
        self._has_room_tone |= self._pause_frames >= MIN_ROOM_TONE_FRAMES
        if self._speech_frames >= MIN_WORD_FRAMES:
            self.speech_end = frame_end

    def _handle_signal_loss(self) -> None:
        was_speaking = self._speech_frames >= MIN_WORD_FRAMES
        # The last frame is partly silent, so the one before it has the signal's final level.
        is_cut_off = was_speaking and self._levels[-2] > max(self._levels) - CUTOFF_MARGIN_DB
        self.expects_signal = self._has_room_tone or is_cut_off
        self._speech_frames = self._pause_frames = 0
        self._has_room_tone = False
        self._levels.clear()
