"""Removes fillers and word fragments, and keeps backchannels such as "uh-huh"."""

from dataclasses import replace

from stapes.formatter.preprocessing.token_sequence import NOISE_KEY, InputToken, TokenSequence
from stapes.language.dictionary import load_dictionary

_CONTINUATION_SYMBOLS = (",", "...", "…")


def remove_disfluencies(tokens: TokenSequence) -> list[InputToken]:
    """Returns `tokens` without fillers, word fragments and the commas that delimit them."""
    sounds = tokens.language.cues["vocalizations"]
    if not any(k.strip("-—") in sounds or k.endswith("-") or k == NOISE_KEY for k in tokens.keys):
        return tokens
    tokens = _merge_backchannels(tokens)
    output: list[InputToken] = []
    start: int | None = None  # first index of the current disfluency
    for index, token in enumerate(tokens):
        if _is_filler(tokens, index) or _is_word_fragment(tokens, index):
            start = index if start is None else start
        elif start is None:
            output.append(token)
        elif token.is_written_punctuation and token.punctuation and token.punctuation.joins_left:
            is_terminal = token.key not in _CONTINUATION_SYMBOLS
            follows_comma = output and output[-1].key == ","
            if follows_comma and (is_terminal or not _needs_comma(tokens, start, index)):
                output.pop()
            if output and not output[-1].punctuation and is_terminal:
                output.append(token)
        else:
            starts_sentence = tokens.is_punctuated and start == 0 and tokens[0].text[0].isupper()
            text = token.text
            if starts_sentence and text.islower() and not token.is_protected:
                text = text[0].upper() + text[1:]
            output.append(replace(token, text=text, follows_hesitation=True))
            start = None
    return output


def _needs_comma(tokens: TokenSequence, first_index: int, last_index: int) -> bool:
    """Returns whether to keep the comma before the disfluency that starts at `first_index`."""
    before, after = first_index - 2, last_index + 1
    is_backchannel = tokens.get_raw_key(before) in tokens.language.backchannels
    if tokens.is_boundary(before - 1) and (is_backchannel or tokens.has_cue(before, "replies")):
        return True
    if tokens.is_punctuated and tokens.is_number(before):
        return tokens.is_number(after) or _is_filler(tokens, after)
    if tokens.is_function_word(before) or "'" in tokens.get_raw_key(before):
        return False
    is_list = "," in tokens.keys[after + 1 : after + 3]  # "fever, um, chills, cough"
    return is_list or tokens.get_word_class(after) in ("subject", "conjunction", "linker")


def _merge_backchannels(tokens: TokenSequence) -> TokenSequence:
    output: list[InputToken] = []
    index = 0
    while index < len(tokens):
        token, last = tokens[index], _find_backchannel_end(tokens, index)
        if last is not None:
            second = tokens[last]
            text = f"{token.text.strip('-')}-{second.key.strip('-')}"
            words = range(token.word_range.start, second.word_range.stop)
            token = replace(token, text=text, key=text.lower(), word_range=words, end=second.end)
        output.append(token)
        index = (last or index) + 1
    return TokenSequence(output, tokens.language, tokens.is_punctuated)


def _find_backchannel_end(tokens: TokenSequence, index: int) -> int | None:
    has_comma = tokens.get_key(index + 1) == ","
    last = index + 1 + has_comma
    halves = tokens.get_key(index).strip("-"), tokens.get_key(last).strip("-")
    if "-".join(halves) not in tokens.language.backchannels:
        return None
    at_start, at_end = tokens.is_boundary(index - 1), tokens.is_boundary(last + 1)
    if not tokens.language.fillers.issuperset(halves):
        return None if has_comma and not at_start else last  # "it is 5 mm, hmm"
    if has_comma:  # "Uh, uh, I think" is two fillers
        is_continued = tokens.get_key(last + 1) in _CONTINUATION_SYMBOLS
        return last if at_start and at_end and not is_continued else None
    is_reply = at_end or tokens.has_cue(last + 1, "replies") or (at_start and tokens.is_punctuated)
    return last if is_reply and (at_start or tokens.is_punctuated) else None


