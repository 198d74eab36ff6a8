"""Serves every RPC through the dispatcher. Health checks and reflection are unauthenticated."""

from contextlib import aclosing
from functools import partial
from typing import Any
from urllib.parse import unquote

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from stapes.gateway.auth.settings import AccessSettings
from stapes.gateway.dispatcher import RequestDispatcher
from stapes.gateway.rpc_descriptors import SERVICES
from stapes.runtime.grpc_server import start_grpc_server
from stapes.runtime.grpc_status import SERVER_OPTIONS, ServicerContext, abort_on_error
from stapes.runtime.tls import build_server_credentials, read_identity

HANDLER_FACTORIES: dict[tuple[bool, bool], Any] = {  # by (client_streaming, server_streaming)
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


class GrpcServer:
    def __init__(self, dispatcher: RequestDispatcher, access: AccessSettings) -> None:
        self._dispatcher = dispatcher
        self._tls_dir = access.tls_dir
        self._server = grpc.aio.server(options=SERVER_OPTIONS)
        self._health = health.aio.HealthServicer()

    async def start(self, address: str) -> str:
        """Starts listening on `address`, and returns the bound HOST:PORT."""
        for service in SERVICES:
            handlers = {rpc.name: self._build_handler(rpc) for rpc in service.methods}
            handler = grpc.method_handlers_generic_handler(service.full_name, handlers)
            self._server.add_generic_rpc_handlers([handler])
            await self._health.set(service.full_name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [health.SERVICE_NAME, reflection.SERVICE_NAME, *(s.full_name for s in SERVICES)]
        reflection.enable_server_reflection(names, self._server)
        credentials = None
        if self._tls_dir:
            credentials = build_server_credentials(partial(read_identity, self._tls_dir, False))
        return await start_grpc_server(self._server, address, credentials)

    async def stop(self, drain_seconds: float) -> None:
        await self._health.enter_graceful_shutdown()
        await self._server.stop(drain_seconds)

    def _build_handler(self, rpc: MethodDescriptor) -> Any:
        rpc_name = f"/{rpc.containing_service.full_name}/{rpc.name}"

        async def handle_call(request: Any, context: ServicerContext) -> Any:
            metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
            peer = unquote(context.peer()).partition(":")[2].rpartition(":")[0].strip("[]")
            admission = self._dispatcher.admit_call(rpc_name, metadata, peer)
            async with abort_on_error(context), admission as call:
                if not rpc.server_streaming:
                    return await call.get_response(request)
                # Write instead of yielding: gRPC does not close the generator of a cancelled call.
                async with aclosing(call.stream_responses(request)) as responses:
                    async for response in responses:
                        await context.write(response)
            return None

        factory = HANDLER_FACTORIES[rpc.client_streaming, rpc.server_streaming]
        request_type, response_type = map(GetMessageClass, (rpc.input_type, rpc.output_type))
        return factory(handle_call, request_type.FromString, response_type.SerializeToString)
