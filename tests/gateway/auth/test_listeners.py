"""TLS, listener validation, tenant quotas and graceful shutdown."""

import json
import os
import socket
import ssl
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import grpc
import pytest
import trustme
from grpc_health.v1 import health_pb2, health_pb2_grpc

from stapes.client import Client, UnavailableError, transcript_of
from stapes.client.channel import open_channel
from stapes.errors import InvalidInputError, OverloadedError
from stapes.gateway.auth.quotas import TenantQuotas
from stapes.gateway.auth.settings import AccessSettings
from stapes.gateway.http import server as http_server
from stapes.gateway.server import validate_listeners
from stapes.runtime.settings import load_from_environment
from tests.gateway.auth.servers import run_server
from tests.support.audio import build_raw_config
from tests.support.conversation import BYTES_PER_SECOND
from tests.support.polling import wait_until
from tests.support.servers import HOST, embedded_only

pytest_plugins = ["tests.support.servers"]

KEY_SETTINGS, TLS_SETTINGS = {"keys_file": "keys"}, {"tls_dir": "tls"}
OIDC_SETTINGS = {"oidc_issuer": "https://id.example.org", "oidc_audience": "stapes"}
CONFIG_FRAME = '{"config": {"rawAudio": {"sampleRate": 16000}}}'


def issue_certificate(directory, ca_filename):
    """Writes a certificate, key and new CA to `directory`, and returns the CA file's path."""
    authority = trustme.CA()
    certificate = authority.issue_cert(HOST)
    certificate.cert_chain_pems[0].write_to_path(directory / "tls.crt")
    certificate.private_key_pem.write_to_path(directory / "tls.key")
    authority.cert_pem.write_to_path(directory / ca_filename)
    return directory / ca_filename


@embedded_only
def test_both_transports_use_tls_and_reload_renewed_certificate(start_replica, tmp_path):
    first = issue_certificate(tmp_path, "first.crt")
    server = start_replica(tls_dir=tmp_path)
    key = server.create_key()

    def can_connect_over_tls(ca_file):
        with Client(server.endpoint.grpc_address, key, ca_file) as client:
            endpoint = replace(server.endpoint, ca_file=ca_file)
            with (
                endpoint.open_http_client(key) as http_client,
                endpoint.open_websocket("/transcribe", key) as websocket,
            ):
                websocket.send(CONFIG_FRAME)
                subjects = (
                    client.access.caller().subject,
                    http_client.get("/caller").json()["subject"],
                )
                return subjects == ("key:ehr", "key:ehr") and "config" in json.loads(
                    websocket.recv()
                )

    assert can_connect_over_tls(first)
    with pytest.raises(UnavailableError):
        Client(server.endpoint.grpc_address, key).access.caller()
    trustme.CA().private_key_pem.write_to_path(tmp_path / "tls.key")  # a partial renewal
    assert can_connect_over_tls(first)
    assert can_connect_over_tls(issue_certificate(tmp_path, "second.crt"))
    with pytest.raises(ssl.SSLCertVerificationError):
        replace(server.endpoint, ca_file=first).open_websocket("/transcribe", key).close()


@embedded_only
def test_cli_reads_api_key_and_ca_file_from_environment(start_replica, tmp_path):
    authority = issue_certificate(tmp_path, "ca.crt")
    server = start_replica(tls_dir=tmp_path)
    command = [
        Path(sys.executable).with_name("stapes"),
        "format",
        "--server",
        server.endpoint.grpc_address,
    ]
    environment = {
        "STAPES_API_KEY": server.create_key("transcribe") + "\n",
        "STAPES_CA_FILE": str(authority),
    }
    output = subprocess.check_output(
        command, input=b"two grams", env=os.environ | environment, timeout=120
    )
    assert output == b"2 g\n"


@embedded_only
def test_mismatched_tls_key_fails_startup(start_replica, tmp_path):
    issue_certificate(tmp_path, "ca.crt")
    trustme.CA().private_key_pem.write_to_path(tmp_path / "tls.key")
    with pytest.raises(InvalidInputError, match="matching unencrypted tls"):
        start_replica(tls_dir=tmp_path)


@pytest.mark.parametrize("addresses", [["0.0.0.0:1"], ["[::]:1"], ["127.0.0.1:1", "stapes:2"]])
def test_non_loopback_address_requires_authentication_and_tls(addresses):
    for valid_settings in (
        KEY_SETTINGS | TLS_SETTINGS,
        OIDC_SETTINGS | TLS_SETTINGS,
        KEY_SETTINGS | {"tls_by_proxy": True},
    ):
        validate_listeners(AccessSettings(**valid_settings), *addresses)
    for settings, missing in [
        ({}, "KEYS_FILE"),
        (TLS_SETTINGS, "KEYS_FILE"),
        (KEY_SETTINGS, "TLS_DIR"),
    ]:
        with pytest.raises(InvalidInputError, match=missing):
            validate_listeners(AccessSettings(**settings), *addresses)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("TLS_BY_PROXY", "true", "requires STAPES_KEYS_FILE"),
        ("HTTP_HOSTS", "stapes.example.org", "requires STAPES_KEYS_FILE"),
        ("OIDC_ISSUER", "https://id.example.org", "STAPES_OIDC_AUDIENCE"),
        ("OIDC_ISSUER", "http://id.example.org", "https://"),
        ("OIDC_ALGORITHMS", "RS256,HS256", "STAPES_OIDC_ALGORITHMS"),
        ("HTTP_ORIGINS", "*", "expected an origin"),
        ("HTTP_ORIGINS", "ehr.example.org", "expected an origin"),
        ("TENANT_QUOTAS", '{"north": {"stream": 1}}', "STAPES_TENANT_QUOTAS"),
        ("TENANT_QUOTAS", "north=1", "STAPES_TENANT_QUOTAS"),
    ],
)
def test_unsafe_or_invalid_setting_is_rejected(monkeypatch, name, value, message):
    monkeypatch.setenv(f"STAPES_{name}", value)
    with pytest.raises(InvalidInputError, match=message):
        validate_listeners(load_from_environment(AccessSettings), "127.0.0.1:1")


