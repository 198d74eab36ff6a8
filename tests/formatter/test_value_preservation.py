"""Tests that English formatting preserves numeric values and flags ambiguous ones."""

import random
import re
from decimal import Decimal

import pytest
from num2words import num2words

from stapes.core.formatting_options import Numerals
from stapes.core.transcript import ReviewReason
from stapes.formatter.preprocessing.typed_words import split_typed_text
from stapes.language import load_language

SENTENCE_TEMPLATES = [
    ("{}", "{}"),
    ("the result was {} today period", "The result was {} today."),
    ("give {} milligrams daily", "Give {} mg daily"),
    ("it measures {} centimeters", "It measures {} cm"),
    ("{} millimoles per liter", "{} mmol/L"),
    ("a change of {} percent", "A change of {}%"),
]


def verbalize_number(digits, rng):
    integer, _, decimals = digits.lstrip("-").partition(".")
    spoken = re.sub("[-,]", " ", num2words(int(integer)))
    if rng.random() < 0.5:
        spoken = spoken.replace(" and ", " ")
    if decimals:
        spoken += " point " + " ".join(num2words(int(digit)) for digit in decimals)
    return "minus " * digits.startswith("-") + spoken


@pytest.mark.parametrize(("template", "expected"), SENTENCE_TEMPLATES)
def test_cardinal_value_is_preserved(format_finals, template, expected):
    rng = random.Random(template)
    pattern = re.escape(expected).replace(r"\{\}", r"(-?[\d,]+(?:\.\d+)?)")
    numbers = [str(n) for n in range(1100)]
    for _ in range(1500):
        integer = str(rng.randrange(10 ** rng.randint(1, 10)))
        decimals = "".join(rng.choices("0123456789", k=rng.randint(0, 3)))
        numbers.append(rng.choice(["", "", "-"]) + integer + (decimals and "." + decimals))
    for number in numbers:
        text = format_finals(
            template.format(verbalize_number(number, rng)), numbers=Numerals.DIGITS
        )
        match = re.fullmatch(pattern, text)
        assert match, (number, text)
        assert Decimal(match[1].replace(",", "")) == Decimal(number), text


def test_ordinal_value_is_preserved(format_finals):
    for value in range(1, 1000):
        spoken = num2words(value, to="ordinal").replace("-", " ")
        expected = num2words(value, to="ordinal_num")
        assert format_finals(f"the {spoken} day", ordinals=Numerals.DIGITS) == f"The {expected} day"


def test_year_value_is_preserved(format_finals):
    for year in range(1901, 2100):
        spoken = num2words(year, to="year").replace("-", " ")
        assert format_finals(f"on june third {spoken}") == f"On June 3, {year}"


@pytest.mark.parametrize(
    ("before", "ambiguous", "after", "alternatives"),
    [
        ("take", "three twenty five milligram", "tablets", ("325 mg", "3 x 25 mg")),
        ("take", "one twelve point five milligram", "tablet", ("112.5 mg", "1 x 12.5 mg")),
        ("take", "twenty twenty five milligram", "tablets", ("2025 mg", "20 x 25 mg")),
        ("found", "two fifteen millimeter", "nodules", ("215 mm", "2 15 mm")),
        ("give", "one five milligrams", "", ("15 mg", "1 5 mg")),
        ("give", "two to three thousand units", "", ("2000–3000 units", "2–3000 units")),
        ("give", "two or three hundred milligrams", "", ("200 or 300 mg", "2 or 300 mg")),
        ("metoprolol", "fifty two", "times a day", ("52", "50, 2")),
        ("warfarin", "one point five two", "times daily", ("1.52", "1.5, 2")),
        ("lasix", "forty one", "tablet daily", ("41", "40, 1")),
        ("lisinopril", "twenty two", "tablets daily", ("22", "20, 2")),
        ("lisinopril", "twenty two", "weeks ago", ("22", "20, 2")),
        ("atorvastatin", "forty one", "month ago", ("41", "40, 1")),
        ("metoprolol", "fifty first", "dose tonight", ("51", "50 first")),
        ("increase", "two twenty milligrams", "", ("220 mg", "2 20 mg")),
        ("on day", "one twenty milligrams", "", ("120 mg", "1 20 mg")),
        ("wait", "five ten", "minutes", ("510", "5 10")),
        ("give", "five uh fifty milligrams", "", ("550 mg", "50 mg")),
        ("at", "one point two", "nurses came", ("1.2", "one point, 2")),
        ("it was at", "two thirty", "", ("2:30", "230")),
        ("it was", "two fifty", "this morning", ("2:50", "250")),
        ("we started at", "one twenty five", "", ("1:25", "125")),
    ],
)
def test_ambiguous_number_yields_one_flagged_token(
    make_formatter, before, ambiguous, after, alternatives
):
    tokens = make_formatter().commit_words(split_typed_text(f"{before} {ambiguous} {after}"))
    (token,) = (token for token in tokens if token.review_flag)
    first = len(before.split())
    assert token.text == ambiguous.replace(" uh", "")
    assert token.words == range(first, first + len(ambiguous.split()))
    assert (token.review_flag.reason, token.review_flag.alternatives) == (
        ReviewReason.AMBIGUOUS_NUMBER,
        alternatives,
    )


@pytest.mark.parametrize("first_final", ["give four hundred", "give point", "excess minus"])
def test_number_split_between_finals_is_flagged(make_formatter, first_final):
    formatter = make_formatter()
    formatter.commit_words(split_typed_text(first_final))
    assert (
        formatter.commit_words(split_typed_text("five milligrams"))[0].review_flag.reason
        is ReviewReason.AMBIGUOUS_NUMBER
    )


def test_random_input_maps_every_word_to_a_token(make_formatter):
    english = load_language("en")
    cues = sorted(frozenset().union(*english.cues.values()) - english.fillers)
    pools = [sorted(english.number_words)] * 3 + [cues, sorted(english.unit_words)]
    pools += [sorted(english.command_words), sorted(english.months), list("abcglmnopqstx")]
    pools += [["to", "over", "by", "and", "a", "the", "of", "at", "5", "0.50", "8:30", "²", "{}"]]
    rng = random.Random(1)
    for _ in range(4000):
        words = split_typed_text(
            " ".join(rng.choice(rng.choice(pools)) for _ in range(rng.randint(1, 9)))
        )
        formatter = make_formatter()
        formatter.needs_lookahead(words)
        covered = [index for token in formatter.commit_words(words) for index in token.words]
        assert covered == list(range(len(words))), words
