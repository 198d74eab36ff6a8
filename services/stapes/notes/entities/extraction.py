"""Runs the annotation passes over a document, and converts its mentions to entities."""

import re
from collections.abc import Iterator, Sequence

from stapes.notes.entities import reactions
from stapes.notes.entities.assertion import annotate_assertions
from stapes.notes.entities.custom_types import CustomTypeMatcher
from stapes.notes.entities.dosing import annotate_dosing, annotate_dosing_in_context
from stapes.notes.entities.genre import Genre, classify_genre
from stapes.notes.entities.headings import annotate_headings
from stapes.notes.entities.mention import PROBLEM_TYPES, Mention, Sentence
from stapes.notes.entities.mention_detection import MentionDetector
from stapes.notes.entities.questions import annotate_answers
from stapes.notes.entities.subjects import annotate_subjects
from stapes.notes.entities.terms import TermIndex
from stapes.notes.parsing.document import Document
from stapes.notes.parsing.sentences import split_sentences
from stapes.v1.clinical_pb2 import Code, Entity

_POSSESSIVE = re.compile(r" ?['’] ?s$", re.IGNORECASE)


def analyze_document(
    document: Document, terms: TermIndex, genre: Genre | None = None
) -> list[Sentence]:
    table, detector = document.table, MentionDetector(document, terms)
    sentences = [
        detector.build_sentence(tokens, turn.speaker, turn_index)
        for turn_index, turn in enumerate(document.turns)
        for tokens in split_sentences(document.text, turn, table)
    ]
    genre = genre or classify_genre(sentences, table)
    for sentence in sentences:
        detector.apply_grammar_rules(sentence, genre)
        if sentence.mentions:
            annotate_assertions(sentence, table, stop_at_comma=genre is Genre.SIDE_EFFECTS)
            annotate_dosing(sentence, table)
            reactions.annotate_reactions(sentence, table)
            if genre is Genre.SIDE_EFFECTS:
                reactions.annotate_side_effects(sentence, table)
    annotate_headings(sentences, document.text, table)
    annotate_answers(sentences, table)
    annotate_subjects(sentences, table)
    for sentence in sentences:
        annotate_dosing_in_context(sentence, table)
        reactions.annotate_reactions_in_context(sentence, table)
    return sentences


def build_entities(
    sentences: Sequence[Sentence],
    document: Document,
    terms: TermIndex,
    matcher: CustomTypeMatcher | None = None,
) -> Iterator[Entity]:
    for sentence in sentences:
        custom = matcher.find_mentions(sentence, document.text) if matcher else ()
        for mention in sorted([*sentence.mentions, *custom], key=lambda m: m.span.start):
            yield _build_entity(mention, sentence, document, terms)


def _build_entity(
    mention: Mention, sentence: Sentence, document: Document, terms: TermIndex
) -> Entity:
    start, end = sentence.get_offsets(mention.span)
    possessive = _POSSESSIVE.search(document.text, start, end)
    if possessive and not (mention.type == "DISEASE" and " " in mention.name):  # "Parkinson's"
        end = possessive.start()
    text, base = document.text[start:end], document.get_base_offset(start)
    citations = list(document.get_citations(start, end, sentence.speaker))
    is_timed = citations[0].HasField("end")
    entity = Entity(
        text=text,
        type=mention.type,
        negated=mention.negated,
        uncertain=mention.uncertain,
        subject=mention.subject,
        segment_id=citations[0].segment_id,
        text_start=start - base,
        text_end=end - base,
        start=citations[0].start if is_timed else None,
        end=citations[-1].end if is_timed else None,
        speaker=sentence.speaker,
        name=mention.name,
        approximate=mention.approximate,
        allergen=mention.allergen,
    )
    for name, span in mention.dosing.items():
        setattr(entity, name, document.text[slice(*sentence.get_offsets(span))])
    if (answer := sentence.answer) and (mention.is_queried or mention.answer_dosing):
        for name, span in mention.answer_dosing.items():
            setattr(entity, name, document.text[slice(*answer.get_offsets(span))])
        citation = next(document.get_citations(answer.start, answer.end, ""))
        entity.answer_segment_id = citation.segment_id
    if mention.type in ("DRUG", *PROBLEM_TYPES) and not mention.approximate:
        english_text = text if terms.is_english else ""
        codes = terms.get_codes(mention.name, english_text, is_drug=mention.is_drug)
        entity.codes.extend(Code(system=system, code=code) for system, code in codes)
    return entity
