"""Adapts typed text to the formatter's input."""

from stapes.core.transcript import Word


class TypedWord(Word):
    """A word that a user typed, whose punctuation the formatter keeps in every mode."""

    __slots__ = ()


def split_typed_text(line: str) -> list[Word]:
    return [TypedWord(text) for text in line.split()]
