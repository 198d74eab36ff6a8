import pytest

from stapes.core.formatting_options import FormattingOptions
from stapes.core.transcript import join_tokens
from stapes.formatter.formatter import Formatter
from stapes.formatter.preprocessing.typed_words import split_typed_text
from stapes.language import load_language


@pytest.fixture
def make_formatter():
    def build_formatter(text_before="", language="en", **options):
        return Formatter(load_language(language), FormattingOptions(**options), text_before)

    return build_formatter


@pytest.fixture
def format_finals(make_formatter):
    """Returns a function that formats consecutive finals and joins their text."""

    def format_text(*finals, **options):
        formatter = make_formatter(**options)
        return "".join(
            join_tokens(formatter.commit_words(split_typed_text(final))) for final in finals
        )

    return format_text
