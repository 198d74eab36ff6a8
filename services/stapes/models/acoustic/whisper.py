"""Whisper on CTranslate2, with filters for hallucinations, repetition loops and deletions."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path

import ctranslate2
import numpy as np
import tokenizers
from ctranslate2 import StorageView
from faster_whisper.feature_extractor import FeatureExtractor
from faster_whisper.tokenizer import Tokenizer
from numpy.typing import NDArray

from stapes.core import transcript
from stapes.core.acoustic import AcousticOutput, Clip, Samples, ScoringRequest
from stapes.core.transcript import SAMPLE_RATE, Word, normalize_word, normalize_words, to_samples
from stapes.errors import InvalidInputError
from stapes.models.acoustic.deletion_detection import compute_speech_mask, find_deletions
from stapes.models.acoustic.interface import Frames, Scores
from stapes.models.acoustic.timestamps import clamp_word_times

WINDOW_SAMPLES = to_samples(30)
FRAME_SAMPLES = to_samples(0.02)
BEAM_SIZE = 5
MAX_TOKENS_PER_SECOND = 12  # faster than any speech, so only a repetition loop reaches it
MAX_TOKENS = 224  # half of the decoder's context; the other half is reserved for prompts
SPEECH_MARGIN_SAMPLES = to_samples(0.4)  # a word farther from any speech is a hallucination
MIN_ZERO_LENGTH_RUN = 3  # this many consecutive zero-length words are a hallucination
NO_SPEECH_THRESHOLD = 0.6  # applies only below LOG_PROB_THRESHOLD
LOG_PROB_THRESHOLD = -1.0  # mean log probability per token
# On noise, Whisper emits a short phrase such as "Thank you" whose first token is improbable.
MAX_HALLUCINATION_TOKENS, MIN_FIRST_TOKEN_PROB = 8, 0.04
MIN_RETRY_CONFIDENCE = 0.5  # mean confidence required of the words recovered from a gap
RIGHT_CONTEXT_WORDS = 2  # scored together with a span
SCORE_WEIGHT = 2.0  # Whisper scores are flatter than CTC scores
MAX_CREDIT_WORDS = 8
CREDIT_PATTERN = re.compile(
    "(Undertekster|Undertekstet|Teksting|Tekstet|Norsk tekst) av |Sous-titr(age|es) "
    "|Untertitel(ung)? (der|des|im|von) |Legendas? (pela|por) "
    "|Subtítulos (por|realizados) |Subtitles by "
)
LANGUAGE_CODES = {"nb": "no"}


def convert_checkpoint(checkpoint: Path, directory: Path) -> None:
    from stapes.models.acoustic.whisper_export import export_whisper

    export_whisper(checkpoint, directory)


def load_model(directory: Path, thread_count: int) -> "WhisperModel":
    network = ctranslate2.models.Whisper(
        str(directory), compute_type="int8", intra_threads=thread_count, inter_threads=2
    )
    return WhisperModel(directory, network)


class WhisperModel:
    max_edits_per_utterance = 18  # each text costs a decoder pass over the whole window

    def __init__(self, directory: Path, network: ctranslate2.models.Whisper) -> None:
        self._network = network
        self._features = FeatureExtractor(self._network.n_mels)
        # Summed in float64, or the last bit, and so some words, would depend on the thread count.
        self._features.mel_filters = self._features.mel_filters.astype(np.float64)
        self._vocabulary = tokenizers.Tokenizer.from_file(str(directory / "tokenizer.json"))
        # Suppress special tokens, and the brackets and music symbols that annotate sounds.
        tokenizer = self._create_tokenizer("en")
        special_tokens = range(tokenizer.eot + 1, tokenizer.timestamp_begin)
        self._suppressed_tokens = [*tokenizer.non_speech_tokens, *special_tokens]

    def transcribe(self, clips: Sequence[Clip]) -> list[AcousticOutput]:
        return [self._recover_deletions(clip, self._decode_clip(clip)) for clip in clips]

    def score(self, output: AcousticOutput, requests: Sequence[ScoringRequest]) -> Scores:
        return [[self._score_text(output, r, text) for text in r.texts] for r in requests]

    def detect_language(self, audio: Samples) -> dict[str, float]:
        """Returns the probability of each language, keyed by Whisper's language code."""
        [languages] = self._network.detect_language(self._encode_audio(audio[:WINDOW_SAMPLES]))
        return {token.strip("<|>"): probability for token, probability in languages}

    def _encode_audio(self, audio: Samples) -> StorageView:
        features = self._features(np.pad(audio, (0, WINDOW_SAMPLES - len(audio))), padding=0)
        return self._network.encode(_build_storage_view(features))

    def _create_tokenizer(self, language: str) -> Tokenizer:
        code = LANGUAGE_CODES.get(language, language)
        try:
            return Tokenizer(self._vocabulary, self._network.is_multilingual, "transcribe", code)
        except ValueError:
            raise InvalidInputError("language: not supported by Whisper") from None

    def _recover_deletions(self, clip: Clip, output: AcousticOutput) -> AcousticOutput:
        """Returns `output` plus the words from transcribing each deletion in `clip` separately."""
        output = replace(output, words=_realign_after_gaps(clip, output.words))
        words = list(output.words)
        for gap in find_deletions(clip, words) if words else ():
            retry = list(self._decode_clip(gap).words)
            # Timestamps are approximate, so a gap may include the adjacent words.
            preceding, following = output.get_context_words(gap.start, gap.start + len(gap.audio))
            retry = _strip_overlap(preceding, retry)
            retry = _strip_overlap(following[::-1], retry[::-1])[::-1]
            if retry and np.mean([word.confidence for word in retry]) >= MIN_RETRY_CONFIDENCE:
                words += retry
        return replace(output, words=tuple(sorted(words, key=lambda word: word.start)))

    def _decode_clip(self, clip: Clip) -> AcousticOutput:
        if len(clip.audio) > WINDOW_SAMPLES:
            raise ValueError(f"a clip must have at most {WINDOW_SAMPLES} samples")
        tokenizer, is_speech = self._create_tokenizer(clip.language), compute_speech_mask(clip)
        if not is_speech.any():
            return AcousticOutput((), np.zeros((0, 0), np.float32), clip.start, clip.language)
        encoded = self._encode_audio(clip.audio)
        tokens = self._generate_tokens(encoded, tokenizer, len(clip.audio))
        aligned = self._align_words(encoded, tokenizer, tokens, len(clip.audio))
        spoken = [w for w in _drop_zero_length_runs(aligned) if _is_near_speech(w, is_speech)]
        words = clamp_word_times(strip_subtitle_credits(spoken), clip, FRAME_SAMPLES)
        return AcousticOutput(words, np.array(encoded)[0], clip.start, clip.language, SCORE_WEIGHT)

    def _generate_tokens(
        self, encoding: StorageView, tokenizer: Tokenizer, sample_count: int
    ) -> list[int]:
        prompt = [*tokenizer.sot_sequence, tokenizer.no_timestamps]
        limit = min(MAX_TOKENS_PER_SECOND * (sample_count // SAMPLE_RATE + 2), MAX_TOKENS)
        [result] = self._network.generate(
            encoding,
            [prompt],
            beam_size=BEAM_SIZE,
            max_length=2 * limit,  # CTranslate2 generates at most half of max_length
            return_scores=True,
            return_no_speech_prob=True,
            suppress_tokens=self._suppressed_tokens,
        )
        if result.no_speech_prob > NO_SPEECH_THRESHOLD and result.scores[0] < LOG_PROB_THRESHOLD:
            return []
        tokens = [token for token in result.sequences_ids[0] if token < tokenizer.eot]
        return trim_repetition(tokens) if len(tokens) >= limit - 1 else tokens

    def _align_words(
        self, encoding: StorageView, tokenizer: Tokenizer, tokens: list[int], sample_count: int
    ) -> Iterator[Word]:
        """Yields the words in `tokens`, with clip-relative times that may have zero length."""
        if not tokens:
            return
        frame_count = max(sample_count // self._features.hop_length, 16)
        [result] = self._network.align(encoding, tokenizer.sot_sequence, [tokens], frame_count)
        is_short = len(tokens) <= MAX_HALLUCINATION_TOKENS
        if is_short and result.text_token_probs[0] < MIN_FIRST_TOKEN_PROB:
            return
        indexes, frames = np.array(result.alignments).T
        times = (frames[indexes.searchsorted(range(len(tokens) + 1))] * FRAME_SAMPLES).tolist()
        token_texts = [tokenizer.decode([token]) for token in tokens]
        starts = [i for i, text in enumerate(token_texts) if i == 0 or text.startswith(" ")]
        for first, stop in zip(starts, [*starts[1:], len(tokens)], strict=True):
            text = tokenizer.decode(tokens[first:stop]).strip()
            letters = [i for i in range(first, stop) if token_texts[i].strip(' .,;:!?"…-')]
            if any(map(str.isalnum, text)):
                start, end = times[letters[0]], times[letters[-1] + 1]
                confidence = math.prod(result.text_token_probs[i] for i in letters)
                # Alignment assigns a pause, or skipped speech, to the word that follows it.
                yield Word(text, max(start, end - _estimate_max_duration(text)), end, confidence)

    def _score_text(self, output: AcousticOutput, request: ScoringRequest, text: str) -> float:
        """Returns the log-likelihood of `text` in the span of `request`, summed over casings."""
        if not output.frames.size:
            return -math.inf if text else 0.0
        before, after = output.get_context_words(request.start, request.end)
        span_words = output.words[len(before) : len(output.words) - len(after)]
        opening, closing = transcript.get_outer_punctuation(span_words) if span_words else ("", "")
        # `align` gives no probability for the end-of-text token, so a period substitutes for it.
        ending = _join_words(after[:RIGHT_CONTEXT_WORDS]) or ("" if closing else ".")
        text = text.lower()
        variants = {f" {opening}{t}{closing}" for t in (text, text.capitalize())} if text else {""}
        if span_words and text == normalize_words(span_words):
            variants.add(_join_words(span_words))
        tokenizer = self._create_tokenizer(output.language)
        context = tokenizer.encode(_join_words(before))
        scores, encoded = [], _build_storage_view(output.frames)
        for variant in sorted(variants):
            forced = tokenizer.encode(variant + (ending if text or after else "."))[:MAX_TOKENS]
            tokens = (context + forced)[-MAX_TOKENS:]
            [result] = self._network.align(encoded, tokenizer.sot_sequence, [tokens], 16)
            with np.errstate(divide="ignore"):
                scores.append(np.log(result.text_token_probs[-len(forced) :]).sum())
        return float(np.logaddexp.reduce(scores))


def trim_repetition(tokens: list[int]) -> list[int]:
    """Returns `tokens` with a trailing repetition loop reduced to one cycle."""

    def find_cycle_end(period: int) -> int:
        stop = len(tokens)
        while stop > period and tokens[stop - 1] == tokens[stop - 1 - period]:
            stop -= 1
        return stop if len(tokens) - stop >= period else len(tokens)

    return tokens[: min(map(find_cycle_end, range(1, len(tokens) // 2 + 1)), default=len(tokens))]


def strip_subtitle_credits(words: list[Word]) -> list[Word]:
    starts = range(max(0, len(words) - MAX_CREDIT_WORDS), len(words))
    matches = (i for i in starts if CREDIT_PATTERN.match(_join_words(words[i:])[1:]))
    return words[: next(matches, None)]


def _join_words(words: Sequence[Word]) -> str:
    return "".join(f" {word.text}" for word in words)


def _is_near_speech(word: Word, is_speech: NDArray[np.bool_]) -> bool:
    start = max(0, word.start - SPEECH_MARGIN_SAMPLES)
    return bool(is_speech[start : word.end + SPEECH_MARGIN_SAMPLES].any())


def _drop_zero_length_runs(words: Iterator[Word]) -> Iterator[Word]:
    for is_zero_length, group in groupby(words, key=lambda word: word.start == word.end):
        run = list(group)
        if not is_zero_length or len(run) < MIN_ZERO_LENGTH_RUN:
            yield from run


def _realign_after_gaps(clip: Clip, words: tuple[Word, ...]) -> tuple[Word, ...]:
    """Returns `words`, shifting the first word after each deletion to adjoin the following word."""
    gap_ends = {gap.start + len(gap.audio) for gap in find_deletions(clip, words)}
    moved = list(words)
    for index, (word, next_word) in enumerate(pairwise(words)):
        if word.start in gap_ends and next_word.start > word.end:
            moved[index] = replace(word, start=next_word.start - FRAME_SAMPLES, end=next_word.start)
    return tuple(moved)


def _strip_overlap(context: list[Word], words: list[Word]) -> list[Word]:
    """Returns `words` without the longest prefix that is also a suffix of `context`."""
    context_keys, keys = list(map(normalize_word, context)), list(map(normalize_word, words))
    return words[max(n for n in range(len(keys) + 1) if not n or context_keys[-n:] == keys[:n]) :]


def _estimate_max_duration(text: str) -> int:
    """Returns the maximum duration of `text` in samples. Digits and capitals count triple."""
    return to_samples(0.4 + sum(0.1 if letter.islower() else 0.3 for letter in text[1:]))


def _build_storage_view(array: Frames) -> StorageView:
    return StorageView.from_array(np.array(array[None], np.float32, order="C"))
