"""Formatting of German, French, Portuguese and Norwegian model output, with each option."""

import re
from pathlib import Path

import pytest

import stapes
from stapes.core.formatting_options import (
    Dates,
    Disfluencies,
    Measurements,
    Numerals,
    Punctuation,
    Ranges,
    Times,
)
from stapes.core.transcript import TokenType, Word, join_tokens
from stapes.formatter.preprocessing.tokenizer import is_sentence_end
from stapes.formatter.preprocessing.typed_words import split_typed_text
from stapes.language import load_language
from stapes.language.data_files import list_tags
from stapes.language.tags import read_formatting_table


def split_words(line):
    return [Word(text) for text in line.split()]


@pytest.fixture
def format_model_output(make_formatter):
    """Returns a function that formats model output, with "|" between finals."""

    def format_line(tag, line, **options):
        formatter = make_formatter(language=tag, **options)
        return "".join(
            join_tokens(formatter.commit_words(split_words(final))) for final in line.split("|")
        )

    return format_line


@pytest.mark.parametrize(
    ("tag", "line", "expected"),
    [
        ("de", "Fieber, Komma, Husten. Punkt.", "Fieber, Husten."),
        ("de", "Kein Fieber. Und kein Husten. Punkt.", "Kein Fieber und kein Husten."),
        ("de", "Befund, Doppelpunkt. Unauffällig. Punkt.", "Befund: unauffällig."),
        ("de", "Er hat. Schmerzen im. Rechten Knie.", "Er hat Schmerzen im rechten Knie"),
        ("de", "Gesehen von Frau. | Weber.", "Gesehen von Frau Weber"),
        ("de", "Er nimmt | Ramipril. | Seit gestern.", "Er nimmt Ramipril seit gestern"),
        ("de", "Neuer, Absatz. Klammer, auf links Klammer zu.", "\n\n(Links)"),
        ("de", "Ramipril 2 Komma 5 Milligramm.", "Ramipril 2,5 mg"),
        ("de", "Ramipril 2,5mg, Heparin 5.000 IE.", "Ramipril 2,5 mg Heparin 5.000 IE"),
        ("de", "Metformin 1.000 Milligramm", "Metformin 1.000 mg"),
        ("de", "Marcumar 5,0 mg, Komma, Kalium 4,0.", "Marcumar 5 mg, Kalium 4,0"),
        ("de", "Gabe von 2.5 Milligramm", "Gabe von 2,5 mg"),
        ("de", "Am 3. Februar 2025 um 8.30 Uhr. Punkt.", "Am 3. Februar 2025 um 08:30."),
        ("de", "Um 8 Uhr 30 am 2. Tag, Puls 80. Punkt.", "Um 08:30 am 2. Tag Puls 80."),
        ("de", "Am 3.2. und z.B. am 04.05.2021.", "Am 3.2. und z.B. am 04.05.2021"),
        ("de", "Sättigung 94%. Prozent Punkt", "Sättigung 94 %."),
        ("de", "Blut Druck Hundert Zwanzig zu 80", "Blutdruck 120/80"),
        ("de", "Kein Fieber (Husten) und [räuspert sich] *hust* wach", "Kein Fieber und wach"),
        ("de", "Seit 3 Tagen, Typ 2, 2 bis 3 Wochen.", "Seit drei Tagen Typ 2, 2–3 Wochen"),
        ("de", "Kein Fieber, Beugung 90 Grad.", "Kein Fieber Beugung 90°"),
        ("fr", "Conclusion deux points Suspicion de goutte.", "Conclusion : suspicion de goutte"),
        ("pt", "Há 3 dias, 2 vezes, febre de 38 graus.", "Há três dias 2 vezes febre de 38 °C"),
        ("de-CH", "Größe fünfzigtausend Einheiten", "Grösse 50’000 Einheiten"),
        ("fr", "Pas de fièvre, virgule, pas de toux. Point.", "Pas de fièvre, pas de toux."),
        ("fr", "Conclusion : deux points. Examen normal !", "Conclusion : examen normal"),
        ("fr", "Il tousse. Point, virgule. Il fume ?", "Il tousse ; il fume"),
        ("fr", "Une douleur. Thoracique. À Paris.", "Une douleur thoracique à Paris"),
        ("fr", "Vu par Monsieur. | Dupont à 8h30.", "Vu par Monsieur Dupont à 8h30"),
        ("fr", "Héparine 10 000 unités, à 8 heures 30.", "Héparine 10 000 unités à 8h30"),
        ("fr", "Le 1er février 2025, 94%.", "Le 1er février 2025, 94 %"),
        ("fr", "Point d’interrogation ? L’ecg", "? L’ECG"),
        ("pt", "FC, dois pontos, 104 BPM. Ponto final.", "FC: 104 BPM."),
        ("pt", "Plano 2 pontos. Repouso, vírgula, gelo.", "Plano: repouso, gelo"),
        ("pt", "PA 120/80 milímetros de mercúrio.", "PA 120/80 mmHg"),
        ("pt", "Visto por. João Silva. Afebril.", "Visto por João Silva afebril"),
        ("nb", "Ingen feber, komma, ingen hoste. Punktum.", "Ingen feber, ingen hoste."),
        ("nb", "Innlagt 3. februar kl. 8.30.", "Innlagt 3. februar kl. 08:30"),
        ("nb", "Eh, den er, mm, 5 mm, eh, stor.", "Den er 5 mm stor"),
        ("nb", "Den er fem eh mm og 120 mm Hg", "Den er 5 mm og 120 mmHg"),
        ("nb", "Jeg, jeg har smer- vondt. Ikkje feber.", "Jeg har vondt ikke feber"),
    ],
)
def test_model_punctuation_is_replaced_by_spoken_punctuation(
    format_model_output, tag, line, expected
):
    assert format_model_output(tag, line) == expected


