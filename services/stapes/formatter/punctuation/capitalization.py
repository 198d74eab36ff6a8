"""Decides which words are capitalized mid-sentence: names and, in German, nouns."""

from collections.abc import Sequence
from dataclasses import replace

from stapes.core.transcript import Word
from stapes.formatter.preprocessing.token_sequence import InputToken, TokenSequence
from stapes.language import Language
from stapes.language.dictionary import Dictionary, load_dictionary

_MIN_HEAD_LENGTH = 4  # letters in the last element of a compound
_MIN_ATTRIBUTE_LENGTH = 6  # letters; a shorter stem is as likely to be a verb's
_MAX_COMPOUND_LENGTH = 60


def remove_capital(tokens: TokenSequence, index: int) -> InputToken:
    """Returns `tokens[index]` with a lowercase initial, or unchanged if a possible name or noun."""
    token, language, grammar = tokens[index], tokens.language, tokens.grammar
    first_part = token.text.partition("-")[0] if grammar.has_dictionary else token.text
    if token.is_protected or not first_part.istitle():
        return token
    is_initial = len(first_part) == 1 and not tokens.is_function_word(index)
    if not grammar.has_dictionary:  # only a listed word is known not to be a name
        tables = (language.word_classes, language.number_words, language.command_words)
        is_common = any(token.key in table for table in tables)
    elif is_initial or _follows_title(tokens, index):
        is_common = False
    elif grammar.capitalizes_nouns:
        is_common = not _is_noun(tokens, index)
    else:
        is_common = tokens.is_function_word(index) or not _is_known_name(tokens, index)
    return replace(token, text=token.text[0].lower() + token.text[1:]) if is_common else token


def capitalize_nouns(tokens: TokenSequence, start: int) -> list[InputToken]:
    for index, token in enumerate(tokens[start:], start):
        is_word = token.text.islower() and token.key[:1].isalpha() and token.separator == " "
        is_candidate = is_word and not token.is_protected
        if is_candidate and (_follows_title(tokens, index) or _is_noun(tokens, index)):
            text = "-".join(part.capitalize() for part in token.text.split("-"))
            tokens[index] = replace(token, text=text)
    return tokens


def is_name(tokens: TokenSequence, index: int) -> bool:
    """Returns whether the word at `index`, which follows a title, may be a name."""
    key, text = tokens.get_key(index), tokens[index].text
    if key in tokens.language.titles or key.endswith("."):
        return True  # "Professor Doktor med. Weber"
    return text[:1].isupper() or load_dictionary(tokens.language.code).can_be_name(text)


def _follows_title(tokens: TokenSequence, index: int) -> bool:
    titles = tokens.language.titles
    before = index - 1 - (index > 1 and tokens[index - 1].is_written_punctuation)
    is_title = tokens.get_raw_key(before) in titles or tokens.has_cue(before, "before_name")
    if not is_title or tokens.is_function_word(index) or tokens.get_key(index) in titles:
        return False
    return load_dictionary(tokens.language.code).can_be_name(tokens[index].text)


def _is_known_name(tokens: TokenSequence, index: int) -> bool:
    """Returns whether the dictionary or a following surname marks the word at `index` as a name."""
    dictionary, text = load_dictionary(tokens.language.code), tokens[index].text
    surname = None if tokens.is_boundary(index + 1) else tokens[index + 1]
    has_surname = surname is not None and surname.text.istitle() and not surname.is_protected
    if dictionary.is_lowercase(text):
        return has_surname and dictionary.is_capitalized(text)
    return has_surname or dictionary.is_capitalized(text)


