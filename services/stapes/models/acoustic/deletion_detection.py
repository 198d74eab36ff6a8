"""Detects deletions: speech that a transducer or Whisper omitted from its hypothesis."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stapes.core.acoustic import Clip
from stapes.core.transcript import Word, to_samples
from stapes.models.vad.detector import CONTEXT_SAMPLES, FRAME_SAMPLES, VoiceActivityDetector

SPEECH_THRESHOLD = 0.5
MIN_DELETION_SAMPLES = to_samples(0.7)  # less speech in a gap is a hesitation or a word's edge


def compute_speech_mask(clip: Clip) -> NDArray[np.bool_]:
    """Returns whether each sample of `clip` has a speech probability >= `SPEECH_THRESHOLD`."""
    audio = np.pad(clip.audio, (0, FRAME_SAMPLES - len(clip.audio) % FRAME_SAMPLES))
    audio[-CONTEXT_SAMPLES:] = 0  # the padding matches faster-whisper's
    probabilities = np.array(VoiceActivityDetector(reset_on_silence=False).process_audio(audio))
    return np.repeat(probabilities >= SPEECH_THRESHOLD, FRAME_SAMPLES)[: len(clip.audio)]


def find_deletions(clip: Clip, words: Sequence[Word]) -> list[Clip]:
    """Returns the gaps around `words` in `clip` with at least `MIN_DELETION_SAMPLES` of speech."""
    starts = [0, *(word.end - clip.start for word in words)]
    ends = [*(word.start - clip.start for word in words), len(clip.audio)]
    spans = zip(starts, ends, strict=True)
    gaps = [(start, end) for start, end in spans if end - start >= MIN_DELETION_SAMPLES]
    if not gaps:
        return []
    is_speech = compute_speech_mask(clip)
    return [
        Clip(clip.audio[start:end], clip.start + start, clip.language)
        for start, end in gaps
        if is_speech[start:end].sum() >= MIN_DELETION_SAMPLES
    ]
