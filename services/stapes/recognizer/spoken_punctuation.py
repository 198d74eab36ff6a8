"""Restores spoken punctuation words that the acoustic model transcribed as symbols."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from stapes.core.acoustic import AcousticOutput, ScoringRequest
from stapes.core.transcript import Word, get_outer_punctuation, normalize_word, to_samples
from stapes.language import Language
from stapes.models.acoustic.interface import AcousticModel
from stapes.rescoring.proposers.vocabulary.terms import get_punctuation_names

# The maximum natural-log cost of a punctuation word relative to silence. A word that was spoken
# costs little; one that was not costs 12 or more.
MAX_INSERTION_COST = {".": 7.0, ",": 10.0, ":": 7.0, "?": 7.0}
MIN_GAP_SAMPLES = to_samples(0.2)
MAX_GAP_SAMPLES = to_samples(1.5)
INSERTED_WORD_SAMPLES = to_samples(0.4)


class SpokenPunctuationDetector:
    def __init__(self, model: AcousticModel, language: Language) -> None:
        self._model = model
        self._language = language
        self._names = get_punctuation_names(language)

    def restore_punctuation(
        self, words: Sequence[Word], output: AcousticOutput, end_sample: int
    ) -> tuple[Word, ...]:
        """Returns `words` with each trailing symbol replaced by its name if the audio matches."""
        gaps = {}
        for i, (word, next_word) in enumerate(zip_longest(words, words[1:])):
            stop = min(next_word.start if next_word else end_sample, word.end + MAX_GAP_SAMPLES)
            if stop >= word.end + MIN_GAP_SAMPLES and self._is_candidate_gap(words[i : i + 2]):
                gaps[i] = ScoringRequest(
                    word.end, stop, ("", self._names[_get_trailing_symbol(word)])
                )
        if not gaps:
            return tuple(words)
        # After a symbol of its own, the model would give a punctuation word a low score.
        output = replace(output, words=tuple(map(_strip_symbol, output.words)))
        scores = dict(zip(gaps, self._model.score(output, list(gaps.values())), strict=True))
        result: list[Word] = []
        for i, word in enumerate(words):
            silence_score, name_score = scores.get(i, (0, -float("inf")))
            if silence_score - name_score <= MAX_INSERTION_COST.get(_get_trailing_symbol(word), 0):
                result += [_strip_symbol(word), *_build_name_words(gaps[i])]
            else:
                result.append(word)
        return tuple(result)

    def _is_candidate_gap(self, word_pair: Sequence[Word]) -> bool:
        # Excludes a decimal comma, and a symbol that already has an adjacent punctuation word.
        if not (symbol := _get_trailing_symbol(word_pair[0])):
            return False
        texts = [normalize_word(word) for word in word_pair]
        number_count = sum(text[:1].isdigit() or self._language.is_number(text) for text in texts)
        has_name = any(self._language.punctuation.get(text) in MAX_INSERTION_COST for text in texts)
        return not has_name and not (symbol == "," and number_count == 2)


def _get_trailing_symbol(word: Word) -> str:
    symbol = get_outer_punctuation([word])[1][-1:]
    return symbol if symbol in MAX_INSERTION_COST else ""


def _strip_symbol(word: Word) -> Word:
    return replace(word, text=word.text.removesuffix(_get_trailing_symbol(word)))


def _build_name_words(gap: ScoringRequest) -> list[Word]:
    texts = gap.texts[1].split()
    step = min(INSERTED_WORD_SAMPLES, gap.end - gap.start) // len(texts)
    return [Word(t, gap.start + i * step, gap.start + (i + 1) * step) for i, t in enumerate(texts)]
