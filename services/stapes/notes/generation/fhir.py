"""Renders a note as a preliminary FHIR R4 document, without its held-back statements."""

import html
import json
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from stapes.notes.generation.passages import sanitize_line
from stapes.notes.generation.rendering import render_statement
from stapes.notes.parsing.rule_table import load_rule_table
from stapes.v1.clinical_pb2 import Entity, Note
from stapes.v1.notes_pb2 import Export

Resource = dict[str, Any]
LOINC_SYSTEM = "http://loinc.org"
HL7_BASE = "http://terminology.hl7.org/CodeSystem/"
PROGRESS_NOTE_CODE = "11506-3"


def render_bundle(note: Note, export: Export) -> str:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    table = load_rule_table(note.language)
    entries: list[Resource] = []

    def add_resource(resource_type: str, fields: Resource) -> Resource:
        id = str(uuid.uuid4())
        resource = {"resourceType": resource_type, "id": id, **fields}
        entries.append({"fullUrl": f"urn:uuid:{id}", "resource": resource})
        return {"reference": f"urn:uuid:{id}"}

    patient = add_resource("Patient", _build_identifier(export.patient_id))
    unknown = {"system": f"{HL7_BASE}v3-NullFlavor", "code": "UNK"}
    encounter_fields = {"status": "unknown", "class": unknown, "subject": patient}
    encounter = add_resource("Encounter", _build_identifier(export.encounter_id) | encounter_fields)
    author = add_resource("Device", {"deviceName": [{"name": "Stapes", "type": "model-name"}]})
    sections = [_build_section(section, note) for section in note.sections]
    if entities := _select_entities(note.entities):
        lines = [f"{entity.text} ({', '.join(_get_qualifiers(entity))})" for entity in entities]
        references = [add_resource(*_build_resource(entity, patient)) for entity in entities]
        narrative = _build_narrative(lines, "li")
        sections.append({"title": table.labels["entities"], "text": narrative, "entry": references})
    composition = {
        "language": table.language,
        "text": _build_narrative([note.notice or note.title], "p"),
        "status": "preliminary",
        "type": _build_concept(LOINC_SYSTEM, PROGRESS_NOTE_CODE),
        "subject": patient,
        "encounter": encounter,
        "date": now,
        "author": [author],
        "title": sanitize_line(note.title),
        "section": sections,
    }
    add_resource("Composition", composition)
    document = {
        "resourceType": "Bundle",
        "identifier": {"system": "urn:ietf:rfc:3986", "value": f"urn:uuid:{uuid.uuid4()}"},
        "type": "document",
        "timestamp": now,
        "entry": [entries[-1], *entries[:-1]],  # a document starts with its composition
    }
    return json.dumps(document, ensure_ascii=False)


def _build_identifier(id_text: str) -> Resource:
    return {"identifier": [{"value": sanitize_line(id_text)}]} if sanitize_line(id_text) else {}


def _build_concept(system: str, code: str) -> Resource:
    return {"coding": [{"system": system, "code": code}]}


def _build_narrative(lines: Sequence[str], html_tag: str) -> Resource:
    body = "".join(f"<{html_tag}>{html.escape(sanitize_line(line))}</{html_tag}>" for line in lines)
    body = f"<ul>{body}</ul>" if html_tag == "li" else body
    return {"status": "generated", "div": f'<div xmlns="http://www.w3.org/1999/xhtml">{body}</div>'}


def _build_section(section: Note.Section, note: Note) -> Resource:
    fields: Resource = {"title": sanitize_line(section.title)}
    if section.loinc:
        fields["code"] = _build_concept(LOINC_SYSTEM, section.loinc)
    if section.statements:
        lines = [render_statement(statement) for statement in section.statements]
        return fields | {"text": _build_narrative(lines, "li")}
    reason = _build_concept(f"{HL7_BASE}list-empty-reason", "unavailable")
    return fields | {"text": _build_narrative([note.no_information], "p"), "emptyReason": reason}


def _select_entities(entities: Sequence[Entity]) -> list[Entity]:
    """Returns the last exportable entity per concept, preferring one with a dose or negation."""
    latest: dict[tuple[str, int, bool], Entity] = {}
    for entity in entities:
        if entity.uncertain or entity.subject == Entity.SUBJECT_OTHER:
            continue
        if entity.subject == Entity.SUBJECT_RELATIVE and (entity.negated or entity.type == "DRUG"):
            continue
        key = entity.name or entity.text.lower(), entity.subject, entity.allergen
        previous = latest.get(key)
        if not (previous and previous.dose and not entity.dose and not entity.negated):
            latest[key] = entity
    return list(latest.values())


def _get_qualifiers(entity: Entity) -> Iterator[str]:
    yield "allergen" if entity.allergen else entity.type.lower().replace("_", " ")
    yield from filter(None, (entity.dose, entity.route, entity.frequency))
    yield from ["negated"] * entity.negated
    yield from ["relative"] * (entity.subject == Entity.SUBJECT_RELATIVE)


def _build_resource(entity: Entity, patient: Resource) -> tuple[str, Resource]:
    code: Resource = {"text": sanitize_line(entity.text)}
    if entity.codes:
        code["coding"] = [{"system": coding.system, "code": coding.code} for coding in entity.codes]
    status = "refuted" if entity.negated else "unconfirmed"
    if entity.subject == Entity.SUBJECT_RELATIVE:
        member = _build_concept(f"{HL7_BASE}v3-RoleCode", "FAMMEMB")
        return "FamilyMemberHistory", {
            "status": "partial",
            "patient": patient,
            "relationship": member,
            "condition": [{"code": code}],
        }
    if entity.allergen:
        system = f"{HL7_BASE}allergyintolerance"
        clinical_status = "inactive" if entity.negated else "active"
        return "AllergyIntolerance", {
            "clinicalStatus": _build_concept(f"{system}-clinical", clinical_status),
            "verificationStatus": _build_concept(f"{system}-verification", status),
            "code": code,
            "patient": patient,
        }
    if entity.type == "DRUG":
        dosage = sanitize_line(f"{entity.dose} {entity.route} {entity.frequency}")
        return "MedicationStatement", {
            "status": "not-taken" if entity.negated else "unknown",
            "medicationCodeableConcept": code,
            "subject": patient,
            **({"dosage": [{"text": dosage}]} if dosage else {}),
        }
    verification = _build_concept(f"{HL7_BASE}condition-ver-status", status)
    return "Condition", {"verificationStatus": verification, "code": code, "subject": patient}
