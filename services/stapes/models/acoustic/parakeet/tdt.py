"""The Parakeet TDT model, which transcribes 25 languages with case and punctuation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import zip_longest
from pathlib import Path

import numpy as np

from stapes.core.acoustic import AcousticOutput, Clip, Samples, ScoringRequest
from stapes.core.transcript import Word, normalize_word, to_samples
from stapes.models.acoustic.deletion_detection import compute_speech_mask, find_deletions
from stapes.models.acoustic.interface import Scores
from stapes.models.acoustic.parakeet.encoder import MAX_FRAMES, Encoder, Network
from stapes.models.acoustic.parakeet.language_constraint import LanguageConstraint
from stapes.models.acoustic.parakeet.transducer import Emission, Transducer
from stapes.models.acoustic.parakeet.transducer_scorer import TransducerScorer
from stapes.models.acoustic.timestamps import clamp_word_times

SHORT_CLIP_SAMPLES = to_samples(3)  # too short for reliable language or speech detection
LEAD_IN_SAMPLES = to_samples(0.48)
HIGH_CONFIDENCE = 0.6
SCORE_WEIGHT = 1.25  # TDT scores are flatter than CTC scores
# Noise, such as a cough, yields a few low-confidence words that vary between retries, or that the
# VAD does not confirm.
MAX_NOISE_WORDS, MAX_NOISE_CONFIDENCE = 6, 0.5
MIN_SPEECH_SAMPLES = to_samples(0.1)
# Costs in nats, for ranking the hypotheses of a short clip.
OOV_WORD_COST = 1.0
DELETION_COST_PER_SAMPLE = 3 / to_samples(1)
NO_WORDS_COST = 2.0
FOREIGN_RATIO_COST = 3.0
RETRY_FOREIGN_RATIO = 0.25  # a long clip with this fraction of foreign words is retried


def convert_checkpoint(checkpoint: Path, directory: Path) -> None:
    from stapes.models.acoustic.parakeet.export import export_parakeet

    export_parakeet(checkpoint, directory)


def load_model(directory: Path, thread_count: int, network: Network | None = None) -> "TdtModel":
    return TdtModel(directory, Encoder(directory, thread_count, network))


class TdtModel:
    def __init__(self, directory: Path, encoder: Encoder) -> None:
        self._encoder = encoder
        self._stride = encoder.frame_samples
        self._transducer = Transducer(directory, encoder.config)
        self._scorer = TransducerScorer(directory, encoder, self._transducer)
        self._get_constraint = lru_cache(32)(partial(LanguageConstraint, tokens=encoder.tokens))

    def transcribe(self, clips: Sequence[Clip]) -> list[AcousticOutput]:
        # Trailing zeros skew feature normalization, and can make the whole output blank.
        trimmed = (replace(clip, audio=np.trim_zeros(clip.audio, "b")) for clip in clips)
        outputs = ((c, self._recover_deletions(c, self._select_hypothesis(c))) for c in trimmed)
        return [self._retry_short_answers(clip, output) for clip, output in outputs]

    def score(self, output: AcousticOutput, requests: Sequence[ScoringRequest]) -> Scores:
        return [self._scorer.score_request(output, request) for request in requests]

    def _recover_deletions(self, clip: Clip, output: AcousticOutput) -> AcousticOutput:
        """Returns `output` plus the words of each deletion in `clip`. Mutates `output.frames`."""
        words = list(output.words)
        for gap in find_deletions(clip, words):
            for part in [gap] if output.words else self._split_clip(gap):
                if (retry := self._select_hypothesis(part)).words:
                    retry = self._recover_deletions(part, retry)
                    first = (retry.start - clip.start) // self._stride
                    target = output.frames[first : first + len(retry.frames)]
                    target[:] = retry.frames[: len(target)]
                    words += retry.words
        return replace(output, words=tuple(sorted(words, key=lambda word: word.start)))

    def _retry_short_answers(self, clip: Clip, output: AcousticOutput) -> AcousticOutput:
        """Returns `output` with each one-word answer below `HIGH_CONFIDENCE` replaced by a decoding
        that excludes the preceding question, if that decoding has a higher confidence."""
        words: list[Word] = []
        for word, next_word in zip_longest(output.words, output.words[1:]):
            is_answer = bool(words) and words[-1].text.endswith("?") and word.text.endswith(".")
            retry: Sequence[Word] = ()
            if is_answer and word.confidence < HIGH_CONFIDENCE:  # "uh-uh" is biased to "uh-huh"
                start = words[-1].end
                stop = next_word.start - clip.start if next_word else None
                answer = Clip(clip.audio[start - clip.start : stop], start, clip.language)
                if len(answer.audio) >= LEAD_IN_SAMPLES:
                    retry = self._select_hypothesis(answer).words
            is_better = retry and math.prod(w.confidence for w in retry) > word.confidence
            words += retry if is_better else [word]
        return replace(output, words=tuple(words))

    def _split_clip(self, clip: Clip) -> list[Clip]:
        """Returns `clip` in two parts, split at the lowest-energy frame of its middle third."""
        third = len(clip.audio) // self._stride // 3
        middle = clip.audio[third * self._stride : 2 * third * self._stride].reshape(third, -1)
        index = (third + int(middle.std(axis=1).argmin())) * self._stride
        second = Clip(clip.audio[index:], clip.start + index, clip.language)
        return [replace(clip, audio=clip.audio[:index]), second]

    def _select_hypothesis(self, clip: Clip) -> AcousticOutput:
        """Decodes `clip` with each audio prefix. Returns the lowest-cost output, empty if noise."""
        constraint = self._get_constraint(clip.language)
        hypotheses: list[tuple[float, AcousticOutput]] = []
        for prefix in self._generate_prefixes(clip, constraint):
            output = self._decode_clip(clip, prefix)
            words = output.words
            foreign_ratio = constraint.compute_foreign_ratio([word.text for word in words])
            deleted_samples = sum(len(gap.audio) for gap in find_deletions(clip, words))
            cost = OOV_WORD_COST * sum(constraint.is_oov(word.text) for word in words)
            cost += DELETION_COST_PER_SAMPLE * deleted_samples + NO_WORDS_COST * (not words)
            cost += FOREIGN_RATIO_COST * foreign_ratio
            if not cost and all(word.confidence >= HIGH_CONFIDENCE for word in words):
                return output
            cost -= sum(math.log(word.confidence) for word in words) / max(1, len(words)) ** 0.5
            hypotheses.append((cost, output))
            if len(clip.audio) > SHORT_CLIP_SAMPLES and foreign_ratio < RETRY_FOREIGN_RATIO:
                break
        best, *others = (output for _, output in sorted(hypotheses, key=lambda pair: pair[0]))
        other_words = {normalize_word(word) for other in others for word in other.words}
        is_confirmed = not other_words.isdisjoint(map(normalize_word, best.words))
        return replace(best, words=()) if _is_noise(clip, best.words, is_confirmed) else best

    def _generate_prefixes(self, clip: Clip, constraint: LanguageConstraint) -> Iterator[Samples]:
        yield np.zeros(0, np.float32)
        if not clip.audio.any():
            return
        if len(clip.audio) <= SHORT_CLIP_SAMPLES:
            yield np.zeros(LEAD_IN_SAMPLES, np.float32)
        max_length = (MAX_FRAMES - 1) * self._stride - len(clip.audio)
        if (anchor := constraint.anchor_audio) is not None and len(anchor) <= max_length:
            scaled_anchor = anchor * (clip.audio.std() / anchor.std())
            yield np.pad(scaled_anchor, (0, -len(anchor) % self._stride))

    def _decode_clip(self, clip: Clip, prefix: Samples) -> AcousticOutput:
        frames = self._encoder(np.concatenate([prefix, clip.audio]))[len(prefix) // self._stride :]
        banned_mask = self._get_constraint(clip.language).foreign_token_mask
        emissions = self._transducer.decode_frames(frames, banned_mask)
        words = clamp_word_times(self._build_words(emissions), clip, self._stride)
        return AcousticOutput(words, frames, clip.start, clip.language, weight=SCORE_WEIGHT)

    def _build_words(self, emissions: Sequence[Emission]) -> Iterator[Word]:
        """Yields the words in `emissions`. Timing and confidence exclude punctuation tokens."""
        tokens = self._encoder.tokens
        groups: list[list[Emission]] = []
        for emission in emissions:
            if not groups or tokens[emission.token_id].startswith(" "):
                groups.append([])
            groups[-1].append(emission)
        for group in groups:
            if letters := [e for e in group if any(map(str.isalnum, tokens[e.token_id]))]:
                text = "".join(tokens[emission.token_id] for emission in group).strip()
                start, end = letters[0].frame, letters[-1].frame + letters[-1].duration
                confidence = math.prod(emission.probability for emission in letters)
                yield Word(text, start * self._stride, end * self._stride, confidence)


def _is_noise(clip: Clip, words: Sequence[Word], is_confirmed: bool) -> bool:
    if not 0 < len(words) <= MAX_NOISE_WORDS:
        return False
    confidence = sum(word.confidence for word in words) / len(words)
    if confidence < MAX_NOISE_CONFIDENCE and not is_confirmed:
        return True
    return (
        confidence < HIGH_CONFIDENCE and int(compute_speech_mask(clip).sum()) < MIN_SPEECH_SAMPLES
    )
