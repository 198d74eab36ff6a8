"""Clamps a model's approximate word timestamps to the bounds of a clip."""

from collections.abc import Iterable
from dataclasses import replace

from stapes.core.acoustic import Clip
from stapes.core.transcript import Word


def clamp_word_times(words: Iterable[Word], clip: Clip, min_samples: int) -> tuple[Word, ...]:
    """Returns `words` with stream times that are ascending, nonoverlapping and inside `clip`."""
    spans, boundary = [], 0
    for word in words:
        start = max(word.start, boundary)
        boundary = max(word.end, start + min_samples)
        spans.append((word, start, boundary))
    clamped, boundary = [], len(clip.audio)
    for word, start, end in reversed(spans):
        end = min(end, boundary)
        boundary = max(0, min(start, end - min_samples))
        if boundary < end:
            clamped.append(replace(word, start=clip.start + boundary, end=clip.start + end))
    return tuple(reversed(clamped))
