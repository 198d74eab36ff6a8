"""Proposes edits of uncertain words from the hypothesis of a second acoustic model."""

import asyncio
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from rapidfuzz.distance import Indel

from stapes.core import transcript
from stapes.core.acoustic import Clip
from stapes.core.stream_items import RecognitionResult
from stapes.core.transcript import CorrectionSource, Word, normalize_word, normalize_words
from stapes.errors import UnavailableError
from stapes.language import Language
from stapes.language.lexicon.lexicon import Lexicon
from stapes.models.acoustic.interface import AcousticModel
from stapes.rescoring.edit import Edit, iter_spans, slice_span

HIGH_CONFIDENCE = 0.6  # a known word with this confidence is not uncertain
MAX_EDIT_WORDS = 3  # of both the replaced and the new words
TIME_TOLERANCE_SAMPLES = transcript.to_samples(0.3)  # between two models' times for one word
MIN_PHONETIC_SIMILARITY = 0.6
KNOWN_WORD_LOG_RATIO = 3.0  # natural-log prior of an edit that replaces known words
OOV_LOG_RATIO = 10.0  # and of one that replaces an out-of-vocabulary word

_EXECUTOR = ThreadPoolExecutor(1, "second-pass")  # shared by all streams


class SecondPassProposer:
    def __init__(
        self,
        model: AcousticModel,
        lexicon: Lexicon,
        language: Language,
        timeout_seconds: float = 20,
    ) -> None:
        self._model = model
        self._lexicon = lexicon
        self._timeout_seconds = timeout_seconds
        # Each model writes these differently, and no correction may change them.
        self._protected_words = language.number_words | language.unit_words | language.command_words
        self._protected_words |= language.fillers

    async def propose_edits(self, result: RecognitionResult) -> Sequence[Edit]:
        words, utterance = result.words, result.utterance
        if not (indexes := [i for i, word in enumerate(words) if self._is_uncertain_word(word)]):
            return []
        clip = Clip(utterance.audio, utterance.start, result.acoustic_output.language)
        hypothesis = await self._transcribe_clip(clip)
        edits = (self._find_edit(words, index, hypothesis) for index in indexes)
        return list(dict.fromkeys(filter(None, edits)))

    async def _transcribe_clip(self, clip: Clip) -> list[Word]:
        job = asyncio.get_running_loop().run_in_executor(_EXECUTOR, self._model.transcribe, [clip])
        try:
            async with asyncio.timeout(self._timeout_seconds):
                [output] = await job
        except TimeoutError:
            message = f"the second-pass model did not finish within {self._timeout_seconds:g} s"
            raise UnavailableError(message) from None
        except Exception as error:  # each inference runtime has its own exception types
            raise UnavailableError("the second-pass model failed") from error
        return [
            replace(w, text=part) for w in output.words for part in normalize_word(w).split("-")
        ]

    def _is_uncertain_word(self, word: Word) -> bool:
        is_confident = word.confidence >= HIGH_CONFIDENCE and not word.review_flag
        return self._is_editable_word(word) and not (is_confident and self._is_known_word(word))

    def _is_known_word(self, word: Word) -> bool:
        return self._lexicon.has_word(normalize_word(word))

    def _is_editable_word(self, word: Word) -> bool:
        is_ambiguous = word.review_flag is not None and len(word.review_flag.alternatives) > 1
        text = normalize_word(word)
        is_protected = text in self._protected_words or any(map(str.isdigit, text))
        return not (is_protected or is_ambiguous or word.written)

    def _find_edit(self, words: Sequence[Word], index: int, hypothesis: list[Word]) -> Edit | None:
        """Returns the edit of `words[index]` that best matches `hypothesis`, or None."""
        matches = [
            (
                self._compute_phonetic_similarity(old, new),
                -len(span),
                span.start,
                span.stop,
                normalize_words(new),
            )
            for span in iter_spans(len(words), MAX_EDIT_WORDS)
            if index in span and all(map(self._is_editable_word, old := slice_span(words, span)))
            for new in self._find_phrases(hypothesis, old[0].start, old[-1].end)
        ]
        similarity, _, start, stop, text = max(matches, default=(0, 0, 0, 0, ""))
        if similarity < MIN_PHONETIC_SIMILARITY:
            return None
        new = text.split()
        while start < stop and new and normalize_word(words[start]) == new[0]:
            start, new = start + 1, new[1:]
        while start < stop and new and normalize_word(words[stop - 1]) == new[-1]:
            stop, new = stop - 1, new[:-1]
        if not new or not start <= index < stop:
            return None
        text, old = " ".join(new), words[start:stop]
        flags = filter(None, (word.review_flag for word in old))
        if any(other.lower() != text for flag in flags for other in flag.alternatives):
            return None
        log_ratio = KNOWN_WORD_LOG_RATIO if all(map(self._is_known_word, old)) else OOV_LOG_RATIO
        return Edit(range(start, stop), text, CorrectionSource.SECOND_OPINION, log_ratio)

    def _find_phrases(self, words: list[Word], start: int, end: int) -> Iterator[Sequence[Word]]:
        # The phrases overlap samples `start` to `end`, within `TIME_TOLERANCE_SAMPLES`.
        start, end = start - TIME_TOLERANCE_SAMPLES, end + TIME_TOLERANCE_SAMPLES
        nearby = [word for word in words if word.end > start and word.start < end]
        for span in iter_spans(len(nearby), MAX_EDIT_WORDS):
            phrase = slice_span(nearby, span)
            if all(self._is_editable_word(w) and self._lexicon.has_word(w.text) for w in phrase):
                yield phrase

    def _compute_phonetic_similarity(
        self, left_words: Sequence[Word], right_words: Sequence[Word]
    ) -> float:
        texts = ("".join(map(normalize_word, words)) for words in (left_words, right_words))
        return Indel.normalized_similarity(*map(self._lexicon.rules.get_phonetic_key, texts))
