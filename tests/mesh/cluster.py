"""Runs stages on in-process gRPC servers, which a test can crash at any input item."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field
from itertools import count

from stapes.app.pipeline import Pipeline
from stapes.app.roles import ROLE_SPECS
from stapes.mesh.server import StageServicer, serve_stages
from stapes.runtime.tls import MESH_SERVER_NAME


@dataclass(eq=False)
class Replica:
    address: str = ""
    servicer: StageServicer = None
    exit_stack: AsyncExitStack = field(default_factory=AsyncExitStack)
    received_items: list = field(default_factory=list)
    should_crash: Callable[[object], bool] | None = None  # called with each input
    shutdown_task: asyncio.Task | None = None

    def start_shutdown(self):
        self.shutdown_task = asyncio.create_task(self.exit_stack.aclose())

    def wrap_stage(self, stage):
        """Wraps `stage` to record each input, and to shut down if `should_crash(input)`."""

        async def intercept_inputs(stage_inputs):
            async with aclosing(stage_inputs):
                async for stage_input in stage_inputs:
                    self.received_items.append(stage_input)
                    if self.should_crash and self.should_crash(stage_input):
                        self.start_shutdown()
                        await asyncio.Future()
                    yield stage_input

        return lambda items, config: stage(intercept_inputs(items), config)


class Cluster:
    def __init__(self, settings, stages):
        self.settings = settings.model_copy(update={"drain_seconds": 0})
        self._stages = stages
        self._replicas = []
        self._pipelines = []

    async def start_replica(
        self, role, should_crash=None, max_streams=32, listen="127.0.0.1:0", stage=None, **overrides
    ):
        """Starts and returns a replica of `role`. `stage`, if set, replaces every role stage."""
        replica = Replica(should_crash=should_crash)
        names = ROLE_SPECS[role].stages
        stages = {name: replica.wrap_stage(stage or self._stages[name]) for name in names}
        replica.servicer = StageServicer(role, stages, max_streams, lambda: True)
        server = serve_stages(replica.servicer, listen, self.settings.model_copy(update=overrides))
        replica.address = await replica.exit_stack.enter_async_context(server)
        self._replicas.append(replica)
        return replica

    async def start_replica_pair(self, role, should_crash):
        return [await self.start_replica(role, should_crash) for _ in range(2)]

    async def start_gateway(self, overrides=None, **replicas_by_role):
        """Returns a pipeline that uses `replicas_by_role`, with its replica pools started."""
        addresses = {
            f"{role}_address": ",".join(replica.address for replica in replicas)
            for role, replicas in replicas_by_role.items()
        }
        pipeline = Pipeline(self.settings.model_copy(update=addresses | (overrides or {})))
        for role in ROLE_SPECS.keys() - replicas_by_role.keys():  # reuse the loaded models
            pipeline._stages |= {name: self._stages[name] for name in ROLE_SPECS[role].stages}
        self._pipelines.append(pipeline)
        await asyncio.gather(*(pool.start() for pool in pipeline.replica_pools.values()))
        return pipeline

    async def close(self):
        for pipeline in self._pipelines:
            for pool in pipeline.replica_pools.values():
                await pool.close()
        for replica in self._replicas:
            await (replica.shutdown_task or replica.exit_stack.aclose())


def match_nth_final(ordinal):
    """Returns a predicate that is true only for the `ordinal`-th final that it receives."""
    counter = count(1)
    return lambda item: getattr(item, "final", False) and next(counter) == ordinal


def count_crashes(replicas):
    return sum(replica.shutdown_task is not None for replica in replicas)


def write_certificates(directory, authority, trusted_authority=None):
    """Writes a mesh certificate signed by `authority` to `directory`, and returns `directory`."""
    directory.mkdir(exist_ok=True)
    leaf = authority.issue_cert(MESH_SERVER_NAME)
    leaf.cert_chain_pems[0].write_to_path(directory / "tls.crt")
    leaf.private_key_pem.write_to_path(directory / "tls.key")
    (trusted_authority or authority).cert_pem.write_to_path(directory / "ca.crt")
    return directory
