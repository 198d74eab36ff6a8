from pathlib import Path

import pytest
from google.protobuf.duration_pb2 import Duration

from loadtests.accuracy.negation import is_negated, read_negation_cases
from stapes.errors import InvalidInputError
from stapes.notes.parsing.document import MAX_CHARACTERS
from stapes.v1.clinical_pb2 import CustomType, Entity
from stapes.v1.transcript_pb2 import Review, Segment, Token, Transcript

DATA_DIRECTORY = Path(__file__).parent
PATIENT, RELATIVE, OTHER = Entity.SUBJECT_PATIENT, Entity.SUBJECT_RELATIVE, Entity.SUBJECT_OTHER


def make_transcript(*turns):
    """Returns a transcript of `turns`, which are (speaker, text) pairs, at 1 second per word."""
    transcript, second = Transcript(), 0
    for speaker, text in turns:
        segment = Segment(
            id=len(transcript.segments) + 1,
            speaker=speaker,
            text=f" {text}",
            start=Duration(seconds=second),
        )
        for word in text.split():
            times = {
                "start": Duration(seconds=second),
                "end": Duration(seconds=(second := second + 1)),
            }
            segment.tokens.append(Token(text=word, space_before=True, **times))
        segment.end.seconds = second
        transcript.segments.append(segment)
    return transcript


@pytest.mark.parametrize("filename", ["negation.tsv", "negation_more.tsv"])
async def test_negation_matches_labelled_cases(notes_service, filename):
    cases = read_negation_cases(DATA_DIRECTORY / filename)
    assert len(cases) >= 100
    assert [case for case in cases if await is_negated(notes_service, *case[:2]) != case[2]] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("She has asthma, a cough and a murmur.", "DISEASE asthma|SYMPTOM cough|FINDING murmur"),
        ("My left shoulder hurts and I can't sleep.", "SYMPTOM shoulder hurts|SYMPTOM can't sleep"),
        ("Swelling of the right ankle.", "SYMPTOM Swelling of the right ankle"),
        ("He has haemorrhoids and diarrhoea.", "DISEASE haemorrhoids|SYMPTOM diarrhoea"),
        (
            "She was given fakelimumab for pseudoglossitis.",
            "DRUG fakelimumab|DISEASE pseudoglossitis",
        ),
        (
            "Lisinopril gave me a cough and a rash.",
            "DRUG Lisinopril|ADVERSE_REACTION cough|ADVERSE_REACTION rash",
        ),
        ("D: Any side effects?\nP: A dry cough.", "ADVERSE_REACTION dry cough"),
        ("Allergies: codeine (hives).", "DRUG codeine|ADVERSE_REACTION hives"),
        ("She takes lisinopril and has a cough.", "DRUG lisinopril|SYMPTOM cough"),
        ("I'm on metformin and I have chest pain.", "DRUG metformin|SYMPTOM chest pain"),
        (
            "He had heparin-induced thrombocytopenia.",
            "DRUG heparin|ADVERSE_REACTION thrombocytopenia",
        ),
        (
            "This drug helped my migraines, but I got severe nausea.",
            "DISEASE migraines|ADVERSE_REACTION severe nausea",
        ),
        ("His potassium is 4.1. He takes potassium 20 mEq.", "DRUG potassium"),
        (
            "We studied acute renal failure (ARF) in rats. ARF was rare.",
            "DISEASE acute renal failure|DISEASE ARF|DISEASE ARF",
        ),
        ("Add the first aid kit, and get a flu shot.", ""),
    ],
)
def test_entity_types_and_spans_are_detected(list_entities, text, expected):
    entities = list_entities(text)
    assert "|".join(f"{e.type} {e.text}" for e in entities) == expected
    assert all(text[e.text_start : e.text_end] == e.text for e in entities)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Metformin 500 mg by mouth twice a day.", [("500 mg", "by mouth", "twice a day")]),
        (
            "Take twenty five milligrams of metoprolol daily.",
            [("twenty five milligrams", "", "daily")],
        ),
        (
            "Aspirin 81mg daily and oral prednisone 2.5 mg b.i.d.",
            [("81mg", "", "daily"), ("2.5 mg", "oral", "b.i.d")],
        ),
        ("Warfarin and lisinopril 10 mg.", [("", "", ""), ("10 mg", "", "")]),
        ("Increase sertraline from 50 mg to 100 mg.", [("from 50 mg to 100 mg", "", "")]),
        (
            "Ibuprofen 400-600 mg every 6 hours as needed.",
            [("400-600 mg", "", "every 6 hours as needed")],
        ),
        ("Levothyroxine .05 mg.", [(".05 mg", "", "")]),
        ("Heparin 5,000 units subcutaneously.", [("5,000 units", "subcutaneously", "")]),
        ("Take 1/2 tablet of atenolol.", [("1/2 tablet", "", "")]),
        (
            "One hundred and fifty milligrams of bupropion.",
            [("One hundred and fifty milligrams", "", "")],
        ),
        ("Aspirin 325 mg once, then 81 mg daily.", [("325 mg", "", "")]),
        ("D: Still on lisinopril?\nP: Yes, 20 mg daily.", [("20 mg", "", "daily")]),
        ("Medications:\n1. Aspirin\n2. Warfarin", [("", "", ""), ("", "", "")]),
        ("Lorazepam point five milligrams.", [("point five milligrams", "", "")]),
        ("On insulin, glucose 180 mg/dL.", [("", "", "")]),
        ("Take naproxen and walk twice a day.", [("", "", "")]),
        ("I took ibuprofen 3 days ago.", [("", "", "")]),
    ],
)
def test_dose_route_and_frequency_attach_to_drug(list_entities, text, expected):
    assert [
        (e.dose, e.route, e.frequency) for e in list_entities(text) if e.type == "DRUG"
    ] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("My father had a stroke, and I have hypertension.", [RELATIVE, PATIENT]),
        ("My mom has lupus. She also has asthma. I get migraines.", [RELATIVE, RELATIVE, PATIENT]),
        ("Diabetes and gout run in the family.", [RELATIVE, RELATIVE]),
        ("Family history:\n- glaucoma\n- epilepsy\nShe has eczema.", [RELATIVE, RELATIVE, PATIENT]),
        (
            "D: Any family history of cancer?\nP: Yes, leukemia.\nD: Any cough?\nP: Yes.",
            [RELATIVE, RELATIVE, PATIENT],
        ),
        ("FAMILY HISTORY\nGout.\nEXAM\nEdema.", [RELATIVE, PATIENT]),
        ("Her mother has lupus. She reports a cough.", [RELATIVE, PATIENT]),
        ("My wife noticed the rash.", [PATIENT]),
        ("My roommate has the flu.", [OTHER]),
        ("D: What brings you in?\nP: My son has a fever.", [PATIENT]),
        ("D: What brings you in?\nP: I have a cough. My son has a fever.", [PATIENT, RELATIVE]),
    ],
)
def test_subject_is_patient_relative_or_other(list_entities, text, expected):
    assert [entity.subject for entity in list_entities(text)] == expected


