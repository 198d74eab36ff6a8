"""Verbalizes numbers."""

from stapes.language.spoken_form.table import VerbalizationTable

MAX_AMOUNT_DIGITS = 9  # a longer number is read digit by digit


def verbalize_amount(text: str, table: VerbalizationTable) -> str:
    formats = table.language.formats
    integer, _, decimals = text.replace(formats["thousands"], "").partition(formats["decimal"])
    is_code = len(integer) > MAX_AMOUNT_DIGITS or (len(integer) > 1 and int(integer[0]) == 0)
    head = _spell_digits(integer, table) if is_code else _verbalize_cardinal(int(integer), table)
    if not decimals:
        return head
    is_number = table.decimals_as_number and len(decimals) <= 3
    tail = verbalize_amount(decimals, table) if is_number else _spell_digits(decimals, table)
    return f"{head} {table.words['point']} {tail}"


def list_spoken_forms(text: str, table: VerbalizationTable) -> list[str]:
    """Returns the spoken forms of the number `text`, such as "one twenty five" for "125"."""
    forms = [verbalize_amount(text, table)]
    if not text.isdecimal() or len(text) == 1:
        return forms
    digits = _spell_digits(text, table)
    if not table.language.grammar.short_hundreds:
        return list(dict.fromkeys([*forms, digits]))
    if len(text) in (3, 4) and int(text[0]) and (remainder := int(text[-2:])):
        head, tail = (_verbalize_cardinal(n, table) for n in (int(text) - remainder, remainder))
        forms = [verbalize_pairs(text, table), *forms, f"{head} {table.words['and']} {tail}"]
    if len(text) > 2:
        forms += digits, digits.replace(table.cardinals[0], table.words["oh"])
    return list(dict.fromkeys(forms))


def verbalize_pairs(digits: str, table: VerbalizationTable) -> str:
    """Returns `digits` spoken in pairs, as in a year or a time: "1905" is "nineteen oh five"."""
    remainder = int(digits[-2:])
    if not remainder or len(digits) < 3 or not table.language.grammar.short_hundreds:
        return verbalize_amount(digits, table)
    head, tail = (_verbalize_cardinal(n, table) for n in (int(digits[:-2]), remainder))
    return f"{head} {table.words['oh']} {tail}" if remainder < 10 else f"{head} {tail}"


def verbalize_ordinal(digits: str, table: VerbalizationTable) -> str:
    if len(digits) <= 2 and int(digits) in table.ordinals:
        return table.ordinals[int(digits)]
    *words, last = verbalize_amount(digits, table).split()
    values = {**table.language.cardinals, **table.language.scales}
    return " ".join([*words, table.ordinals.get(values.get(last, 0), last)])


def _verbalize_cardinal(value: int, table: VerbalizationTable) -> str:
    if value in table.cardinals:
        return table.cardinals[value]
    scale = max(scale for scale in table.scales if scale <= value)
    forms, (count, remainder) = table.scales[scale], divmod(value, scale)
    head = table.hundreds.get(value - remainder) or (
        forms["one"] if count == 1 else forms["many"].format(_verbalize_cardinal(count, table))
    )
    separator = forms["separator"]
    if remainder > 100 and remainder % 100:
        separator = forms.get("long_separator", separator)
    return head + separator + _verbalize_cardinal(remainder, table) if remainder else head


def _spell_digits(digits: str, table: VerbalizationTable) -> str:
    return " ".join(table.cardinals[int(digit)] for digit in digits)
