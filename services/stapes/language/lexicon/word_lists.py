"""Reads the model-written lists of frequently dictated terms in data/LANGUAGE/lexicon/.

A line such as `[4.5]` sets the value of the following lines: a Zipf frequency for words, a weight
for phrases. Words are separated by spaces, phrases by commas.
"""

from collections.abc import Iterator

from stapes.language.data_files import DATA_DIRECTORY
from stapes.language.lexicon.entry import WordCategory


def read_words(language: str = "en") -> Iterator[tuple[str, WordCategory, float]]:
    """Yields (written form, category, Zipf frequency) for each word in the lists of `language`."""
    for category in WordCategory:
        for line, zipf in _read_lines(category.value, language):
            yield from ((written, category, zipf) for written in line.split())


def read_phrases(language: str = "en") -> Iterator[tuple[list[str], float]]:
    for line, weight in _read_lines("phrases", language):
        yield from ((phrase.split(), weight) for phrase in line.split(","))


def read_misspellings() -> set[str]:
    """Returns the misspellings that a dependency lists as valid words."""
    return {word for line, _ in _read_lines("misspellings") for word in line.split()}


def read_variants() -> dict[str, str]:
    """Returns a mapping from each irregular spelling variant to its US spelling."""
    return dict(pair.split("=") for line, _ in _read_lines("variants") for pair in line.split())


def _read_lines(list_name: str, language: str = "en") -> Iterator[tuple[str, float]]:
    value = 0.0
    path = DATA_DIRECTORY / language / "lexicon" / f"{list_name}.txt"
    for line in path.read_text(encoding="utf-8").splitlines() if path.is_file() else ():
        if line.startswith("["):
            value = float(line.strip("[]"))
        elif not line.startswith("#"):
            yield line, value
