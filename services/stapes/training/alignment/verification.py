"""Verifies written text by acoustic scoring wherever the hypothesis differs from the text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from stapes.core.acoustic import AcousticOutput, ScoringRequest
from stapes.core.transcript import Word
from stapes.language import Language
from stapes.language.spoken_form.slots import Slot, SlotType
from stapes.models.acoustic.interface import AcousticModel
from stapes.training.alignment.word_matching import WordMatch, normalize_token

# How far the written text may score below the hypothesis, in nats. Misrecognized terms are the most
# valuable training data, and the hypothesis's advantage grows with their length.
BASE_MARGIN, MARGIN_PER_LETTER = 5.0, 1.0
NUMBER_MARGIN = 3.0  # a note may round or correct a number, and "fifty" sounds like "fifteen"
CORRECTED_TEXT_FACTOR = 3  # scales the tolerances for a text that was checked against the audio
BONUS_PER_LETTER = 1.0  # offsets the model's bias to the shortest spoken form on unclear audio
MAX_MISMATCH_LETTERS = 120
REPEAT_WINDOW_WORDS = 4  # maximum distance between a word and its repetition

_MatchedSlot = tuple[Slot, WordMatch | None]
_Scorer = Callable[[Sequence[str]], list[float]]


@dataclass(frozen=True, slots=True)
class AlignedSpan:
    words: Sequence[Word]  # recognized
    slots: Sequence[Slot]  # to include in the clip's text
    spoken_text: str | None  # None if the audio and the text differ


@dataclass(frozen=True, slots=True)
class SpanVerifier:
    model: AcousticModel
    language: Language
    is_corrected: bool
    is_punctuation_spoken: bool

    def verify_spans(
        self, output: AcousticOutput, word_offset: int, slots: Sequence[_MatchedSlot], window: range
    ) -> list[AlignedSpan]:
        """Returns spans aligning `slots` with `output`, whose first word index is `word_offset`."""
        words, cursor = output.words, 0
        spans: list[AlignedSpan] = []
        pending: list[Slot] = []
        for slot, match in slots:
            if not (match and match.is_exact and match.word_range.stop <= word_offset + len(words)):
                pending.append(slot)
                continue
            start, stop = match.word_range.start - word_offset, match.word_range.stop - word_offset
            spans += self._verify_mismatch(output, range(cursor, start), pending, window)
            matched = words[start:stop]
            spans.append(AlignedSpan(matched, [slot], " ".join(map(normalize_token, matched))))
            pending, cursor = [], stop
        spans += self._verify_mismatch(output, range(cursor, len(words)), pending, window)
        return spans

    def _verify_mismatch(
        self, output: AcousticOutput, indexes: range, slots: list[Slot], window: range
    ) -> Iterator[AlignedSpan]:
        words = output.words[indexes.start : indexes.stop]
        punctuation = [slot for slot in slots if slot.type is SlotType.PUNCTUATION]
        word_slots = [slot for slot in slots if slot.type is SlotType.WORD]
        if not (words or word_slots or (punctuation and self.is_punctuation_spoken)):
            yield from [AlignedSpan((), punctuation, "")] * bool(punctuation)
            return
        letter_count = sum(len(slot.spoken_forms[0]) for slot in word_slots if slot.spoken_forms)
        factor = CORRECTED_TEXT_FACTOR if self.is_corrected else 1
        if letter_count <= MAX_MISMATCH_LETTERS * factor:
            start = output.words[indexes.start - 1].end if indexes.start else window.start
            end = next((word.start for word in output.words[indexes.stop :]), window.stop)

            def score_texts(texts: Sequence[str]) -> list[float]:
                return self.model.score(output, [ScoringRequest(start, end, tuple(texts))])[0]

            prefix, suffix = self._find_disfluencies(output, indexes)
            alternatives = [("", prefix), *map(self._get_spoken_forms, slots), ("", suffix)]
            forms = self._select_forms(alternatives, score_texts)
            hypothesis, spoken = " ".join(map(normalize_token, words)), _join_spoken_forms(forms)
            hypothesis_score, text_score = score_texts([hypothesis, spoken])
            if hypothesis_score - text_score <= self._get_margin(hypothesis, spoken, letter_count):
                pairs = zip(slots, forms[1:-1], strict=True)
                included = [s for s, form in pairs if form or s.type is SlotType.PUNCTUATION]
                yield AlignedSpan(words, included, spoken)
                return
        if not words:  # the written words were not spoken, so the audio is complete without them
            yield AlignedSpan((), punctuation, "")
            return
        if not self.is_punctuation_spoken:
            leading = takewhile(lambda slot: slot.type is SlotType.PUNCTUATION, slots)
            yield AlignedSpan((), list(leading), "")
        yield AlignedSpan(words, (), None)

    def _get_margin(self, hypothesis: str, spoken_text: str, letter_count: int) -> float:
        if self.is_corrected:
            return CORRECTED_TEXT_FACTOR * (BASE_MARGIN + MARGIN_PER_LETTER * letter_count)
        if all(
            any(map(self.language.is_number, text.split())) for text in (hypothesis, spoken_text)
        ):
            return NUMBER_MARGIN
        letter_count = min(letter_count, len(hypothesis.replace(" ", "")))
        return BASE_MARGIN + MARGIN_PER_LETTER * letter_count

    def _find_disfluencies(self, output: AcousticOutput, indexes: range) -> tuple[str, str]:
        """Returns the fillers and repetitions at the start and at the end of `indexes`."""
        words = [normalize_token(word) for word in output.words]

        def is_disfluent(index: int) -> bool:
            word, start = words[index], max(0, index - REPEAT_WINDOW_WORDS)
            neighbors = words[start:index] + words[index + 1 : index + 1 + REPEAT_WINDOW_WORDS]
            is_repeat = word in neighbors and not self.language.is_number(word)
            return is_repeat or word in self.language.fillers

        prefix = [words[i] for i in takewhile(is_disfluent, indexes)]
        suffix = [words[i] for i in takewhile(is_disfluent, indexes[len(prefix) :][::-1])]
        return " ".join(prefix), " ".join(reversed(suffix))

    def _get_spoken_forms(self, slot: Slot) -> tuple[str, ...]:
        forms = slot.spoken_forms
        if slot.type is SlotType.WORD:
            return forms or ("",)
        # A label such as "D:" is too short to distinguish from noise.
        may_be_spoken = self.is_punctuation_spoken and forms and len(forms[0]) > 2
        return ("", forms[0]) if may_be_spoken else ("",)

    def _select_forms(self, alternatives: list[tuple[str, ...]], score_texts: _Scorer) -> list[str]:
        """Returns the best-scoring form of each of `alternatives`, chosen from left to right."""
        bonus = BONUS_PER_LETTER if self.is_corrected else 0
        selected = [forms[0] for forms in alternatives]
        for index, forms in enumerate(alternatives):
            if len(set(forms)) > 1:
                texts = [
                    _join_spoken_forms([*selected[:index], f, *selected[index + 1 :]])
                    for f in forms
                ]
                pairs = zip(score_texts(texts), forms, strict=True)
                selected[index] = max(pairs, key=lambda pair: pair[0] + bonus * len(pair[1]))[1]
        return selected


def _join_spoken_forms(forms: Sequence[str]) -> str:
    return " ".join(filter(None, forms))
