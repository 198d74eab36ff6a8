"""What the vocabulary knows about a word."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum


class WordCategory(Enum):
    COMMON = "common"  # an ordinary word, names included
    DRUG = "drug"
    CONDITION = "condition"
    ANATOMY = "anatomy"
    ORGANISM = "organism"
    PROCEDURE = "procedure"
    MEDICAL = "medical"  # any other clinical word


@dataclass(frozen=True, slots=True)
class LexiconEntry:
    word: str  # as spoken, in lower case
    written: str  # its usual casing
    category: WordCategory
    zipf: float  # estimated log10 occurrences per billion words of clinical dictation
    general_zipf: float  # the same in general text; 0 if too rare to be counted
    variant_of: str | None = None  # the US form of a spelling variant
    is_generated: bool = False  # a plural or possessive made by rule


@dataclass(frozen=True)
class LexiconData:
    entries: list[LexiconEntry]  # sorted by word
    bigram_weights: dict[tuple[str, str], float]  # weighted counts of adjacent words
    rare_words: Collection[str] = ()  # right words that are only to be left alone
