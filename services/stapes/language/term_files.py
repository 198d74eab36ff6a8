"""Reads keyterm and replacement files."""

import re
from pathlib import Path

from stapes.core.formatting_options import MAX_REPLACEMENTS, Replacement
from stapes.core.keyterms import MAX_KEYTERMS, Keyterm
from stapes.errors import InvalidInputError
from stapes.runtime.text_files import DELIMITERS, NUMBER_PATTERN, add_error_location, read_records

# Column name to heading pattern, in the order of the columns in a file without a header.
KEYTERM_COLUMNS = {
    "term": "(key ?)?(term|word|phrase)s?|text|name|drugs?|medications?",
    "spoken": "spoken( ?forms?| as)?|sounds ?like|pronunciations?",
    "boost": "boost",
}
REPLACEMENT_COLUMNS = {
    "find": "find( what)?|search|from|original",
    "replace": "replace( ?with|ment)?|to",
}
BULLET_PATTERN = re.compile(r"^\s*[-*•]\s+")


def read_keyterms(path: Path) -> tuple[Keyterm, ...]:
    """Returns the keyterms in `path`: one per line, or a table of term, spoken forms and boost."""
    delimiters = DELIMITERS if path.suffix.lower() in (".csv", ".tsv") else "\t"
    keyterms: dict[str, Keyterm] = {}
    for line_number, record in read_records(path, KEYTERM_COLUMNS, delimiters):
        with add_error_location(path, line_number):
            keyterm = _parse_keyterm(**record)
            previous = keyterms.get(keyterm.text, keyterm)
            forms = tuple(dict.fromkeys(previous.spoken_forms + keyterm.spoken_forms))
            boost = max(previous.boost, keyterm.boost)
            keyterms[keyterm.text] = Keyterm(keyterm.text, forms, boost)
            if len(keyterms) > MAX_KEYTERMS:
                raise InvalidInputError(f"the keyterm count exceeds {MAX_KEYTERMS:,}")
    return tuple(keyterms.values())


def read_replacements(path: Path) -> tuple[Replacement, ...]:
    replacements: dict[str, Replacement] = {}
    for line_number, record in read_records(path, REPLACEMENT_COLUMNS):
        with add_error_location(path, line_number):
            replacement = Replacement(record.get("find", ""), record.get("replace", ""))
            if not (replacement.find and replacement.replace):
                raise InvalidInputError('"find" and "replace" are both required')
            if replacements.setdefault(replacement.find, replacement) != replacement:
                raise InvalidInputError('duplicate "find" with a different "replace"')
            if len(replacements) > MAX_REPLACEMENTS:
                raise InvalidInputError(f"the replacement count exceeds {MAX_REPLACEMENTS:,}")
    return tuple(replacements.values())


def _parse_keyterm(term: str = "", spoken: str = "", boost: str = "") -> Keyterm:
    if NUMBER_PATTERN.fullmatch(spoken):
        if boost:
            raise InvalidInputError('"spoken" is numeric; expected words')
        spoken, boost = "", spoken  # a table of terms and boosts
    if "\n" in term + spoken:
        raise InvalidInputError("a term spans multiple lines; check its quotation marks")
    if boost and not NUMBER_PATTERN.fullmatch(boost):
        raise InvalidInputError('"boost" is not a number (the columns are term, spoken, boost)')
    forms = tuple(form.strip() for form in spoken.split("|") if form.strip())
    text = BULLET_PATTERN.sub("", term).rstrip(",; ")
    return Keyterm(text, forms, float(boost.replace(",", ".") or 1))
