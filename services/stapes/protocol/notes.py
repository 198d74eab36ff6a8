"""The interface of the notes service."""

from typing import Protocol

from stapes.v1 import notes_pb2 as pb


class NotesProvider(Protocol):
    """The notes API, which the in-process notes service and its mesh client implement."""

    async def extract_entities(
        self, request: pb.ExtractEntitiesRequest
    ) -> pb.ExtractEntitiesResponse: ...

    async def write_note(self, request: pb.WriteNoteRequest) -> pb.WriteNoteResponse: ...

    async def render_note(self, request: pb.RenderNoteRequest) -> pb.RenderNoteResponse: ...
