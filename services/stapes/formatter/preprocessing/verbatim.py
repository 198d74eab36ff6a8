"""Recovers the removed disfluencies for `Disfluencies.VERBATIM`."""

from collections.abc import Sequence

from stapes.core.transcript import Word
from stapes.formatter.preprocessing.token_sequence import InputToken


def list_disfluencies(words: Sequence[Word], tokens: list[InputToken]) -> list[tuple[str, range]]:
    """Returns (text, word range) for each of `words` that `tokens` omits, last word first."""
    # The filler in "new, uh, line" is within the punctuation token's range, so it is omitted.
    covered = {i for token in tokens if not token.is_written_punctuation for i in token.word_range}
    texts = [word.text.strip('()[]<>*.,;:!?…"') for word in words]
    return [
        (text, range(index, index + 1))
        for index, text in reversed(list(enumerate(texts)))
        if index not in covered and any(map(str.isalpha, text))
    ]
