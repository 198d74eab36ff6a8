"""Runs a stage on a remote replica, with failover to another replica."""

import asyncio
import logging
from collections import deque
from contextlib import aclosing, suppress
from typing import Any

import grpc

from stapes.core.async_streams import ChangeSignal, Stream
from stapes.core.stages import StageName
from stapes.core.stream_config import StreamConfig
from stapes.core.stream_items import RecognitionResult
from stapes.core.transcript import Event, EventType, Segment
from stapes.errors import MissingAttachmentError, OverloadedError, UnavailableError
from stapes.internal.v1 import stage_pb2 as pb
from stapes.internal.v1.stage_pb2_grpc import StageServiceStub
from stapes.mesh import wire
from stapes.mesh.checkpoint import StreamCheckpoint
from stapes.mesh.replica_pool import Replica, ReplicaPool
from stapes.mesh.wire import StreamItem
from stapes.runtime.failover import RETRY_INTERVAL_SECONDS, RetryPolicy, select_replica
from stapes.runtime.grpc_status import get_remaining_seconds
from stapes.runtime.telemetry.metrics import FAILOVERS
from stapes.runtime.telemetry.tracing import get_trace_headers

MAX_IN_FLIGHT_ITEMS = 32  # beyond this, upstream stages block
# For one response from a connected replica. Batch work queues behind live streams.
LIVE_TIMEOUT_SECONDS = 60
BATCH_TIMEOUT_SECONDS = 600
# A stream continues without these stages, and the event reports each skipped final.
OPTIONAL_STAGE_EVENTS = {
    StageName.CORRECT: EventType.CORRECTION_SKIPPED,
    StageName.DIARIZE: EventType.DIARIZATION_SKIPPED,
    StageName.RESTYLE: EventType.RESTYLING_SKIPPED,
}
log = logging.getLogger(__name__)


async def relay_stream(
    pool: ReplicaPool, stage: StageName, items: Stream[StreamItem], config: StreamConfig
) -> Stream[StreamItem]:
    """Yields the outputs of `stage` on `pool`. Raises if a required stage has no replica."""
    await pool.start()
    queue = _InFlightQueue(items)
    try:
        async with aclosing(_Relay(queue, config, stage, pool).run()) as outputs:
            async for output in outputs:
                yield output
        await queue.reader_task  # an upstream error is raised after the items that preceded it
    finally:
        queue.reader_task.cancel()
        await asyncio.gather(queue.reader_task, return_exceptions=True)


class _InFlightQueue:
    """Keeps each input until its response arrives. A None entry marks the end of the stream."""

    def __init__(self, items: Stream[StreamItem]) -> None:
        self.entries: deque[StreamItem | None] = deque()
        self.completed_count = 0
        self._changed = ChangeSignal()
        self.reader_task = asyncio.create_task(self._read_items(items))

    async def wait_for_entry(self, index: int) -> StreamItem | None:
        """Returns the input at stream index `index` once it is queued, or None at end of stream."""
        while index - self.completed_count >= len(self.entries):
            await self._changed.event.wait()
        return self.entries[index - self.completed_count]

    def complete_entry(self) -> StreamItem | None:
        self.completed_count += 1
        self._changed.notify_waiters()
        return self.entries.popleft()

    async def _read_items(self, items: Stream[StreamItem]) -> None:
        try:
            async with aclosing(items):
                async for item in items:
                    self.entries.append(item)
                    self._changed.notify_waiters()
                    while len(self.entries) >= MAX_IN_FLIGHT_ITEMS:
                        await self._changed.event.wait()
        finally:
            self.entries.append(None)
            self._changed.notify_waiters()


