"""Counts the punctuation and number errors that word-level normalization hides."""

import re
import unicodedata

from rapidfuzz.distance import Levenshtein

from stapes.evaluation.conventions import get_conventions

# Normalizes typographic variants, and maps a line break to a token.
TYPOGRAPHY_MAP = str.maketrans("‐‑‒–—−“”„«»’\n", '------"""""\'↵', "\r")
PARAGRAPH_PATTERN = re.compile(r"↵(?:\s*↵)+")
PUNCTUATION = frozenset('.,:;?!()"-/↵¶')
# A sign or a leading point is part of a number unless it follows a word, as in "GLP-1".
NUMBER_PATTERN = r"(?:(?<![\w.])[-+]?\.?)?\d+(?:[-.,:/]\d+)*"
# Punctuation inside a word or a number (mg/dL, 37.2, 8:30) is not dictated, so it is not a token.
TOKEN_PATTERN = re.compile(rf"{NUMBER_PATTERN}(?:[-/]?\w+)*|\w+(?:[-/'.]\w+)*|\S")


def tokenize_text(text: str) -> list[str]:
    """Returns the lower-case words, numbers, punctuation and line breaks of `text`."""
    text = unicodedata.normalize("NFC", text).translate(TYPOGRAPHY_MAP)
    return TOKEN_PATTERN.findall(PARAGRAPH_PATTERN.sub("¶", text).lower())


def extract_numbers(text: str, language: str) -> list[str]:
    """Returns the numbers in `text` with signs and separators, and number words as digits."""
    # Small numbers are written as words, and "two" for "three" is as wrong as 20 for 30.
    digits = get_conventions(language).digits
    tokens = (digits.get(token, token) for token in tokenize_text(text))
    return re.findall(NUMBER_PATTERN, " ".join(tokens))


def count_number_errors(reference: str, hypothesis: str, language: str) -> tuple[int, int]:
    """Returns the edit distance of the two texts' numbers, and their count in `reference`."""
    expected = extract_numbers(reference, language)
    return Levenshtein.distance(expected, extract_numbers(hypothesis, language)), len(expected)


def count_punctuation_matches(reference: str, hypothesis: str) -> tuple[int, int, int]:
    """Returns the counts of correctly aligned, reference and hypothesis punctuation tokens."""
    expected, actual = tokenize_text(reference), tokenize_text(hypothesis)
    blocks = Levenshtein.editops(expected, actual).as_matching_blocks()
    aligned = [token for block in blocks for token in expected[block.a : block.a + block.size]]
    return _count_punctuation(aligned), _count_punctuation(expected), _count_punctuation(actual)


def _count_punctuation(tokens: list[str]) -> int:
    return sum(token in PUNCTUATION for token in tokens)
