"""The entities that taggers return. Each covers the input tokens in `range(start, end)`."""

from dataclasses import dataclass

from stapes.core.transcript import TokenType
from stapes.language.schema import Unit


@dataclass(frozen=True, slots=True)
class Span:
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Number(Span):
    """A parsed number. In every language, `digits` uses "." and no grouping, as in "-1250.50"."""

    digits: str
    template: str = "{}"  # format string for the digits ("{}s", "{}/3"), or literal text ("1-0-1")
    scale: int = 1  # value of the last word, if that is a scale word such as "hundred"
    source_text: str | None = None  # the input text, if it was already in digits
    is_code: bool = False  # a year or a string of digits, which is never grouped

    @property
    def value(self) -> float:
        return float(self.digits)

    @property
    def is_integer(self) -> bool:
        return self.digits.isdigit() and self.template == "{}"


@dataclass(frozen=True, slots=True)
class AmbiguousNumber(Span):
    """A number phrase with more than one interpretation."""

    alternatives: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Measure(Span):
    """A unit and its divisors, such as mg/kg/day."""

    unit: Unit
    divisors: tuple[Unit, ...] = ()
    source_text: str | None = None


@dataclass(frozen=True, slots=True)
class Amount:
    number: Number
    measure: Measure | None

    @property
    def end(self) -> int:
        return (self.measure or self.number).end


@dataclass(frozen=True, slots=True)
class Connector:
    """The operator between two amounts. If `symbol` is None, `text` is rendered instead."""

    name: str
    text: str
    symbol: str | None = None


@dataclass(frozen=True, slots=True)
class Quantity(Span):
    """One amount, or several connected amounts: 25 mg, 4–15 mm, 120/80, 3 x 4 cm."""

    amounts: tuple[Amount, ...]
    connectors: tuple[Connector, ...] = ()
    needs_digits: bool = False
    is_pronoun: bool = False  # "no one", "the left one"
    template: str = "{}"  # format string for the amounts: "{}-year-old", "q{}h", "{}+"

    @property
    def has_unit(self) -> bool:
        return any(amount.measure for amount in self.amounts)


@dataclass(frozen=True, slots=True)
class Ordinal(Span):
    value: int
    last_word: str  # its ending determines the grammatical gender


@dataclass(frozen=True, slots=True)
class Day(Span):
    """The first day of a date range, which omits its month, as "3." does in "3. bis 5. Februar"."""

    value: int


@dataclass(frozen=True, slots=True)
class Date(Span):
    month_name: str  # empty if the month was spoken as a number
    month: int
    day: int | None
    year: int | None


@dataclass(frozen=True, slots=True)
class Time(Span):
    hour: int
    minute: int | None  # None for "two o'clock", which may be a position
    suffix: str = ""  # "AM", "PM", "o'clock", or "24" for the 24-hour clock


@dataclass(frozen=True, slots=True)
class Term(Span):
    """A term whose spelling is independent of the formatting options."""

    text: str
    token_type: TokenType = TokenType.ACRONYM
    is_title: bool = False


@dataclass(frozen=True, slots=True)
class ListItem(Span):
    number: int
