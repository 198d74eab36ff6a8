"""Converts letter names to letters: "bê pê eme" becomes "b p m"."""

from dataclasses import replace

from stapes.formatter.preprocessing.token_sequence import InputToken, TokenSequence
from stapes.language import Language


def convert_letter_names(tokens: list[InputToken], language: Language) -> list[InputToken]:
    names = language.letter_names
    if not names or not any(token.key in names for token in tokens):
        return tokens
    source = TokenSequence(tokens, language)
    letters = TokenSequence((replace(t, key=names.get(t.key, t.key)) for t in tokens), language)
    output: list[InputToken] = []
    while (index := len(output)) < len(tokens):
        end = _match_abbreviation(source, letters, index)
        if end is None and _is_unambiguous_letter(source, letters, index):
            end = index + 1
        output += letters[index:end] if end else [tokens[index]]
    return output


def _match_abbreviation(tokens: TokenSequence, letters: TokenSequence, start: int) -> int | None:
    """Returns the end index of the spelled acronym or unit at `start`, or None."""
    language = tokens.language
    tables = (language.terms, language.unit_phrases, language.divisor_phrases)
    end = max(
        match[1] if (match := table.match_phrase(letters.keys, start)) else 0 for table in tables
    )
    if end - start < 2:
        return None
    # "Ele vê o médico" contains no VO, but "10 mg vê o" does.
    cues = ("ambiguous_letter_names", "letter_words")
    is_ambiguous = end - start == 2 and all(tokens.has_cue(i, *cues) for i in range(start, end))
    previous_key = tokens.get_key(start - 1)
    follows_unit = previous_key in language.units or previous_key in language.units.values()
    follows_amount = tokens.has_cue(start - 1, "counted") or tokens.is_number(start - 1)
    return end if not is_ambiguous or follows_unit or follows_amount else None


def _is_unambiguous_letter(tokens: TokenSequence, letters: TokenSequence, index: int) -> bool:
    if tokens.get_key(index) not in tokens.language.letter_names:
        return False
    if not tokens.has_cue(index, "ambiguous_letter_names"):
        return True
    if tokens.has_cue(index - 1, "lettered"):
        return not tokens.is_function_word(index) and letters.get_key(index) in "bcdk"

    def starts_code(token_index: int) -> bool:
        is_code_letter = letters.get_key(token_index) in tokens.language.code_ranges
        return is_code_letter and tokens.is_cardinal(token_index + 1)

    # Accepts "ele quatro ele cinco"; rejects "ele dois dias depois".
    return starts_code(index) and (starts_code(index - 2) or starts_code(index + 2))
