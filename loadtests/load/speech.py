"""Builds each simulated caller's audio, with its utterance spans and reference text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np

import stapes
from loadtests.harness.server import encode_pcm, load_audio
from stapes.audio.manifest import Clip
from stapes.core.acoustic import Samples
from stapes.core.transcript import SAMPLE_RATE, to_samples

AUDIBLE_AMPLITUDE = 0.01  # of full scale
SAMPLE_CLIP = Clip(
    Path(stapes.__file__).with_name("audio") / "sample.flac",
    "Chief complaint: chest pain for three days. Blood pressure 142/88.\n\n"
    "Start metoprolol 25 mg twice daily.",
)


@dataclass(frozen=True)
class CallAudio:
    audio: bytes
    spans: list[tuple[float, float]]  # of the utterances, in seconds
    text: str
    language: str

    @property
    def duration_seconds(self) -> float:
        return len(self.audio) / 2 / SAMPLE_RATE


def build_call_audio(
    clips: Sequence[Clip], caller_index: int, duration_seconds: float, gap_seconds: float
) -> CallAudio:
    """Returns at least `duration_seconds` of audio, cycling through `clips` from `caller_index`.

    Each utterance is followed by `gap_seconds` of silence.
    """
    chunks, spans, texts, offset = [], [], [], 0
    for clip in islice(cycle(clips), caller_index % len(clips), None):
        texts.append(clip.text)
        for utterance in load_utterances(clip.audio):
            chunks += [utterance, bytes(2 * to_samples(gap_seconds))]
            spans.append((offset / SAMPLE_RATE, (offset + len(utterance) // 2) / SAMPLE_RATE))
            offset += len(utterance) // 2 + to_samples(gap_seconds)
        if offset >= to_samples(duration_seconds):
            break
    return CallAudio(b"".join(chunks), spans, "\n".join(texts), clips[0].language)


@cache
def load_utterances(audio_path: Path) -> list[bytes]:
    """Returns the PCM utterances of `audio_path`, split at runs of over 4,000 zero samples."""
    audio = load_audio(audio_path)
    nonzero_mask = (audio != 0).astype(np.uint8).tobytes()
    runs = re.finditer(rb"\x01+(?:\x00{1,4000}\x01+)*", nonzero_mask)
    return [encode_pcm(_trim_trailing_silence(audio[run.start() : run.end()])) for run in runs]


def _trim_trailing_silence(audio: Samples) -> Samples:
    return audio[: np.flatnonzero(abs(audio) > AUDIBLE_AMPLITUDE).max(initial=0) + 1]
