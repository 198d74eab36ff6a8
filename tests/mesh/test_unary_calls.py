"""Tests that stateless calls to another service are retried."""

import grpc
import numpy as np

from stapes.core.speaker_adaptation import AdaptationRequest, AdaptationResult
from stapes.mesh.server import StageServicer
from stapes.mesh.unary_calls import run_remote_adaptation


async def test_call_is_retried_after_sole_replica_fails(cluster, monkeypatch):
    expected, requests = AdaptationResult(b"weights", 1, 2, 3, 4), []
    handle_fit = StageServicer.Fit

    async def fail_first_call(servicer, request, context):
        requests.append(request)
        if len(requests) == 1:  # with no error type in the trailer, like a transport failure
            await context.abort(grpc.StatusCode.UNAVAILABLE, "connection reset")
        return await handle_fit(servicer, request, context)

    async def run_adaptation(_request):
        return expected

    monkeypatch.setattr(StageServicer, "Fit", fail_first_call)
    replica = await cluster.start_replica("recognizer")
    replica.servicer.run_adaptation = run_adaptation
    gateway = await cluster.start_gateway({"failover_seconds": 10}, recognizer=[replica])
    request = AdaptationRequest("en", ((np.zeros(1, np.float32), "no"),))

    assert await run_remote_adaptation(gateway.replica_pools["recognizer"], request) == expected
    assert requests == [requests[0]] * 2
