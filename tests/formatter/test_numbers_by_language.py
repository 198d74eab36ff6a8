"""Tests that formatting preserves numeric values in each language, against num2words."""

import random
import re
from decimal import Decimal

import pytest
from num2words import num2words

from stapes.core.formatting_options import Numerals
from stapes.core.transcript import ReviewReason, join_tokens
from stapes.formatter.preprocessing.typed_words import split_typed_text
from stapes.language import load_language
from stapes.language.spoken_form import verbalize_text

NORWEGIAN_ONES = "en|to|tre|fire|fem|seks|syv|åtte|ni"
NORWEGIAN_TENS = "tjue|tretti|førti|femti|seksti|sytti|åtti|nitti"


def verbalize_old_norwegian(number):
    """Returns `number` in Norwegian with the ones first: "femogsytti" for "syttifem"."""
    return re.sub(f"({NORWEGIAN_TENS})({NORWEGIAN_ONES})", r"\2og\1", num2words(number, lang="no"))


def verbalize_split_german(number):
    return re.sub("(hundert|tausend|und)", r" \1 ", num2words(number, lang="de"))


# The language tag, its number verbalizer, and its words for comma, minus and period.
VERBALIZERS = {
    "de": ("de", lambda n: num2words(n, lang="de"), "Komma minus Punkt"),
    "de, split": ("de", verbalize_split_german, "komma minus punkt"),
    "fr": ("fr", lambda n: num2words(n, lang="fr"), "virgule moins point"),
    "fr, split": ("fr", lambda n: num2words(n, lang="fr").replace("-", " "), "virgule moins point"),
    "fr, Swiss": ("fr", lambda n: num2words(n, lang="fr_CH"), "virgule moins point"),
    "fr, Belgian": ("fr-BE", lambda n: num2words(n, lang="fr_BE"), "virgule moins point"),
    "pt": ("pt", lambda n: num2words(n, lang="pt_BR").replace(",", ""), "vírgula menos ponto"),
    "nb": ("nb", lambda n: num2words(n, lang="no"), "komma minus punktum"),
    "nb, old": ("nb", verbalize_old_norwegian, "komma minus punktum"),
    "nb, old, split": (
        "nb",
        lambda n: re.sub(r"\Bog\B", " og ", verbalize_old_norwegian(n)),
        "komma minus punktum",
    ),
}
SENTENCE_TEMPLATES = {
    "de": [("Wert {} {period}", "Wert {}."), ("Gabe {} Milligramm täglich", "Gabe {} mg täglich")],
    "fr": [("taux {} {period}", "Taux {}."), ("donner {} milligrammes ici", "Donner {} mg ici")],
    "pt": [("peso {} {period}", "Peso {}."), ("dar {} miligramas hoje", "Dar {} mg hoje")],
    "nb": [("verdi {} {period}", "Verdi {}."), ("gi {} milligram daglig", "Gi {} mg daglig")],
}


def generate_numbers(rng):
    numbers = [str(n) for n in range(1100)]
    for _ in range(400):
        integer = str(rng.randrange(10 ** rng.randint(1, 9)))
        decimals = "".join(rng.choices("0123456789", k=rng.randint(0, 3)))
        numbers.append(rng.choice(["", "", "-"]) + integer + (decimals and "." + decimals))
    return numbers


@pytest.mark.parametrize("variant", VERBALIZERS)
def test_cardinal_value_is_preserved(format_finals, variant):
    tag, verbalize, symbol_names = VERBALIZERS[variant]
    comma, minus, period = symbol_names.split()
    rng = random.Random(variant)
    for number in generate_numbers(rng):
        integer, _, decimals = number.lstrip("-").partition(".")
        spoken = f"{minus} " * number.startswith("-") + verbalize(int(integer))
        if decimals:
            as_number = decimals[0] != "0" and rng.random() < 0.5
            spoken = " ".join(
                [spoken, comma, *map(verbalize, map(int, [decimals] if as_number else decimals))]
            )
        spoken_template, expected = rng.choice(SENTENCE_TEMPLATES[tag[:2]])
        text = format_finals(
            spoken_template.format(spoken, period=period), language=tag, numbers=Numerals.DIGITS
        )
        match = re.fullmatch(re.escape(expected).replace(r"\{\}", r"(-?[\d. ]+(?:,\d+)?)"), text)
        assert match, (spoken, text)
        assert Decimal(re.sub("[. ]", "", match[1]).replace(",", ".")) == Decimal(number), spoken


