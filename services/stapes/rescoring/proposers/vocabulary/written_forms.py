"""Applies the written forms of keyterms, brands and eponyms."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stapes.core.transcript import Word, get_outer_punctuation, normalize_word, normalize_words
from stapes.language import Language
from stapes.language.lexicon.lexicon import Lexicon
from stapes.rescoring.edit import get_original_text
from stapes.rescoring.proposers.vocabulary.terms import TermIndex

COMMON_WORD_ZIPF = 5.5  # the keyterm "ALL" must not capitalize every "all"


def apply_written_forms(
    words: Sequence[Word], keyterms: TermIndex | None, lexicon: Lexicon, language: Language
) -> tuple[Word, ...]:
    """Merges the `words` of each of `keyterms` into one, and applies the casing in `lexicon`."""
    merged = _merge_keyterms(words, keyterms, lexicon, language) if keyterms else words
    return tuple(_apply_casing(word, lexicon) for word in merged)


def _merge_keyterms(
    words: Sequence[Word], keyterms: TermIndex, lexicon: Lexicon, language: Language
) -> Iterator[Word]:
    texts, index = [normalize_word(word) for word in words], 0
    while index < len(words):
        written, stop = keyterms.written_forms.match_phrase(texts, index) or ("", index + 1)
        is_respelled = written not in ("", normalize_words(words[index:stop]))
        if is_respelled and _can_merge_span(texts, index, stop, lexicon, language):
            yield _merge_words(words[index:stop], written)
            index = stop
        else:
            yield words[index]
            index += 1


def _apply_casing(word: Word, lexicon: Lexicon) -> Word:
    entry = lexicon.get_entry(normalize_word(word))
    if not entry or entry.written.islower():
        return word
    return replace(word, text=word.text.replace(entry.word, entry.written))


def _can_merge_span(
    words: list[str], start: int, stop: int, lexicon: Lexicon, language: Language
) -> bool:
    # A keyterm must not split a number, or replace a unit, punctuation or a common word.
    numbers = language.cardinals.keys() | language.scales.keys() | language.cues["point"]
    if any(0 < i < len(words) and {words[i - 1], words[i]} <= numbers for i in (start, stop)):
        return False
    if " ".join(words[start:stop]) in language.punctuation.keys() | language.units.keys() | numbers:
        return False
    if start and words[start - 1] in numbers and language.unit_phrases.match_phrase(words, start):
        return False
    entry = lexicon.get_entry(words[start])
    return stop - start > 1 or not entry or entry.general_zipf < COMMON_WORD_ZIPF


def _merge_words(words: Sequence[Word], written: str) -> Word:
    opening, closing = get_outer_punctuation(words)
    corrections = [word.correction for word in words if word.correction]
    return Word(
        opening + normalize_words(words) + closing,
        words[0].start,
        words[-1].end,
        min(word.confidence for word in words),
        replace(corrections[0], original_text=get_original_text(words)) if corrections else None,
        next((word.review_flag for word in words if word.review_flag), None),
        written,
    )
