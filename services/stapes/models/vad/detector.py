"""Streaming voice activity detection with Silero."""

import numpy as np

from stapes.core.acoustic import Samples
from stapes.models.vad.silero import load_silero

FRAME_SAMPLES = 512
CONTEXT_SAMPLES = 64  # before each frame, also part of the model's input
# Silero's LSTM state loses sensitivity in digital silence, as from a muted microphone, and would
# miss a "no". It is reset after `RESET_FRAME_COUNT` consecutive frames below `SILENCE_PEAK`.
RESET_FRAME_COUNT, SILENCE_PEAK = 64, 1e-3
INITIAL_STATE = np.zeros((1, 1, 128), np.float32)


class VoiceActivityDetector:
    """Detects speech in one stream or clip. Instances have their own state and share the model."""

    def __init__(self, reset_on_silence: bool = True) -> None:
        self._silence_peak = SILENCE_PEAK if reset_on_silence else 0
        self._buffer = np.zeros(CONTEXT_SAMPLES, np.float32)
        self._hidden = self._cell = INITIAL_STATE
        self._silent_frames = 0

    def process_audio(self, audio: Samples) -> list[float]:
        """Buffers `audio`, and returns the speech probability of each frame that it completes."""
        self._buffer = np.concatenate([self._buffer, audio])
        if len(self._buffer) < CONTEXT_SAMPLES + FRAME_SAMPLES:
            return []
        ends = range(CONTEXT_SAMPLES + FRAME_SAMPLES, len(self._buffer) + 1, FRAME_SAMPLES)
        frames = np.array([self._buffer[e - FRAME_SAMPLES - CONTEXT_SAMPLES : e] for e in ends])
        self._buffer = self._buffer[len(frames) * FRAME_SAMPLES :]
        probabilities, start = [], 0
        for end, peak in enumerate(np.abs(frames).max(axis=1).tolist(), 1):
            self._silent_frames = self._silent_frames + 1 if peak < self._silence_peak else 0
            if self._silent_frames == RESET_FRAME_COUNT or end == len(frames):
                probabilities += self._run_inference(frames[start:end])
                start = end
            if self._silent_frames == RESET_FRAME_COUNT:
                self._hidden, self._cell, self._silent_frames = INITIAL_STATE, INITIAL_STATE, 0
        return probabilities

    def _run_inference(self, frames: Samples) -> list[float]:
        inputs = {"input": frames, "h": self._hidden, "c": self._cell}
        probabilities, self._hidden, self._cell = load_silero().run(None, inputs)
        return list(probabilities.ravel().tolist())
