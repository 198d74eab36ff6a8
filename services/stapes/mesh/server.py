"""Serves pipeline stages over gRPC to gateways and workers."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace

import grpc

from stapes.core.async_streams import ChangeSignal, Stream
from stapes.core.attachments import Attachment, AttachmentCache
from stapes.core.speaker_adaptation import AdaptationRequest, AdaptationRunner, reject_adaptation
from stapes.core.stages import Stage, StageName
from stapes.errors import InvalidInputError, MissingAttachmentError, OverloadedError
from stapes.internal.v1 import stage_pb2 as pb
from stapes.internal.v1 import stage_pb2_grpc
from stapes.mesh import wire
from stapes.runtime import tls
from stapes.runtime.channel_options import MESSAGE_SIZE_OPTION
from stapes.runtime.grpc_server import start_grpc_server
from stapes.runtime.grpc_status import SERVER_OPTIONS, ServicerContext, abort_on_error
from stapes.runtime.serialization import decode_value, encode_value
from stapes.runtime.settings import Settings
from stapes.runtime.telemetry.metrics import LOAD_SHED
from stapes.runtime.telemetry.tracing import trace_call

LOAD_REPORT_INTERVAL_SECONDS = 0.5
_END_OF_REQUEST = object()  # a sentinel that follows each request through the stage, in order


@dataclass(eq=False)
class StageServicer(stage_pb2_grpc.StageServiceServicer):
    role: str
    stages: Mapping[StageName, Stage]
    max_streams: int
    is_ready: Callable[[], bool]
    run_adaptation: AdaptationRunner = reject_adaptation
    stream_count: int = 0
    _attachments: AttachmentCache = field(default_factory=AttachmentCache)
    _changed: ChangeSignal = field(default_factory=ChangeSignal)
    _is_draining: bool = False

    def start_draining(self) -> None:
        self._is_draining = True
        self._changed.notify_waiters()

    async def WatchLoad(self, request: object, context: ServicerContext) -> None:  # type: ignore[override]
        async with abort_on_error(context):
            while not self._is_draining:
                changed = self._changed.event  # before the write, so that no change is missed
                report = pb.WatchLoadResponse(streams=self.stream_count, ready=self.is_ready())
                await context.write(report)
                with suppress(TimeoutError):
                    async with asyncio.timeout(LOAD_REPORT_INTERVAL_SECONDS):
                        await changed.wait()

    async def Run(self, request_iterator: object, context: ServicerContext) -> None:  # type: ignore[override]
        async with abort_on_error(context):
            try:
                await self._run_stage(context)
            except grpc.aio.BaseError:
                raise
            except Exception as error:
                await context.write(wire.build_error_response(error))
                while await context.read():
                    pass

    async def Fit(self, request: pb.FitRequest, context: ServicerContext) -> pb.FitResponse:
        async with abort_on_error(context):
            with trace_call("stage/fit", context.invocation_metadata()), self.track_stream():
                result = await self.run_adaptation(decode_value(request.fitting, AdaptationRequest))
                return pb.FitResponse(fit=encode_value(result))
        return pb.FitResponse()

    def _resolve_attachment(self, attachment: Attachment) -> Attachment:
        def get_attachment_bytes() -> bytes:
            if not attachment.data:
                raise MissingAttachmentError("the replica has not cached a file of the profile")
            return attachment.data

        return self._attachments.get_attachment(attachment.digest, get_attachment_bytes)

    async def _run_stage(self, context: ServicerContext) -> None:
        opening = (await context.read() or pb.RunRequest()).open
        if opening.stage not in self.stages:
            cause = f"stage {opening.stage!r} is not served by this replica, a {self.role}"
            raise InvalidInputError(f"{cause}: check the STAPES_*_ADDRESS settings")
        stage = StageName(opening.stage)
        with trace_call(f"stage/{stage}", context.invocation_metadata()), self.track_stream():
            if self.stream_count > self.max_streams and not opening.moved:
                LOAD_SHED.labels("stream").inc()
                limit = f"{self.max_streams} streams"
                raise OverloadedError(f"the {self.role} is at its limit of {limit}")
            config = wire.unpack_item(opening.config)
            profile_models = config.profile_models.map_files(self._resolve_attachment)
            config = replace(config, profile_models=profile_models)
            del opening  # it holds a copy of the attachments
            needs_scores = stage is StageName.RECOGNIZE and config.correctors.needs_corrector
            items: list[wire.StreamItem] = []
            async with aclosing(self.stages[stage](_read_inputs(context), config)) as outputs:
                async for item in outputs:
                    if item is _END_OF_REQUEST:
                        await context.write(wire.build_response(items, needs_scores))
                        items = []
                    else:
                        items.append(item)
            await context.write(wire.build_response(items, needs_scores))

    @contextmanager
    def track_stream(self) -> Iterator[None]:
        self.stream_count += 1
        self._changed.notify_waiters()
        try:
            yield
        finally:
            self.stream_count -= 1
            self._changed.notify_waiters()


async def _read_inputs(context: ServicerContext) -> Stream[object]:
    yield _END_OF_REQUEST  # acknowledges `Open`, once the stage has loaded its models
    while request := await context.read():
        yield wire.unpack_item(request.item)
        yield _END_OF_REQUEST


def validate_listen_address(address: str, settings: Settings) -> None:
    if not tls.is_loopback(tls.parse_address(address)[0]) and not settings.mesh_tls_dir:
        raise InvalidInputError(f"cannot listen on {address} without STAPES_MESH_TLS_DIR for mTLS")


@asynccontextmanager
async def serve_stages(
    servicer: StageServicer,
    address: str,
    settings: Settings,
    handlers: Sequence[grpc.GenericRpcHandler] = (),
) -> AsyncIterator[str]:
    """Serves `servicer` at `address`, and yields the bound address. Drains streams on exit."""
    validate_listen_address(address, settings)
    server = grpc.aio.server(handlers=handlers, options=[*SERVER_OPTIONS, MESSAGE_SIZE_OPTION])
    stage_pb2_grpc.add_StageServiceServicer_to_server(servicer, server)
    credentials = None
    if directory := settings.mesh_tls_dir:
        credentials = tls.build_server_credentials(lambda: tls.read_identity(directory))
    bound_address = await start_grpc_server(server, address, credentials)
    try:
        yield bound_address
    finally:
        servicer.start_draining()
        await server.stop(settings.drain_seconds)
