"""Defines number words and fillers for scoring, independently of the formatter's tables."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class LanguageConventions:
    # Number word to digit. "One" is omitted in languages where it is also the article.
    digits: dict[str, str] = field(default_factory=dict)
    percent_word: str = ""
    fillers: frozenset[str] = frozenset()


def _parse_numerals(words: str) -> dict[str, str]:
    """Maps each of `words` to its index as a string; "/" separates variants of one number."""
    numbers = enumerate(words.split())
    return {form: str(value) for value, word in numbers for form in word.split("/") if form}


CONVENTIONS = {
    "en": LanguageConventions(_parse_numerals("zero one two three four five six seven eight nine")),
    "de": LanguageConventions(
        _parse_numerals("null eins zwei/zwo drei vier fünf sechs sieben acht neun"),
        "prozent",
        frozenset({"äh", "ähm", "hm", "hmm"}),
    ),
    "fr": LanguageConventions(
        _parse_numerals("zéro / deux trois quatre cinq six sept huit neuf"),
        "pour cent",
        frozenset({"euh", "heu", "hum", "hmm"}),
    ),
    "pt": LanguageConventions(
        _parse_numerals("zero / dois/duas três quatro cinco seis sete oito nove"),
        "por cento",
        frozenset({"hã", "ahn", "hum", "hmm"}),
    ),
    "nb": LanguageConventions(
        _parse_numerals("null én/ett to tre fire fem seks sju/syv åtte ni"),
        "prosent",
        frozenset({"eh", "ehm", "øh", "hm", "hmm"}),
    ),
}


def get_base_language(language_tag: str) -> str:
    """Returns the language code of `language_tag`, even for a language that is not supported."""
    code = language_tag.lower().replace("_", "-").partition("-")[0]
    return "nb" if code == "no" else code


def get_conventions(language: str) -> LanguageConventions:
    return CONVENTIONS.get(get_base_language(language), LanguageConventions())
