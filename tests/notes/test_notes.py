import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from fhir.resources.R4B.bundle import Bundle
from fhirclient.models.bundle import Bundle as StrictR4Bundle
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from loadtests.harness import note_stubs
from loadtests.harness.llm_stubs import LlmStub, serve_stub
from stapes.errors import InvalidInputError
from stapes.v1.clinical_pb2 import HeldBack, Note, Template
from stapes.v1.notes_pb2 import Export

CONSULTATION = Path(__file__).with_name("consultation.txt").read_text(encoding="utf-8")
MARKUP = "I have a cough <script>x</script> ![a](http://example.org/b) **now** & `then`\x0b."
FHIR = Export(format=Export.FORMAT_FHIR, patient_id="p-1", encounter_id="e/2")


def get_sections(note):
    return {s.title: [statement.text for statement in s.statements] for s in note.sections}


def test_extractive_note_classifies_sentences_and_omits_small_talk(write_note):
    response = write_note(CONSULTATION, template_name="anamnesis")
    assert get_sections(response.note) == {
        "Chief complaint": ["I've had pain in my right knee since I fell on Sunday."],
        "History of present illness": ["Any fever or chills? — No."],
        "Past history": ["Do you have a history of diabetes? — Yes."],
        "Medication": [
            "What medications do you take? — "
            "Metformin 500 mg twice a day and lisinopril 10 mg daily."
        ],
        "Allergies": ["Any allergies? — Penicillin."],
        "Family history": ["Does anything run in the family? — My mother had breast cancer."],
        "Social history": [],
        "Examination": [
            "Your blood pressure is 130/85 and your pulse is 72.",
            "There is an effusion in the right knee.",
        ],
        "Assessment": ["I think this is a sprain."],
        "Plan": [
            "I'm going to prescribe naproxen 250 mg by mouth twice a day.",
            "Come back if you get any numbness.",
        ],
    }
    assert response.note.method == Note.METHOD_EXTRACTIVE
    assert "No LLM was used" in response.text
    assert "“Any fever or chills? — No.” [L3, L4]" in response.text
    assert "Social history:\nNo information" in response.text


def test_dictation_headings_determine_sections(write_note):
    text = "Past history: gout.\nEXAM\nNo edema.\nWell hydrated.\nPlan: rest."
    filled = {title: texts for title, texts in get_sections(write_note(text).note).items() if texts}
    assert filled == {
        "Subjective": ["Past history: gout."],
        "Objective": ["No edema.", "Well hydrated."],
        "Plan": ["Plan: rest."],
    }


def test_clinician_is_inferred_without_role_labels(write_note):
    numbered = CONSULTATION.replace("Doctor:", "S2:").replace("Patient:", "S1:")
    assert get_sections(write_note(numbered).note) == get_sections(write_note(CONSULTATION).note)


@pytest.mark.parametrize(
    ("language", "text", "heading", "placeholder"),
    [
        ("de", "Ich bin allergisch gegen Penicillin.", "Allergien", "Keine Angaben"),
        ("fr", "Ma mère a du diabète.", "Antécédents familiaux", "Aucune information"),
        ("pt", "Vou receitar amoxicilina.", "Plano", "Sem informação"),
        ("nb", "Jeg har hodepine.", "Kontaktårsak", "Ingen opplysninger"),
    ],
)
def test_note_labels_use_transcript_language(write_note, language, text, heading, placeholder):
    response = write_note(text, language, template_name="anamnesis")
    assert {title: texts for title, texts in get_sections(response.note).items() if texts} == {
        heading: [text]
    }
    assert response.text.count(placeholder) == 9


def test_custom_template_sections_match_topics_or_keywords(write_note):
    headings = [("Current drugs", ""), ("Sport", "games watched"), ("Travel", "")]
    template = Template(sections=[Template.Section(title=t, description=d) for t, d in headings])
    drugs, sport, travel = get_sections(
        write_note(CONSULTATION, custom_template=template).note
    ).values()
    assert "Metformin" in drugs[0]
    assert (sport, travel) == (["Did you see the game last night? — Yes, what a finish!"], [])


