"""NotesService, and note generation at the end of a conversation or batch job."""

import asyncio
from collections.abc import Iterable

from stapes.errors import StateError
from stapes.gateway.auth import rules
from stapes.gateway.auth.request_context import RequestContext
from stapes.gateway.backend import Backend
from stapes.protocol.notes import NotesProvider
from stapes.runtime.grpc_status import get_safe_error_message
from stapes.v1 import notes_pb2 as pb
from stapes.v1.clinical_pb2 import Notes, NotesConfig
from stapes.v1.interaction_pb2 import Interaction
from stapes.v1.transcript_pb2 import Segment, Transcript


class NotesHandler:
    def __init__(self, backend: Backend) -> None:
        self._provider = backend.notes

    async def extract_entities(
        self, context: RequestContext, request: pb.ExtractEntitiesRequest
    ) -> pb.ExtractEntitiesResponse:
        await _resolve_source(context, request.source)
        return await self._provider.extract_entities(request)

    async def write_note(
        self, context: RequestContext, request: pb.WriteNoteRequest
    ) -> pb.WriteNoteResponse:
        if interaction := await _resolve_source(context, request.source):
            request.export.patient_id = request.export.patient_id or interaction.patient_id
            request.export.encounter_id = request.export.encounter_id or interaction.encounter_id
        return await self._provider.write_note(request)

    async def render_note(
        self, context: RequestContext, request: pb.RenderNoteRequest
    ) -> pb.RenderNoteResponse:
        return await self._provider.render_note(request)


async def _resolve_source(context: RequestContext, source: pb.Source) -> Interaction | None:
    """Loads and returns the interaction `source.interaction_id`, if set, and fills `source`."""
    if not source.HasField("interaction_id"):
        return None
    await context.authorize(rules.READ, source.interaction_id)
    return await asyncio.to_thread(_load_transcript, context, source)


def _load_transcript(context: RequestContext, source: pb.Source) -> Interaction:
    interaction = context.store.get_interaction(context.tenant, source.interaction_id)
    is_live = interaction.kind == Interaction.KIND_LIVE
    if not is_live and interaction.state != Interaction.STATE_COMPLETED:
        raise StateError("the interaction has no transcript until its job is completed")
    source.language = source.language or interaction.config.language
    source.transcript.SetInParent()
    source.transcript.segments.extend(context.store.read_segments(context.tenant, interaction.id))
    return interaction


async def generate_notes(
    provider: NotesProvider, config: NotesConfig, language: str, segments: Iterable[Segment]
) -> Notes:
    """Returns the notes for `segments`. A failure sets `Notes.error` instead of raising."""
    notes = Notes()
    try:
        source = pb.Source(language=language, transcript=Transcript(segments=segments))
        if config.HasField("entities"):
            entities_request = pb.ExtractEntitiesRequest(source=source, config=config.entities)
            response = await provider.extract_entities(entities_request)
            notes.entities.extend(response.entities)
            notes.counts.extend(response.counts)
        if config.HasField("note"):
            note_request = pb.WriteNoteRequest(source=source, config=config.note)
            notes.note.CopyFrom((await provider.write_note(note_request)).note)
    except Exception as error:
        notes.error = get_safe_error_message(error)
    return notes