@pytest.mark.parametrize(
    ("tag", "num2words_language", "template", "ending"),
    [
        ("de", "de", "Der {} Tag", "."),
        ("fr", "fr", "Le {} jour", "e"),
        ("pt", "pt_BR", "O {} dia", "º"),
    ],
)
def test_ordinal_value_is_preserved(format_finals, tag, num2words_language, template, ending):
    for value in range(2, 100):
        spoken = template.format(num2words(value, lang=num2words_language, to="ordinal"))
        text = format_finals(spoken, language=tag, ordinals=Numerals.DIGITS)
        assert text == template.format(f"{value}{ending}")


@pytest.mark.parametrize(
    ("tag", "template"),
    [
        ("de", "Am {day}. März {year} um {hour:02}:{minute:02}"),
        ("fr", "Le {day} mars {year} à {hour}h{minute:02}"),
        ("fr-CH", "Le {day} mars {year} à {hour}h{minute:02}"),
        ("pt", "Em {day} de março de {year} às {hour}h{minute:02}"),
        ("nb", "Den {day}. mars {year} klokka {hour:02}:{minute:02}"),
    ],
)
def test_date_and_time_round_trip(format_finals, tag, template):
    rng = random.Random(tag)
    for year in range(1900, 2100):
        day, hour, minute = rng.randint(2, 31), rng.randint(0, 23), rng.randint(1, 59)
        text = template.format(day=day, year=year, hour=hour, minute=minute)
        assert format_finals(verbalize_text(text, load_language(tag)), language=tag) == text


@pytest.mark.parametrize(
    ("tag", "before", "ambiguous", "after", "alternatives"),
    [
        ("de", "Größe", "eins achtzig", "", ("1,80", "180", "1 80")),
        ("de", "Gabe", "1,000 mg", "", ("1 mg", "1000 mg")),
        ("de", "Metformin", "tausend zwei", "mal täglich", ("1002", "1000, 2")),
        ("de", "Gabe", "zwei bis dreihundert Milligramm", "", ("200–300 mg", "2–300 mg")),
        ("fr", "température", "trente-huit cinq", "", ("38,5", "38 5")),
        ("fr", "métoprolol", "cinquante deux", "fois par jour", ("52", "50, 2")),
        ("fr", "donner", "deux cinquante milligrammes", "", ("2,50 mg", "250 mg", "2 50 mg")),
        ("pt", "dar", "1,500 mg", "", ("1,5 mg", "1500 mg")),
        ("de", "Typ", "zwei hundert Milligramm", "", ("200 mg", "2, 100 mg")),
        ("de", "seit", "zweitausend fünf Milligramm", "", ("2005 mg", "2000, 5 mg")),
        ("nb", "metformin", "fem hundre og to", "ganger daglig", ("502", "500, 2")),
        ("nb", "metoprolol", "femti to", "ganger daglig", ("52", "50, 2")),
    ],
)
def test_ambiguous_number_is_flagged_and_not_converted(
    make_formatter, tag, before, ambiguous, after, alternatives
):
    tokens = make_formatter(language=tag).commit_words(
        split_typed_text(f"{before} {ambiguous} {after}")
    )
    (token,) = (token for token in tokens if token.review_flag)
    assert token.text == ambiguous
    assert (token.review_flag.reason, token.review_flag.alternatives) == (
        ReviewReason.AMBIGUOUS_NUMBER,
        alternatives,
    )


