"""Normalizes the systematic misspellings of acoustic models, before rescoring."""

import re
from collections.abc import Sequence
from functools import cache

from stapes.core.transcript import Word, get_outer_punctuation, normalize_word
from stapes.language import Language
from stapes.language.data_files import read_table
from stapes.language.lexicon.lexicon import Lexicon
from stapes.language.phonetics import RewriteRules
from stapes.rescoring.edit import interpolate_word_times
from stapes.rescoring.proposers.vocabulary.terms import get_punctuation_names

MIN_PART_LETTERS = 3
KNOWN_WORD_ZIPF = 2.0  # a more frequent word, such as "Zeitpunkt", is never split


def normalize_model_output(
    words: Sequence[Word], language: str, spoken_punctuation: bool
) -> tuple[Word, ...]:
    result = list(words)
    for pattern, replacement in _load_rewrites(language, spoken_punctuation):
        text = " ".join(word.text for word in result)
        for match in reversed(list(pattern.finditer(text))):
            span = slice(text.count(" ", 0, match.start()), text.count(" ", 0, match.end()) + 1)
            result[span] = interpolate_word_times(result[span], match.expand(replacement).split())
    return tuple(result)


@cache
def _load_rewrites(language: str, spoken_punctuation: bool) -> RewriteRules:
    table = read_table(language, "output_normalization")
    return tuple(
        (re.compile(rf"(?<!\S)(?:{pattern})(?!\S)", re.IGNORECASE | re.VERBOSE), replacement)
        for pattern, replacement in table["always"] + table["dictated"] * spoken_punctuation
    )


class PunctuationWordSplitter:
    """Splits spoken punctuation from an adjoining word, as in "Hustenpunkt"."""

    def __init__(self, language: Language, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._punctuation = language.punctuation
        names = get_punctuation_names(language)
        # "Kolon" is a prefix of many terms, and a leading "Punkt" is rarely punctuation.
        infixes = [names[symbol] for symbol in ":," if not lexicon.is_medical(names[symbol])]
        self._pattern = re.compile(rf"-?({'|'.join(infixes)}|{names['.']}$)-?", re.IGNORECASE)

    def split_words(self, words: Sequence[Word]) -> tuple[Word, ...]:
        return tuple(part for word in words for part in self._split_word(word))

    def _split_word(self, word: Word) -> list[Word]:
        opening, closing = get_outer_punctuation([word])
        letters = word.text.removeprefix(opening).removesuffix(closing)
        parts = list(filter(None, self._pattern.split(letters)))
        if len(parts) < 2 or min(map(len, parts)) < MIN_PART_LETTERS or self._is_known_word(word):
            return [word]
        parts[0], parts[-1] = opening + parts[0], parts[-1] + closing
        return interpolate_word_times([word], parts)

    def _is_known_word(self, word: Word) -> bool:
        entry = self._lexicon.get_listed_entry(text := normalize_word(word))
        return text in self._punctuation or bool(entry and entry.zipf >= KNOWN_WORD_ZIPF)
