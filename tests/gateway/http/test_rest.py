import asyncio
import hashlib
import socket
import tracemalloc
from itertools import repeat

import pytest
from google.protobuf.duration_pb2 import Duration
from openapi_spec_validator import validate

from stapes.errors import InvalidInputError
from stapes.gateway.http import openai_form, rest
from stapes.gateway.http.json_codec import MAX_MESSAGE_BYTES, parse_json, parse_query
from stapes.store.store import DEFAULT_TENANT
from stapes.v1.interaction_pb2 import CreateInteractionRequest
from tests.store.factories import AUDIO, CANARY, create_live_writer
from tests.support.polling import wait_until
from tests.support.servers import HOST

RAW_AUDIO_QUERY = "rawAudio.sampleRate=8000"
CREATE_DESCRIPTOR = CreateInteractionRequest.DESCRIPTOR


def list_audio_files(directory):
    return list(directory.glob("audio/*/*"))


def send_raw_request(endpoint, request_text):
    connection = socket.create_connection(
        (HOST, int(endpoint.http_url.rpartition(":")[2])), timeout=60
    )
    connection.sendall(request_text.replace("\n", "\r\n").encode())
    return connection


def test_job_lifecycle_from_upload_to_deletion(http_client, tmp_path):
    upload = http_client.post(f"/uploads?{RAW_AUDIO_QUERY}", content=AUDIO).json()["upload"]
    assert upload["sha256"] == hashlib.sha256(AUDIO).hexdigest()
    request = {"upload": upload, "config": {"raw_audio": {"sampleRate": 8000}}, "patientId": "Ü 1"}
    created = http_client.post("/transcripts", json=request).json()["interaction"]
    url = f"/transcripts/{created['id']}"
    assert http_client.get(url).json() == {"interaction": created}
    assert http_client.get(f"{url}/transcript").status_code == 409
    page = http_client.get(
        "/transcripts", params={"patientId": "Ü 1", "states": "STATE_QUEUED"}
    ).json()
    assert [item["id"] for item in page["interactions"]] == [created["id"]]
    assert http_client.post(f"{url}/cancel").json()["interaction"]["state"] == "STATE_CANCELLED"
    assert http_client.post(f"{url}/transcribe").json()["interaction"]["state"] == "STATE_QUEUED"
    assert http_client.delete(url).json() == {}
    assert (http_client.get(url).status_code, list_audio_files(tmp_path)) == (404, [])


def test_format_route_returns_formatted_text(http_client):
    response = http_client.post("/format", json={"text": "twenty five milligrams period"})
    assert response.json()["transcript"]["text"] == "25 mg."


def test_large_upload_and_download_use_bounded_memory(http_client):
    tracemalloc.start()
    try:
        created = http_client.post(
            f"/transcripts?config.{RAW_AUDIO_QUERY}", content=repeat(bytes(1 << 16), 1024)
        ).json()
        with http_client.stream(
            "GET", f"/transcripts/{created['interaction']['id']}/audio"
        ) as audio:
            size = sum(map(len, audio.iter_bytes()))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert size == 64 << 20
    assert peak < 24 << 20


def test_truncated_or_rejected_upload_leaves_no_audio(http_client, scripted_endpoint, tmp_path):
    request_head = (
        f"POST /uploads?{RAW_AUDIO_QUERY} HTTP/1.1\nHost: localhost\nContent-Length: {8 << 20}\n\n"
    )
    with send_raw_request(scripted_endpoint, request_head) as connection:
        connection.sendall(bytes(3 << 20))
        wait_until(lambda: list_audio_files(tmp_path))
    wait_until(lambda: not list_audio_files(tmp_path))
    response = http_client.post(
        f"/transcripts?config.{RAW_AUDIO_QUERY}&config.language=xx", content=AUDIO
    )
    assert (response.status_code, list_audio_files(tmp_path)) == (400, [])


