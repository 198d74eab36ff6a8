import time

import pytest

from stapes.language import load_language
from stapes.language.spoken_form import verbalize_term
from stapes.language.spoken_form.terms import MAX_SPOKEN_FORMS

ENGLISH = load_language("en")


@pytest.mark.parametrize(
    ("term", "preferred", "alternatives"),
    [
        ("GLP-1", "g l p one", ["glp one"]),
        ("HbA1c", "h b a one c", ["hb a one c", "hba one c"]),
        ("COVID-19", "covid nineteen", []),
        ("5-FU", "five f u", ["five fu"]),
        ("CA-125", "c a one twenty five", ["c a one hundred and twenty five", "ca one two five"]),
        ("B12", "b twelve", []),
        ("St. John's wort", "saint john's wort", ["st john's wort"]),
        ("St John’s wort", "saint john's wort", []),
        ("Guillain-Barré", "guillain barre", []),
        ("PD-L1", "p d l one", ["pd l one"]),
        ("HER2/neu", "h e r two neu", ["her two neu", "her two slash neu"]),
        ("Humulin 70/30", "humulin seventy thirty", ["humulin seventy slash thirty"]),
        ("NovoLog", "novolog", ["novo log"]),
        ("LASIX", "lasix", []),
        ("TNF-α", "t n f alpha", ["tnf alpha"]),
        ("β-blocker", "beta blocker", []),
        ("Type II", "type two", []),
        ("eGFR", "egfr", ["e g f r", "e gfr"]),
        ("PPIs", "p p is", ["ppis"]),
        ("CHA2DS2-VASc", "chads vasc", []),
        ("5th metatarsal", "fifth metatarsal", []),
        ("saline 0.9%", "saline zero point nine percent", []),
        ("Eliquis® 5 mg", "eliquis five milligrams", ["eliquis five m g"]),
        ("U-500", "u five hundred", []),
        ("B١٢", "b twelve", []),
        ("B₁₂", "b twelve", []),
        ("Sjøgren", "sjogren", []),
    ],
)
def test_preferred_spoken_form_is_first(term, preferred, alternatives):
    forms = verbalize_term(term, ENGLISH)
    assert forms[0] == preferred
    assert set(alternatives) <= set(forms)


@pytest.mark.parametrize("term", ["METFORMIN", "hydrOXYzine", "DOPamine", "Ozempic", "O'Brien"])
def test_capitals_do_not_split_word(term):
    assert verbalize_term(term, ENGLISH) == [term.lower()]


@pytest.mark.parametrize("term", ["9" * 5000, "0", "007", "1000000th", "५०", "x²", "½", "AB-" * 33])
def test_edge_case_terms_yield_bounded_alphabetic_forms(term):
    forms = verbalize_term(term, ENGLISH)
    assert 0 < len(forms) <= MAX_SPOKEN_FORMS
    assert all(word.isalpha() for form in forms for word in form.split(" "))


def test_ten_thousand_terms_verbalize_within_one_second():
    terms = [f"Drug{'abcdefghij'[n % 10]} XR-{n % 300}" for n in range(10_000)]
    start_time = time.process_time()
    assert all(verbalize_term(term, ENGLISH) for term in terms)
    assert time.process_time() - start_time < 1


@pytest.mark.parametrize(
    ("tag", "term", "form"),
    [
        ("de", "HbA1c", "h b a eins c"),
        ("de", "Sjögren", "sjögren"),
        ("fr", "Guillain-Barré", "guillain barré"),
        ("fr", "COVID-19", "covid dix neuf"),
        ("pt", "DPOC", "dê pê o cê"),
        ("pt", "CA-125", "c a cento e vinte e cinco"),
        ("nb", "B12", "b tolv"),
        ("es", "Omeprazol", "omeprazol"),
    ],
)
def test_term_is_verbalized_by_language(tag, term, form):
    assert form in verbalize_term(term, load_language(tag))