@pytest.mark.parametrize(
    ("address", "channel_type"),
    [
        ("stapes.example.org:443", "secure"),
        ("localhost.example.org:443", "secure"),
        ("ipv4:127.0.0.1:1,192.0.2.1:1", "secure"),
        ("https://localhost:1", "secure"),
        ("ipv4:127.0.0.1:1,127.0.0.1:2", "insecure"),
        ("[::1]:1", "insecure"),
        ("http://stapes.example.org:1", "insecure"),
    ],
)
def test_client_uses_tls_for_non_loopback_address_by_default(monkeypatch, address, channel_type):
    for name in ("secure", "insecure"):  # stubbed, so that no connection is made
        monkeypatch.setattr(grpc, f"{name}_channel", lambda *_, name=name: name)
    assert open_channel(address, None, None) == channel_type


@embedded_only
def test_stream_quota_is_shared_by_grpc_and_http(start_replica):
    server = start_replica(tenant_streams=1, tenant_quotas='{"large": {"streams": 2}}')
    key, audio = server.create_key(), bytes(BYTES_PER_SECOND)
    with server.endpoint.open_websocket("/transcribe", key) as websocket:
        websocket.send(CONFIG_FRAME)
        websocket.recv()
        with pytest.raises(OverloadedError, match="quota of 1 streams"):
            server.create_client(name="second").dictate(audio, build_raw_config())
        assert (
            server.endpoint.open_http_client(key).post("/uploads", content=audio).status_code == 429
        )
        large = server.create_client(tenant="large")
        next(open_stream := large.stream(build_raw_config()))
        assert large.dictate(audio, build_raw_config()).text
        open_stream.close()
    client = server.create_client()
    assert wait_until(
        lambda: client.dictate(audio, build_raw_config()).text, ignored_errors=OverloadedError
    )


@embedded_only
def test_rate_limit_is_shared_by_grpc_and_http(start_replica):
    server = start_replica(tenant_calls_per_minute=1)
    server.create_client().access.caller()
    assert server.endpoint.open_http_client(server.create_key()).get("/caller").status_code == 429
    server.create_client(tenant="other").access.caller()


def test_rate_limit_allows_burst_then_steady_rate():
    now = 1000
    quotas = TenantQuotas(AccessSettings(tenant_calls_per_minute=70), lambda: now)

    def count_allowed_calls():
        for count in range(1000):
            try:
                quotas.count_call("north")
            except OverloadedError:
                return count
        return None

    assert count_allowed_calls() == 70
    now += 6
    assert count_allowed_calls() == 7
    now += 3600
    assert count_allowed_calls() == 70


@embedded_only
def test_drain_rejects_new_calls_and_completes_active_calls(serve, scripted_backend, store):
    server = run_server(serve.loop, scripted_backend, store, drain_seconds=600)
    endpoint = server.__enter__()
    with (
        Client(endpoint.grpc_address) as client,
        endpoint.open_http_client() as http_client,
        endpoint.open_channel() as channel,
    ):
        health = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(health).status == health_pb2.HealthCheckResponse.SERVING
        assert http_client.get("/caller").is_success
        with (
            endpoint.open_websocket("/transcribe") as websocket,
            client.stream(build_raw_config()) as stream,
        ):
            websocket.send(CONFIG_FRAME)
            websocket.recv(), next(stream)
            shutdown_thread = threading.Thread(target=server.__exit__, args=[None] * 3)
            shutdown_thread.start()
            assert next(health).status == health_pb2.HealthCheckResponse.NOT_SERVING
            health.cancel()
            assert http_client.get("/caller").status_code == 503
            with pytest.raises(UnavailableError):
                client.access.caller()
            websocket.send(bytes(BYTES_PER_SECOND))
            websocket.send('{"end": {}}')
            assert [next(iter(json.loads(frame))) for frame in websocket] == ["segment", "ended"]
            stream.push(bytes(BYTES_PER_SECOND))
            stream.end()
            assert transcript_of(stream).text == "0-16000"
    shutdown_thread.join(60)
    assert not shutdown_thread.is_alive()


@embedded_only
def test_http_binds_default_port_or_falls_back_to_free_port(
    serve, scripted_backend, store, monkeypatch
):
    with socket.create_server((HOST, 0)) as occupied_socket:
        monkeypatch.setattr(
            http_server, "DEFAULT_HTTP_PORT", port := occupied_socket.getsockname()[1]
        )
        with run_server(serve.loop, scripted_backend, store, http_address=None) as endpoint:
            assert endpoint.open_http_client().get("/caller").is_success
        conflicting_server = run_server(
            serve.loop, scripted_backend, store, http_address=f"{HOST}:{port}"
        )
        with pytest.raises(InvalidInputError, match="in use"):
            conflicting_server.__enter__()
    with run_server(serve.loop, scripted_backend, store, http_address=None) as endpoint:
        assert endpoint.http_url == f"http://{HOST}:{port}"
