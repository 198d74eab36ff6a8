"""Longest-match lookup of phrases in a list of words."""

from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")


class PhraseMatcher(Generic[T]):
    """Maps phrases to values. Lookup time is independent of the number of phrases."""

    def __init__(self, entries: Iterable[tuple[Sequence[str], T]]) -> None:
        self._values = {tuple(words): value for words, value in entries}
        self._prefixes = {words[:n] for words in self._values for n in range(1, len(words))}

    def match_phrase(self, words: Sequence[str], start: int) -> tuple[T, int] | None:
        """Returns the value and end index of the longest phrase at `words[start]`, or None."""
        longest_match = None
        phrase: tuple[str, ...] = ()
        for index in range(start, len(words)):
            phrase += (words[index],)
            if phrase in self._values:
                longest_match = self._values[phrase], index + 1
            if phrase not in self._prefixes:
                break
        return longest_match

    def has_prefix(self, words: Sequence[str]) -> bool:
        """Returns whether `words` is a proper prefix of a phrase."""
        return tuple(words) in self._prefixes
