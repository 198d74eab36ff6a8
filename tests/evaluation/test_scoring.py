from pathlib import Path

import pytest

from stapes.evaluation import Clip, score
from stapes.evaluation.rates import compute_pooled_rate


def make_clip(text, **fields):
    return Clip(Path("clip.flac"), text, **fields)


def get_counts(rate):
    return rate and (rate.count, rate.total)


@pytest.mark.parametrize(
    ("hypothesis", "expected"),
    [
        ("no fever today", (0, 3)),
        ("no\u00a0fever\u202ftoday", (0, 3)),
        ("No cough today.", (1, 3)),
        ("No fever period today.", (1, 3)),
        ("", (3, 3)),
    ],
)
def test_wer_ignores_case_and_punctuation(hypothesis, expected):
    assert get_counts(score([make_clip("No fever, today.")], [hypothesis]).wer) == expected


def test_drug_substitution_lowers_recall_and_precision():
    clips = [
        make_clip("Give hydralazine and tranexamic acid", medical_terms=("hydralazine",)),
        make_clip("Stop hydroxyzine", medical_terms=("hydroxyzine",)),
        make_clip("Stop tranexamic acid", medical_terms=("tranexamic acid",)),
    ]
    hypotheses = ["Give hydroxyzine and tranexamic acid", "Stop Hydroxyzine", "Stop tranexamic"]
    report = score(clips, hypotheses)
    assert get_counts(report.medical_recall) == (2, 4)
    assert get_counts(report.medical_precision) == (2, 3)


@pytest.mark.parametrize(
    ("hypothesis", "recalled_count"),
    [("25 mg for 3-6 days", 2), ("25 mcg for 3–6 days", 1), ("25 milligrams for 3 to 6 days", 0)],
)
def test_formatted_recall_requires_whole_entity(hypothesis, recalled_count):
    report = score([make_clip("25 mg for 3–6 days", formatted=("25 mg", "3–6"))], [hypothesis])
    assert get_counts(report.formatted_recall) == (recalled_count, 2)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "recall", "precision"),
    [
        ("Plan: rest.\nNo work.", "Plan: rest.\r\nNo work.", (4, 4), (4, 4)),
        ("Plan: rest.", "Plan colon rest.", (1, 2), (1, 1)),
        ("Sigmoid colon.", "Sigmoid:.", (1, 1), (1, 2)),
        ("Well.\n\nHome", "Well.\nHome", (1, 2), (1, 2)),
        ("Well.\n\nHome", "Well\n\nHome", (1, 2), (1, 1)),
        ("No, she is well", "No she is, well", (0, 1), (0, 1)),
        ('He said "no"', "He said “no”", (2, 2), (2, 2)),
        ("At 8:30, 9.8 g/dL and L4-L5", "At 8:30 9.8 g/dL and L4-L5", (0, 1), None),
    ],
)
def test_punctuation_recall_and_precision_use_alignment(reference, hypothesis, recall, precision):
    report = score([make_clip(reference)], [hypothesis])
    assert get_counts(report.punctuation_recall) == recall
    assert get_counts(report.punctuation_precision) == precision


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("Give 5 mg", "Give .5 mg", (1, 1)),
        ("Give 5 mg", "Give 5.0 mg", (1, 1)),
        ("Base excess -2", "Base excess 2", (1, 1)),
        ("Base excess -2", "Base excess −2.", (0, 1)),
        ("120/80", "120-80", (1, 1)),
        ("4–15 mm", "4-15 mm", (0, 1)),
        ("Take two tablets", "Take three tablets", (1, 1)),
        ("Take two tablets", "Take 2 tablets", (0, 1)),
        ("Take two 5 mg tablets", "Take 25 mg tablets", (2, 2)),
        ("Give 5 mg", "Give 5 mg 10 mg", (1, 1)),
        ("GLP-1 and B12", "GLP 1 and B 12", (0, 2)),
        ("Stable. 5 mg", "Stable.5 mg", (0, 1)),
    ],
)
def test_numbers_must_match_exactly(reference, hypothesis, expected):
    assert get_counts(score([make_clip(reference)], [hypothesis]).number_errors) == expected


def test_noise_clips_count_insertions_and_are_excluded_from_wer():
    clips = [make_clip(""), make_clip(" "), make_clip(""), make_clip("No"), make_clip("\n")]
    report = score(clips, ["Thank you.", "\n", "", "No", "\n"])
    assert (report.noise_clips, report.invented_words) == (3, 4)
    assert (report.speech_clips, get_counts(report.wer)) == (2, (0, 1))