@pytest.mark.parametrize(
    "text",
    [
        "Call us if you get a fever.",
        "Stay at home until the fever is gone.",
        "Possible pneumonia.",
        "Doctor: Any fever?\nPatient: I don't know.",
        "Doctor: Any fever or chills?\nPatient: Yes.",
    ],
)
def test_hypothetical_or_unanswered_mention_is_uncertain(list_entities, text):
    assert {(entity.uncertain, entity.negated) for entity in list_entities(text)} == {(True, False)}


@pytest.mark.parametrize(
    ("language", "dose"),
    [
        ("de", "zwei Komma fünf Milligramm"),
        ("fr", "un virgule cinq milligramme"),
        ("pt", "vinte e cinco miligramas"),
        ("nb", "hundre og femti milligram"),
    ],
)
def test_spelled_out_dose_is_not_truncated(list_entities, language, dose):
    assert [entity.dose for entity in list_entities(f"Metoprolol {dose}.", language)] == [dose]


def test_allergy_heading_does_not_extend_to_next_statement(list_entities):
    assert not list_entities("Allergies: none. She is on aspirin.")[-1].allergen


def test_allergen_is_distinguished_from_medication(list_entities):
    entities = list_entities("She is allergic to penicillin and codeine, and takes aspirin.")
    assert [(e.text, e.allergen) for e in entities] == [
        ("penicillin", True),
        ("codeine", True),
        ("aspirin", False),
    ]


@pytest.mark.parametrize(
    ("text", "name", "code"),
    [
        ("high blood pressure", "hypertension", "I10"),
        ("type two diabetes", "type 2 diabetes mellitus", "E11"),
        ("throwing up", "vomiting", "HP:0002013"),
        ("Lasix", "furosemide", "DB00695"),
        ("Tylenol", "acetaminophen", "DB00316"),
    ],
)
def test_entity_has_canonical_name_and_code(list_entities, text, name, code):
    [entity] = list_entities(text)
    assert entity.name == name
    assert code in [coding.code for coding in entity.codes]


def test_transcript_entity_has_timestamps_speaker_and_answer_id(list_entities):
    [pain] = list_entities(
        make_transcript(("S1", "Hello."), ("S1", "Any chest pain today?"), ("S2", "No."))
    )
    assert (pain.start.seconds, pain.end.seconds, pain.speaker) == (2, 4, "S1")
    assert (pain.segment_id, pain.text_start, pain.answer_segment_id, pain.negated) == (
        2,
        5,
        3,
        True,
    )


