"""Tests replica selection, the retry policy, and error conversion over gRPC."""

from dataclasses import dataclass

import grpc
import pytest

from stapes import errors
from stapes.runtime.failover import RetryPolicy, select_replica
from stapes.runtime.grpc_status import ERROR_TYPE_KEY, convert_rpc_error, serialize_error


@dataclass(eq=False)
class Replica:
    load: tuple


def test_least_loaded_replica_is_selected_unless_excluded():
    idle, busy = Replica((0,)), Replica((5,))
    assert select_replica([busy, idle]) is idle
    assert select_replica([busy, idle], [idle]) is busy
    assert select_replica([busy, idle], [idle, busy]) is None


def test_load_ties_break_randomly():
    replicas = [Replica((1,)), Replica((1,))]
    assert {select_replica(replicas) for _ in range(100)} == set(replicas)


@pytest.mark.parametrize(("timeout_seconds", "expected"), [(0, False), (600, True)])
def test_next_round_clears_failures_and_checks_the_deadline(timeout_seconds, expected):
    retries = RetryPolicy(timeout_seconds)
    retries.failures[Replica((0,))] = errors.UnavailableError()
    assert retries.start_next_round() is expected
    assert not retries.failures


@pytest.mark.parametrize("error_type", [errors.StorageFullError, errors.ModelError])
def test_error_type_is_preserved_across_async_rpc(error_type):
    type_name, message = serialize_error(error_type("the cause"))
    trailers = grpc.aio.Metadata((ERROR_TYPE_KEY, type_name))
    code = grpc.StatusCode.RESOURCE_EXHAUSTED
    failure = grpc.aio.AioRpcError(code, grpc.aio.Metadata(), trailers, message)
    error = convert_rpc_error(failure, "server")
    assert (type(error), str(error)) == (error_type, "the cause")
