"""Regular expressions over tokens: the pattern syntax of the rule tables.

An element is a word, a word CLASS, a stem ("diagnos~", "~itis") or "_" for any word. Grouping,
alternation, quantifiers, anchors and lookahead are as in `re`. A match is a range of tokens.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate

from stapes.notes.parsing.tokens import casefold_word

_KEY_TERMINATOR = "§"
# Quantifiers are bounded, to limit backtracking on any input.
_SYNTAX = {"(": "(?:", " ": "", "*": "{0,7}", "+": "{1,7}"}
_WORD = r"~?[^\W_A-Z]+~?"
_ELEMENT = re.compile(
    rf"\{{[\d,]+\}}|\(\?[=!]|\((?P<words>{_WORD}(?:\|{_WORD})*)\)|(?P<word>{_WORD})"
    r"|(?P<name>[A-Z]+|_)|[(*+ ]"
)


class TaggedText:
    """A sentence's token keys and class tags, encoded as the string that patterns search."""

    def __init__(self, keys: Sequence[str], token_tags: Sequence[str]) -> None:
        parts = [
            f" {key}{_KEY_TERMINATOR}{tags}" for key, tags in zip(keys, token_tags, strict=True)
        ]
        self.token_tags = token_tags
        self.text = "".join(parts)
        self.offsets = list(accumulate(map(len, parts), initial=0))
        self.index_by_offset = {offset: i for i, offset in enumerate(self.offsets)}


class TokenPattern:
    """A regular expression over tokens, in which earlier `alternatives` take precedence."""

    def __init__(
        self, alternatives: Sequence[str], tags: Mapping[str, str], get_key: Callable[[str], str]
    ) -> None:
        self._alternatives = alternatives
        self._class_tags = tags
        self._get_key = get_key

    def find_spans(self, tokens: TaggedText) -> list[range]:
        indexes = tokens.index_by_offset
        matches = self._regex.finditer(tokens.text)
        return [range(indexes[m.start()], indexes[m.end()]) for m in matches if m[0]]

    def has_match(self, tokens: TaggedText, start: int = 0, stop: int = -1) -> bool:
        return bool(self._regex.search(tokens.text, tokens.offsets[start], tokens.offsets[stop]))

    def match_at(self, tokens: TaggedText, start: int) -> range | None:
        match = self._regex.match(tokens.text, tokens.offsets[start])
        return range(start, tokens.index_by_offset[match.end()]) if match else None

    def match_before(self, tokens: TaggedText, stop: int, max_tokens: int = 12) -> range | None:
        """Returns the longest match of up to `max_tokens` that ends at index `stop`, or None."""
        end = tokens.offsets[stop]
        for start in range(max(0, stop - max_tokens), stop):
            if self._regex.fullmatch(tokens.text, tokens.offsets[start], end):
                return range(start, stop)
        return None

    @cached_property
    def _regex(self) -> re.Pattern[str]:  # compiled lazily, since a short text uses few patterns
        sources = (_ELEMENT.sub(self._translate_element, source) for source in self._alternatives)
        return re.compile(f"(?= )(?:{'|'.join(sources) or '(?!)'})")

    def _translate_element(self, match: re.Match[str]) -> str:
        if words := match["words"] or match["word"]:
            alternation = "|".join(map(self._translate_word, words.split("|")))
            return rf"(?: (?:{alternation}){_KEY_TERMINATOR}\S*+)"
        if match["name"] == "_":
            return rf"(?: \w+{_KEY_TERMINATOR}\S*+)"
        if match["name"]:
            return rf"(?: \S*{self._class_tags[match['name']]}\S*+)"
        return _SYNTAX.get(match[0], match[0])

    def _translate_word(self, word: str) -> str:
        if word.endswith("~"):
            return r"\w*".join(map(casefold_word, word.split("~")))
        return r"\w*" + self._get_key(word[1:]) if word[0] == "~" else self._get_key(word)
