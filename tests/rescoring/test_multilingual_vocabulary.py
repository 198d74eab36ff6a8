"""Tests the vocabularies, safety rules and n-gram models of the languages other than English."""

from functools import partial

import numpy as np
import pytest

from stapes.core.acoustic import AcousticOutput
from stapes.errors import InvalidInputError
from stapes.language import load_language
from stapes.language.lexicon.derivation import DerivationRules
from stapes.language.lexicon.entry import LexiconData, WordCategory
from stapes.language.lexicon.lexicon import load_lexicon
from stapes.language.lexicon.site_lists import find_site_files, merge_site_terms, read_site_terms
from stapes.rescoring.proposers.ngram.proposer import NgramProposer
from stapes.rescoring.proposers.vocabulary.numbers import flag_number_homophones
from stapes.rescoring.proposers.vocabulary.proposer import VocabularyProposer
from stapes.rescoring.proposers.vocabulary.spelling_correction import correct_spelling
from stapes.rescoring.safety import SafetyRules, SafetyViolation
from stapes.training.ngram.estimation import build_model
from tests.support.recognition import build_words


@pytest.fixture(scope="module")
def get_lexicon(settings):
    return partial(load_lexicon, settings.cache_dir)


build_uncertain_words = partial(build_words, confidence=0.5)


@pytest.mark.parametrize(
    ("english_term", "expected"),
    [
        ("cefotaxime", "cefotaxim céfotaxime cefotaxima cefotaksim"),
        ("clarithromycin", "clarithromycin clarithromycine claritromicina klaritromycin"),
        ("rituximab", "rituximab rituximab rituximabe rituksimab"),
        ("irbesartan", "irbesartan irbésartan irbesartana irbesartan"),
        ("nephrectomy", "nephrektomie néphrectomie nefrectomia nefrektomi"),
        ("hypoglycemia", "hypoglykämie hypoglycémie hipoglicemia hypoglykemi"),
        ("pericarditis", "perikarditis péricardite pericardite perikarditt"),
    ],
)
def test_term_is_derived_from_english_form(get_lexicon, english_term, expected):
    is_drug = bool(get_lexicon("en").get_drug(english_term))
    for code, word in zip(("de", "fr", "pt", "nb"), expected.split(), strict=True):
        assert get_lexicon(code).get_listed_entry(word).category is not WordCategory.COMMON
        assert not is_drug or DerivationRules(code).derive_drug_name(english_term) == get_lexicon(
            code
        ).get_drug(word)


@pytest.mark.parametrize(
    ("language_code", "valid", "invalid"),
    [
        ("de", "lungenarterienembolie innenmeniskusriss hypodenses straße", "kollezystektomie"),
        ("fr", "d'orthopnée l'hôpital dit-il cactus", "d'ortopnée splenomégalie"),
        ("pt", "halitose caro carro casa caça sente-se", "alitose excessão"),
        ("nb", "hjertesviktbehandling pasientens appendicitis", "fyrosemid"),
    ],
)
def test_lexicon_accepts_valid_words_and_rejects_misspellings(
    get_lexicon, language_code, valid, invalid
):
    has_word = get_lexicon(language_code).has_word
    assert [word for word in f"{valid} {invalid}".split() if has_word(word)] == valid.split()


def test_german_nouns_are_capitalized(get_lexicon):
    words = ["Metoprolol", "Cholezystektomie", "laparoskopische", "Beinvenenthrombose"]
    assert [get_lexicon("de").get_entry(word.lower()).written for word in words] == words


@pytest.mark.parametrize(
    ("language_code", "text", "expected"),
    [
        ("de", "ein Lungenemphüsen", "lungenemphysem"),
        ("de", "eine Kniegelenkspunkzion", "kniegelenkspunktion"),
        ("fr", "et d'ortopné", "d'orthopnée"),
        ("fr", "pas dasténie", "d'asthénie"),
        ("pt", "com cialorreia", "sialorreia"),
        ("nb", "ingen assites", "ascites"),
        ("nb", "ingen askites", "ascites"),
    ],
)
def test_top_proposal_is_expected_term(get_lexicon, language_code, text, expected):
    edits = VocabularyProposer(
        get_lexicon(language_code), load_language(language_code)
    ).propose_edits(build_uncertain_words(text))
    last = [edit for edit in edits if edit.words == range(1, 2)]
    assert max(last, key=lambda edit: edit.prior_log_ratio).text == expected


