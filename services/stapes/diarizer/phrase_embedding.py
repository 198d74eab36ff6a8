"""Computes one speaker embedding for each phrase of an utterance."""

from collections.abc import Sequence

import numpy as np

from stapes.core.acoustic import Samples
from stapes.core.transcript import Word, to_samples
from stapes.diarizer.clustering import Indexes
from stapes.diarizer.embeddings import PHRASE_DTYPE, SpeakerEmbeddings
from stapes.diarizer.phrases import MAX_PHRASE_SAMPLES, get_boundary_type, split_phrases
from stapes.models.speaker.encoder import SpeakerEncoder

# Recognizers time a word more tightly than it is spoken.
LEFT_MARGIN_SAMPLES, RIGHT_MARGIN_SAMPLES = to_samples(0.08), to_samples(0.12)


def embed_utterance(
    encoder: SpeakerEncoder, audio: Samples, start: int, words: Sequence[Word]
) -> SpeakerEmbeddings:
    """Returns an embedding per phrase of `words`. `audio` begins at stream sample `start`."""
    spans = split_phrases(words)
    phrases = np.zeros(len(spans), PHRASE_DTYPE)
    if spans:
        phrases["start"] = [words[span[0]].start for span in spans]
        phrases["end"] = [words[span[-1]].end for span in spans]
        phrases["words"] = [len(span) for span in spans]
        phrases["ending"] = [get_boundary_type(words[span[-1]]) for span in spans]
        clips = _extract_clips(audio, phrases["start"] - start, phrases["end"] - start)
        rows = encoder.embed_clips(clips)
        phrases["embedding"] = np.rint(255 * rows / rows.max(axis=1, keepdims=True).clip(1e-9))
    return SpeakerEmbeddings(phrases)


def _extract_clips(audio: Samples, starts: Indexes, ends: Indexes) -> list[Samples]:
    """Returns each phrase's audio, with margins that do not overlap the adjacent phrases."""
    starts = np.maximum(starts - LEFT_MARGIN_SAMPLES, [0, *(ends[:-1] + starts[1:]) // 2])
    ends = np.minimum(ends + RIGHT_MARGIN_SAMPLES, [*starts[1:], len(audio)])
    ends = ends.clip(0, starts + 2 * MAX_PHRASE_SAMPLES)
    return [audio[max(start, 0) : end] for start, end in zip(starts, ends, strict=True)]
