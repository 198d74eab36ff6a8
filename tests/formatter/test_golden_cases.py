"""Tests the spoken and expected text in each TSV file, whose name starts with a language tag."""

from pathlib import Path

import pytest

GOLDEN_CASES = [
    (path.stem.partition("_")[0], *line.split("\t"))
    for path in sorted(Path(__file__).parent.glob("*.tsv"))
    for line in path.read_text(encoding="utf-8").splitlines()
]


@pytest.mark.parametrize(("language", "spoken", "expected"), GOLDEN_CASES)
def test_spoken_line_formats_to_expected_text(format_finals, language, spoken, expected):
    assert format_finals(spoken, language=language) == expected.replace("\\n", "\n")