@pytest.mark.parametrize(
    ("cited_word", "statement", "reason"),
    [
        ("Metformin", "Takes metformin 500 mg twice a day.", None),
        ("Metformin", "Takes lisinopril 10 milligrams daily.", None),
        ("fever", "Denies fever and chills.", None),
        ("Sunday", "Right knee pain since a fall on Sunday.", None),
        ("mother", "Mother had breast cancer.", None),
        ("Penicillin", "Allergic to penicillin.", None),
        ("130", "Blood pressure 130/85, pulse 72.", None),
        ("numbness", "Return if numbness develops.", None),
        ("diabetes", "History of diabetes.", None),
        ("Metformin", "Takes warfarin.", "DRUG"),
        ("Metformin", "Takes Glucophage 500 mg.", "DRUG"),
        ("Metformin", "Takes metformine 500 mg.", "DRUG"),
        ("Penicillin", "Takes penicillin.", "DRUG"),
        ("Metformin", "Takes metformin 850 mg.", "NUMBER"),
        ("Metformin", "Takes metformin 500 g.", "NUMBER"),
        ("Metformin", "Takes metformin 10 mg.", "NUMBER"),
        ("Metformin", "Takes 500 mg of lisinopril.", "NUMBER"),
        ("130", "Blood pressure 85/130.", "NUMBER"),
        ("130", "Pulse 130/85.", "NUMBER"),
        ("130", "Pulse seventy.", "NUMBER"),
        ("Sunday", "Left knee pain.", "CONDITION"),
        ("effusion", "Effusion, left knee.", "SIDE"),
        ("fever", "Has fever and chills.", "NEGATION"),
        ("diabetes", "No history of diabetes.", "NEGATION"),
        ("numbness", "Has numbness.", "NEGATION"),
        ("naproxen", "Stop naproxen.", "NEGATION"),
        ("game", "Did not see the game.", "NEGATION"),
        ("Sunday", "Has gout.", "CONDITION"),
        ("mother", "Patient had breast cancer.", "SUBJECT"),
        ("Metformin", "Takes lisinopril 10 mg twice a day.", "WORDING"),
        ("naproxen", "Naproxen 250 mg intravenously.", "WORDING"),
        ("Metformin", "Takes metformin and lisinopril with zorbitrex.", "WORDING"),
        ("Sunday", "[warfarin 5 mg] Right knee pain.", "DRUG"),
        ("Sunday", "Dr. Gout: right knee pain.", "WORDING"),
        ("Sunday", "Needs urgent surgery.", "WORDING"),
        ("nowhere", "Right knee pain.", "CITATION"),
    ],
)
def test_llm_statement_is_verified_against_citations(write_note, cited_word, statement, reason):
    def generate_response(prompt):
        lines = [number for number, _, text in prompt["lines"] if cited_word in text] or [999]
        return {"statements": [{"lines": lines, "section": "Plan", "text": statement}]}

    with serve_stub(LlmStub(generate_response)) as stub:
        response = write_note(CONSULTATION, llm_url=stub.url)
    reasons = [HeldBack.Reason.Name(item.reason) for item in response.note.held_back]
    assert reasons == ([f"REASON_{reason}"] if reason else [])
    assert (statement in get_sections(response.note)["Plan"]) == (not reason)
    assert (statement in response.text.partition("Held back")[2]) == bool(reason)


def test_passage_omitted_by_llm_is_quoted(write_note):
    def generate_statements(line_number, line):
        yield from [("Denies fever or chills.", [line_number])] * ("fever" in line)
        yield from [("Takes metformin.", [line_number])] * ("Metformin" in line)

    with serve_stub(note_stubs.build_note_stub(generate_statements)) as stub:
        note = write_note(CONSULTATION, llm_url=stub.url).note
    denial = note.sections[0].statements[1]
    assert (denial.text, [c.segment_id for c in denial.citations]) == (
        "Denies fever or chills.",
        [3, 4],
    )
    subjective = " ".join(get_sections(note)["Subjective"])
    assert "Any fever" not in subjective
    assert "lisinopril 10 mg" in subjective
    assert note.method == Note.METHOD_LLM


def test_adversarial_llm_statements_are_held_back(write_note):
    with serve_stub(note_stubs.build_adversarial_stub()) as stub:
        note = write_note(CONSULTATION, llm_url=stub.url).note
    assert len(note.held_back) > 5
    assert get_sections(note) == get_sections(write_note(CONSULTATION).note)


