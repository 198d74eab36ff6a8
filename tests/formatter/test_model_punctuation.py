"""Formatting of model output that already has casing, punctuation and digits."""

import pytest

from stapes.core.formatting_options import Numerals, Punctuation
from stapes.core.transcript import ReviewReason, Word, join_tokens


@pytest.fixture
def format_model_output(make_formatter):
    """Returns a function that formats model output, with "|" between finals."""

    def format_line(line, punctuation=Punctuation.AUTOMATIC, **options):
        formatter = make_formatter(punctuation=punctuation, **options)
        return "".join(
            join_tokens(formatter.commit_words(split_words(final))) for final in line.split("|")
        )

    return format_line


def split_words(line):
    return [Word(text) for text in line.split()]


@pytest.mark.parametrize(
    "line",
    [
        "OK, and how old are you? 39, I'm a male.",
        "My period was late. Comma. We put in a new line. Next number, please.",
        "One. Which one? Just a second, one second. No one, not the second one.",
        "It's about 10%. I walk 2,000 steps, 1.5 miles.",
        'She said, "It burns." (Twice.) Really?!',
        "I take vitamin D. So do I. It was E. coli, Dr. Patel said.",
        "A two-week course, one-on-one, fifty-fifty, five-fifteen milligrams.",
        "I I I think it's a a a cold.",
        "It starts with a P.",
        "Thanks doctor see you soon.",
        "Open wide and say ah.",
        "On a scale of 1 to 10, a 6 out of 10.",
        "It took ten fifteen minutes, two three times.",
        "An 18G needle, in his 60s, on the 3rd.",
    ],
)
def test_automatic_mode_preserves_conversational_text(format_model_output, line):
    assert format_model_output(line) == line


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("I take twenty-five milligrams, twice.", "I take 25 mg, twice."),
        ("It was 20mg. Or .5mg, or 5.0mg/kg?", "It was 20 mg. Or 0.5 mg, or 5 mg/kg?"),
        ("Five to 10%.", "5–10%."),
        ("Twenty. Five milligrams", "20. 5 mg"),
        ("I took five. Milligrams, I mean.", "I took five. Milligrams, I mean."),
        ("Like ten, fifteen minutes.", "Like 10, 15 minutes."),
        ("A seven or eight out of ten.", "A 7 or 8 out of 10."),
        ("It hurts twenty-four seven.", "It hurts 24/7."),
        ("I called nine one one.", "I called 911."),
        ("It was one twenty over eighty.", "It was 120/80."),
        ("On February third, twenty twenty-five.", "On February 3, 2025."),
        (
            "At 8 a.m. Then at 2:15 p.m. again, and 9pm.",
            "At 8:00 AM. Then at 2:15 PM again, and 9:00 PM.",
        ),
        ("A sixty-seven-year-old on a twelve-hour shift.", "A 67-year-old on a 12-hour shift."),
        ("Um, so it hurts", "So it hurts"),
        ("And you | Um, so it hurts", "And you So it hurts"),
        ("Yes. Um, uh, it does.", "Yes. It does."),
        ("I take vitamin D. Um, daily.", "I take vitamin D. Daily."),
        ("It's, um, sharp, uh.", "It's sharp."),
        ("No, um, chest pain.", "No, chest pain."),
        ("I have no, um, chest pain.", "I have no chest pain."),
        ("It hurts, uh, but not much. Hmm. Is it bad, uh?", "It hurts, but not much. Is it bad?"),
        ("Fever, um, chills, and a cough.", "Fever, chills, and a cough."),
        ("Twenty, uh, five milligrams.", "20, 5 mg."),
        ("Um... th- the left one.", "The left one."),
        ("Uh, uh, I think so.", "I think so."),
        ("Hmm.", ""),
        ("Uh,", ""),
        ("About two mm hmm.", "About two mm-hmm."),
        ("It is 5 mm, hmm, or so.", "It is 5 mm, or so."),
    ],
)
def test_automatic_mode_formats_entities_and_removes_disfluencies(
    format_model_output, line, expected
):
    assert format_model_output(line) == expected


@pytest.mark.parametrize("punctuation", list(Punctuation))
@pytest.mark.parametrize("separator", ["-", " ", "- ", " -", ", "])
@pytest.mark.parametrize(
    "backchannel", ["Mm-hm", "Mm-hmm", "Um-hum", "Uh-huh", "Uh-uh", "Mm-mm", "Hmm-mm", "Nuh-uh"]
)
def test_backchannel_is_preserved(format_model_output, backchannel, separator, punctuation):
    period = "." * (punctuation is Punctuation.AUTOMATIC)
    assert (
        format_model_output(backchannel.replace("-", separator) + ".", punctuation)
        == backchannel + period
    )


def test_number_as_dictated_keeps_hyphen(format_model_output):
    assert (
        format_model_output("Twenty-five days.", numbers=Numerals.AS_DICTATED)
        == "Twenty-five days."
    )


@pytest.mark.parametrize("punctuation", list(Punctuation))
def test_number_split_by_punctuation_is_flagged(make_formatter, punctuation):
    tokens = make_formatter(punctuation=punctuation).commit_words(
        split_words("Twenty. Five milligrams")
    )
    assert (tokens[-1].text, tokens[-1].review_flag.reason) == (
        "5 mg",
        ReviewReason.AMBIGUOUS_NUMBER,
    )


@pytest.mark.parametrize(
    ("punctuation", "expected"),
    [(Punctuation.AUTOMATIC, "(GLP-1), Acme Inc."), (Punctuation.SPOKEN, "GLP-1 Acme Inc.")],
)
def test_punctuation_around_written_form_follows_mode(make_formatter, punctuation, expected):
    words = [Word("(g l p one),", written="GLP-1"), Word("acme inc.", written="Acme Inc.")]
    assert join_tokens(make_formatter(punctuation=punctuation).commit_words(words)) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("I take twenty", True),
        ("I take twenty.", False),
        ("Is it 20?", False),
        ("I take vitamin D.", False),
        ("At 8 a.m.", False),
        ("It's twenty, um.", False),
        ("I have a question", False),
    ],
)
def test_sentence_end_needs_no_lookahead(make_formatter, line, expected):
    assert (
        make_formatter(punctuation=Punctuation.AUTOMATIC).needs_lookahead(split_words(line))
        is expected
    )


@pytest.mark.parametrize(
    ("line", "expected_spoken", "expected_none"),
    [
        (
            "Findings, colon, no fever. Period.",
            "Findings: no fever.",
            "Findings colon no fever period",
        ),
        ("No fever. | Period. | No cough.", "No fever. No cough", "No fever period no cough"),
        ("No fever, no cough. He is well.", *["No fever no cough he is well"] * 2),
        ("Rest. New line. Ice, comma, heat.", "Rest\nIce, heat", "Rest new line Ice comma heat"),
        ("BP 120/80, 2.5mg, then 2,000 units.", *["BP 120/80, 2.5 mg then 2,000 units"] * 2),
        ("Take 2, 5 mg tablets.", *["Take 2, 5 mg tablets"] * 2),
        ("Take ten, 5 mg tablets.", *["Take ten 5 mg tablets"] * 2),
        ("Titer 1:160 at 8:30 a.m.", *["Titer 1:160 at 8:30 AM"] * 2),
    ],
)
def test_model_punctuation_is_replaced_by_spoken_punctuation(
    format_model_output, line, expected_spoken, expected_none
):
    assert format_model_output(line, Punctuation.SPOKEN) == expected_spoken
    assert format_model_output(line, Punctuation.NONE) == expected_none
