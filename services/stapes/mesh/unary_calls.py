"""Stateless unary calls to another service, retried on another replica after a failure."""

import asyncio
from typing import Any

import grpc

from stapes.core.speaker_adaptation import AdaptationRequest, AdaptationResult
from stapes.errors import UnavailableError
from stapes.internal.v1.stage_pb2 import FitRequest
from stapes.internal.v1.stage_pb2_grpc import StageServiceStub
from stapes.mesh.replica_pool import Replica, ReplicaPool
from stapes.runtime.failover import RETRY_INTERVAL_SECONDS, RetryPolicy, select_replica
from stapes.runtime.grpc_status import convert_rpc_error, get_error_type_name, get_remaining_seconds
from stapes.runtime.serialization import decode_value, encode_value
from stapes.runtime.telemetry.metrics import FAILOVERS
from stapes.runtime.telemetry.tracing import get_trace_headers

MAX_ATTEMPTS = 4  # so that a request that crashes its replica does not crash them all


async def call_with_failover(pool: ReplicaPool, stub_type: Any, method: str, request: Any) -> Any:
    await pool.start()
    retries, attempt_count = RetryPolicy[Replica](pool.failover_timeout_seconds), 0
    metadata = tuple(get_trace_headers().items())
    while True:
        while replica := select_replica(pool.get_ready_replicas(), retries.failures):
            attempt_count += 1
            try:
                with replica.acquire_channel() as channel:
                    call = getattr(stub_type(channel), method)
                    return await call(request, timeout=get_remaining_seconds(), metadata=metadata)
            except grpc.aio.AioRpcError as failure:
                retries.failures[replica] = convert_rpc_error(failure, f"the {pool.role} service")
                if get_error_type_name(failure) or attempt_count == MAX_ATTEMPTS:
                    raise retries.failures[replica] from None
            FAILOVERS.labels(pool.role).inc()
        if not retries.start_next_round():
            timeout = f"{retries.timeout_seconds:g} s"
            raise UnavailableError(f"no {pool.role} service could be reached for {timeout}")
        await asyncio.sleep(RETRY_INTERVAL_SECONDS)


async def run_remote_adaptation(pool: ReplicaPool, request: AdaptationRequest) -> AdaptationResult:
    message = FitRequest(fitting=await asyncio.to_thread(encode_value, request))
    response = await call_with_failover(pool, StageServiceStub, "Fit", message)
    result: AdaptationResult = decode_value(response.fit, AdaptationResult)
    return result
