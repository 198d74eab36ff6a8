import pytest

from stapes.language import load_language
from stapes.language.lexicon.lexicon import load_lexicon
from stapes.models.acoustic.whisper import strip_subtitle_credits
from stapes.recognizer.output_normalization import PunctuationWordSplitter, normalize_model_output
from tests.support.recognition import build_words, join_words


@pytest.mark.parametrize(
    ("language", "written", "expected"),
    [
        ("en", "What brings you in to day?", "What brings you in today?"),
        ("en", "To day I feel fine.", "Today I feel fine."),
        ("en", "See you to morrow or to night.", "See you tomorrow or tonight."),
        ("en", "Is there any thing else?", "Is there anything else?"),
        ("en", "It varies from day to day.", None),
        ("en", "prior to day three", None),
        ("en", "Move her to day surgery.", None),
        ("en", "It is due to night sweats.", None),
        ("en", "He went back to day and night shifts.", None),
        ("en", "Increase it up to day", None),
        ("en", "Praise her self care.", None),
        ("de", "beträgt 94%. Prozent Punkt", "beträgt 94% Punkt"),
        ("de", "am 3.Februar bei Dr.Weber", "am 3. Februar bei Dr.Weber"),
        ("fr", "Traitement 2.Furosémide", "Traitement deux points Furosémide"),
        ("fr", "Résultat de point, le foie", "Résultat deux points le foie"),
        ("fr", "diabète de type 2. Nous", None),
        ("fr", "pas de point d'appel", None),
        ("fr", "ablation de points", None),
        ("pt", "50 mg. Ramas ponto.", "50 mg ponto."),
    ],
)
def test_systematic_misspellings_are_normalized(language, written, expected):
    words = normalize_model_output(build_words(written), language, spoken_punctuation=True)
    assert join_words(words) == (expected or written)
    assert (words[0].start, words[-1].end) == (0, build_words(written)[-1].end)


def test_dictation_rules_are_skipped_without_spoken_punctuation():
    assert (
        join_words(normalize_model_output(build_words("un résultat de point"), "fr", False))
        == "un résultat de point"
    )


@pytest.mark.parametrize(
    ("language", "written", "expected"),
    [
        ("de", "kein Hustenpunkt.", "kein Husten punkt."),
        ("de", "Anedoniekommagrübeln", "Anedonie komma grübeln"),
        ("de", "Therapidoppelpunkt Komma-Knoten", "Therapi doppelpunkt Komma Knoten"),
        ("de", "Zeitpunkt Druckpunkt McBurney-Punkt Doppelpunkt Punktion Kommando", None),
        (
            "fr",
            "gauche-virgule, embonpoint point-virgule",
            "gauche virgule, embonpoint point-virgule",
        ),
        ("nb", "kolonoskopifunn semikolon", None),
    ],
)
def test_joined_punctuation_word_is_split(settings, language, written, expected):
    splitter = PunctuationWordSplitter(
        load_language(language), load_lexicon(settings.cache_dir, language)
    )
    assert join_words(splitter.split_words(build_words(written))) == (expected or written)


def test_whisper_subtitle_credits_are_stripped():
    assert (
        join_words(strip_subtitle_credits(build_words("Ingen feber. Undertekster av Ai-Media")))
        == "Ingen feber."
    )
    assert join_words(
        strip_subtitle_credits(build_words("Han ser undertekster av og til"))
    ).endswith("av og til")
