"""Reads recordings with their text, and finds split points in the audio."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stapes.audio.container import decode_container, probe_duration
from stapes.core.acoustic import Samples
from stapes.core.transcript import to_samples
from stapes.errors import InvalidInputError
from stapes.protocol.messages import read_chunks
from stapes.runtime.text_files import INVISIBLE_CHARACTERS, read_lines

MAX_TEXT_MEGABYTES = 2  # four times the transcript of the longest recording
FRAME_SAMPLES = to_samples(0.01)
PAUSE_SAMPLES = to_samples(0.3)


@dataclass(frozen=True, slots=True)
class Recording:
    audio: Samples
    text: str  # written form


@dataclass(frozen=True, slots=True)
class AlignedClip(Recording):
    """A part of a recording whose text is verified against the audio."""

    spoken_text: str  # verbatim
    start: int  # sample offset in the recording


def read_audio(path: Path) -> Samples:
    try:
        probe_duration(path)
        return np.concatenate([np.zeros(0, np.float32), *decode_container(read_chunks(path))])
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}: {error}") from None


def read_text(path: Path) -> str:
    text = "\n".join(read_lines(path, MAX_TEXT_MEGABYTES))
    return unicodedata.normalize("NFC", text.translate(INVISIBLE_CHARACTERS))


def split_windows(audio: Samples, max_samples: int) -> Iterator[range]:
    """Yields ranges of at most `max_samples` that cover `audio`, split at energy minima."""
    start = 0
    while len(audio) - start > max_samples:
        max_end = min(start + max_samples, len(audio) - max_samples // 6)
        end = find_quietest_sample(audio, start + max_samples // 3, max_end, PAUSE_SAMPLES)
        yield range(start, end)
        start = end
    if start < len(audio):
        yield range(start, len(audio))


def find_quietest_sample(audio: Samples, start: int, end: int, window_samples: int) -> int:
    """Returns the center sample of the lowest-energy window of `audio` from `start` to `end`."""
    start = max(start, 0)
    frame_count = (min(end, len(audio)) - start) // FRAME_SAMPLES
    if frame_count * FRAME_SAMPLES <= window_samples:
        return (start + end) // 2
    frames = audio[start : start + frame_count * FRAME_SAMPLES].reshape(frame_count, FRAME_SAMPLES)
    power = np.square(frames).sum(axis=1)
    sums = np.convolve(power, np.ones(window_samples // FRAME_SAMPLES), "valid")
    return start + int(sums.argmin()) * FRAME_SAMPLES + window_samples // 2
