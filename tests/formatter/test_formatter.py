"""Formatter state across finals, lookahead, and the mapping from words to tokens."""

import time
import timeit

import pytest

from stapes.core.transcript import TokenType, Word, join_tokens, to_samples
from stapes.formatter.preprocessing.typed_words import split_typed_text


@pytest.mark.parametrize(
    ("finals", "expected"),
    [
        (["no fever", "period", "no cough"], "No fever. No cough"),
        (["her last", "period"], "Her last."),
        (["no fever", "comma", "no cough"], "No fever, no cough"),
        (["no fever", "period no cough"], "No fever. No cough"),
        (["in the sigmoid", "colon there is a polyp"], "In the sigmoid colon there is a polyp"),
        (["plan colon", "new line", "rest"], "Plan:\nRest"),
        (["he said open quote it", "burns quote period"], 'He said "it burns".'),
        (["number one rest", "number two ice", "next number heat"], "1. Rest\n2. Ice\n3. Heat"),
        (["one period rest period", "two period ice"], "1. Rest.\n2. Ice"),
        (["seen by mister", "jones"], "Seen by Mr. Jones"),
        (["the i n r is", "three"], "The INR is 3"),
        (["no fever period", "um", "", "no cough"], "No fever. No cough"),
    ],
)
def test_context_persists_across_finals(format_finals, finals, expected):
    assert format_finals(*finals) == expected


@pytest.mark.parametrize(
    ("text_before", "spoken", "expected"),
    [
        ("", "no fever", "No fever"),
        ("He has", "no fever", " no fever"),
        ("He has ", "no fever", "no fever"),
        ("He is well.", "no fever", " No fever"),
        ("It is 2.5.", "no fever", " No fever"),
        ("He is well. ", "no fever", "No fever"),
        ("Plan:\r\n", "rest", "Rest"),
        ("Take it b.i.d.", "with food", " with food"),
        ("Seen by Dr.", "jones", " Jones"),
        ("Aspirin (", "low dose", "low dose"),
        ('He said "', "it burns quote", 'it burns"'),
        ("He is well", "period", "."),
        ("The sigmoid", "colon is normal", " colon is normal"),
        ("1. Rest\n2. Ice", "next number heat", "\n3. Heat"),
    ],
)
def test_text_before_sets_spacing_and_casing(format_finals, text_before, spoken, expected):
    assert format_finals(spoken, text_before=text_before) == expected


def test_preview_does_not_change_state(make_formatter):
    formatter = make_formatter()
    words = split_typed_text("number one open quote rest")
    assert (
        formatter.preview_words(words)
        == formatter.preview_words(words)
        == formatter.commit_words(words)
    )


@pytest.mark.parametrize(
    "spoken",
    [
        "give four hundred",
        "give four hundred and",
        "give twenty five um",
        "give 25",
        "pressure one twenty over",
        "pain seven out of",
        "give point",
        "two point",
        "excess minus",
        "four to",
        "one and a",
        "five milligrams per",
        "five milli",
        "thirty eight degrees",
        "three centimeters by",
        "a sixty year",
        "on february",
        "on february third",
        "the third of",
        "at eight a",
        "take it b i",
        "no fever new",
        "any pain question",
        "aspirin open",
        "the word literal",
    ],
)
def test_incomplete_phrase_needs_lookahead(make_formatter, spoken):
    assert make_formatter().needs_lookahead(split_typed_text(spoken))


@pytest.mark.parametrize(
    "spoken",
    [
        "",
        "um",
        "no fever",
        "give five period",
        "five milligrams",
        "ten units",
        "two days",
        "he went to",
        "on the left",
        "new line",
    ],
)
def test_complete_phrase_needs_no_lookahead(make_formatter, spoken):
    assert not make_formatter().needs_lookahead(split_typed_text(spoken))


def test_tokens_reference_source_word_ranges(make_formatter):
    tokens = make_formatter().commit_words(
        split_typed_text("um take twenty five milligrams full stop")
    )
    assert [(token.text, token.words, token.type) for token in tokens] == [
        ("Take", range(1, 2), TokenType.WORD),
        ("25 mg", range(2, 5), TokenType.MEASUREMENT),
        (".", range(5, 7), TokenType.PUNCTUATION),
    ]


def test_written_form_is_copied_and_used_as_context(make_formatter):
    words = [Word("g l p one", written="glp-1"), Word("five", written="V"), Word("milligrams")]
    words += [Word("Eliquis"), Word("sigmoid", written="SIGMOID"), Word("colon")]
    assert (
        join_tokens(make_formatter().commit_words(words))
        == "glp-1 V milligrams Eliquis SIGMOID colon"
    )


def build_timed_words(spoken_text):
    """Returns the words of `spoken_text`, timed with gaps of 0.1 s, or of 1 s at each "|"."""
    words, offset = [], 0
    for text in spoken_text.split():
        if text != "|":
            words.append(Word(text, offset, offset + to_samples(0.08)))
        offset += to_samples(0.9 if text == "|" else 0.18)
    return words


@pytest.mark.parametrize(
    ("spoken", "expected"),
    [
        ("we examined the colon it was normal", "We examined the colon it was normal"),
        ("pain during her period is mild", "Pain during her period is mild"),
        ("i spoke with her | period | she agrees", "I spoke with her. She agrees"),
        ("four hundred | forty four milligrams", "444 mg"),
        ("give two | fifty milligrams", "Give two fifty milligrams"),
    ],
)
def test_pauses_disambiguate_punctuation_and_numbers(make_formatter, spoken, expected):
    assert join_tokens(make_formatter().commit_words(build_timed_words(spoken))) == expected


@pytest.mark.parametrize(
    "phrase", ["one", "one uh", "one to", "minus", "b", "quote", "point one", "(", "colon ,"]
)
def test_formatting_time_is_linear_in_word_count(make_formatter, phrase):
    def measure_cpu_seconds(repeat_count):
        words = split_typed_text(f"{phrase} " * repeat_count)
        # timeit disables the garbage collector, whose pauses depend on other tests.
        return timeit.timeit(
            lambda: make_formatter().commit_words(words), timer=time.process_time, number=1
        )

    assert measure_cpu_seconds(4000) < 24 * max(measure_cpu_seconds(500), 0.002)
