"""Tests that the committed command-line reference matches the help text."""

from scripts.generate_cli_reference import REFERENCE_PATH, render_reference


def test_reference_matches_help_text():
    committed = REFERENCE_PATH.read_text(encoding="utf-8")
    assert committed == render_reference(), "run `python -m scripts.generate_cli_reference`"
