"""Converts a written note to its dictated form."""

import re
from functools import cache

from stapes.language import Language
from stapes.language.spoken_form import numbers
from stapes.language.spoken_form.entity_pattern import build_entity_pattern
from stapes.language.spoken_form.table import VerbalizationTable, load_verbalization_table
from stapes.language.spoken_form.terms import WORD_PATTERN, verbalize_term

YEAR_RANGE = range(1900, 2100)
_BULLET = re.compile(r"^[ \t]*[-*•·]+[ \t]", re.MULTILINE)
_LINE_WRAP = re.compile(r"\n(?=[a-z])")  # a line that starts in lowercase was wrapped by an editor
_LEXEME = re.compile(rf"{WORD_PATTERN}|\n\s*\n|[.,:;?!()\n]|(?<= )/(?= )")


def verbalize_words(text: str, language: Language) -> list[str]:
    """Returns the lowercase spoken words of `text`, with punctuation replaced by its name."""
    if not language.is_formatted:
        return re.findall(WORD_PATTERN, text.lower())
    table = load_verbalization_table(language.tag)
    text = _LINE_WRAP.sub(" ", _BULLET.sub("", text.strip()))
    words: list[str] = []
    for lexeme in _LEXEME.findall(verbalize_text(text, language)):
        if lexeme.isspace():
            lexeme = "\n\n"[: lexeme.count("\n")]
        words += table.punctuation_names.get(lexeme, lexeme).replace("-", " ").split()
    return words


def verbalize_text(text: str, language: Language) -> str:
    """Returns `text` in lowercase, with numbers, units, dates and abbreviations spelled out."""
    verbalizer = load_verbalizer(language.tag)
    text = re.sub("[µμ](?=[gLlm])", "u", text)  # a micro sign, not the Greek letter
    text = verbalizer.table.normalize_text(text)
    return verbalizer.pattern.sub(lambda m: f" {verbalizer.verbalize_match(m)} ", text).lower()


class _Verbalizer:
    def __init__(self, table: VerbalizationTable) -> None:
        self.table = table
        self._units = {self._normalize_symbol(s): unit for s, unit in table.units.items()}
        self._divisors = {self._normalize_symbol(s): name for s, name in table.divisors.items()}
        self.pattern = build_entity_pattern(table, self._units, self._divisors)

    def _normalize_symbol(self, symbol: str) -> str:
        return self.table.normalize_text(symbol.replace("µ", "u"))

    def verbalize_match(self, match: re.Match[str]) -> str:
        table = self.table
        if match["term"]:
            return verbalize_term(match[0], table.language)[0]
        if match["amounts"]:
            return self._verbalize_quantity(match)
        if match["date"]:
            return self._verbalize_numeric_date(match["date"])
        if match["month"]:
            return self._verbalize_date(match["month"], match["day"], match["year"])
        if match["hour"]:
            return self._verbalize_time(int(match["hour"]), int(match["minute"] or 0))
        if match["ordinal"]:
            return numbers.verbalize_ordinal(match["ordinal"], table)
        if match["decade"]:
            return table.decades[int(match["decade"])]
        if match["dotted"]:
            return " ".join(match["dotted"].split("."))
        return (table.signs.get(match[0]) or table.abbreviations[match["abbreviation"]])[0]

    def _verbalize_quantity(self, match: re.Match[str]) -> str:
        table, words = self.table, self.table.words
        output = [words["minus"]] if match["minus"] else []
        is_schedule = table.language.formats["dose_separator"] and match["amounts"].count("-") > 1
        connectors = {"-": " " if is_schedule else words["range"], "/": words["ratio"]}
        for part in re.split("([-/])", match["amounts"]):
            is_year = len(part) == 4 and part.isdecimal() and int(part) in YEAR_RANGE
            if is_year and not match["unit"]:
                output.append(numbers.verbalize_pairs(part, table))
            else:
                amount = "0" + part if part.startswith(".") else part
                output.append(connectors.get(part) or numbers.verbalize_amount(amount, table))
        if match["unit"]:
            unit = self._units[match["unit"]]
            if match["amounts"] == "1":
                output[-1:] = words["one"], unit.singular
            else:
                output.append(unit.plural)
            for symbol in match["divisors"].split("/")[1:]:
                output += words["per"], self._divisors[symbol]
        return " ".join(output)

    def _verbalize_numeric_date(self, text: str) -> str:
        if "-" in text:
            year, month, day = text.split("-")
        else:
            day, month, year = re.split("[/.]", text)
            if self.table.language.formats["short_date"].startswith("{month"):
                day, month = month, day
        if int(month) not in self.table.months:
            month, day = day, month
        return self._verbalize_date(self.table.months.get(int(month), ""), day, year)

    def _verbalize_date(self, month: str, day: str, year: str | None) -> str:
        table, day = self.table, str(int(day))
        ordinal = numbers.verbalize_ordinal(day, table)
        day = ordinal if day == "1" else numbers.verbalize_amount(day, table)
        template = table.formats["date" if year else "day"]
        year = year and numbers.verbalize_pairs(year, table)
        return template.format(month=month, ordinal=ordinal, day=day, year=year)

    def _verbalize_time(self, hour: int, minute: int) -> str:
        table, formats = self.table, self.table.formats
        if "clock" not in formats:
            return numbers.verbalize_pairs(str(hour * 100 + minute if minute else hour), table)
        template = formats["clock"] if minute else formats.get("hour", formats["clock"])
        minute_text = table.cardinals[minute] if minute else ""
        zero = table.words.get("oh", "") if 0 < minute < 10 else ""
        return template.format(hour=table.cardinals[hour], minute=f"{zero} {minute_text}")


@cache
def load_verbalizer(tag: str) -> _Verbalizer:
    return _Verbalizer(load_verbalization_table(tag))
