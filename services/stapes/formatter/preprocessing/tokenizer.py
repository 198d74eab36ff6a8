"""Splits recognized words, such as "(twenty-five," and "20mg.", into input tokens."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial

from stapes.core.transcript import Word
from stapes.formatter.preprocessing.compounds import is_meridiem, split_compound
from stapes.formatter.preprocessing.token_sequence import (
    NOISE_KEY,
    SENTENCE_TERMINATORS,
    WRITTEN_SYMBOL_NAME,
    InputToken,
)
from stapes.formatter.preprocessing.typed_words import TypedWord
from stapes.language.dictionary import load_dictionary
from stapes.language.schema import Language, PunctuationSymbol

_OPENERS = '([“"¿¡«„'
_CLOSERS = '.,;:?!)]”“"»…'
_DOTTED_ABBREVIATION = re.compile(r"(?:[^\W\d]{1,2}\.)+[^\W\d]|[A-Z]")  # b.i.d, Ph.D, E
_DAY_AND_MONTH = re.compile(r"\d\d?\.(?:0?[1-9]|1[012])")
_NOISE = re.compile(r"[\[(<*]+([\w ]+)[\])>*]+([.,?!]*)(?= |$)")
_MAX_NOISE_WORDS = 3
_build_symbol = partial(PunctuationSymbol, WRITTEN_SYMBOL_NAME)


def tokenize_words(words: Sequence[Word], language: Language) -> list[InputToken]:
    tokens: list[InputToken] = []
    # Without a splitter or a dictionary, an alphabetic word is always one unchanged token.
    has_fast_path = not (language.splitter or language.grammar.has_dictionary)
    noise_end = 0
    for index, word in enumerate(words):
        source = range(index, index + 1)
        if has_fast_path and word.text.isalpha() and word.written is None and index >= noise_end:
            tokens.append(InputToken(word.text, word.text.lower(), source, word.start, word.end))
            continue
        if word.text[:1] in "[(<*":
            noise_end = max(noise_end, index + _count_noise_words(words, index, language))
        if index < noise_end:
            tokens.append(InputToken(word.text, NOISE_KEY, source, word.start, word.end))
            if word.text[-1] in SENTENCE_TERMINATORS:
                tokens += _tokenize_suffix(word.text[-1], word, source)
            continue
        for text in word.text.split() if word.written is None else [word.text]:
            tokens += _tokenize_word(text, words, index, language)
    return tokens


def is_sentence_end(words: Sequence[Word], index: int, language: Language) -> bool:
    """Returns whether `words[index]` ends a sentence, as opposed to an abbreviation or ordinal."""
    text = words[index].text
    if not text.endswith("."):
        return text.endswith(tuple(SENTENCE_TERMINATORS))
    return not _includes_period(text[:-1].lstrip(_OPENERS), ".", words, index, language)


def _count_noise_words(words: Sequence[Word], index: int, language: Language) -> int:
    """Returns the word count of the noise annotation at `index`, such as "[coughs]", or 0."""
    match = _NOISE.match(" ".join(word.text for word in words[index : index + _MAX_NOISE_WORDS]))
    if match is None or (match[0][0] == "(" and isinstance(words[index], TypedWord)):
        return 0
    keys = match[1].lower().split()
    return len(match[0].split()) if keys and language.cues["noises"].issuperset(keys) else 0


def _tokenize_word(
    text: str, words: Sequence[Word], index: int, language: Language
) -> Iterator[InputToken]:
    word, source = words[index], range(index, index + 1)
    if len(text) == 1 and (symbol := _parse_spaced_symbol(text, language)):
        yield InputToken(text, text, source, word.start, word.end, symbol)
        return
    remainder = text.lstrip(_OPENERS)
    stem = remainder.rstrip(_CLOSERS)
    prefix, suffix = text[: len(text) - len(remainder)], remainder[len(stem) :]
    if prefix:
        symbol = _build_symbol(prefix, joins_left=False, joins_right=bool(remainder))
        yield InputToken(prefix, prefix, source, word.start, word.end, symbol)
    if word.written is not None:
        suffix = suffix.removeprefix("." * word.written.endswith("."))
        is_cue = any(word.written.lower() in language.cues[cue] for cue in ("measures", "grades"))
        key = (word.written if is_cue else stem).lower().rpartition(" ")[2]
        yield InputToken(word.written, key, source, word.start, word.end, is_protected=True)
    elif stem:
        if suffix.startswith(".") and _includes_period(stem, suffix, words, index, language):
            stem, suffix = stem + ".", suffix[1:]
        if language.grammar.has_dictionary:
            stem = _normalize_spelling(stem, words[index - 1].text if index else "", language)
        for part, separator in split_compound(stem, language):
            key = part.lower().replace("’", "'")
            yield InputToken(part, key, source, word.start, word.end, separator=separator)
    if suffix:
        yield from _tokenize_suffix(suffix, word, source)


def _tokenize_suffix(suffix: str, word: Word, word_range: range) -> Iterator[InputToken]:
    for text in re.findall(r"\.+|.", suffix):
        symbol = _build_symbol(text, ends_sentence=len(text) == 1 and text in SENTENCE_TERMINATORS)
        yield InputToken(text, text, word_range, word.start, word.end, symbol)


def _parse_spaced_symbol(text: str, language: Language) -> PunctuationSymbol | None:
    """Returns the symbol for `text` if `text` is punctuation that follows a space, or None."""
    if text in ":;?!»":
        for symbol in language.punctuation_symbols.values():
            if symbol.written == text and not symbol.joins_left:
                return _build_symbol(text, joins_left=False, ends_sentence=symbol.ends_sentence)
    return _build_symbol(text, joins_left=False) if text == "?" else None


def _normalize_spelling(text: str, prior_word: str, language: Language) -> str:
    """Returns the standard spelling of a lowercase or sentence-initial `text`, or else `text`."""
    text = unicodedata.normalize("NFC", text).translate(language.letter_respellings)
    standard = language.respellings.get(text.lower())
    if standard and text.istitle() and (not prior_word or prior_word[-1] in SENTENCE_TERMINATORS):
        return standard.capitalize()
    return standard if standard and text.islower() else text


def _includes_period(
    stem: str, suffix: str, words: Sequence[Word], index: int, language: Language
) -> bool:
    """Returns whether the period after `stem` belongs to an abbreviation or an ordinal."""
    next_text = words[index + 1].text if index + 1 < len(words) else ""
    is_continued = next_text[:1].islower()
    is_letter = len(stem) == 1 and stem.isascii() and stem.islower()
    if is_letter and language.grammar.has_dictionary and stem not in language.cues["letter_words"]:
        return True  # "u." for "und"
    # The period of "vitamin D." or "8 a.m." may also end the sentence.
    can_end_sentence = (len(stem) == 1 and not stem.isdigit()) or is_meridiem(stem, language)
    if suffix == "." and can_end_sentence and not is_continued:
        return False
    if stem.lower() in language.cues["abbreviations"] or _DOTTED_ABBREVIATION.fullmatch(stem):
        return True
    next_key = next_text.rstrip(_CLOSERS).lower()
    has_dotted_ordinals = language.formats["ordinal_suffix"]
    if suffix.startswith("..") or not has_dotted_ordinals or next_key in language.punctuation:
        return False
    if stem.isdigit() and len(stem) <= 2:
        previous_key = words[index - 1].text.lower() if index else ""
        precedes_noun = next_key in language.months or next_key in language.cues["ordinal_nouns"]
        return is_continued or precedes_noun or previous_key in language.cues["before_ordinal"]
    if _DAY_AND_MONTH.fullmatch(stem):
        return True
    return is_continued and stem.isalpha() and not load_dictionary(language.code).has_word(stem)