def test_negation_scope_crosses_segment_boundary(list_entities):
    [fever] = list_entities(make_transcript(("S1", "I have had no"), ("S1", "fever.")))
    assert (fever.negated, fever.segment_id) == (True, 2)


def test_main_speaker_excludes_other_speakers(list_entities):
    transcript = make_transcript(
        ("S1", "I have had a bad cough all week."), ("S2", "Her gout is back.")
    )
    assert [e.text for e in list_entities(transcript)] == ["cough", "gout"]
    assert [e.text for e in list_entities(transcript, main_speaker=True)] == ["cough"]


@pytest.mark.parametrize(
    ("hypothesis", "name"), [("sertra lean", "sertraline"), ("metforman", "metformin")]
)
def test_misrecognized_term_is_approximate_and_has_no_code(list_entities, hypothesis, name):
    [entity] = list_entities(make_transcript(("S1", f"I take {hypothesis} now.")))
    assert (entity.text, entity.name, entity.approximate, list(entity.codes)) == (
        hypothesis,
        name,
        True,
        [],
    )


def test_ambiguous_drug_misspelling_is_not_corrected(list_entities):
    assert not {e.name for e in list_entities("I take hydroxazine.")} & {
        "hydroxyzine",
        "hydralazine",
    }


def test_spelling_correction_uses_recognizer_alternatives(list_entities):
    transcript = make_transcript(("S1", "I take wurfrun now."))
    assert list_entities(transcript) == []
    transcript.segments[0].tokens[2].review.CopyFrom(Review(alternatives=["warfarin"]))
    assert [(e.text, e.name) for e in list_entities(transcript)] == [("wurfrun", "warfarin")]


def test_custom_types_count_distinct_items_and_repeats(extract_entities):
    animals = CustomType(
        name="ANIMAL", items=["dog|puppy", "mouse", "lion", "sea lion", "wolf", "Fox"]
    )
    fruits = CustomType(name="FRUIT", items=["cherry", "mango", "peach"])
    text = "Dogs, mice, um, a sea lion, wolves, a puppy, foxes, a mouse. Mangoes, peaches."
    animal, fruit = extract_entities(text, custom_types=[animals, fruits]).counts
    assert (animal.distinct, animal.repeats) == (5, 2)
    assert list(animal.items) == ["dog", "mouse", "sea lion", "wolf", "Fox"]
    assert (fruit.distinct, fruit.repeats) == (2, 0)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        (
            "de",
            "Arzt: Haben Sie Fieber?\n"
            "Patient: Nein. Ich habe Husten, aber keine Übelkeit."
            " Meine Mutter hat Diabetes. Ich nehme Amlodipin 5 mg täglich.",
        ),
        (
            "fr",
            "Médecin : Avez-vous de la fièvre ?\n"
            "Patient : Non. J'ai une toux, mais pas de nausées."
            " Ma mère a du diabète. Je prends amlodipine 5 mg par jour.",
        ),
        (
            "pt-BR",
            "Médico: Tem febre?\n"
            "Paciente: Não. Tenho tosse, mas não tenho náusea."
            " Minha mãe tem diabetes. Tomo amlodipina 5 mg por dia.",
        ),
        (
            "nb",
            "Lege: Har du feber?\n"
            "Pasient: Nei. Jeg har hoste, men ikke kvalme."
            " Moren min har diabetes. Jeg tar amlodipin 5 mg daglig.",
        ),
    ],
)
def test_entities_are_extracted_in_non_english_languages(list_entities, language, text):
    entities = list_entities(text, language)
    assert [(e.name, e.negated, e.subject, e.dose) for e in entities] == [
        ("fever", True, PATIENT, ""),
        ("cough", False, PATIENT, ""),
        ("nausea", True, PATIENT, ""),
        ("diabetes mellitus", False, RELATIVE, ""),
        ("amlodipine", False, PATIENT, "5 mg"),
    ]
    assert entities[-1].frequency


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x" * (MAX_CHARACTERS + 1), {}, "exceeds the limit"),
        ("", {"language": "xx"}, "language"),
        ("", {"custom_types": [CustomType(name="Drug", items=["a"])]}, r"custom_types\[0\].name"),
        ("", {"custom_types": [CustomType(name="A", items=[" "])]}, r"items\[0\]"),
    ],
    ids=["long", "language", "name", "item"],
)
def test_invalid_request_is_rejected(list_entities, text, options, message):
    with pytest.raises(InvalidInputError, match=message):
        list_entities(text, **options)
