"""Constrains a multilingual model, which has no language input, to the requested language."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import wordfreq

from stapes.audio.container import decode_container
from stapes.core.acoustic import Samples

ANCHOR_DIRECTORY = Path(__file__).with_name("anchors")
MIN_LETTER_COUNT = 8  # a letter in fewer of a language's common words occurs only in loanwords
# The languages that short or accented speech is misrecognized as.
CONFUSABLE_LANGUAGES = {"de": ("en", "nl"), "fr": ("en",), "pt": ("en", "es", "it")}
FOREIGN_FREQUENCY_RATIO = 15  # a foreign word is this much more frequent in a confusable language
OOV_FREQUENCY = 10**-6.5  # assumed for a word that is not in the word list
_WORD_PATTERN = re.compile(r"[^\W\d_]+")


class LanguageConstraint:
    def __init__(self, language: str, tokens: Sequence[str]) -> None:
        has_wordlist = language in wordfreq.available_languages("small")
        wordlist = wordfreq.iter_wordlist(language, "small") if has_wordlist else ()
        self._known_words = {part for word in wordlist for part in _WORD_PATTERN.findall(word)}
        self._foreign_words = (
            _find_foreign_words(language) if has_wordlist and language != "en" else set()
        )
        counts = Counter(letter for word in self._known_words for letter in set(word))
        alphabet = {letter for letter, count in counts.items() if count >= MIN_LETTER_COUNT}

        def is_in_alphabet(letter: str) -> bool:
            # Languages without a word list use the Latin script, which ends at U+0370.
            return letter in alphabet if has_wordlist else letter < "\u0370"

        self.foreign_token_mask = np.array(
            [not all(map(is_in_alphabet, filter(str.isalpha, t.casefold()))) for t in tokens]
        )
        # Speech in the language, prefixed to a clip that is too short to identify its language.
        self.anchor_audio: Samples | None = None
        if file := {path.stem: path for path in ANCHOR_DIRECTORY.glob("*.flac")}.get(language):
            self.anchor_audio = np.concatenate(list(decode_container(iter([file.read_bytes()]))))

    def compute_foreign_ratio(self, words: Sequence[str]) -> float:
        """Returns the fraction of `words` that are `FOREIGN_FREQUENCY_RATIO` times more frequent
        in one of the `CONFUSABLE_LANGUAGES`."""
        parts = [part for word in words for part in _WORD_PATTERN.findall(word.casefold())]
        return sum(part in self._foreign_words for part in parts) / max(1, len(parts))

    def is_oov(self, word: str) -> bool:
        parts = _WORD_PATTERN.findall(word.casefold())
        return bool(self._known_words) and not self._known_words.issuperset(parts)


def _find_foreign_words(language: str) -> set[str]:
    native = wordfreq.get_frequency_dict(language, "small")
    return {
        word
        for other in CONFUSABLE_LANGUAGES.get(language, ("en",))
        for word, frequency in wordfreq.get_frequency_dict(other, "small").items()
        if len(word) > 1 and frequency > FOREIGN_FREQUENCY_RATIO * native.get(word, OOV_FREQUENCY)
    }
