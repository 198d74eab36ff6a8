"""Greedy decoding of CTC posteriors into words."""

import math
from collections.abc import Callable, Sequence

from stapes.core.acoustic import AcousticOutput, Clip, Samples, ScoringRequest
from stapes.core.transcript import Word
from stapes.models.acoustic.ctc_scorer import CtcScorer, CtcVocabulary
from stapes.models.acoustic.interface import Scores
from stapes.models.acoustic.posteriors import Posteriors, compact_posteriors


class CtcModel:
    def __init__(self, network: Callable[[Samples], Posteriors], vocabulary: CtcVocabulary) -> None:
        self.vocabulary = vocabulary
        self._network = network
        self._scorer = CtcScorer(vocabulary)

    def transcribe(self, clips: Sequence[Clip]) -> list[AcousticOutput]:
        # One clip per call: int8 activations share a scale, so batched clips affect each other.
        return [self._decode_frames(self._network(clip.audio), clip) for clip in clips]

    def score(self, output: AcousticOutput, requests: Sequence[ScoringRequest]) -> Scores:
        return self._scorer.score(output, requests)

    def _decode_frames(self, posteriors: Posteriors, clip: Clip) -> AcousticOutput:
        token_ids = posteriors.argmax(axis=1).tolist()
        spans: list[tuple[str, int, int]] = []  # text, start frame, exclusive end frame
        is_word_start = True
        for frame, token_id in enumerate(token_ids):
            token = self.vocabulary.tokens[token_id]
            is_repeat = frame > 0 and token_id == token_ids[frame - 1]
            is_word_start |= token.startswith(" ") and not is_repeat
            if not token.strip():
                continue
            text, first, _ = ("", frame, frame) if is_word_start else spans.pop()
            spans.append((text if is_repeat else text + token.strip(), first, frame + 1))
            is_word_start = False
        best_path, stride = posteriors.max(axis=1), self.vocabulary.frame_samples
        words = []
        for text, first, stop in spans:
            start, end = clip.start + first * stride, clip.start + stop * stride
            words.append(Word(text, start, end, math.exp(best_path[first:stop].sum())))
        frames = compact_posteriors(posteriors)
        return AcousticOutput(tuple(words), frames, clip.start, clip.language)
