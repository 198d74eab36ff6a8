"""Applies user-defined replacement rules to formatted tokens."""

import re
from collections.abc import Sequence

from stapes.core.formatting_options import Replacement
from stapes.core.transcript import Token, join_tokens
from stapes.language.phrase_matcher import PhraseMatcher

# A number is one lexeme, so that a rule for "5 mg" does not match "2.5 mg", "-5 mg" or "1/5 mg".
_LEXEME = re.compile(r"(?:(?<!\w)[-+])?\d+(?:[.,:/–-]\d+)*\w*|\w+(?:['’-]\w+)*|\S")


class Replacer:
    def __init__(self, replacements: Sequence[Replacement]) -> None:
        self._is_empty = not replacements
        self._phrases = PhraseMatcher(
            ([lexeme.lower() for lexeme in _LEXEME.findall(rule.find)], rule.replace)
            for rule in replacements
        )

    def apply_rules(self, tokens: tuple[Token, ...]) -> tuple[Token, ...]:
        """Returns `tokens` with the replacements applied and the tokens of each match merged."""
        if self._is_empty:
            return tokens
        text = join_tokens(tokens)
        edits = self._find_edits(text)[::-1]
        output: list[Token] = []
        group: list[Token] = []
        parts: list[str] = []
        end = offset = 0
        for token in tokens:
            if not group:
                offset = end + token.space_before
            group.append(token)
            end += token.space_before + len(token.text)
            while edits and edits[-1][0] < end:
                edit_start, edit_end, replacement = edits.pop()
                parts += [text[offset:edit_start], replacement]
                offset = edit_end
            if offset <= end:
                output.append(_merge_tokens(group, "".join(parts) + text[offset:end]))
                group, parts = [], []
        return tuple(output)

    def _find_edits(self, text: str) -> list[tuple[int, int, str]]:
        lexemes = list(_LEXEME.finditer(text))
        keys = [lexeme[0].lower() for lexeme in lexemes]
        edits = []
        index = 0
        while index < len(lexemes):
            if match := self._phrases.match_phrase(keys, index):
                start, end = lexemes[index].start(), lexemes[match[1] - 1].end()
                if "\n" not in text[start:end]:
                    edits.append((start, end, match[0]))
                    index = match[1] - 1
            index += 1
        return edits


def _merge_tokens(tokens: Sequence[Token], text: str) -> Token:
    first = tokens[0]
    words = range(first.words.start, tokens[-1].words.stop)
    review_flag = next((token.review_flag for token in tokens if token.review_flag), None)
    return Token(text, words, first.type, first.space_before and bool(text), review_flag)
