import pytest

from stapes.core.formatting_options import (
    Dates,
    Measurements,
    Numerals,
    Punctuation,
    Ranges,
    Replacement,
    Times,
)
from stapes.formatter.preprocessing.typed_words import split_typed_text

SPOKEN_DATE = "seen february third twenty twenty five"
SPOKEN_RANGE = "a four to fifteen millimeter gap"
SPOKEN_DOSE = "give one milligram per kilogram"


@pytest.mark.parametrize(
    ("option", "value", "spoken", "expected"),
    [
        ("dates", Dates.LONG, SPOKEN_DATE, "Seen February 3, 2025"),
        ("dates", Dates.SHORT, SPOKEN_DATE, "Seen 02/03/2025"),
        ("dates", Dates.ISO, SPOKEN_DATE, "Seen 2025-02-03"),
        ("dates", Dates.AS_DICTATED, SPOKEN_DATE, "Seen February third twenty twenty five"),
        ("dates", Dates.SHORT, "june twenty twenty", "06/2020"),
        ("dates", Dates.ISO, "june twenty twenty", "2020-06"),
        ("dates", Dates.ISO, "on june third", "On June 3"),
        ("times", Times.LOCALE, "two fifteen p m", "2:15 PM"),
        ("times", Times.H24, "two fifteen p m", "14:15"),
        ("times", Times.H24, "twelve oh five a m", "00:05"),
        ("times", Times.H24, "twelve p m", "12:00"),
        ("times", Times.H24, "the two o'clock position", "The 2 o'clock position"),
        ("times", Times.AS_DICTATED, "two fifteen p m", "Two fifteen p m"),
        ("numbers", Numerals.ABOVE_NINE, "nine days or ten days", "Nine days or 10 days"),
        ("numbers", Numerals.DIGITS, "nine days or ten days", "9 days or 10 days"),
        ("numbers", Numerals.DIGITS, "no one saw the left one", "No one saw the left one"),
        ("numbers", Numerals.AS_DICTATED, "ten days of ten milligrams", "Ten days of 10 mg"),
        ("ordinals", Numerals.ABOVE_NINE, "ninth and tenth", "Ninth and 10th"),
        ("ordinals", Numerals.DIGITS, "second and tenth", "2nd and 10th"),
        ("ordinals", Numerals.DIGITS, "wait one second", "Wait one second"),
        ("ordinals", Numerals.DIGITS, "wait a second", "Wait a second"),
        ("ordinals", Numerals.AS_DICTATED, "the twenty first rib", "The twenty first rib"),
        ("ranges", Ranges.DASH, SPOKEN_RANGE, "A 4–15 mm gap"),
        ("ranges", Ranges.WORD, SPOKEN_RANGE, "A 4 to 15 mm gap"),
        ("ranges", Ranges.AS_DICTATED, SPOKEN_RANGE, "A four to fifteen millimeter gap"),
        ("measurements", Measurements.ABBREVIATED, SPOKEN_DOSE, "Give 1 mg/kg"),
        ("measurements", Measurements.SPELLED_OUT, SPOKEN_DOSE, "Give 1 milligram per kilogram"),
        ("measurements", Measurements.SPELLED_OUT, "forty celsius", "40 degrees Celsius"),
        ("measurements", Measurements.AS_DICTATED, SPOKEN_DOSE, "Give one milligram per kilogram"),
        ("measurements", Measurements.AS_DICTATED, "ninety over sixty", "Ninety over sixty"),
        ("punctuation", Punctuation.NONE, "ten grams period new line", "10 g period new line"),
        ("punctuation", Punctuation.NONE, SPOKEN_DATE, "Seen February 3, 2025"),
    ],
)
def test_option_selects_output_format(format_finals, option, value, spoken, expected):
    assert format_finals(spoken, **{option: value}) == expected


@pytest.mark.parametrize(
    ("rules", "spoken", "expected"),
    [
        ({"twice daily": "b.i.d."}, "take it twice daily comma please", "Take it b.i.d., please"),
        ({"PATIENT": "client"}, "the patient is an outpatient", "The client is an outpatient"),
        ({"pain": "ache", "ache": "hurt"}, "no pain or ache", "No ache or hurt"),
        ({"chest": "a", "chest pain": "CP"}, "has chest pain", "Has CP"),
        ({"mcg": "µg"}, "give five micrograms per hour", "Give 5 µg/h"),
        ({"5 mg": "one tablet"}, "give two point five milligrams", "Give 2.5 mg"),
        ({"pain": r"\1 {0}"}, "no pain", r"No \1 {0}"),
        ({"basically": ""}, "it is basically normal", "It is normal"),
        ({"": "x"}, "no pain", "No pain"),
    ],
)
def test_replacement_rules_are_applied(format_finals, rules, spoken, expected):
    replacements = tuple(Replacement(*rule) for rule in rules.items())
    assert format_finals(spoken, replacements=replacements) == expected


def test_replacement_keeps_source_word_range(make_formatter):
    rules = [Replacement(f"unused {n}", "") for n in range(999)] + [Replacement("mg daily", "mg/d")]
    tokens = make_formatter(replacements=tuple(rules)).commit_words(
        split_typed_text("give ten milligrams daily now")
    )
    assert [(token.text, token.words) for token in tokens] == [
        ("Give", range(1)),
        ("10 mg/d", range(1, 4)),
        ("now", range(4, 5)),
    ]
