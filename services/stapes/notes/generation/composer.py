"""Composes a note from verified LLM statements and quotes from the transcript."""

from collections.abc import Sequence
from dataclasses import dataclass

from stapes.notes.entities.extraction import analyze_document, build_entities
from stapes.notes.entities.genre import Genre
from stapes.notes.entities.terms import TermIndex
from stapes.notes.generation.claims import Claims
from stapes.notes.generation.passages import Passage, build_citations, build_passages, sanitize_line
from stapes.notes.generation.templates import Section, resolve_template
from stapes.notes.generation.topic_classification import classify_passages
from stapes.notes.generation.verification import Reason, get_rejection_reason, match_mentions
from stapes.notes.parsing.document import Document
from stapes.v1.clinical_pb2 import HeldBack, Note, NoteConfig, Statement
from stapes.v1.notes_pb2 import Source

MIN_LINE_TOKENS = 4  # a shorter passage without a topic, such as "Okay, great.", is dropped


@dataclass(frozen=True, slots=True)
class PromptLine:
    speaker: str
    text: str


@dataclass(frozen=True, slots=True)
class LlmStatement:
    section_index: int
    text: str
    line_indexes: tuple[int, ...]  # empty if the LLM cited a line that was not in its prompt


@dataclass(frozen=True, slots=True)
class _Entry:
    section_index: int
    start_offset: int  # text offset of the first cited passage
    statement: Statement


class NoteComposer:
    def __init__(self, document: Document, terms: TermIndex, config: NoteConfig) -> None:
        self._document, self._terms = document, terms
        self._sentences = analyze_document(document, terms)
        self._title, self.sections = resolve_template(config, document.table)
        passages = list(build_passages(self._sentences))
        classified = classify_passages(passages, document.table)
        self._classified = {
            passage.sentences[-1]: (passage, topics) for passage, topics in classified
        }
        self._passages = [
            p
            for p in passages
            if p.sentences[-1] in self._classified
            or sum(len(s.tokens) for s in p.sentences) >= MIN_LINE_TOKENS
        ]

    def get_prompt_lines(self) -> list[PromptLine]:
        document = self._document
        return [PromptLine(p.sentences[0].speaker, p.get_text(document)) for p in self._passages]

    def compose_note(
        self, llm_statements: Sequence[LlmStatement] | None = None, llm_error: str = ""
    ) -> Note:
        """Returns a note of the verified `llm_statements`, quoting the uncovered passages."""
        language, labels = self._document.table.language, self._document.table.labels
        note = Note(title=self._title, language=language, no_information=labels["no_information"])
        entries, covered = self._verify_statements(llm_statements or (), note)
        note.method = Note.METHOD_LLM if entries else Note.METHOD_EXTRACTIVE
        notice_key = "llm" if entries else "extractive" if llm_statements is None else "llm_unused"
        note.notice = labels[notice_key]
        if llm_error:
            note.notice += f" {labels['llm_failed']} ({llm_error})."
        for passage in self._passages:
            if passage not in covered:
                entries += self._build_quotes(passage)
        entries.sort(key=lambda entry: entry.start_offset)
        for index, section in enumerate(self.sections):
            by_text: dict[str, Statement] = {}
            for entry in entries:
                if entry.section_index == index:
                    by_text.setdefault(entry.statement.text, entry.statement)
            note.sections.add(title=section.title, loinc=section.loinc, statements=by_text.values())
        note.entities.extend(build_entities(self._sentences, self._document, self._terms))
        return note

    def _verify_statements(
        self, llm_statements: Sequence[LlmStatement], note: Note
    ) -> tuple[list[_Entry], set[Passage]]:
        """Returns (verified entries, covered passages); adds the rest to `note.held_back`."""
        table, entries = self._document.table, []
        claims_by_passage: dict[Passage, list[Claims]] = {}
        for candidate in dict.fromkeys(llm_statements):
            passages = [self._passages[index] for index in candidate.line_indexes]
            citations = build_citations(passages, self._document)
            statement = Statement(text=sanitize_line(candidate.text), citations=citations)
            document = Document(Source(text=statement.text), table)
            sentences = analyze_document(document, self._terms, Genre.CLINICAL)
            claims = Claims(sentences, document.text, table)
            reason: Reason | None
            if not passages:
                reason = HeldBack.REASON_CITATION
            elif len(document.turns) > 1:  # text parsed as a speaker label would go unverified
                reason = HeldBack.REASON_WORDING
            else:
                reason = get_rejection_reason(claims, self._extract_claims(passages), table)
            if reason:
                section = self.sections[candidate.section_index]
                note.held_back.add(statement=statement, section=section.title, reason=reason)
                continue
            start_offset = passages[0].sentences[0].start
            entries.append(_Entry(candidate.section_index, start_offset, statement))
            for passage in passages:
                claims_by_passage.setdefault(passage, []).append(claims)
        return entries, {
            p for p, claims in claims_by_passage.items() if self._is_passage_covered(p, claims)
        }

    def _extract_claims(self, passages: Sequence[Passage]) -> Claims:
        sentences = [sentence for passage in passages for sentence in passage.sentences]
        return Claims(sentences, self._document.text, self._document.table)

    def _is_passage_covered(self, passage: Passage, statements: Sequence[Claims]) -> bool:
        """Returns whether `statements` contain every mention and dose of `passage`."""
        cited = self._extract_claims([passage])
        claims = (claim for statement in statements for claim in statement.mentions)
        pairs = [(claim, source) for claim in claims for source in match_mentions(claim, cited)]
        return all(
            any(source is required and (claim.dose or not source.dose) for claim, source in pairs)
            for required in cited.mentions
        )

    def _build_quotes(self, source: Passage) -> list[_Entry]:
        passage, topics = self._classified.get(source.sentences[-1], (source, set()))
        indexes = [i for i, s in enumerate(self.sections) if _is_in_section(passage, topics, s)]
        if not indexes:
            return []
        citations = build_citations([passage], self._document)
        quote = Statement(text=passage.get_text(self._document), citations=citations, quoted=True)
        return [_Entry(index, passage.sentences[0].start, quote) for index in indexes]


def _is_in_section(passage: Passage, topics: set[str], section: Section) -> bool:
    if section.topics or passage.sentences[-1].is_question:
        return not section.topics.isdisjoint(topics)
    keys = (token.key for sentence in passage.sentences for token in sentence.tokens)
    return any(key.startswith(word.removesuffix("e")) for key in keys for word in section.keywords)
