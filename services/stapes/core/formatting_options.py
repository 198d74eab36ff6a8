"""Formatting options. The first member of each enum is its default."""

from dataclasses import dataclass
from enum import Enum, auto

from stapes.core.wire_tags import wire_tags

MAX_REPLACEMENTS = 1000


class Punctuation(Enum):
    SPOKEN = auto()  # "period" writes "."
    NONE = auto()  # "period" stays a word, and no punctuation is added
    AUTOMATIC = auto()  # "period" stays a word, and the model's punctuation and case stay


class Dates(Enum):
    LONG = auto()  # February 3, 2025
    SHORT = auto()  # 02/03/2025
    ISO = auto()  # 2025-02-03
    AS_DICTATED = auto()


class Times(Enum):
    LOCALE = auto()  # 2:15 PM in English
    H24 = auto()  # 14:15
    AS_DICTATED = auto()


class Numerals(Enum):
    ABOVE_NINE = auto()  # nine, 10; ninth, 10th
    DIGITS = auto()  # 9, 10; 9th, 10th
    AS_DICTATED = auto()


class Ranges(Enum):
    DASH = auto()  # 4–15 mm
    WORD = auto()  # 4 to 15 mm
    AS_DICTATED = auto()


class Measurements(Enum):
    ABBREVIATED = auto()  # 25 mg
    SPELLED_OUT = auto()  # 25 milligrams
    AS_DICTATED = auto()


class Disfluencies(Enum):
    REMOVED = auto()
    VERBATIM = auto()  # "the [uh] patient"


@wire_tags("find replace")
@dataclass(frozen=True, slots=True)
class Replacement:
    find: str
    replace: str


@wire_tags("punctuation dates times numbers ordinals ranges measurements disfluencies replacements")
@dataclass(frozen=True, slots=True)
class FormattingOptions:
    punctuation: Punctuation = Punctuation.SPOKEN
    dates: Dates = Dates.LONG
    times: Times = Times.LOCALE
    numbers: Numerals = Numerals.ABOVE_NINE
    ordinals: Numerals = Numerals.ABOVE_NINE
    ranges: Ranges = Ranges.DASH
    measurements: Measurements = Measurements.ABBREVIATED
    disfluencies: Disfluencies = Disfluencies.REMOVED
    replacements: tuple[Replacement, ...] = ()