@pytest.mark.parametrize(
    "finals",
    [["Puls achtzig Komma fünf Milligramm"], ["Gabe zwei Komma", "fünf Milligramm"]],
)
def test_dose_after_ambiguous_comma_is_flagged(make_formatter, finals):
    formatter = make_formatter(language="de")
    token = [formatter.commit_words(split_typed_text(final)) for final in finals][-1][-1]
    assert (token.text, token.review_flag.reason) == ("5 mg", ReviewReason.AMBIGUOUS_NUMBER)


@pytest.mark.parametrize("tag", SENTENCE_TEMPLATES)
def test_random_input_maps_every_word_to_a_token(make_formatter, tag):
    language = load_language(tag)
    cues = frozenset().union(*language.cues.values())
    pools = [language.number_words] * 3 + [language.cardinals, cues, language.unit_words]
    pools += [language.command_words, language.months, language.word_classes, language.letter_names]
    pools += [[*"abcglmnopqstx", "5", "0,50", "1.000", "8:30", "3.", "²", "{}", "1/2", "-"]]
    pools = [sorted(word for word in pool if word not in language.fillers) for pool in pools]
    rng = random.Random(tag)
    for _ in range(1000):
        spoken = [rng.choice(rng.choice(pools)) for _ in range(rng.randint(1, 9))]
        if len(set(spoken)) < len(spoken) or any(word.endswith("-") for word in spoken[:-1]):
            continue  # stutters and word fragments are removed by design
        words, formatter = split_typed_text(" ".join(spoken)), make_formatter(language=tag)
        formatter.needs_lookahead(words)
        covered = [index for token in formatter.commit_words(words) for index in token.words]
        assert sorted(set(covered)) == list(range(len(words))), spoken


@pytest.mark.parametrize(
    ("variant", "before", "after"),
    [
        ("de", "Puls", "ein leises Geräusch"),
        ("de, split", "Puls", "eine Extrasystole"),
        ("fr", "Pouls", "une arythmie"),
        ("fr, split", "Pouls", "un souffle"),
        ("pt", "Pulso", "e uma arritmia"),
        ("nb", "Puls", "en bilyd"),
    ],
)
def test_article_is_not_added_to_preceding_number(format_finals, variant, before, after):
    tag, verbalize, _ = VERBALIZERS[variant]
    for n in range(10, 300):
        assert (
            format_finals(f"{before} {verbalize(n)} {after}", language=tag)
            == f"{before} {n} {after}"
        )


@pytest.mark.parametrize("variant", VERBALIZERS)
def test_blood_pressure_values_are_preserved(format_finals, variant):
    tag, verbalize, _ = VERBALIZERS[variant]
    ratio_word = {"de": "zu", "fr": "sur", "pt": "por", "nb": "over"}[tag[:2]]
    rng = random.Random(variant)
    for high in range(70, 260):
        low = rng.randrange(30, min(high, 150))
        assert (
            format_finals(f"{verbalize(high)} {ratio_word} {verbalize(low)}", language=tag)
            == f"{high}/{low}"
        )


@pytest.mark.parametrize("variant", VERBALIZERS)
def test_range_bounds_are_preserved_or_flagged(make_formatter, variant):
    tag, verbalize, _ = VERBALIZERS[variant]
    templates = {
        "de": ["{} bis {} Gramm", "zwischen {} und {} Gramm"],
        "fr": ["{} à {} grammes", "entre {} et {} grammes"],
        "pt": ["{} a {} gramas", "entre {} e {} gramas"],
        "nb": ["{} til {} gram", "mellom {} og {} gram"],
    }
    rng = random.Random(variant)
    round_ranges = [(5, 20), (200, 1000), (500, 2000), (1500, 2000), (250, 2000)]
    for low, high in [
        (low, rng.randrange(low + 1, 3 * low)) for low in range(2, 200)
    ] + round_ranges * 5:
        spoken = rng.choice(templates[tag[:2]]).format(verbalize(low), verbalize(high))
        tokens = make_formatter(language=tag).commit_words(split_typed_text(spoken))
        values = [int(value) for value in re.findall(r"\d+", join_tokens(tokens))]
        assert values == [low, high] or any(token.review_flag for token in tokens), spoken