@pytest.mark.parametrize(
    ("tag", "line"),
    [
        ("de", "Das ist der Punkt, an dem z.B. Dr. Weber u. a. am 3. Tag um 8.30 Uhr kam."),
        ("de", "Eine Frau, bei der der Arzt einen Grad von Angst sah, sagte: „Das das weiß ich.“"),
        ("de", "Die Pat. wurde ggf. stat. behandelt, mit 1.000 mg und 2,5 l."),
        ("de", "Abtragung eines MM, Parese der Mm. glutei."),
        ("de", "Hals- und Rückenschmerzen, sehr sehr stark."),
        ("fr", "Monsieur Dupont dit : « Nous nous levons à huit heures ! » Et vous ?"),
        ("fr", "Il y a un point, l'un d'eux est neuf, plus ou moins un an."),
        ("pt", "Ele e a esposa têm um quarto e duas salas, a meia hora daqui."),
        ("pt", "Esse é o segundo ponto, não é? Dê a ele uma unidade."),
        ("nb", "Mm."),
        ("nb", "Alt det det gjelder er en av de andre, i et tre. Er det det?"),
        ("es", "dos miligramos, eh, punto. y más"),
    ],
)
def test_automatic_mode_preserves_conversational_text(format_model_output, tag, line):
    assert format_model_output(tag, line, punctuation=Punctuation.AUTOMATIC) == line


@pytest.mark.parametrize(
    ("tag", "line", "expected"),
    [
        ("de", "Ähm, ich, ich nehme fünfundzwanzig Milligramm.", "Ich nehme 25 mg."),
        ("de", "Nein, äh, Schmerzen.", "Nein, Schmerzen."),
        ("de", "So gegen halb drei. Äh, oder später.", "So gegen 2:30. Oder später."),
        ("fr", "Euh, j'ai j'ai pris deux virgule cinq milligrammes.", "J'ai pris 2,5 mg."),
        ("pt", "Hum, tomo vinte e cinco miligramas [tosse].", "Tomo 25 mg."),
        ("nb", "Eh, eg har mm ikkje vondt.", "Jeg har ikke vondt."),
        ("ja", "熱 が あり ます 。", "熱があります。"),
    ],
)
def test_automatic_mode_formats_entities_and_removes_disfluencies(
    format_model_output, tag, line, expected
):
    assert format_model_output(tag, line, punctuation=Punctuation.AUTOMATIC) == expected


@pytest.mark.parametrize(
    ("tag", "line", "expected"),
    [
        ("nb", "eh jeg jeg har mm pas- passe 5 mm", "[eh] [jeg] Jeg har [mm] [pas-] passe 5 mm"),
        ("de", "Fieber [Husten] Komma äh", "Fieber [Husten], [äh]"),
        ("en", "Give five, uh, milligrams um period", "Give 5 mg [uh] [um]."),
    ],
)
def test_verbatim_mode_keeps_and_tags_disfluencies(make_formatter, tag, line, expected):
    tokens = make_formatter(language=tag, disfluencies=Disfluencies.VERBATIM).commit_words(
        split_words(line)
    )
    assert join_tokens(tokens) == expected
    assert all(
        (token.type is TokenType.DISFLUENCY) == token.text.startswith("[") for token in tokens
    )


