"""Splits a stream into utterances. Boundaries depend on sample offsets, not on chunk sizes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from stapes.core.acoustic import Samples
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import LongPause, Utterance, UtteranceState, VadConfidence
from stapes.core.transcript import to_samples
from stapes.models.vad.detector import FRAME_SAMPLES

ONSET_THRESHOLD = 0.5  # speech probability that opens an utterance
HIGH_SPEECH_PROBABILITY = 0.9
MIN_CONFIDENT_FRAME_RATIO = 0.1  # of the speech frames
MIN_SPEECH_RUN_FRAMES = 12  # consecutive; a cough or a cry triggers the VAD for fewer
PRE_ROLL_SAMPLES = 10 * FRAME_SAMPLES  # included before the first speech frame
POST_ROLL_SAMPLES = 5 * FRAME_SAMPLES  # included after the last one; decoding starts after it
ENDPOINT_SILENCE_SAMPLES = 12 * FRAME_SAMPLES
LONG_PAUSE_SAMPLES = 42 * FRAME_SAMPLES  # ends an open number; just under 1.5 s with the VAD's lag
OVERLAP_SAMPLES = to_samples(4)  # decoded twice at a forced cut, so that each word is whole once
INTERIM_INTERVAL_SAMPLES = to_samples(0.5)

FrameScorer = Callable[[Samples], list[float]]  # returns a speech probability per completed frame


@dataclass(frozen=True, slots=True)
class EndpointingConfig:
    """The thresholds that end an utterance. A longer utterance requires less silence."""

    silence_thresholds: dict[int, int]  # in samples, by minimum utterance length in seconds
    max_samples: int  # forces a cut, even inside a word
    offset_threshold: float  # keeps an utterance open; lower retains soft speech, and noise too

    def get_min_silence(self, speech_samples: int) -> int:
        thresholds = self.silence_thresholds.items()
        return min(silence for start, silence in thresholds if speech_samples >= to_samples(start))


LIVE_ENDPOINTING = EndpointingConfig(
    {0: ENDPOINT_SILENCE_SAMPLES, 12: POST_ROLL_SAMPLES}, to_samples(20), 0.35
)
# More same-speaker context lowers the error rate, and a recording has no latency constraint.
BATCH_ENDPOINTING = EndpointingConfig(
    {0: LONG_PAUSE_SAMPLES, 20: ENDPOINT_SILENCE_SAMPLES, 24: POST_ROLL_SAMPLES},
    to_samples(29),
    0.15,
)
# Intermediate: users follow the interims, and short replies are hard to recognize in isolation.
CONVERSATION_ENDPOINTING = EndpointingConfig(
    {0: 2 * ENDPOINT_SILENCE_SAMPLES, 10: ENDPOINT_SILENCE_SAMPLES, 16: POST_ROLL_SAMPLES},
    to_samples(20),
    0.15,
)


def select_endpointing(config: StreamConfig) -> EndpointingConfig:
    if config.recorded:
        return BATCH_ENDPOINTING
    return CONVERSATION_ENDPOINTING if config.conversation else LIVE_ENDPOINTING


class Endpointer:
    def __init__(
        self, vad: FrameScorer, config: EndpointingConfig = LIVE_ENDPOINTING, offset: int = 0
    ) -> None:
        self._detect_speech = vad
        self._config = config
        self._audio = np.zeros(0, np.float32)
        self._audio_start = offset  # no utterance starts before this
        self._position = offset  # end of the last scored frame
        self._start: int | None = None  # of the open utterance
        self._speech_end: int | None = None
        self._probabilities: list[float] = []  # of the open utterance's frames
        self._interim_end = offset

    @property
    def received_samples(self) -> int:
        return self._audio_start + len(self._audio)

    @property
    def next_endpoint(self) -> float:
        """The offset at which more silence emits an endpoint or long pause, or else infinity."""
        if self._speech_end is None or self._position >= self._speech_end + LONG_PAUSE_SAMPLES:
            return float("inf")
        if self._start is None:
            return self._speech_end + LONG_PAUSE_SAMPLES
        return self._speech_end + self._config.get_min_silence(self._speech_end - self._start)

    def add_audio(self, audio: Samples) -> list[Utterance | LongPause]:
        self._audio = np.concatenate([self._audio, audio])
        items = [item for score in self._detect_speech(audio) for item in self._add_frame(score)]
        self._trim_audio(self._position - PRE_ROLL_SAMPLES if self._start is None else self._start)
        return items

    def poll_interim(self, min_interval_samples: int = 0) -> Utterance | None:
        """Returns the open utterance if an interim is due, or else None.

        One is due at a pause, or after both `INTERIM_INTERVAL_SAMPLES` and `min_interval_samples`.
        """
        if self._start is None or self._speech_end is None:
            return None
        if self._position >= self._speech_end + POST_ROLL_SAMPLES:
            end, state = self._speech_end + POST_ROLL_SAMPLES, UtteranceState.PAUSED
            is_due = end > self._interim_end
        else:
            end, state = self._position, UtteranceState.SPEAKING
            new_samples = end - max(self._interim_end, self._start + PRE_ROLL_SAMPLES)
            is_throttled = end < self._interim_end + min_interval_samples
            is_due = new_samples >= INTERIM_INTERVAL_SAMPLES and not is_throttled
        if not is_due:
            return None
        self._interim_end = end
        return self._get_utterance(self._start, end, state)

    def finalize_utterances(self) -> list[Utterance]:
        """Appends silence to end any open utterance, and returns the resulting finals."""
        end = self.received_samples
        items = self.add_audio(np.zeros(LONG_PAUSE_SAMPLES + ENDPOINT_SILENCE_SAMPLES, np.float32))
        finals = [item for item in items if isinstance(item, Utterance)]
        if self._start is not None:
            finals.append(self._get_utterance(self._start, self._position, UtteranceState.FINISHED))
        return [replace(item, end=min(item.end, end)) for item in finals if item.start < end]

    def _add_frame(self, probability: float) -> Iterator[Utterance | LongPause]:
        frame_start, self._position = self._position, self._position + FRAME_SAMPLES
        threshold = ONSET_THRESHOLD if self._start is None else self._config.offset_threshold
        if probability >= threshold:
            self._speech_end = self._position
            if self._start is None:
                self._start = max(frame_start - PRE_ROLL_SAMPLES, self._audio_start)
                self._probabilities = []
        if self._speech_end is None:
            return
        silence_samples = self._position - self._speech_end
        if self._start is not None:
            self._probabilities.append(probability)
            length = self._speech_end - self._start
            if silence_samples >= self._config.get_min_silence(length):
                end = self._speech_end + POST_ROLL_SAMPLES
                yield self._get_utterance(self._start, end, UtteranceState.FINISHED)
                self._start = None
                self._trim_audio(end)
            elif length >= self._config.max_samples:
                utterance = self._get_utterance(self._start, self._position, UtteranceState.CUT)
                yield replace(utterance, overlap=OVERLAP_SAMPLES)
                self._start = self._position - OVERLAP_SAMPLES
                del self._probabilities[: -OVERLAP_SAMPLES // FRAME_SAMPLES]
        if silence_samples == LONG_PAUSE_SAMPLES:
            yield LongPause()

    def _get_utterance(self, start: int, end: int, state: UtteranceState) -> Utterance:
        audio = self._audio[start - self._audio_start : end - self._audio_start].copy()
        confidence = _classify_vad_confidence(np.array(self._probabilities))
        return Utterance(audio, start, end, state, vad_confidence=confidence)

    def _trim_audio(self, start: int) -> None:
        if start > self._audio_start:
            self._audio, self._audio_start = self._audio[start - self._audio_start :], start


def _classify_vad_confidence(probabilities: np.ndarray) -> VadConfidence:
    is_speech = probabilities >= ONSET_THRESHOLD
    confident_count = np.count_nonzero(probabilities >= HIGH_SPEECH_PROBABILITY)
    if confident_count > MIN_CONFIDENT_FRAME_RATIO * np.count_nonzero(is_speech):
        return VadConfidence.HIGH
    has_speech_run = b"\1" * MIN_SPEECH_RUN_FRAMES in is_speech.tobytes()
    return VadConfidence.MEDIUM if confident_count or has_speech_run else VadConfidence.LOW
