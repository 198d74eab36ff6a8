"""Tests of load balancing, failover and TLS, on Triton servers that serve the speaker model."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import pytest
import trustme
from opentelemetry import trace

from stapes.errors import InvalidInputError, ModelError, UnavailableError
from stapes.models.triton.messages import EmbedRequest
from stapes.models.triton.replica_pool import TritonPool, get_triton_pool
from stapes.runtime.settings import Settings
from tests.mesh.cluster import write_certificates
from tests.support.audio import load_recording
from tests.support.polling import wait_until
from tests.support.servers import HOST, find_free_ports
from tests.support.triton import TritonServer

SHORT_REQUEST = EmbedRequest([load_recording("no")])
LONG_REQUEST = EmbedRequest([load_recording("plain")] * 20)


@pytest.fixture(scope="module")
def triton_pair(tmp_path_factory):
    first, second = (TritonServer(tmp_path_factory.mktemp("triton"), "speaker") for _ in range(2))
    with first.run_in_background(), second.run_in_background():
        yield first, second


@pytest.fixture
def executor():
    with ThreadPoolExecutor(4) as thread_pool:
        yield thread_pool


def create_pool(*triton_servers, timeout_seconds=300):
    return TritonPool(
        lambda: tuple(triton.address for triton in triton_servers), None, timeout_seconds
    )


def get_request_count(triton):
    return triton.get_inference_counts("speaker")[0]


def start_suspended_request(triton, pool, executor):
    """Sends a request, suspends the model process, and returns that process and the future."""
    worker, initial_count = triton.get_model_processes()["speaker"], get_request_count(triton)
    future = executor.submit(pool.send_request, "speaker", LONG_REQUEST)
    wait_until(lambda: get_request_count(triton) > initial_count)
    worker.suspend()
    assert not future.done()
    return worker, future


def assert_complete_response(embeddings):
    assert embeddings.shape == (len(LONG_REQUEST.clips), 256)
    assert embeddings.any(axis=1).all()


@pytest.mark.servers
def test_added_replica_receives_requests_while_first_is_busy(triton_pair, executor):
    busy_triton, added_triton = triton_pair
    addresses = [busy_triton.address]
    pool = TritonPool(lambda: tuple(addresses), None, timeout_seconds=300)
    worker, future = start_suspended_request(busy_triton, pool, executor)
    busy_count, added_count = map(get_request_count, triton_pair)

    addresses.append(added_triton.address)
    for _ in range(8):
        pool.send_request("speaker", SHORT_REQUEST)
    worker.resume()

    wait_until(lambda: list(map(get_request_count, triton_pair)) == [busy_count, added_count + 8])
    assert_complete_response(future.result())


@pytest.mark.servers
def test_killed_worker_is_replaced_and_request_retried(triton_pair, executor):
    triton, pool = triton_pair[0], create_pool(triton_pair[0])
    worker, future = start_suspended_request(triton, pool, executor)
    assert pool.is_ready()

    worker.kill()

    wait_until(lambda: not triton.is_ready() and not pool.is_ready())
    assert_complete_response(future.result())
    assert pool.is_ready()
    assert "a Python worker exited" in triton.read_log()


@pytest.mark.servers
def test_request_fails_over_when_replica_is_killed(triton_pair, executor):
    healthy_triton, failing_triton = triton_pair
    addresses = [failing_triton.address]
    pool = TritonPool(lambda: tuple(addresses), None, timeout_seconds=0.01)
    worker, future = start_suspended_request(failing_triton, pool, executor)
    addresses.append(healthy_triton.address)
    server = worker.parent()

    failing_triton.process.kill()  # only the launcher

    try:
        assert_complete_response(future.result())
        wait_until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)
        for _ in range(4):
            assert np.any(pool.send_request("speaker", SHORT_REQUEST))
    finally:
        worker.resume()
        failing_triton.start()


@pytest.mark.servers
def test_unserved_model_is_rejected_without_retry(triton_pair):
    with pytest.raises(ModelError, match="It serves: speaker"):
        create_pool(*triton_pair).send_request("our/model", SHORT_REQUEST)


@pytest.mark.servers
def test_trace_context_reaches_worker(triton_pair):
    context = trace.SpanContext(0xABCDEF << 100, 1, is_remote=False)
    with trace.use_span(trace.NonRecordingSpan(context)), pytest.raises(Exception, match="intern"):
        create_pool(triton_pair[0]).send_request("speaker", EmbedRequest([]))
    assert f'"trace_id": "{context.trace_id:032x}"' in triton_pair[0].read_log()


@pytest.mark.servers
def test_server_requires_mutual_tls_and_drains_on_sigterm(tmp_path, executor):
    authority, tls_directory = trustme.CA(), tmp_path / "trusted"
    write_certificates(tls_directory, authority)
    write_certificates(tmp_path / "untrusted", trustme.CA(), trusted_authority=authority)
    environment = {"STAPES_MESH_TLS_DIR": str(tls_directory), "STAPES_DRAIN_SECONDS": "60"}
    with TritonServer(tmp_path, "speaker", **environment).run_in_background() as triton:

        def create_tls_pool(certificate_directory):
            return TritonPool(
                lambda: (triton.address,), certificate_directory, timeout_seconds=0.01
            )

        for rejected_pool in create_tls_pool(None), create_tls_pool(tmp_path / "untrusted"):
            assert not rejected_pool.is_ready()
            with pytest.raises(UnavailableError):
                rejected_pool.send_request("speaker", SHORT_REQUEST)
        with httpx.Client(base_url=f"http://{triton.http_address}/v2", trust_env=False) as http:
            assert http.post("models/speaker/infer", json={}).status_code == 403

        worker, future = start_suspended_request(triton, create_tls_pool(tls_directory), executor)
        triton.process.terminate()
        worker.resume()

        assert_complete_response(future.result())
        assert triton.process.wait() == 0
    assert not list(tmp_path.glob("stapes-triton-*"))


def test_request_fails_after_failover_timeout():
    [port] = find_free_ports(1)
    pool = get_triton_pool(Settings(triton_address=f"{HOST}:{port}", failover_seconds=0.5))
    start_time = time.monotonic()
    with pytest.raises(UnavailableError, match=f"Triton at {HOST}:{port}: UNAVAILABLE"):
        pool.send_request("speaker", SHORT_REQUEST)
    assert time.monotonic() - start_time >= 0.5
    assert not pool.is_ready()


def test_request_fails_with_empty_pool():
    with pytest.raises(UnavailableError, match="no Triton replica is ready"):
        create_pool(timeout_seconds=0.01).send_request("speaker", SHORT_REQUEST)


def test_non_loopback_address_requires_tls():
    with pytest.raises(InvalidInputError, match="STAPES_MESH_TLS_DIR"):
        get_triton_pool(Settings(triton_address="triton.invalid:8001"))
