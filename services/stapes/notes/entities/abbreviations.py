"""Resolves abbreviations that the text defines, as in "acute renal failure (ARF)"."""

from stapes.notes.entities.mention import Mention
from stapes.notes.parsing.tokens import Token

MAX_TOKENS = 3
MAX_CHARACTERS = 10


class AbbreviationResolver:
    """Resolves each abbreviation in one document to its most recent definition."""

    def __init__(self, text: str) -> None:
        self._text = text
        # None marks an abbreviation of a non-clinical phrase.
        self._definitions: dict[tuple[str, ...], Mention | None] = {}

    def resolve_mentions(self, tokens: list[Token], mentions: list[Mention]) -> list[Mention]:
        """Records abbreviations that `tokens` define; returns `mentions` with them resolved."""
        for bracket_index, token in enumerate(tokens):
            if token.key in "([" and bracket_index:
                self._record_definition(tokens, bracket_index, mentions)
        if not self._definitions:
            return mentions
        for start in range(len(tokens)):
            for stop in range(min(len(tokens), start + MAX_TOKENS), start, -1):
                if (words := self._get_words(tokens[start:stop])) in self._definitions:
                    mentions = _replace_span(mentions, range(start, stop), self._definitions[words])
                    break
        return mentions

    def _record_definition(self, tokens: list[Token], stop: int, mentions: list[Mention]) -> None:
        """Records the abbreviation, if any, that follows the opening bracket at index `stop`."""
        enclosed = tokens[stop + 1 : stop + MAX_TOKENS + 2]
        word_count = next((i for i, token in enumerate(enclosed) if not token.is_word), 0)
        words = self._get_words(enclosed[:word_count])
        text = "".join(words)
        is_acronym = any(map(str.isalpha, text)) and (len(text) <= 3 or any(map(str.isupper, text)))
        if not (is_acronym and 2 <= len(text) <= MAX_CHARACTERS):
            return
        if enclosed[word_count].key not in ")],;":
            return
        start = _find_long_form_start(tokens, stop, [c for c in text.lower() if c.isalpha()])
        referent = next((m for m in mentions if m.span.stop == stop), None)
        if start is not None:
            overlapping = [m for m in mentions if m.span.stop > start and m.span.start < stop]
            is_partial = referent and start < referent.span.start and not referent.is_drug
            if referent and is_partial and all(m is referent for m in overlapping):
                referent.span, referent.name = range(start, stop), ""
            if referent or (text.isupper() and not overlapping):
                self._definitions[words] = referent
        elif referent and referent.is_drug and text.isupper() and word_count == 1:
            self._definitions[words] = referent

    def _get_words(self, tokens: list[Token]) -> tuple[str, ...]:
        return tuple(self._text[token.start : token.end] for token in tokens)


def _replace_span(mentions: list[Mention], span: range, referent: Mention | None) -> list[Mention]:
    disjoint = [m for m in mentions if m.span.stop <= span.start or m.span.start >= span.stop]
    if any(len(m.span) > len(span) for m in mentions if m not in disjoint):
        return mentions
    added = [Mention(span, referent.type, referent.name)] if referent else []
    return sorted([*disjoint, *added], key=lambda mention: mention.span.start)


def _find_long_form_start(tokens: list[Token], stop: int, letters: list[str]) -> int | None:
    """Returns the start index of the shortest expansion of `letters` ending at `stop`, or None."""
    for start in range(stop - 1, max(-1, stop - len(letters) - 3), -1):
        if not tokens[start].is_word:
            return None
        characters = iter("".join(token.key for token in tokens[start:stop]) + "s")
        if tokens[start].key[0] == letters[0] and all(letter in characters for letter in letters):
            return start
    return None
