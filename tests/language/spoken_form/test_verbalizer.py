import pytest

from stapes.language import load_language
from stapes.language.spoken_form import verbalize_words


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Take 25 mg b.i.d. as needed.", "take twenty five milligrams b i d as needed period"),
        ("1 mg, 0.5mL", "one milligram comma zero point five milliliters"),
        (".5 mcg/kg/min", "zero point five micrograms per kilogram per minute"),
        ("50 µg", "fifty micrograms"),
        ("1,250 units", "one thousand two hundred fifty units"),
        ("BP: 120/80 mmHg", "bp colon one hundred twenty over eighty millimeters of mercury"),
        ("98.6 °F, 97%", "ninety eight point six degrees fahrenheit comma ninety seven percent"),
        ("2–3 days", "two to three days"),
        ("T-score -2.5", "t score minus two point five"),
        ("a 58-year-old man", "a fifty eight year old man"),
        ("on 03/04/2021", "on march fourth twenty twenty one"),
        ("on 25/12/1999", "on december twenty fifth nineteen ninety nine"),
        ("on 2021-03-04", "on march fourth twenty twenty one"),
        ("May 22nd, 1905", "may twenty second nineteen oh five"),
        ("in 2019 at 9:05", "in twenty nineteen at nine oh five"),
        ("at 10:00", "at ten"),
        ("her 3rd, in her 40s", "her third comma in her forties"),
        ("Dr. Lee (PCP)", "doctor lee open parenthesis pcp close parenthesis"),
        ("HbA1c <7, COVID-19", "h b a one c less than seven comma covid nineteen"),
        ("PLAN\n\n• Rest\n- Ice", "plan new paragraph rest new line ice"),
        ("a wrapped\nline", "a wrapped line"),
        ("Ménière’s", "meniere's"),
        ("", ""),
    ],
)
def test_english_text_is_verbalized(written, expected):
    assert verbalize_words(written, load_language("en")) == expected.split()


@pytest.mark.parametrize(
    ("tag", "written", "expected"),
    [
        ("de", "2,5 mg 1-0-1", "zwei komma fünf milligramm eins null eins"),
        ("de", "1 g, 1.250 ml", "ein gramm komma tausendzweihundertfünfzig milliliter"),
        ("de", "Am 2. Tag Puls 80.", "am zweiten tag puls achtzig punkt"),
        (
            "de",
            "Z.n. Sturz am 04.05.2021",
            "zustand nach sturz am vierten mai zweitausendeinundzwanzig",
        ),
        ("de", "um 08:30 Uhr", "um acht uhr dreißig"),
        (
            "fr",
            "le 1er mai 1971 à 8h30",
            "le premier mai mille neuf cent soixante et onze à huit heures trente",
        ),
        ("fr", "Dose : 10 000 UI", "dose deux points dix mille unités internationales"),
        ("fr-BE", "75, 80, 91", "septante cinq virgule quatre vingt virgule nonante et un"),
        ("fr-CH", "81", "huitante et un"),
        ("pt", "FC: 104 bpm", "fc dois pontos cento e quatro batimentos por minuto"),
        (
            "pt",
            "3 de março de 2025, às 8h",
            "três de março de dois mil e vinte e cinco vírgula às oito horas",
        ),
        ("pt", "0,25 mg no 1º dia", "zero vírgula vinte e cinco miligramas no primeiro dia"),
        ("nb", "125 µg kl. 08:05", "hundre og tjuefem mikrogram klokka åtte null fem"),
        ("en-GB", "03/04/2021", "april third twenty twenty one"),
    ],
)
def test_text_is_verbalized_by_language(tag, written, expected):
    assert verbalize_words(written, load_language(tag)) == expected.split()
