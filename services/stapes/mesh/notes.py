"""The gRPC client and handler for a notes service in another process."""

from functools import partial
from typing import Any

import grpc
from google.protobuf.message_factory import GetMessageClass

from stapes.mesh.replica_pool import ReplicaPool
from stapes.mesh.server import StageServicer
from stapes.mesh.unary_calls import call_with_failover
from stapes.protocol.notes import NotesProvider
from stapes.runtime.grpc_status import ServicerContext, abort_on_error
from stapes.runtime.telemetry.tracing import trace_call
from stapes.v1 import notes_pb2 as pb
from stapes.v1.notes_pb2_grpc import NotesServiceStub

SERVICE_DESCRIPTOR = pb.DESCRIPTOR.services_by_name["NotesService"]


class RemoteNotes:
    def __init__(self, pool: ReplicaPool) -> None:
        self._call = partial(call_with_failover, pool, NotesServiceStub)

    async def extract_entities(
        self, request: pb.ExtractEntitiesRequest
    ) -> pb.ExtractEntitiesResponse:
        return await self._call("ExtractEntities", request)  # type: ignore[no-any-return]

    async def write_note(self, request: pb.WriteNoteRequest) -> pb.WriteNoteResponse:
        return await self._call("WriteNote", request)  # type: ignore[no-any-return]

    async def render_note(self, request: pb.RenderNoteRequest) -> pb.RenderNoteResponse:
        return await self._call("RenderNote", request)  # type: ignore[no-any-return]


def build_notes_handler(notes: NotesProvider, servicer: StageServicer) -> grpc.GenericRpcHandler:
    """Returns a gRPC handler for `notes`. Each call counts as a stream of `servicer`."""
    methods: dict[str, Any] = {
        "ExtractEntities": notes.extract_entities,
        "WriteNote": notes.write_note,
        "RenderNote": notes.render_note,
    }

    async def handle_call(rpc_name: str, request: Any, context: ServicerContext) -> Any:
        metadata = context.invocation_metadata()
        async with abort_on_error(context):
            with trace_call(f"notes/{rpc_name}", metadata), servicer.track_stream():
                return await methods[rpc_name](request)

    handlers: dict[str, Any] = {
        name: grpc.unary_unary_rpc_method_handler(
            partial(handle_call, name),
            GetMessageClass(SERVICE_DESCRIPTOR.methods_by_name[name].input_type).FromString,
            lambda response: response.SerializeToString(),
        )
        for name in methods
    }
    return grpc.method_handlers_generic_handler(SERVICE_DESCRIPTOR.full_name, handlers)