@pytest.mark.parametrize(
    ("language_code", "sentence", "replacement", "violation"),
    [
        ("de", "hat [keine] ödeme", "kleine", SafetyViolation.MEANING),
        ("de", "eine [hypotonie]", "hypertonie", SafetyViolation.MEANING),
        ("de", "befund [unauffällig]", "auffällig", SafetyViolation.MEANING),
        ("de", "das [linke] knie", "rechte", SafetyViolation.MEANING),
        ("de", "puls [hundertzwanzig]", "hundertdreißig", SafetyViolation.VALUE),
        ("de", "nimmt 5 [mg]", "mag", SafetyViolation.VALUE),
        ("de", "2 [koma] 5 mg", "komma", SafetyViolation.VALUE),
        ("de", "fieber [komar] husten", "komma", None),
        ("fr", "il [n'a] mal", "a", SafetyViolation.MEANING),
        ("fr", "signes [d'hypokaliémie]", "d'hyperkaliémie", SafetyViolation.MEANING),
        ("fr", "prise [d'amoxicilline]", "d'ampicilline", SafetyViolation.DRUG),
        ("fr", "pèse [quatre-vingt-dix]", "quatre-vingt-six", SafetyViolation.VALUE),
        ("pt", "paciente [sem] febre", "com", SafetyViolation.MEANING),
        ("pt", "está [afebril]", "febril", SafetyViolation.MEANING),
        ("pt", "usa [hidralazina]", "hidroxizina", SafetyViolation.DRUG),
        ("pt", "com [alitose]", "halitose", None),
        ("nb", "har [ikke] feber", "hikke", SafetyViolation.MEANING),
        ("nb", "puls [uregelmessig]", "regelmessig", SafetyViolation.MEANING),
        ("nb", "ulefemt [i milikram]", "kilogram", SafetyViolation.VALUE),
        ("nb", "ulefemt [milikram]", "milligram", None),
        ("nb", "vectsutti [kilo]", "kolon", SafetyViolation.VALUE),
        ("nb", "tar [tjueen]", "tjueto", SafetyViolation.VALUE),
    ],
)
def test_safety_rules_classify_violation(
    get_lexicon, language_code, sentence, replacement, violation
):
    before, old, after = (part.split() for part in sentence.replace("]", "[").split("["))
    assert (
        SafetyRules(load_language(language_code), get_lexicon(language_code)).find_violation(
            before, old, [replacement], after
        )
        is violation
    )


def test_number_homophone_before_unit_is_flagged():
    words = flag_number_homophones(
        build_uncertain_words("sem microgramas sem febre"), load_language("pt")
    )
    assert [word.review_flag and word.review_flag.alternatives for word in words] == [
        ("cem",),
        *[None] * 3,
    ]


@pytest.mark.parametrize(
    ("typed_text", "expected"),
    [
        ("Alitose e cialose.", "Halitose e sialose."),
        ("ultrasonografia, resecado, derame", "ultrassonografia, ressecado, derrame"),
        ("halitose caro casa aceso tera hash size", None),
        ("com Ortênsia e o ISO", None),
    ],
)
def test_typed_portuguese_spelling_is_corrected(get_lexicon, typed_text, expected):
    assert " ".join(
        w.text for w in correct_spelling(build_uncertain_words(typed_text), get_lexicon("pt"))
    ) == (expected or typed_text)


@pytest.mark.parametrize(
    ("language_code", "note", "text", "expected"),
    [
        ("pt", "Aplicado 2,5 mg. O ceco está íntegro.", "aplicado 10 mg o seco está", "ceco"),
        ("de", "Gabe von 25 mg. Die Pfortader misst wenig.", "5 mg die Pfortader Mist", "misst"),
        ("fr", "Dose de 80 mg. Pas de toux sèche.", "40 mg pas de tout sèche", "toux"),
        ("nb", "Dose 21 mg. Hun har ingen hoste nå.", "5 mg hun har ingen høste", "hoste"),
    ],
)
def test_ngram_model_proposes_site_word(get_lexicon, language_code, note, text, expected):
    language, words = load_language(language_code), build_uncertain_words(text)
    proposer = NgramProposer(
        build_model([note] * 20, 5, language), get_lexicon(language_code), language
    )
    edits = proposer.propose_edits(
        AcousticOutput(words, np.zeros((0, 0), np.float32), 0, language_code), [], True
    )
    assert expected in {edit.text for edit in edits}
    assert not any(words[i].text.isdigit() for edit in edits for i in edit.words)


def test_site_lists_merge_into_their_language(tmp_path):
    (tmp_path / "DE-drugs.csv").write_bytes("Name;Boost\r\nQÜILMORIN 5 mg;\r\n".encode("utf-16"))
    (tmp_path / "de.txt").write_text("\ufeffZarnow Naht\n", encoding="utf-8")
    (tmp_path / "fr.txt").write_text("autre")
    data = merge_site_terms(LexiconData([], {}), read_site_terms(find_site_files(tmp_path, "de")))
    assert [(entry.written, entry.category) for entry in data.entries] == [
        ("Naht", WordCategory.MEDICAL),
        ("qüilmorin", WordCategory.DRUG),
        ("Zarnow", WordCategory.MEDICAL),
    ]
    assert list(data.bigram_weights) == [("zarnow", "naht")]


def test_site_list_without_language_code_is_rejected(tmp_path):
    (tmp_path / "german.txt").touch()
    with pytest.raises(InvalidInputError, match=r"german\.txt"):
        load_lexicon(tmp_path / "cache", "de", tmp_path)
