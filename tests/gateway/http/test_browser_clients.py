"""Origin and Host checks, console files, and WebSocket failure handling."""

import json
import logging

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from stapes.gateway.http import server as http_server
from stapes.gateway.http import websocket
from stapes.gateway.http.json_codec import MAX_MESSAGE_BYTES
from stapes.store.store import DEFAULT_TENANT
from tests.gateway.auth.servers import run_authenticated_server, run_server
from tests.gateway.http.test_rest import send_raw_request
from tests.store.factories import create_live_writer, list_interaction_ids
from tests.support.polling import wait_until

EHR_ORIGIN = "https://ehr.example.org"
RAW_CONFIG = '{"rawAudio": {"sampleRate": 16000}}'


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example.org"},
        {"Origin": f"{EHR_ORIGIN}.other.example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example.org", "Origin": "http://rebound.example.org"},
        {"Host": "localhost.example.org"},
        {"Host": "[not an address"},
    ],
    ids=str,
)
def test_cross_site_request_is_denied_on_every_route(http_client, local_store, headers):
    id = create_live_writer(local_store, DEFAULT_TENANT).id
    for path, operations in http_client.get("/openapi.json").json()["paths"].items():
        for verb in (*operations, "options"):
            response = http_client.request(
                verb, path.replace("{name}", "ward").replace("{id}", id), headers=headers
            )
            assert response.status_code == 403
            assert "Access-Control-Allow-Origin" not in response.headers
    assert list_interaction_ids(local_store, DEFAULT_TENANT) == [id]


def test_websocket_requires_same_or_allowed_origin(scripted_endpoint):
    for origin in (scripted_endpoint.http_url, EHR_ORIGIN):
        with scripted_endpoint.open_websocket("/transcribe", origin=origin) as socket:
            socket.send('{"config": {}}')
            assert "config" in json.loads(socket.recv())
    with pytest.raises(InvalidStatus, match="403"):
        scripted_endpoint.open_websocket("/transcribe", origin="https://other.example.org").close()


def test_allowed_origin_gets_cors_headers(http_client):
    headers = {"Origin": EHR_ORIGIN, "Access-Control-Request-Headers": "authorization"}
    preflight = http_client.options("/transcripts", headers=headers)
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization"
    not_found = http_client.get(
        "/transcripts/none", headers={"Origin": EHR_ORIGIN, "Sec-Fetch-Site": "cross-site"}
    )
    assert not_found.status_code == 404
    for response in (preflight, not_found):
        assert response.headers["Access-Control-Allow-Origin"] == EHR_ORIGIN
        assert response.headers["Cache-Control"] == "no-store"


def test_proxy_host_name_must_be_in_allowlist(serve, scripted_backend, local_store, tmp_path):
    hosts = {"http_hosts": "Stapes.example.org", "tls_by_proxy": True}
    with run_authenticated_server(
        serve.loop, scripted_backend, local_store, tmp_path, **hosts
    ) as server:
        http_client = server.endpoint.open_http_client(server.create_key())
        proxy_headers = {"Host": "stapes.example.org", "Origin": "https://stapes.example.org"}
        assert http_client.get("/caller", headers=proxy_headers).is_success
        assert http_client.get("/caller", headers={"Host": "other.example.org"}).status_code == 403


def test_only_console_files_are_served(serve, scripted_backend, local_store, tmp_path, monkeypatch):
    monkeypatch.setattr(http_server, "CONSOLE_DIRECTORY", console := tmp_path / "console")
    console.mkdir()
    (console / "index.html").write_text("page")
    (console / "app.js").write_text("script")
    with (
        run_server(serve.loop, scripted_backend, local_store) as endpoint,
        endpoint.open_http_client() as http_client,
    ):
        page = http_client.get(
            "/", headers={"Sec-Fetch-Site": "cross-site"}
        )  # as when following a link
        assert page.text == "page"
        assert "default-src 'none'; script-src 'self';" in page.headers["Content-Security-Policy"]
        assert "javascript" in http_client.get("/console/app.js").headers["Content-Type"]
        assert http_client.get("/console/%2e%2e/stapes.db").status_code == 404


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([b"audio"], "the first message must be config"),
        (["{"], "JSON object"),
        ([f'{{"config": {RAW_CONFIG}}}', '{"flsh": {}}'], "flsh is not a field"),
    ],
)
def test_websocket_error_sends_frame_and_close_code_while_audio_streams(
    scripted_endpoint, frames, message
):
    with scripted_endpoint.open_websocket("/transcribe") as socket:
        with pytest.raises(ConnectionClosedError):
            for frame in frames:
                socket.send(frame)
            while True:
                socket.send(bytes(1 << 16))
        while "error" not in (frame := json.loads(socket.recv())):
            pass
        assert message in frame["error"]["message"]
    assert socket.close_code == 4003


def test_oversized_frame_is_rejected(scripted_endpoint):
    with (
        scripted_endpoint.open_websocket("/transcribe") as socket,
        pytest.raises(ConnectionClosedError),
    ):
        socket.send(f'{{"config": {RAW_CONFIG}}}')
        socket.send(bytes(MAX_MESSAGE_BYTES + 2))
        socket.send('{"end": {}}')
        list(socket)


@pytest.mark.parametrize("close_method", ["close", "close_socket"])
def test_websocket_close_keeps_conversation_live_and_releases_slot(
    scripted_endpoint, scripted_backend, http_client, close_method
):
    with scripted_endpoint.open_websocket("/streams") as socket:
        socket.send(f'{{"start": {{"config": {RAW_CONFIG}}}}}')
        id = json.loads(socket.recv())["started"]["id"]
        socket.send(bytes(3200))
        socket.send('{"flush": {}}')
        assert any("flushed" in json.loads(frame) for frame in socket)
        getattr(socket, close_method)()
    wait_until(lambda: not scripted_backend.stream_limiter.active_count)
    interaction = http_client.get(f"/transcripts/{id}").json()["interaction"]
    assert (interaction["state"], interaction["audioBytes"]) == ("STATE_LIVE", "3200")


def test_idle_websocket_is_pinged(scripted_endpoint, monkeypatch, caplog):
    monkeypatch.setattr(websocket, "PING_INTERVAL_SECONDS", 0.01)
    caplog.set_level(logging.DEBUG, "websockets.client")
    with scripted_endpoint.open_websocket("/transcribe"):
        wait_until(lambda: "< PING" in caplog.text)


def test_websocket_receive_times_out(scripted_endpoint, monkeypatch):
    monkeypatch.setattr(websocket, "RECEIVE_TIMEOUT_SECONDS", 0.01)
    with scripted_endpoint.open_websocket("/transcribe") as socket:
        assert json.loads(socket.recv(60))["error"]["status"] == "UNAVAILABLE"


def test_api_keys_and_query_strings_are_not_logged(scripted_endpoint, http_client, caplog):
    caplog.set_level(logging.DEBUG, "aiohttp")
    with pytest.raises(InvalidStatus, match="400"):
        scripted_endpoint.open_websocket("/transcribe", subprotocols=["bearer.zebra"]).close()
    http_client.get("/transcripts?patientId=zebra")
    with send_raw_request(
        scripted_endpoint, "GET / HTTP/1.1\nAuthorization Bearer zebra\n\n"
    ) as connection:
        assert connection.recv(12).endswith(b"400")
    assert not [r for r in caplog.records if r.name.startswith("aiohttp")]
