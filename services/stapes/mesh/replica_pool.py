"""The replicas of one role, with the load that each reports."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import grpc

from stapes.errors import InvalidInputError
from stapes.internal.v1 import stage_pb2 as pb
from stapes.internal.v1.stage_pb2_grpc import StageServiceStub
from stapes.runtime import channel_options
from stapes.runtime.settings import Settings
from stapes.runtime.telemetry.metrics import FAILOVERS, REPLICAS_READY
from stapes.runtime.tls import SERVER_NAME_OPTION, read_identity

POLL_INTERVAL_SECONDS = 0.2  # for new addresses, and for reconnecting to a replica that is down
FIRST_REPORT_TIMEOUT_SECONDS = 2
log = logging.getLogger(__name__)


@dataclass(eq=False)
class Replica:
    address: str
    channel: grpc.aio.Channel
    stream_count: int = 0  # as last reported, plus the streams sent to it since
    is_ready: bool = False
    open_call_count: int = 0  # from this process

    @property
    def load(self) -> tuple[int]:
        return (self.stream_count,)

    @contextmanager
    def acquire_channel(self) -> Iterator[grpc.aio.Channel]:
        self.stream_count += 1
        self.open_call_count += 1
        try:
            yield self.channel
        finally:
            self.open_call_count -= 1


class ReplicaPool:
    """Tracks the replicas at `address`. All calls must come from one event loop."""

    def __init__(self, role: str, address: str, settings: Settings) -> None:
        self.role = role
        self.failover_timeout_seconds = settings.failover_seconds
        self._tls_directory = settings.mesh_tls_dir
        self._resolve = channel_options.get_secure_resolver(role, address, self._tls_directory)
        self._replicas: dict[str, Replica] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._first_report = asyncio.Event()
        REPLICAS_READY.labels(role).set_function(lambda: len(self.get_ready_replicas()))
        FAILOVERS.labels(role)

    async def start(self) -> None:
        """Starts discovery, and waits up to `FIRST_REPORT_TIMEOUT_SECONDS` for a load report."""
        if not self._tasks:
            self._tasks.add(asyncio.create_task(self._discover_replicas()))
            loop = asyncio.get_running_loop()
            loop.call_later(FIRST_REPORT_TIMEOUT_SECONDS, self._first_report.set)
        await self._first_report.wait()

    async def close(self) -> None:
        for task in (tasks := list(self._tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def get_ready_replicas(self) -> list[Replica]:
        replicas = map(self._replicas.get, self._resolve())
        return [replica for replica in replicas if replica and replica.is_ready]

    async def _discover_replicas(self) -> None:
        while True:
            for address in set(self._resolve()) - set(self._replicas):
                try:
                    self._replicas[address] = Replica(address, self._open_channel(address))
                except InvalidInputError as error:  # a certificate renewal is in progress
                    log.warning("%s", error)
                    continue
                self._tasks.add(task := asyncio.create_task(self._watch_load(address)))
                task.add_done_callback(self._tasks.discard)
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def _watch_load(self, address: str) -> None:
        replica = self._replicas[address]
        async with replica.channel:
            reports = StageServiceStub(replica.channel).WatchLoad(pb.WatchLoadRequest())
            try:
                while report := await _read_load_report(reports):
                    replica.stream_count, replica.is_ready = report.streams, report.ready
                    self._first_report.set()
            except (grpc.RpcError, TimeoutError):
                if replica.is_ready:
                    log.warning("lost the connection to the %s at %s", self.role, address)
            replica.is_ready = False
            del self._replicas[address]
            while replica.open_call_count:  # noqa: ASYNC110  # the replica is draining
                await asyncio.sleep(POLL_INTERVAL_SECONDS)

    def _open_channel(self, address: str) -> grpc.aio.Channel:
        options = channel_options.CHANNEL_OPTIONS
        if not self._tls_directory:
            return grpc.aio.insecure_channel(address, options)
        credentials = read_identity(self._tls_directory).build_channel_credentials()
        return grpc.aio.secure_channel(address, credentials, [*options, SERVER_NAME_OPTION])


async def _read_load_report(reports: Any) -> Any:
    # Not `wait_for`, which in Python 3.11 drops a cancellation that coincides with a report.
    async with asyncio.timeout(channel_options.KEEPALIVE_TIMEOUT_SECONDS):
        return await reports.read()
