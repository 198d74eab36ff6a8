"""Removes stutters ("jeg jeg har", "il a il a mal") and keeps valid repeats ("nous nous")."""

from dataclasses import replace

from stapes.formatter.preprocessing.token_sequence import InputToken, TokenSequence

_MAX_REPEAT_WORDS = 3


def remove_stutters(tokens: TokenSequence, start: int) -> list[InputToken]:
    output: list[InputToken] = []
    index = start
    while index < len(tokens):
        token, repeat = tokens[index], _find_repetition(tokens, index)
        if repeat is None:
            output.append(token)
        elif token.text.istitle() and tokens[repeat].text.islower():
            tokens[repeat] = replace(tokens[repeat], text=token.text)
        index = repeat or index + 1
    return output


def _find_repetition(tokens: TokenSequence, start: int) -> int | None:
    keys = tokens.keys
    if keys[start] not in keys[start + 1 : start + _MAX_REPEAT_WORDS + 2]:
        return None
    for length in range(1, _MAX_REPEAT_WORDS + 1):
        end = start + length
        has_comma = tokens.get_key(end) in (",", "...", "…")
        repeat = end + has_comma
        if keys[start:end] != keys[repeat : repeat + length]:
            continue
        # "Fieber, Fieber seit gestern" and "pas à pas à pas" are intentional.
        if (has_comma or length > 1) and not tokens.is_function_word(start):
            return None
        is_stutter = all(_can_be_stutter(tokens, index) for index in range(start, end))
        is_stutter &= length > 1 or not _is_valid_repeat(tokens, start, repeat)
        # "Hundre og en og en hundre" is two numbers.
        adjoins_number = tokens.is_number(start - 1) or tokens.is_number(repeat + length)
        is_stutter &= not (adjoins_number and any(map(tokens.is_number, range(start, end))))
        return repeat if is_stutter and tokens.is_word_start(repeat) else None
    return None


def _can_be_stutter(tokens: TokenSequence, index: int) -> bool:
    key, language = tokens.get_key(index), tokens.language
    if not key.rstrip("'").isalpha() or not tokens.is_word_start(index):
        return False
    if tokens.is_function_word(index):
        return True
    tables = (language.number_words, language.punctuation, language.units, language.letter_names)
    return len(key) > 1 and not any(key in table for table in tables)


def _is_valid_repeat(tokens: TokenSequence, index: int, repeat_index: int) -> bool:
    key, punctuation = tokens.get_key(index), tokens.language.punctuation
    if tokens.has_cue(index, "repeatable"):
        return True
    if tokens.has_cue(index, "relative_pronouns"):  # "ein Patient, der der Studie zustimmt"
        before = index - 1 - (tokens.get_word_class(index - 1) in ("preposition", "of"))
        is_clause = "," in (tokens.get_key(before), punctuation.get(tokens.get_key(before)))
        is_clause |= (
            tokens.is_boundary(repeat_index + 1) or tokens.get_key(repeat_index + 1) in punctuation
        )
        return is_clause or tokens.is_content_word(index - 1)
    after = repeat_index + 1 + (tokens.get_key(repeat_index + 1) == key)
    if tokens.has_cue(index, "article_ones"):  # "un un zéro"
        is_last = tokens.is_boundary(after) or tokens.get_key(after) in punctuation
        before = index - 1 - (tokens.get_word_class(index - 1) == "conjunction")
        return is_last or tokens.is_number(before) or tokens.is_number(after)
    if len(key) == 1:  # "a a s"
        return len(tokens.get_key(after)) == 1 or tokens.has_cue(index - 1, "lettered")
    # A noun followed by a verb: "Fragen fragen".
    return not tokens.is_boundary(index - 1) and tokens[index].text != tokens[repeat_index].text