def _is_filler(tokens: TokenSequence, index: int) -> bool:
    if tokens.get_key(index).strip("-—") not in tokens.language.fillers:
        return tokens.get_key(index) == NOISE_KEY
    is_isolated = tokens.is_boundary(index - 1) and tokens.get_key(index + 1) in (".", "!", "")
    is_reply = tokens.is_punctuated and is_isolated and tokens.has_cue(index, "backchannel_fillers")
    if is_reply or _is_unit(tokens, index):
        return False
    is_elicited = tokens.has_cue(index - 1, "say") and tokens.has_cue(index, "elicited_sounds")
    return not (tokens[index].text.isupper() or is_elicited or _is_acronym(tokens, index))


def _is_unit(tokens: TokenSequence, index: int) -> bool:
    """Returns whether the filler at `index` is a unit, as in "5 mm" but not "har mm smerter"."""
    unit = tokens.language.unit_phrases.match_phrase(tokens.keys, index)
    if unit is None:
        return False
    if tokens[index].text.istitle() and tokens.get_key(index + 1) == ".":  # "Mm. glutei"
        return any(token.text.islower() for token in tokens[index + 2 : index + 3])
    before = index - 1
    if tokens.get_key(before) in tokens.language.fillers - {tokens.get_key(index)}:
        before -= 1
    is_amount = tokens.is_number(before) and not tokens.has_cue(before, "article_ones", "point")
    is_amount &= not tokens.is_ordinal(before)
    start = next(i for i in range(before, -2, -1) if tokens.is_word_start(i))
    is_amount &= not tokens.has_cue(start - 1, "grades", "integer_measures")  # "puls åtti mm"
    is_amount |= tokens.has_cue(before, "article_ones") and tokens.is_number(before - 1)
    return is_amount or unit[1] > index + 1 or tokens.has_cue(before, "per")


def _is_acronym(tokens: TokenSequence, index: int) -> bool:
    """Returns whether the filler at `index` is an acronym, as "er" is in "metformin er 500"."""
    if not tokens.has_cue(index, "filler_acronyms"):
        return False
    next_key = tokens.get_key(index + 1)
    ends_phrase = not tokens.is_content_word(index + 1) or next_key in tokens.language.punctuation
    is_department = tokens.has_cue(index - 1, "the") and ends_phrase
    precedes_dose = tokens.is_cardinal(index + 1) or next_key[:1].isdigit()
    follows_drug = tokens.is_content_word(index - 1)
    follows_drug &= not tokens.has_cue(index - 1, "orders", "measures")
    follows_drug &= tokens.get_raw_key(index - 1) not in tokens.language.number_words
    is_formulation = follows_drug and precedes_dose
    return is_department or is_formulation or tokens.has_cue(index + 1, "after_filler_acronym")


def _is_word_fragment(tokens: TokenSequence, index: int) -> bool:
    """Returns whether the token at `index` is an aborted word, as in "hyper- hypotension"."""
    token, has_dictionary = tokens[index], tokens.grammar.has_dictionary
    stem = token.text[:-1]
    if token.is_protected or not (token.text.endswith("-") and stem.isalpha()):
        return False
    if not (stem[1:].islower() or (has_dictionary and stem.islower())):
        return False
    if tokens.get_word_class(index + 1) == "conjunction" or tokens.is_boundary(index + 1):
        return False
    if tokens.has_cue(index, "prefixes"):  # "non- tender" without "non-" inverts the meaning
        return False
    next_index = index + 1 + (tokens.get_key(index + 1) in tokens.language.fillers)
    if tokens.get_raw_key(next_index).startswith(stem.lower()[:2]):  # the word is restarted
        return True
    # A short stem that is neither a word nor a combining form such as "neo-".
    is_short = has_dictionary and stem.islower() and len(stem) <= 4 and not stem.endswith("o")
    return is_short and not load_dictionary(tokens.language.code).has_word(stem)
