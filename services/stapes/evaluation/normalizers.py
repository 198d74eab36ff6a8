"""Normalizes text, for scoring against references with an inconsistent style."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache

from text_to_num import alpha2digit  # type: ignore[import-untyped]
from whisper_normalizer.english import EnglishTextNormalizer  # type: ignore[import-untyped]

from stapes.evaluation.conventions import get_base_language, get_conventions

TEXT2NUM_LANGUAGES = ("de", "es", "fr", "it", "nl", "pt")
LONE_NUMBER_THRESHOLD = 1.5  # a lone number below this stays a word: "ein Mann", "un homme"
THOUSANDS_PATTERN = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:[. ]\d{3})+(?!\d)")
NUMBER_PATTERN = re.compile(r"(\d+(?:[.,]\d+)*)")


def normalize_text(text: str, language: str) -> str:
    if get_base_language(language) == "en":
        # Whisper's spelling table lacks this pair, which is 1 in 30 words of a consultation.
        return re.sub(r"\bok\b", "okay", _load_english_normalizer()(text))
    return _normalize_non_english_text(text, get_base_language(language))


@cache
def _load_english_normalizer() -> Callable[[str], str]:
    normalizer: Callable[[str], str] = EnglishTextNormalizer()
    return normalizer


def _normalize_non_english_text(text: str, language: str) -> str:
    # Whisper's basic normalizer would split "2,5", keep number words and drop bracketed text.
    conventions = get_conventions(language)
    text = unicodedata.normalize("NFKC", text).lower().replace("œ", "oe")
    text = THOUSANDS_PATTERN.sub(lambda number: re.sub(r"\D", "", number[0]), text)
    if language in TEXT2NUM_LANGUAGES:
        text = alpha2digit(text, language, LONE_NUMBER_THRESHOLD)
    parts = NUMBER_PATTERN.split(text.replace("%", f" {conventions.percent_word} "))
    parts[::2] = map(_remove_symbols, parts[::2])
    words = (word for word in "".join(parts).split() if word not in conventions.fillers)
    return " ".join(conventions.digits.get(word, word) for word in words)


def _remove_symbols(text: str) -> str:
    return "".join(" " if unicodedata.category(char)[0] in "PS" else char for char in text)
