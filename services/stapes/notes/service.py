"""Implements the notes API: entity extraction, note generation and note rendering."""

from functools import cached_property
from typing import TYPE_CHECKING

from stapes.errors import InvalidInputError
from stapes.notes.entities.custom_types import CustomTypeMatcher
from stapes.notes.entities.extraction import analyze_document, build_entities
from stapes.notes.entities.terms import TermIndex, load_terms
from stapes.notes.generation import fhir, rendering
from stapes.notes.generation.composer import NoteComposer
from stapes.notes.parsing.document import Document
from stapes.notes.parsing.rule_table import load_rule_table
from stapes.protocol.notes_validation import validate_entity_config, validate_note_config
from stapes.protocol.validation import validate_length
from stapes.runtime.executors import AsyncExecutor
from stapes.runtime.settings import Settings
from stapes.v1 import notes_pb2 as pb
from stapes.v1.clinical_pb2 import Note

if TYPE_CHECKING:
    from stapes.models.llm_client import LlmClient

MAX_ID_CHARACTERS = 200
THREAD_COUNT = 4  # a dedicated pool, so that a long transcript does not block other services


class NotesService:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._run = AsyncExecutor(THREAD_COUNT, "notes").run

    def warm_up(self) -> None:
        """Loads the English terms synchronously, compiling the lookup files on a cache miss."""
        self._load_terms("en")

    async def extract_entities(
        self, request: pb.ExtractEntitiesRequest
    ) -> pb.ExtractEntitiesResponse:
        return await self._run(self._extract_entities, request)

    async def write_note(self, request: pb.WriteNoteRequest) -> pb.WriteNoteResponse:
        config = request.config
        validate_note_config(config, has_llm=bool(self._settings.llm_url))
        _validate_export(request.export)
        composer = await self._run(self._build_composer, request)
        if self._llm and (config.llm or not config.HasField("llm")):
            from stapes.notes.generation.llm_statements import generate_statements

            lines = await self._run(composer.get_prompt_lines)
            language = load_rule_table(request.source.language).labels["language"]
            statements, failure = await generate_statements(
                self._llm, lines, composer.sections, language, self._settings.llm_note_seconds
            )
            note = await self._run(composer.compose_note, statements, failure)
        else:
            note = await self._run(composer.compose_note)
        text = await self._run(_export_note, note, request.export)
        return pb.WriteNoteResponse(note=note, text=text)

    async def render_note(self, request: pb.RenderNoteRequest) -> pb.RenderNoteResponse:
        _validate_export(request.export)
        if not (request.note.title.strip() and request.note.sections):
            raise InvalidInputError("note.title and note.sections are required")
        text = await self._run(_export_note, request.note, request.export)
        return pb.RenderNoteResponse(text=text)

    @cached_property
    def _llm(self) -> "LlmClient | None":
        if not self._settings.llm_url:
            return None
        from stapes.models.llm_client import LlmClient

        return LlmClient(self._settings)

    def _build_composer(self, request: pb.WriteNoteRequest) -> NoteComposer:
        table = load_rule_table(request.source.language)
        document = Document(request.source, table, request.config.main_speaker)
        return NoteComposer(document, self._load_terms(table.language), request.config)

    def _load_terms(self, language: str) -> TermIndex:
        return load_terms(language, self._settings.cache_dir)

    def _extract_entities(self, request: pb.ExtractEntitiesRequest) -> pb.ExtractEntitiesResponse:
        validate_entity_config(request.config)
        table = load_rule_table(request.source.language)
        document = Document(request.source, table, request.config.main_speaker)
        terms = self._load_terms(table.language)
        matcher = CustomTypeMatcher(request.config.custom_types, table)
        entities = list(build_entities(analyze_document(document, terms), document, terms, matcher))
        counts = matcher.count_entities(entities)
        return pb.ExtractEntitiesResponse(entities=entities, counts=counts)


def _validate_export(export: pb.Export) -> None:
    if export.format not in pb.Export.Format.values():
        raise InvalidInputError(f"export.format has the unknown value {export.format}")
    validate_length("export.patient_id", export.patient_id, MAX_ID_CHARACTERS)
    validate_length("export.encounter_id", export.encounter_id, MAX_ID_CHARACTERS)


def _export_note(note: Note, export: pb.Export) -> str:
    if export.format == pb.Export.FORMAT_FHIR:
        return fhir.render_bundle(note, export)
    if export.format == pb.Export.FORMAT_MARKDOWN:
        return rendering.render_markdown(note)
    return rendering.render_text(note)
