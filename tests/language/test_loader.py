import pytest

from stapes.errors import InvalidInputError
from stapes.language import load_language
from stapes.language.phrase_matcher import PhraseMatcher


@pytest.mark.parametrize(
    ("variant", "tag"),
    [
        (variant, tag)
        for tag, variants in {
            "en": ["en", "EN", "en-US", "en_us", "EN_us", "en_US.UTF-8"],
            "en-GB": [" en-GB ", "en_gb", "en-UK", "en-Latn-GB"],
            "de": ["de", "de-DE", "de_AT"],
            "de-CH": ["de-CH", "DE_ch"],
            "fr": ["fr", "fr-CA"],
            "fr-BE": ["fr-be"],
            "pt": ["pt", "pt-BR", "pt_br"],
            "nb": ["nb", "no", "nn", "nb-NO"],
        }.items()
        for variant in variants
    ],
)
def test_tag_variants_resolve_to_same_language(variant, tag):
    language = load_language(variant)
    assert language is load_language(tag)
    assert (language.tag, language.code, language.is_formatted) == (tag, tag[:2], True)


def test_language_without_table_is_unformatted():
    language = load_language("es-MX")
    assert (language.tag, language.is_formatted) == ("es", False)


@pytest.mark.parametrize(
    ("tag", "number", "non_number"),
    [
        ("de", "hundertfünfundzwanzig", "einnahme"),
        ("fr", "quatre-vingt-dix", "centre"),
        ("pt", "duzentas", "milho"),
        ("nb", "femogsytti", "trening"),
    ],
)
def test_compound_number_word_is_recognized(tag, number, non_number):
    assert load_language(tag).is_number(number)
    assert not load_language(tag).is_number(non_number)


@pytest.mark.parametrize("tag", ["", "xx", "english", "../en", "base", "continental"])
def test_unknown_language_error_lists_supported_codes(tag):
    with pytest.raises(InvalidInputError, match=r"Supported: .*\ben\b"):
        load_language(tag)


@pytest.mark.parametrize(
    ("field_name", "expected"),
    [
        ("number_words", "zero ninety hundred twelfth point minus half oh"),
        ("unit_words", "milligrams milligram litres percent per hours"),
        ("command_words", "period new line close parenthesis literal"),
        ("fillers", "um uh"),
        ("months", "january may"),
    ],
)
def test_word_sets_contain_single_lowercase_words(field_name, expected):
    words = getattr(load_language("en"), field_name)
    assert words >= set(expected.split())
    assert all(word == word.lower() and word.split() == [word] for word in words)


def test_first_phrase_is_preferred_spoken_form():
    english = load_language("en")
    rows = [*english.units.items(), *english.punctuation.items()]
    spoken = {written: phrase for phrase, written in reversed(rows)}
    assert [spoken[form] for form in ("mg", "bpm", ".")] == [
        "milligrams",
        "beats per minute",
        "period",
    ]


def test_phrase_matcher_returns_longest_match():
    phrases = PhraseMatcher([(["a"], 1), (["a", "b", "c"], 2)])
    assert phrases.match_phrase(["x", "a", "b", "c"], 1) == (2, 4)
    assert phrases.match_phrase(["a", "b", "x"], 0) == (1, 1)
    assert phrases.match_phrase(["b"], 0) is None
