"""Access by transcribe-only keys and browser tokens to the interactions that they created."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from stapes.client import (
    Client,
    InvalidInputError,
    NotFoundError,
    PermissionDeniedError,
    Resume,
    UnauthenticatedError,
    transcript_of,
)
from stapes.errors import StorageFullError
from stapes.store.audit import AuditTrail
from stapes.v1.access_pb2 import AuditRecord
from stapes.v1.interaction_pb2 import CreateInteractionRequest, Interaction
from tests.store.factories import TENANT, create_live_writer, list_interaction_ids
from tests.support.audio import build_raw_config
from tests.support.conversation import (
    BYTES_PER_SECOND,
    ResponseReader,
    build_raw_start,
    connect_through_proxy,
    get_finals,
)
from tests.support.servers import embedded_only

pytest_plugins = ["tests.support.servers"]

AUDIO = bytes(BYTES_PER_SECOND)


def create_interrupted_conversation(client, **fields):
    """Starts a conversation, disconnects after one flush, and returns the interaction id."""
    with client.converse(build_raw_start(**fields)) as stream:
        stream.push(AUDIO)
        stream.flush()
        ResponseReader(stream).read_until(lambda response: response.HasField("flushed"))
        return stream.interaction_id


def resume_conversation(client, id):
    resume = Resume(interaction_id=id, audio_offset=len(AUDIO))
    return transcript_of(client.converse(resume, [AUDIO])).text.split()


@embedded_only
def test_transcribe_scope_resumes_own_conversation_after_disconnect(server, monkeypatch):
    monkeypatch.setenv("STAPES_API_KEY", server.create_key("transcribe"))
    with connect_through_proxy(server.endpoint.grpc_address) as (proxy, client):
        proxy.disconnect_triggers["server"] = b"0-16000"
        stream = client.converse(build_raw_start())
        stream.push(AUDIO)
        stream.flush()
        stream.push(AUDIO)
        stream.end()
        assert [final.text.strip() for final in get_finals(stream)] == ["0-16000", "16000-32000"]
        assert proxy.disconnect_count == 1
    [record] = server.create_client().access.audit(interaction_id=stream.interaction_id)
    assert (record.method, record.outcome) == ("Converse", AuditRecord.OUTCOME_ALLOWED)


def test_resume_requires_owner_or_read_scope(server):
    id = create_interrupted_conversation(server.create_client("transcribe", "room-1"))
    with pytest.raises(PermissionDeniedError, match="read"):
        resume_conversation(server.create_client("transcribe", "room-2"), id)
    rotated = server.create_client("transcribe", "room-1")
    assert (
        resume_conversation(rotated, id)
        == resume_conversation(server.create_client("transcribe,read"), id)
        != []
    )


@embedded_only
def test_idempotency_key_does_not_expose_other_owners_conversation(server, clock):
    owner, start = (
        server.create_client("transcribe", "room-1"),
        build_raw_start(idempotency_key="visit-1"),
    )
    assert get_finals(owner.converse(start, [AUDIO]))
    with pytest.raises(InvalidInputError, match="idempotency_key"):
        next(server.create_client("transcribe", "room-2").converse(start))
    assert get_finals(owner.converse(start, [AUDIO]))
    clock.advance_time(3601)
    with pytest.raises(PermissionDeniedError):
        next(owner.converse(start))


@embedded_only
def test_job_requires_callers_own_upload(server):
    owner, other = (server.create_client("transcribe", name).interactions for name in ("a", "b"))
    config = build_raw_start().config
    request = CreateInteractionRequest(upload=owner.upload(AUDIO, config), config=config)
    with pytest.raises(NotFoundError):
        other.create(request)
    id = owner.create(request).id
    with pytest.raises(PermissionDeniedError):
        other.cancel(id)
    assert owner.cancel(id).state == Interaction.STATE_CANCELLED
    with pytest.raises(PermissionDeniedError, match="delete"):
        owner.delete(id)


@embedded_only
def test_keep_nothing_does_not_require_delete_scope(server):
    stream = server.create_client("transcribe").converse(
        build_raw_start(keep_nothing=True), [AUDIO]
    )
    assert get_finals(stream)
    assert list_interaction_ids(server.store) == []


def test_audit_trail_persists_after_deletion_and_is_paginated(server):
    id, client = create_live_writer(server.store).id, server.create_client()
    client.interactions.get(id)
    client.interactions.transcript(id)
    client.interactions.delete(id)
    records = list(client.access.audit(interaction_id=id, page_size=2))
    assert [r.method for r in records] == ["DeleteInteraction", "ReadTranscript", "GetInteraction"]
    assert list(client.access.audit(subject="key:nobody")) == []


@embedded_only
def test_deletion_succeeds_when_audit_write_fails_with_disk_full(server, monkeypatch):
    def raise_storage_full_error(*_):
        raise StorageFullError("the database's disk is full")

    id = create_live_writer(server.store).id
    monkeypatch.setattr(AuditTrail, "add_record", raise_storage_full_error)
    server.create_client().interactions.delete(id)
    assert list_interaction_ids(server.store) == []


def test_dictation_token_is_single_use_across_replicas(start_replica):
    replicas = start_replica(), start_replica()
    token = replicas[0].create_client("transcribe").access.token("dictation").token

    def try_dictation(replica):
        with Client(replica.endpoint.grpc_address, token) as client:
            try:
                return client.dictate(AUDIO, build_raw_config()).text
            except PermissionDeniedError:
                return None

    with ThreadPoolExecutor(6) as pool:
        assert [text for text in pool.map(try_dictation, replicas * 3) if text] == ["0-16000"]


@embedded_only
def test_conversation_token_starts_once_and_resumes_on_any_replica(start_replica):
    first, second = start_replica(), start_replica()
    issued = first.create_client("transcribe").access.token("conversation")
    assert (
        create_interrupted_conversation(Client(first.endpoint.grpc_address, issued.token))
        == issued.interaction_id
    )
    browser = Client(second.endpoint.grpc_address, issued.token)
    with pytest.raises(PermissionDeniedError, match="already been started"):
        create_interrupted_conversation(browser)
    assert len(resume_conversation(browser, issued.interaction_id)) == 2
    with pytest.raises(PermissionDeniedError):
        browser.interactions.transcript(issued.interaction_id)
    assert list_interaction_ids(first.store) == [issued.interaction_id]


@embedded_only
def test_expired_token_is_rejected_and_can_be_reissued(server, clock, backend):
    owner = server.create_client("transcribe")
    issued = owner.access.token("conversation", seconds=60)
    id = create_interrupted_conversation(Client(server.endpoint.grpc_address, issued.token))
    clock.advance_time(61)
    with pytest.raises(UnauthenticatedError, match="expired"):
        resume_conversation(Client(server.endpoint.grpc_address, issued.token), id)
    new_token = owner.access.token("conversation", id).token
    with pytest.raises(PermissionDeniedError):
        create_interrupted_conversation(Client(server.endpoint.grpc_address, new_token))
    assert len(resume_conversation(Client(server.endpoint.grpc_address, new_token), id)) == 2
    with pytest.raises(InvalidInputError, match="lifetime"):
        owner.access.token("dictation", seconds=3601)
    server.store.sweep_expired_data()
    with backend.create_engine().connect() as db:
        [row] = db.exec_driver_sql("SELECT * FROM tokens")
    assert new_token.removeprefix("stapes_token_") not in str(row)


@embedded_only
def test_reading_token_reads_one_interaction_and_is_audited(server):
    id, owner = create_live_writer(server.store).id, server.create_client()
    with server.endpoint.open_http_client(owner.access.token("reading", id).token) as http_client:
        assert (
            json.loads(http_client.get(f"/transcripts/{id}").text)["interaction"]["tenant"]
            == TENANT
        )
        assert http_client.delete(f"/transcripts/{id}").status_code == 403
    records = [(r.method, r.subject, r.by_token) for r in owner.access.audit(interaction_id=id)]
    assert records[1:] == [("GetInteraction", "key:ehr", True), ("CreateToken", "key:ehr", False)]