@pytest.mark.parametrize("path", ["/uploads", "/transcripts", "/v1/audio/transcriptions"])
def test_oversized_content_length_is_rejected_before_body_read(scripted_endpoint, path):
    media_type = "multipart/form-data; boundary=b" if "v1" in path else "audio/wav"
    request_head = f"POST {path} HTTP/1.1\nHost: localhost\nContent-Type: {media_type}\n"
    with send_raw_request(
        scripted_endpoint, f"{request_head}Content-Length: {3 << 30}\n\n"
    ) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_chunked_body_size_is_limited(http_client, monkeypatch):
    chunks = repeat(b" " * 1024, MAX_MESSAGE_BYTES // 1000)
    assert http_client.post("/format", content=chunks).status_code == 413
    monkeypatch.setattr(openai_form, "MAX_FILE_BYTES", 1000)
    form = http_client.build_request("POST", "/", files={"file": bytes(2000)})
    headers = {"Content-Type": form.headers["Content-Type"]}
    for body, status in [(form.read(), 413), (form.read()[:500], 400), (b"no form", 400)]:
        response = http_client.post(
            "/v1/audio/transcriptions", content=iter([body]), headers=headers
        )
        assert response.status_code == status


def test_request_body_read_times_out(scripted_endpoint, monkeypatch):
    monkeypatch.setattr(rest, "BODY_TIMEOUT_SECONDS", 0.05)
    request_head = "POST /format HTTP/1.1\nHost: localhost\nContent-Length: 9\n\n"
    with send_raw_request(scripted_endpoint, request_head) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


@pytest.mark.parametrize(
    ("range_header", "status", "content_range", "expected_slice"),
    [
        ("bytes=0-", 206, "bytes 0-2999/3000", slice(None)),
        ("bytes=1490-1509", 206, "bytes 1490-1509/3000", slice(1490, 1510)),
        ("bytes=-7", 206, "bytes 2993-2999/3000", slice(-7, None)),
        ("bytes=2999-9999", 206, "bytes 2999-2999/3000", slice(2999, None)),
        ("bytes=3000-", 416, "bytes */3000", slice(0)),
        ("bytes=0-1,5-6", 200, None, slice(None)),
    ],
)
def test_audio_route_serves_byte_ranges(
    http_client, local_store, range_header, status, content_range, expected_slice
):
    writer = create_live_writer(local_store, DEFAULT_TENANT)
    writer.append_audio(AUDIO[::-1])
    response = http_client.get(f"/transcripts/{writer.id}/audio", headers={"Range": range_header})
    assert (response.status_code, response.headers.get("Content-Range")) == (status, content_range)
    assert response.content == (AUDIO + AUDIO[::-1])[expected_slice]


def test_keep_nothing_transcript_is_erased_only_by_successful_read(http_client, local_store):
    writer = create_live_writer(local_store, DEFAULT_TENANT, keep_nothing=True)
    writer.complete_interaction({}, Duration(seconds=1), caller_deletes=True)
    url = f"/transcripts/{writer.id}/transcript"
    assert http_client.get(f"{url}?format=docx").status_code == 400
    assert not http_client.head(url).is_success
    assert http_client.get(f"{url}?format=text").text == f"S1: {CANARY}\n"
    assert http_client.get(url).status_code == 404


def test_openapi_document_is_valid(http_client):
    validate(http_client.get("/openapi.json").json())


def test_query_sets_nested_and_repeated_fields():
    terms = [
        ("text", "a"),
        ("spokenForms", "x"),
        ("spoken_forms", "y"),
        ("text", "b"),
        ("boost", "2"),
    ]
    pairs = [
        ("keepNothing", "True"),
        *((f"config.keyterms.{name}", value) for name, value in terms),
    ]
    keyterms = [{"text": "a", "spoken_forms": ["x", "y"]}, {"text": "b", "boost": 2}]
    expected = CreateInteractionRequest(keep_nothing=True, config={"keyterms": keyterms})
    assert parse_query(pairs, CREATE_DESCRIPTOR) == expected
    for name, message in [
        ("keep_nothing", "twice"),
        ("config", "twice"),
        ("config.x.y", "not a field"),
    ]:
        with pytest.raises(InvalidInputError, match=message):
            parse_query([*pairs, (name, "false")], CREATE_DESCRIPTOR)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"config": {"speakerCount": "zebra"}}', "config.speakerCount has an invalid value"),
        (
            '{"config": {"formatting": {"dates": "zebra"}}}',
            "config.formatting.dates has an invalid value",
        ),
        ('{"config": {"keyterms": ["zebra"]}}', "config.keyterms"),
        ('{"config": {"langauge": "zebra"}}', "config.langauge is not a field"),
        ('{"patientId": "zebra\\ud800"}', "patientId has an invalid value"),
        ('{"zebra said this": 1}', "has an invalid value"),
        ('["zebra"]', "must be a JSON object"),
        ("[" * 100_000, "must be a JSON object"),
        (b"\xff zebra", "must be a JSON object"),
    ],
    ids=range(9),
)
def test_json_error_includes_field_name_and_omits_value(text, message):
    with pytest.raises(InvalidInputError, match=message) as error:
        asyncio.run(parse_json(text, CREATE_DESCRIPTOR))
    assert "zebra" not in str(error.value)