@pytest.mark.parametrize(
    ("tag", "option", "value", "spoken", "expected"),
    [
        ("de", "dates", Dates.SHORT, "am dritten Februar zweitausendfünf", "Am 03.02.2005"),
        ("fr", "dates", Dates.SHORT, "le premier février deux mille cinq", "Le 01/02/2005"),
        ("en-GB", "dates", Dates.SHORT, "the third of february twenty twenty", "03/02/2020"),
        ("pt", "dates", Dates.ISO, "três de maio de dois mil e cinco", "2005-05-03"),
        ("nb", "dates", Dates.AS_DICTATED, "tjueførste mai", "Tjueførste mai"),
        ("fr", "times", Times.H24, "à huit heures trente", "À 08:30"),
        (
            "de",
            "times",
            Times.AS_DICTATED,
            "um acht Uhr fünfundvierzig",
            "Um acht Uhr fünfundvierzig",
        ),
        ("de", "times", Times.LOCALE, "um drei Uhr zehn nachmittags", "Um 3:10 nachmittags"),
        ("de", "numbers", Numerals.DIGITS, "ein Mann mit drei Wunden", "Ein Mann mit 3 Wunden"),
        ("fr", "numbers", Numerals.DIGITS, "un drap neuf et neuf jours", "Un drap neuf et 9 jours"),
        ("fr", "numbers", Numerals.AS_DICTATED, "quatre-vingt-douze ans", "Quatre-vingt-douze ans"),
        ("fr", "ordinals", Numerals.DIGITS, "la première et le premier", "La 1re et le 1er"),
        ("pt", "ranges", Ranges.WORD, "quatro a quinze milímetros", "4 a 15 mm"),
        (
            "de",
            "measurements",
            Measurements.SPELLED_OUT,
            "5 mg pro Kilo",
            "5 Milligramm pro Kilogramm",
        ),
        ("fr", "measurements", Measurements.SPELLED_OUT, "deux grammes", "2 grammes"),
        ("nb", "measurements", Measurements.AS_DICTATED, "femtito kilo", "Femtito kilo"),
        ("de", "punctuation", Punctuation.NONE, "zwei Komma fünf Gramm Punkt", "2,5 g Punkt"),
    ],
)
def test_option_selects_output_format(format_finals, tag, option, value, spoken, expected):
    assert format_finals(spoken, language=tag, **{option: value}) == expected


@pytest.mark.parametrize(
    ("tag", "text_before", "spoken", "expected"),
    [
        ("de", "Er nimmt z.B.", "täglich", " täglich"),
        ("de", "Kontrolle am 3.", "postoperativen Tag", " postoperativen Tag"),
        ("de", "Puls 80.", "kein Fieber", " Kein Fieber"),
        ("de", "Er sagt „", "es brennt Anführungszeichen", "es brennt“"),
        ("de", "Er sagt „ja“", "und geht", " und geht"),
        ("de", "An diesem", "Punkt schmerzt es", " Punkt schmerzt es"),
        ("fr", "Conclusion", "deux points normal", " : normal"),
        ("fr", "Vu à l'", "hôpital", "hôpital"),
        ("nb", "1. Hvile\n2. Is", "neste punkt varme", "\n3. Varme"),
    ],
)
def test_text_before_sets_spacing_and_casing(format_finals, tag, text_before, spoken, expected):
    assert format_finals(spoken, language=tag, text_before=text_before) == expected


@pytest.mark.parametrize(
    ("tag", "spoken", "expected"),
    [
        ("de", "Ramipril zwei Komma", True),
        ("de", "Fieber Komma", False),
        ("de", "um acht Uhr", True),
        ("de", "Gabe hundertzwanzig", True),
        ("de", "kein Fieber neuer", True),
        ("de", "fünf Milligramm", False),
        ("fr", "tension cent vingt sur", True),
        ("fr", "à huit heures", True),
        ("fr", "pas de toux", False),
        ("pt", "cento e", True),
        ("pt", "três de fevereiro de", True),
        ("nb", "fem og", True),
    ],
)
def test_incomplete_number_or_punctuation_needs_lookahead(make_formatter, tag, spoken, expected):
    assert make_formatter(language=tag).needs_lookahead(split_typed_text(spoken)) is expected


def test_ordinal_period_does_not_end_sentence():
    words, german = split_words("Am 3. Mai kam Dr. Weber. Puls 80. Gut"), load_language("de")
    sentence_ends = [
        word.text for index, word in enumerate(words) if is_sentence_end(words, index, german)
    ]
    assert sentence_ends == ["Weber.", "80."]


@pytest.mark.parametrize("tag", list_tags("formatting"))
def test_every_cue_and_idiom_is_referenced_in_source(tag):
    # A misspelled name would silently disable its rule.
    sources = (path.read_text("utf-8") for path in Path(stapes.__file__).parent.rglob("*.py"))
    names = {name for source in sources for name in re.findall(r'"(\w+)"', source)}
    table = read_formatting_table(tag)
    assert {*table.get("cues", ()), *table.get("idioms", ())} <= names
