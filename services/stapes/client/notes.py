"""Entities and notes, from text, a transcript or a stored interaction."""

import grpc

from stapes.client.base import ServiceClient, wrap_async
from stapes.v1 import notes_pb2 as pb
from stapes.v1.clinical_pb2 import EntityConfig, Note, NoteConfig
from stapes.v1.notes_pb2_grpc import NotesServiceStub


class NotesClient(ServiceClient):
    def __init__(self, channel: grpc.Channel, address: str) -> None:
        self._stub = NotesServiceStub(channel)
        self._address = address

    def entities(
        self, source: pb.Source, config: EntityConfig | None = None
    ) -> pb.ExtractEntitiesResponse:
        request = pb.ExtractEntitiesRequest(source=source, config=config)
        return self._call_rpc(self._stub.ExtractEntities, request)

    def write(
        self, source: pb.Source, config: NoteConfig | None = None, export: pb.Export | None = None
    ) -> pb.WriteNoteResponse:
        request = pb.WriteNoteRequest(source=source, config=config, export=export)
        return self._call_rpc(self._stub.WriteNote, request)

    def render(self, note: Note, export: pb.Export | None = None) -> str:
        request = pb.RenderNoteRequest(note=note, export=export)
        return self._call_rpc(self._stub.RenderNote, request).text


class AsyncNotesClient:
    def __init__(self, notes: NotesClient) -> None:
        self._blocking = notes

    entities = wrap_async(NotesClient.entities)
    write = wrap_async(NotesClient.write)
    render = wrap_async(NotesClient.render)
