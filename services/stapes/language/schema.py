"""The loaded form of a formatting table. Comments in `data/*/formatting.toml` describe it."""

from collections.abc import Mapping
from dataclasses import dataclass

from stapes.language.numerals import NumberSplitter
from stapes.language.phrase_matcher import PhraseMatcher


@dataclass(frozen=True, slots=True)
class PunctuationSymbol:
    name: str
    written: str
    joins_left: bool = True
    joins_right: bool = False
    ends_sentence: bool = False


@dataclass(frozen=True, slots=True)
class Unit:
    symbol: str
    singular: str
    plural: str
    type: str

    @property
    def is_dose(self) -> bool:
        return self.type in ("dose", "named")


@dataclass(frozen=True, slots=True)
class Grammar:
    short_hundreds: bool
    leading_point: bool
    month_first: bool
    meridiem_clock: bool
    joins_numbers: bool
    capitalizes_nouns: bool
    drops_stutters: bool
    has_dictionary: bool


@dataclass(frozen=True, slots=True, eq=False)
class Language:
    code: str  # "en"
    tag: str  # "en-GB" if the region has a table, otherwise `code`
    is_formatted: bool  # if false, the model's text passes through unchanged
    grammar: Grammar
    cardinals: Mapping[str, int]
    hundreds: Mapping[str, int]
    ordinals: Mapping[str, int]
    scales: Mapping[str, int]
    decades: Mapping[str, int]
    denominators: Mapping[str, int]
    cardinal_phrases: PhraseMatcher[int]  # numbers without a scale word
    ordinal_phrases: PhraseMatcher[int]
    splitter: NumberSplitter | None
    month_numbers: Mapping[str, int]
    month_names: Mapping[str, str]
    formats: Mapping[str, str]
    ordinal_endings: Mapping[str, str]
    cues: Mapping[str, frozenset[str]]  # empty for a name that the table omits
    idioms: Mapping[str, PhraseMatcher[str]]  # empty for a name that the table omits
    word_classes: Mapping[str, str]
    code_ranges: Mapping[str, tuple[int, ...]]
    titles: Mapping[str, str]
    terms: PhraseMatcher[str]
    letter_names: Mapping[str, str]
    respellings: Mapping[str, str]
    letter_respellings: Mapping[int, str]
    entity_start_words: frozenset[str]  # multi-letter words that can start an entity
    unit_phrases: PhraseMatcher[Unit]
    divisor_phrases: PhraseMatcher[Unit]
    punctuation_phrases: PhraseMatcher[PunctuationSymbol]
    punctuation_symbols: Mapping[str, PunctuationSymbol]
    punctuation_weights: Mapping[str, float]
    # Spoken phrase to written form. The first phrase for each form is the preferred one.
    units: Mapping[str, str]
    divisors: Mapping[str, str]
    punctuation: Mapping[str, str]
    # Single lowercase words, which other services must not alter.
    number_words: frozenset[str]
    unit_words: frozenset[str]
    command_words: frozenset[str]
    fillers: frozenset[str]
    backchannels: frozenset[str]
    months: frozenset[str]

    def split_word(self, word: str) -> list[str]:
        """Returns the parts of the lowercase `word`, split at hyphens and number morphemes."""
        parts = word.split("-")
        return [m for p in parts for m in self.splitter.split_word(p)] if self.splitter else parts

    def is_number(self, word: str) -> bool:
        """Returns whether the lowercase `word` is a number word or starts with one."""
        return word in self.number_words or self.split_word(word)[0] in self.number_words
