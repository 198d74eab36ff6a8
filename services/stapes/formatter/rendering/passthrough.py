"""Copies the model's words unchanged, for a language that has no formatting table."""

import re
from collections.abc import Sequence

from stapes.core.transcript import Token, Word
from stapes.formatter.rendering.layout import LayoutState

# Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese put no space between words.
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uff65]")


def copy_words(words: Sequence[Word], layout: LayoutState) -> tuple[Token, ...]:
    tokens = []
    for index, word in enumerate(words):
        text = word.written or word.text
        layout.needs_space &= not _UNSPACED_SCRIPT.match(text)
        tokens.append(layout.write_token(Token(text, range(index, index + 1)), keep_case=True))
        layout.needs_space = not _UNSPACED_SCRIPT.match(text[-1:])
    return tuple(tokens)
