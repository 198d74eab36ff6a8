"""Corrects homophonous misspellings, such as "alitose", "resecado" and "derame"."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from stapes.core.transcript import Correction, CorrectionSource, Word, normalize_word
from stapes.language.lexicon.lexicon import Lexicon

MIN_WORD_LETTERS = 3
LONG_WORD_LETTERS = 6
MAX_WORD_LETTERS = 30
LOANWORD_PATTERN = re.compile("[kwy]|sh|th|ff|ll|tt|^s[^aeiouáéíóúâêôãõ]")  # as in English words
MIN_LETTERS_FOR_TWO_EDITS = 8
ACCENTED_VOWELS = {"a": "áâã", "e": "éê", "i": "í", "o": "óôõ", "u": "ú"}


def correct_spelling(words: Sequence[Word], lexicon: Lexicon) -> tuple[Word, ...]:
    """Returns the typed `words` with misspellings corrected, except in mid-sentence capitals."""
    result = list(words)
    for index, word in enumerate(words):
        lower = normalize_word(word)
        starts_sentence = not index or words[index - 1].text.endswith((".", "?", "!", ":"))
        typed = lower.capitalize() if starts_sentence and lower not in word.text else lower
        if typed in word.text and (spelling := find_correct_spelling(lower, lexicon)):
            text = word.text.replace(typed, spelling if typed == lower else spelling.capitalize())
            correction = Correction(lower, CorrectionSource.VOCABULARY, 1)
            result[index] = replace(word, text=text, correction=correction)
    return tuple(result)


def find_correct_spelling(word: str, lexicon: Lexicon) -> str | None:
    """Returns the most frequent valid homophone of the misspelled lower-case `word`, or None."""
    is_eligible = MIN_WORD_LETTERS <= len(word) <= MAX_WORD_LETTERS and word.isalpha()
    if not (is_eligible and lexicon.rules.spelling_rewrites) or LOANWORD_PATTERN.search(word):
        return None
    if lexicon.has_word(word) or any(map(lexicon.get_listed_entry, _generate_accented_forms(word))):
        return None  # "tera" is "terá" without its accent, not "terra"
    # A short string often matches a rare word by chance.
    is_valid = lexicon.has_word if len(word) >= LONG_WORD_LETTERS else lexicon.get_listed_entry
    spellings = {word}
    for _ in range(1 + (len(word) >= MIN_LETTERS_FOR_TWO_EDITS)):
        spellings = {new for old in spellings for new in _generate_respellings(old, lexicon)}
        if valid := sorted(filter(is_valid, spellings)):
            return max(valid, key=lambda spelling: lexicon.get_zipf(spelling) or 0)
    return None


def _generate_accented_forms(word: str) -> Iterator[str]:
    for index, letter in enumerate(word):
        for accented in ACCENTED_VOWELS.get(letter, ""):
            yield word[:index] + accented + word[index + 1 :]


def _generate_respellings(word: str, lexicon: Lexicon) -> Iterator[str]:
    for pattern, replacements in lexicon.rules.spelling_rewrites:
        for match in pattern.finditer(word):
            for replacement in replacements.split("|"):
                yield word[: match.start()] + replacement + word[match.end() :]
