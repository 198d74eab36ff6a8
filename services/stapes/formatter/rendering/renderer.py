"""Renders tagged entities according to the formatting options."""

from dataclasses import dataclass

from stapes.core.formatting_options import (
    Dates,
    FormattingOptions,
    Measurements,
    Numerals,
    Ranges,
    Times,
)
from stapes.core.transcript import TokenType
from stapes.formatter.taggers.entities import (
    Amount,
    Date,
    Day,
    Measure,
    Number,
    Ordinal,
    Quantity,
    Span,
    Time,
)
from stapes.language import Language

_MIN_GROUPED_DIGITS = 5


@dataclass(frozen=True, slots=True)
class EntityRenderer:
    language: Language
    options: FormattingOptions

    def render_entity(self, entity: Span) -> tuple[str, TokenType] | None:
        """Returns the text and the token type of `entity`, or None to keep the dictated words."""
        options = self.options
        match entity:
            case Quantity() if not self._is_kept_as_dictated(entity):
                return self._render_quantity(entity), _get_token_type(entity)
            case Ordinal() if not _is_spelled_out(options.ordinals, entity.value < 10):
                return self._render_ordinal(entity), TokenType.ORDINAL
            case Date() if options.dates is not Dates.AS_DICTATED:
                return self._render_date(entity), TokenType.DATE
            case Day() if options.dates is not Dates.AS_DICTATED:
                suffix = self.language.formats["ordinal_suffix"]
                return self._render_day(entity.value) + suffix, TokenType.DATE
            case Time() if options.times is not Times.AS_DICTATED:
                return self._render_time(entity), TokenType.TIME
        return None

    def _is_kept_as_dictated(self, quantity: Quantity) -> bool:
        options, token_type = self.options, _get_token_type(quantity)
        is_measurement = token_type is TokenType.MEASUREMENT or quantity.has_unit
        if is_measurement and options.measurements is Measurements.AS_DICTATED:
            return True
        if token_type is not TokenType.NUMBER:
            return token_type is TokenType.RANGE and options.ranges is Ranges.AS_DICTATED
        number = quantity.amounts[0].number
        is_small = number.is_integer and len(number.digits) == 1 and not number.source_text
        if options.numbers is Numerals.DIGITS:
            return quantity.is_pronoun and not quantity.needs_digits
        return _is_spelled_out(options.numbers, is_small and not quantity.needs_digits)

    def _render_quantity(self, quantity: Quantity) -> str:
        shared_measure = quantity.amounts[-1].measure  # in "1.0 to 2.0 mg", both numbers are doses
        text = self._render_amount(quantity.amounts[0], shared_measure)
        for connector, amount in zip(quantity.connectors, quantity.amounts[1:], strict=True):
            is_word = connector.name == "range" and self.options.ranges is Ranges.WORD
            text += f" {connector.text} " if is_word or not connector.symbol else connector.symbol
            text += self._render_amount(amount, shared_measure)
        return quantity.template.format(text)

    def _render_amount(self, amount: Amount, shared_measure: Measure | None) -> str:
        text = self._render_number(amount.number, amount.measure or shared_measure)
        return text + self._render_measure(amount.measure, text == "1") if amount.measure else text

    def _render_number(self, number: Number, measure: Measure | None) -> str:
        formats = self.language.formats
        integer, _, decimals = number.digits.partition(".")
        if measure and measure.unit.is_dose and all(d.type != "volume" for d in measure.divisors):
            decimals = decimals.rstrip("0")  # 5.0 mg is misread as 50 mg; concentrations keep zeros
        is_amount = measure is not None or not (number.is_code or number.source_text)
        digits = integer.lstrip("+-")
        if is_amount and len(digits) >= _MIN_GROUPED_DIGITS and digits[0] != "0":
            grouped_digits = f"{int(digits):,}".replace(",", formats["thousands"])
            integer = integer.removesuffix(digits) + grouped_digits
        elif number.source_text:
            integer = number.source_text.partition(formats["decimal"])[0]
        return number.template.format(integer + (decimals and formats["decimal"] + decimals))

    def _render_measure(self, measure: Measure, is_singular: bool) -> str:
        unit, divisors = measure.unit, measure.divisors
        name = unit.singular if is_singular else unit.plural
        if self.options.measurements is Measurements.SPELLED_OUT:
            eponyms = self.language.cues["eponyms"]
            name = " ".join(word.capitalize() if word in eponyms else word for word in name.split())
            return " " + self.language.formats["per"].join([name, *(d.singular for d in divisors)])
        symbol = name if unit.type == "named" else measure.source_text or unit.symbol
        space = "" if unit.type == "attached" else " "
        return space + "/".join([symbol, *(divisor.symbol for divisor in divisors)])

    def _render_ordinal(self, ordinal: Ordinal) -> str:
        digits, endings = str(ordinal.value), self.language.ordinal_endings
        keys = (key for key in endings if digits.endswith(key) or ordinal.last_word.endswith(key))
        return digits + endings[max(keys, key=len)]

    def _render_day(self, day: int) -> str:
        return self.language.formats.get("first_day", "1") if day == 1 else str(day)

    def _render_date(self, date: Date) -> str:
        if self.options.dates is Dates.ISO and date.year:
            return f"{date.year}-{date.month:02}" + (f"-{date.day:02}" if date.day else "")
        length = "short" if self.options.dates is Dates.SHORT or not date.month_name else "long"
        precision = "month" if date.day is None else "day" if date.year is None else "date"
        template = self.language.formats[f"{length}_{precision}"]
        day = self._render_day(date.day) if date.day and length == "long" else date.day
        return template.format(name=date.month_name, month=date.month, day=day, year=date.year)

    def _render_time(self, time: Time) -> str:
        formats, hour, minute = self.language.formats, time.hour, time.minute
        if minute is None:
            return f"{hour} {time.suffix}"
        if "clock_hour" in formats and self.options.times is Times.LOCALE:  # 8h, 8h30
            return formats["clock" if minute else "clock_hour"].format(hour=hour, minute=minute)
        if time.suffix == "24" or (time.suffix and self.options.times is Times.H24):
            hour = hour if time.suffix == "24" else hour % 12 + 12 * (time.suffix == "PM")
            return formats["clock_24"].format(hour=hour, minute=minute)
        return f"{formats['clock'].format(hour=hour, minute=minute)} {time.suffix}".rstrip()


def _is_spelled_out(option: Numerals, is_small: bool) -> bool:
    return option is Numerals.AS_DICTATED or (option is Numerals.ABOVE_NINE and is_small)


def _get_token_type(quantity: Quantity) -> TokenType:
    names = {connector.name for connector in quantity.connectors}
    if names & {"range", "through"}:
        return TokenType.RANGE
    is_measurement = names & {"ratio", "dimension"} or quantity.has_unit
    return TokenType.MEASUREMENT if is_measurement else TokenType.NUMBER
