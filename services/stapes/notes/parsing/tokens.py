"""Tokenizes text. A token's key ignores case, accents, plurals and spelling variants.

Hyphens, quotation marks and the possessive produce no token, so "L-dopa" equals "L - dopa".
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_NUMBER = r"\d+(?:[.,]\d+)*|(?<![\w.,])[.,]\d+|[½¼¾]"
_WORD = r"[^\W\d_](?:[^\W_]|[\u0300-\u036f])*"
_POSSESSIVE = r"(?: ?['’] ?s\b)?"
_PUNCTUATION = r"[.,;:?!()\[\]/%+&=<>°]"
_LIGATURES = str.maketrans({"œ": "oe", "μ": "u"})
MAX_CACHED_WORDS = 100_000
MAX_CACHED_WORD_LENGTH = 30


class Token(NamedTuple):
    key: str
    start: int
    end: int

    @property
    def is_word(self) -> bool:
        return self.key[-1].isalnum()


def casefold_word(word: str) -> str:
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word.casefold()).translate(_LIGATURES)
    return "".join(filter(str.isalnum, letters)) or word


class Tokenizer:
    def __init__(
        self,
        contractions: Mapping[str, str],
        synonyms: Mapping[str, str],
        rewrites: Sequence[Sequence[str]],
    ) -> None:
        """Compiles the [tokens] section of a rule table; see language/data/en/notes.toml."""
        groups = "".join(f"(?P<{key}>{form})\\b|" for key, form in contractions.items())
        self._pattern = re.compile(
            f"{groups}(?P<_word>{_WORD}){_POSSESSIVE}|{_NUMBER}|{_PUNCTUATION}", re.IGNORECASE
        )
        self._rewrites = [(re.compile(old), new) for old, new in rewrites]
        self._key_cache: dict[str, str] = {}
        self._synonyms = {
            casefold_word(w): key for key, words in synonyms.items() for w in words.split()
        }

    def __call__(self, text: str, start: int = 0, end: int | None = None) -> list[Token]:
        tokens = []
        for match in self._pattern.finditer(text, start, len(text) if end is None else end):
            group = match.lastgroup
            key = self.get_key(match[group]) if group == "_word" else group or match[0]
            tokens.append(Token(key, *match.span()))
        return tokens

    def get_phrase_key(self, text: str) -> str:
        return " ".join(token.key for token in self(text))

    def get_key(self, word: str) -> str:
        if (key := self._key_cache.get(word)) is None:
            key = folded = casefold_word(word)
            for pattern, replacement in self._rewrites:
                key = pattern.sub(replacement, key)
            key = self._synonyms.get(folded, key)
            if len(self._key_cache) < MAX_CACHED_WORDS and len(word) < MAX_CACHED_WORD_LENGTH:
                self._key_cache[word] = key
        return key
