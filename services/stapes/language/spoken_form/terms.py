"""Generates the spoken forms of one term."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise, product

from stapes.language import Language
from stapes.language.spoken_form import numbers
from stapes.language.spoken_form.table import VerbalizationTable, load_verbalization_table

MAX_SPOKEN_FORMS = 12
MAX_ACRONYM_LETTERS = 5  # a longer uppercase string is a word, as in "METFORMIN"
MAX_INITIALISM_LETTERS = 3
WORD_PATTERN = r"[^\W\d_]+(?:'[^\W\d_]+)*"
_CAMEL_CASE_PART = re.compile(r"[A-Z]?[a-z']+|[A-Z]+(?![a-z])")


def verbalize_term(term: str, language: Language) -> list[str]:
    """Returns the distinct lowercase spoken forms of `term`, with the preferred form first."""
    if not language.is_formatted:
        return [term.lower()]
    table = load_verbalization_table(language.tag)
    pattern = rf"{table.number_pattern}|{WORD_PATTERN}|[^\w\s.,()-]"
    choices: list[Sequence[str]] = []
    for previous, lexeme in pairwise(["", *re.findall(pattern, table.normalize_text(term))]):
        if previous.isdecimal() and lexeme in table.ordinal_endings:
            choices[-1] = [numbers.verbalize_ordinal(previous, table)]
        else:
            choices.append(_verbalize_lexeme(lexeme, previous, table))
    forms = (" ".join(filter(None, form)) for form in islice(product(*choices), MAX_SPOKEN_FORMS))
    return list(dict.fromkeys(filter(None, (*table.terms.get(term, ()), *forms))))


def _verbalize_lexeme(lexeme: str, prior_lexeme: str, table: VerbalizationTable) -> Sequence[str]:
    if lexeme[0].isdecimal():
        return numbers.list_spoken_forms(lexeme, table)
    if prior_lexeme[:1].isdecimal() and not lexeme.isupper() and (unit := table.units.get(lexeme)):
        names = [unit.plural.lower(), unit.singular.lower()]
        return names + _verbalize_letters(lexeme, table) * lexeme.isalpha()
    if not lexeme[0].isalpha():
        return table.signs.get(lexeme, [""])
    if prior_lexeme and lexeme in table.roman_numerals:
        return [table.cardinals[table.roman_numerals[lexeme]], *_verbalize_letters(lexeme, table)]
    return table.abbreviations.get(lexeme) or _verbalize_letters(lexeme, table)


def _verbalize_letters(lexeme: str, table: VerbalizationTable) -> list[str]:
    word = lexeme.lower()
    is_pronounceable = not table.vowels.isdisjoint(word) or not word.isascii()
    letter_names = " ".join(table.letter_names.get(letter, letter) for letter in word)
    if len(word) == 1:
        return list(dict.fromkeys([word, letter_names]))
    if is_pronounceable and lexeme[1:] == word[1:]:
        return [word]
    stem = lexeme.removesuffix("'s") if "'" in lexeme else re.sub("(?<=[A-Z]{2})s$", "", lexeme)
    parts = _CAMEL_CASE_PART.findall(lexeme)
    if (is_pronounceable and len(stem) > MAX_ACRONYM_LETTERS) or "'" in stem:
        # "NovoLog" may be recognized as two words; the capitals in "hydrOXYzine" are only emphasis.
        is_compound = word.isascii() and all(len(part) > 2 and part.istitle() for part in parts)
        return [word, " ".join(parts).lower()] if is_compound and len(parts) > 1 else [word]
    spelling = " ".join(stem.lower()) + word[len(stem) :]
    is_acronym = is_pronounceable and len(stem) > MAX_INITIALISM_LETTERS
    forms = [word, spelling] if is_acronym else [spelling, word]
    forms += [letter_names] * bool(table.letter_names)
    return [*forms, " ".join(parts).lower()] if not stem.isupper() and len(parts) > 1 else forms