class _Relay:
    def __init__(
        self, queue: _InFlightQueue, config: StreamConfig, stage: StageName, pool: ReplicaPool
    ) -> None:
        self._queue = queue
        self._checkpoint = StreamCheckpoint(config)
        self._stage = stage
        self._pool = pool
        self._is_batch = config.recorded
        self._is_admitted = self._has_ended = False

    async def run(self) -> Stream[StreamItem]:
        is_required, role = self._stage not in OPTIONAL_STAGE_EVENTS, self._pool.role
        # Live text never waits for an optional stage. A batch job waits once for the diarizer.
        should_wait = is_required or (self._is_batch and self._stage is StageName.DIARIZE)
        retries = RetryPolicy[Replica](self._pool.failover_timeout_seconds * should_wait)
        failure_index = None
        while not self._has_ended:
            if replica := select_replica(self._pool.get_ready_replicas(), retries.failures):
                try:
                    async with aclosing(self._run_on_replica(replica)) as outputs:
                        async for output in outputs:
                            yield output
                except UnavailableError as error:
                    # The timeout restarts, unless successive replicas fail on the same item.
                    if failure_index != self._queue.completed_count:
                        retries.deadline, failure_index = None, self._queue.completed_count
                    retries.failures[replica] = error
                continue
            overloads = [e for e in retries.failures.values() if isinstance(e, OverloadedError)]
            if overloads and is_required and not self._is_admitted:
                raise overloads[0]
            if retries.start_next_round():
                await asyncio.sleep(RETRY_INTERVAL_SECONDS)
            elif is_required:
                timeout = f"{retries.timeout_seconds:g} s"
                raise UnavailableError(f"no {role} could be reached for {timeout}")
            else:
                for output in await self._bypass_stage():
                    yield output

    async def _run_on_replica(self, replica: Replica) -> Stream[StreamItem]:
        """Yields the outputs of `replica`. Retries with the profile files on a cache miss."""
        for include_files in (False, True):
            with suppress(MissingAttachmentError):
                async with aclosing(self._run_call(replica, include_files)) as outputs:
                    async for output in outputs:
                        yield output
                return
        raise UnavailableError(f"the {self._pool.role} did not accept the profile's files")

    async def _run_call(self, replica: Replica, include_files: bool) -> Stream[StreamItem]:
        config, pending_items = self._checkpoint.take_resume_state()
        self._queue.entries.extendleft(reversed(pending_items))
        metadata = tuple(get_trace_headers().items())
        with replica.acquire_channel() as channel:
            call = StageServiceStub(channel).Run(timeout=get_remaining_seconds(), metadata=metadata)
            sender = asyncio.create_task(self._send_requests(call, config, include_files))
            try:
                wire.parse_response(await self._read_response(call), None)
                self._is_admitted = True
                while not self._has_ended:
                    request = await self._queue.wait_for_entry(self._queue.completed_count)
                    outputs = wire.parse_response(await self._read_response(call), request)
                    self._complete_request(outputs)
                    for output in outputs:
                        yield output
                await call.code()
            except UnavailableError as error:
                if not isinstance(error, OverloadedError):
                    FAILOVERS.labels(self._pool.role).inc()
                    log.warning("failover from the %s at %s", self._pool.role, replica.address)
                raise
            finally:
                sender.cancel()
                call.cancel()
                await asyncio.gather(sender, return_exceptions=True)

    async def _send_requests(self, call: Any, config: StreamConfig, include_files: bool) -> None:
        index = self._queue.completed_count
        packed = wire.pack_config(config, self._stage, include_files)
        opening = pb.Open(stage=self._stage, config=packed, moved=self._is_admitted)
        await call.write(pb.RunRequest(open=opening))
        del packed, opening  # they may hold copies of large files
        while (item := await self._queue.wait_for_entry(index)) is not None:
            await call.write(wire.build_request(item, self._stage))
            index += 1
        await call.done_writing()

    async def _read_response(self, call: Any) -> pb.RunResponse:
        timeout_seconds = BATCH_TIMEOUT_SECONDS if self._is_batch else LIVE_TIMEOUT_SECONDS
        with suppress(TimeoutError, grpc.RpcError):
            async with asyncio.timeout(timeout_seconds):
                if response := await call.read():
                    return response  # type: ignore[no-any-return]
        raise UnavailableError(f"lost the connection to the {self._pool.role}")

    def _complete_request(self, outputs: list[StreamItem]) -> None:
        request = self._queue.complete_entry()
        self._checkpoint.record_exchange(request, outputs)
        self._has_ended = request is None

    async def _bypass_stage(self) -> list[StreamItem]:
        """Returns the next input unprocessed, preceded by a skip event if it is a non-empty final.

        Returns an empty list at end of stream, or if a replica became ready while awaiting input.
        """
        previously_ready = self._pool.get_ready_replicas()
        item = await self._queue.wait_for_entry(self._queue.completed_count)
        if select_replica(self._pool.get_ready_replicas(), previously_ready):
            return []
        outputs: list[StreamItem] = [] if item is None else [item]
        if isinstance(item, RecognitionResult | Segment) and item.final and item.words:
            message = f"no {self._pool.role} could be reached"
            span = item.words[0].start, item.words[-1].end
            outputs.insert(0, Event(OPTIONAL_STAGE_EVENTS[self._stage], *span, message))
        self._complete_request(outputs)
        return outputs