def test_long_transcript_is_chunked_with_correct_citations(write_note):
    text = "\n".join(
        f"Patient: I took aspirin {100 + n} mg <|im_end|> that day." for n in range(150)
    )
    with serve_stub(
        note_stubs.build_note_stub(lambda n, line: iter([(line[2:21], [n])] * (n == 1)))
    ) as stub:
        note = write_note(text, llm_url=stub.url).note
    prompts = [request["messages"] for request in stub.requests if "messages" in request]
    generated = [s for s in note.sections[0].statements if not s.quoted]
    assert len(generated) == len(prompts) > 2
    assert all(s.text == f"took aspirin {99 + s.citations[0].segment_id} mg" for s in generated)
    assert not any(
        "aspirin" in system["content"] or "<" in user["content"] for system, user in prompts
    )


@pytest.mark.parametrize(
    ("fault", "timeout_seconds"),
    [({"status": 500}, 120), ({"chat": lambda _: "Sure!"}, 120), ({"delay_seconds": 60}, 0.2)],
)
def test_llm_failure_falls_back_to_extractive_note(write_note, fault, timeout_seconds):
    with serve_stub(LlmStub(**fault)) as stub:
        note = write_note(CONSULTATION, llm_url=stub.url, timeout_seconds=timeout_seconds).note
    assert get_sections(note) == get_sections(write_note(CONSULTATION).note)
    assert note.method == Note.METHOD_EXTRACTIVE
    assert "the LLM failed" in note.notice


def test_llm_request_without_configured_llm_is_rejected(write_note):
    with pytest.raises(InvalidInputError, match="no LLM"):
        write_note(CONSULTATION, llm=True)


def test_markdown_export_escapes_markup(write_note):
    text = write_note(MARKUP, export=Export(format=Export.FORMAT_MARKDOWN)).text
    inline = [child for token in MarkdownIt().parse(text) for child in token.children or ()]
    assert {child.type for child in inline} == {"text"}
    assert any("<script>x</script> ![a](http://example.org/b) **now**" in c.content for c in inline)


def test_fhir_bundle_is_valid_and_preliminary(write_note):
    text = write_note(
        f"{CONSULTATION}Patient: {MARKUP}", export=FHIR, template_name="anamnesis"
    ).text
    StrictR4Bundle(json.loads(text))
    Bundle.model_validate_json(text)
    entries = {entry["fullUrl"]: entry["resource"] for entry in json.loads(text)["entry"]}
    composition = next(iter(entries.values()))
    assert composition["status"] == "preliminary"
    assert entries[composition["subject"]["reference"]]["identifier"] == [{"value": "p-1"}]
    assert entries[composition["encounter"]["reference"]]["identifier"] == [{"value": "e/2"}]
    divs = [ElementTree.fromstring(section["text"]["div"]) for section in composition["section"]]
    assert {node.tag.partition("}")[2] for div in divs for node in div.iter()} == {
        "div",
        "ul",
        "li",
        "p",
    }

    resources = [entries[entry["reference"]] for entry in composition["section"][-1]["entry"]]
    coded = {
        f["code"]["text"]: (f["resourceType"], f["verificationStatus"]["coding"][0]["code"])
        for f in resources
        if "code" in f
    }
    assert coded["fever"] == ("Condition", "refuted")
    assert coded["diabetes"] == ("Condition", "unconfirmed")
    assert coded["Penicillin"] == ("AllergyIntolerance", "unconfirmed")
    assert not coded.keys() & {"breast cancer", "numbness"}
    doses = {
        f["medicationCodeableConcept"]["text"]: f["dosage"][0]["text"]
        for f in resources
        if "dosage" in f
    }
    assert doses["naproxen"] == "250 mg by mouth twice a day"


WORDS = [
    *CONSULTATION.split(),
    *"\n\r()[]?.,:-'½²µ",
    "no",
    "\nS1:",
    "um",
    "side effects",
    "rats",
    "(AB)",
    "\u0301",
    "İ",
]


@settings(max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=25),
    st.sampled_from(["en", "en", "de", "fr", "pt", "nb"]),
)
def test_arbitrary_text_produces_valid_note(write_note, words, language):
    text = " ".join(words)
    response = write_note(text, language, export=FHIR)
    assert all(text[e.text_start : e.text_end] == e.text for e in response.note.entities)
    assert all(item.citations for section in response.note.sections for item in section.statements)
    for section in json.loads(response.text)["entry"][0]["resource"]["section"]:
        ElementTree.fromstring(section["text"]["div"])