def _is_noun(tokens: TokenSequence, index: int) -> bool:
    language, key = tokens.language, tokens.get_key(index).rpartition("-")[2]
    if tokens.is_function_word(index) or tokens.has_cue(index, "lower_case") or not key.isalpha():
        return False
    is_term = language.terms.match_phrase([key], 0) or language.unit_phrases.match_phrase([key], 0)
    if len(key) < 3 or (is_term and len(key) < 6):  # the taggers set their spelling later
        return len(key) > 2 and tokens[index].text.istitle()
    if key in language.number_words:
        return key in language.denominators or language.scales.get(key, 0) > 1000
    dictionary = load_dictionary(language.code)
    if key in language.cues["nouns"] or tokens.has_suffix(index, "drug_endings"):
        return True
    if _is_attributive(tokens, index, dictionary):
        return False
    head = key if dictionary.has_word(key) else _find_compound_head(key, dictionary)
    if head is None or (head != key and len(head) <= 6 and _has_adjective_ending(key, language)):
        return not _has_adjective_ending(key, language)
    if not (dictionary.is_lowercase(head) and dictionary.is_capitalized(head)):
        return dictionary.is_capitalized(head)
    return head in language.cues["nouns"] or _is_used_as_noun(tokens, index, dictionary, head)


def _is_attributive(tokens: TokenSequence, index: int, dictionary: Dictionary) -> bool:
    """Returns whether the word at `index` is an adjective or participle that precedes a noun."""
    word, cues = tokens.get_key(index), tokens.language.cues
    if not tokens.is_content_word(index + 1):
        return False
    stems = [word.removesuffix(end) for end in cues["adjective_inflections"] if word.endswith(end)]
    endings = (*cues["adjective_endings"], *cues["participle_endings"])
    stems = [s for s in stems if len(s) >= _MIN_ATTRIBUTE_LENGTH and s.endswith(endings)]
    return any(dictionary.is_lowercase(s) and not dictionary.is_capitalized(s) for s in stems)


def _find_compound_head(word: str, dictionary: Dictionary) -> str | None:
    starts = range(3, len(word) - _MIN_HEAD_LENGTH + 1) if len(word) <= _MAX_COMPOUND_LENGTH else ()
    return next((word[start:] for start in starts if dictionary.has_word(word[start:])), None)


def _has_adjective_ending(word: str, language: Language) -> bool:
    stems = (word.removesuffix(ending) for ending in ("", *language.cues["adjective_inflections"]))
    return any(stem.endswith(tuple(language.cues["adjective_endings"])) for stem in stems)


def _is_used_as_noun(tokens: TokenSequence, index: int, dictionary: Dictionary, word: str) -> bool:
    """Returns whether the tokens around `index` show that the ambiguous `word` is a noun."""
    lemma, before = dictionary.get_lemma(word), tokens.get_raw_key(index - 1)
    if "subject" in (tokens.get_word_class(index - 1), tokens.get_word_class(index + 1)):
        return False
    has_adjective = tokens.has_suffix(index - 1, "adjective_inflections")
    has_adjective &= not (tokens.is_function_word(index - 1) or dictionary.is_capitalized(before))
    has_modifier = tokens.is_determiner(index - 1) or tokens.has_cue(index - 1, "before_ordinal")
    has_modifier |= tokens.is_number(index - 1) or has_adjective
    is_plural = dictionary.get_lemma(word.title()) != word.title()
    if not lemma.endswith("n") or lemma.endswith("in"):  # also an adjective: "die Wunde"
        is_head = not tokens.get_key(index + 1).isalpha() or tokens.is_function_word(index + 1)
        return has_modifier and is_head and word != lemma and not is_plural
    if word != lemma:  # a verb's stem or first person is rare in a medical record
        return not word.endswith(("t", "te", "ten", "end", "ende", "enden")) or has_modifier
    has_preposition = tokens.get_word_class(index - 1) in ("preposition", "of") and before != "zu"
    has_modifier &= not has_adjective or is_plural
    return has_modifier or has_preposition or (is_plural and tokens.is_boundary(index - 1))


def has_no_capitals(words: Sequence[Word]) -> bool:
    """Returns whether none of `words` starts with an uppercase and then a lowercase letter."""
    return not any(word.text[:1].isupper() and word.text[1:2].islower() for word in words)


def is_before_lowercase(tokens: TokenSequence, index: int) -> bool:
    """Returns whether the token at `index` is written punctuation before a lowercase word."""
    if index + 1 == len(tokens) or not tokens[index].is_written_punctuation:
        return False
    return tokens[index + 1].text.islower() and not tokens[index + 1].follows_hesitation
