"""Annotates each mention with its subject: the patient, a relative or another person."""

from collections.abc import Sequence
from typing import TypeAlias

from stapes.notes.entities.assertion import find_list_items
from stapes.notes.entities.mention import Sentence
from stapes.notes.entities.questions import get_lead_in_length, has_other_person
from stapes.notes.parsing.rule_table import RuleTable
from stapes.v1.clinical_pb2 import Entity

Subject: TypeAlias = Entity.Subject.ValueType
PATIENT, RELATIVE, OTHER = Entity.SUBJECT_PATIENT, Entity.SUBJECT_RELATIVE, Entity.SUBJECT_OTHER


def annotate_subjects(sentences: Sequence[Sentence], table: RuleTable) -> None:
    child = PATIENT if _is_pediatric_patient(sentences, table) else RELATIVE
    subject_by_class = {"RELATIVE": RELATIVE, "OTHER": OTHER, "CHILD": child}
    previous = PATIENT
    subject_by_answer: dict[Sentence, Subject] = {}  # the subject of the answer's question
    for sentence in sentences:
        changes = _find_subject_changes(sentence, table, subject_by_class)
        start = get_lead_in_length(sentence, table)
        is_anaphoric = table.cues["pronoun"].match_at(sentence.tagged, start)
        default = RELATIVE if sentence.heading_topics == {"family"} else PATIENT
        initial = subject_by_answer.get(sentence) or (previous if is_anaphoric else default)
        for mention in sentence.mentions:
            before = [subject for index, subject in changes if index < mention.span.start]
            mention.subject = before[-1] if before else initial
            if table.cues["family_after"].match_at(sentence.tagged, mention.span.stop):
                for item in find_list_items(mention, sentence, table):
                    item.subject = RELATIVE
        final = changes[-1][1] if changes else initial
        if sentence.is_question and any(m.subject == RELATIVE for m in sentence.mentions):
            final = RELATIVE
        if sentence.answer:
            subject_by_answer[sentence.answer] = final
        if changes or len(sentence.tokens) > 3:  # "Oh, I see." keeps the subject
            # After "Her mother has lupus", "she" is more likely the patient again.
            is_reported = table.cues["third_person"].has_match(sentence.tagged)
            names_person = is_anaphoric or has_other_person(sentence, table)
            previous = final if names_person and not is_reported else PATIENT


def _find_subject_changes(
    sentence: Sentence, table: RuleTable, subject_by_class: dict[str, Subject]
) -> list[tuple[int, Subject]]:
    """Returns (token index, subject) for each subject cue in `sentence`, sorted by index."""
    cues, tagged = table.cues, sentence.tagged
    changes = [(span.start, PATIENT) for span in cues["self"].find_spans(tagged)]
    changes += [(span.stop - 1, RELATIVE) for span in cues["family"].find_spans(tagged)]
    for index, token in enumerate(sentence.tokens):
        for name, subject in subject_by_class.items():
            if not table.has_class(token.key, name) or cues["witness"].match_at(tagged, index + 1):
                continue
            is_related = name == "RELATIVE" or cues["owner"].match_before(tagged, index, 3)
            if is_related and not cues["company"].match_before(tagged, index, 3):
                changes.append((index, subject))
    return sorted(changes)


def _is_pediatric_patient(sentences: Sequence[Sentence], table: RuleTable) -> bool:
    """Returns whether a speaker mentions a child before any complaint or family history."""
    for sentence in sentences:
        if table.cues["family"].has_match(sentence.tagged):
            return False
        if sentence.speaker and any(table.has_class(t.key, "CHILD") for t in sentence.tokens):
            return True
        if any(not mention.is_drug for mention in sentence.mentions):
            return False
    return False