def test_rate_without_references_is_none():
    report = score([make_clip("")], [""])
    assert report.wer is report.medical_recall is report.number_errors is None


@pytest.mark.parametrize(
    ("language", "reference", "hypothesis", "errors"),
    [
        (
            "en",
            "Mr. Grey's colour won't be 25.",
            "um mister gray's color will not be twenty five",
            0,
        ),
        ("en-GB", "The colour is red.", "the color is bed", 1),
        ("de", "Wir gehen um acht.", "wir gehen acht", 1),
    ],
)
def test_normalization_ignores_style_but_not_word_errors(language, reference, hypothesis, errors):
    report = score([make_clip(reference, language=language)], [hypothesis], normalize=True)
    assert report.wer.count == errors
    assert report.punctuation_recall is None


@pytest.mark.parametrize(
    ("language", "reference", "hypothesis", "expected"),
    [
        ("de", "schön und schon", "schon und schon", (1, 3)),
        ("fr", "Où est l'œdème", "ou est l’œde\u0300me", (1, 4)),
        ("pt-BR", "a avó está bem", "a avô esta bem", (2, 4)),
        ("nb", "får én sår", "far en sår", (2, 3)),
        ("de", "Ramipril 2,5 mg", "Ramipril 25 mg", (1, 3)),
        ("en", "Ménière disease", "Meniere disease", (0, 2)),
    ],
)
@pytest.mark.parametrize("normalize", [False, True])
def test_accents_and_decimal_commas_count_as_errors(
    language, reference, hypothesis, expected, normalize
):
    report = score([make_clip(reference, language=language)], [hypothesis], normalize=normalize)
    assert get_counts(report.wer) == expected


@pytest.mark.parametrize(
    ("language", "reference", "hypothesis", "expected"),
    [
        ("de", "Äh, einundzwanzig Prozent (von 10.000)", "21 % von zehntausend", (0, 4)),
        ("de", "zwei Komma fünf Liter", "2,5 Liter", (0, 2)),
        ("de", "2,5 Liter", "2 5 Liter", (2, 2)),
        ("de", "0.125 mg", "125 mg", (1, 2)),
        ("fr", "quatre-vingt-douze cœurs, 10\u202f000", "92 coeurs dix mille", (0, 3)),
        ("fr", "une femme", "un femme", (1, 2)),
        ("pt", "duas vezes, vinte e um dias", "2 vezes 21 dias", (0, 4)),
        ("nb", "Eh, syv prosent", "7 %", (0, 2)),
    ],
)
def test_non_english_text_is_normalized(language, reference, hypothesis, expected):
    report = score([make_clip(reference, language=language)], [hypothesis], normalize=True)
    assert get_counts(report.wer) == expected


@pytest.mark.parametrize(
    ("language", "reference", "hypothesis", "expected"),
    [
        ("de", "zwei Tabletten zu 2,5 mg", "drei Tabletten zu 2.5 mg", (2, 2)),
        ("fr", "trois jours, 37,8 °C", "3 jours, 37,8\u00a0°C", (0, 2)),
        ("nb", "to tabletter", "tre tabletter", (1, 1)),
    ],
)
def test_numbers_match_exactly_in_each_language(language, reference, hypothesis, expected):
    report = score([make_clip(reference, language=language)], [hypothesis])
    assert get_counts(report.number_errors) == expected


def test_mixed_language_set_uses_each_clip_language():
    clips = [
        make_clip("café"),
        make_clip(""),
        make_clip("café", language="fr", medical_terms=("café",)),
    ]
    report = score(clips, ["cafe", "", "cafe"])
    assert (get_counts(report.wer), get_counts(report.medical_recall)) == ((1, 2), (0, 1))


def test_cer_counts_letters_and_spaces():
    assert get_counts(score([make_clip("Kitten, no.")], ["sitting no"]).cer) == (3, 9)


def test_missing_hypothesis_raises_value_error():
    with pytest.raises(ValueError, match="shorter"):
        score([make_clip("No")], [])


def test_bootstrap_interval_is_deterministic_and_matches_binomial():
    clips = [(1, 1), (0, 1)] * 200
    rate = compute_pooled_rate(clips)
    assert rate == compute_pooled_rate(clips)
    assert (rate.low, rate.percent, rate.high) == pytest.approx((45.1, 50, 54.9), abs=0.5)


def test_bootstrap_resamples_clips_not_words():
    rate = compute_pooled_rate([(100, 100), (0, 100), (0, 0)])
    assert (rate.low, rate.high) == (0, 100)
