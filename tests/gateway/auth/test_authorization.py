"""Authorization of every RPC and HTTP route, across tenants, scopes and tokens."""

from collections import Counter

import grpc
import pytest
from google.protobuf.duration_pb2 import Duration

from stapes.client import ProfileSettings
from stapes.errors import StorageError
from stapes.gateway import routes
from stapes.gateway.rpc_descriptors import RPCS
from stapes.store.audit import AuditTrail
from stapes.v1.access_pb2 import AuditRecord, ListAuditRecordsRequest
from tests.gateway.auth.api_probe import call_all_methods
from tests.gateway.auth.servers import ALL_SCOPES
from tests.store.factories import (
    AUDIO,
    CANARY,
    TENANT,
    create_live_writer,
    list_interaction_ids,
    read_segment_texts,
)
from tests.support.servers import embedded_only

pytest_plugins = ["tests.support.servers"]

READ_METHODS = {
    "GetInteraction",
    "WatchInteraction",
    "ReadTranscript",
    "ReadAudio",
    "ListInteractions",
}


def create_canary_interaction(store, is_completed=True):
    """Creates an interaction whose content and labels contain `CANARY`, and returns its id."""
    writer = create_live_writer(store, patient_id=CANARY, encounter_id=CANARY, owner="key:ehr")
    if is_completed:
        writer.complete_interaction({}, Duration(seconds=1))
    return writer.id


def find_canary_leaks(results):
    return {
        (result.transport, result.method)
        for result in results
        if CANARY.encode() in result.body + result.error.encode()
    }


def pair_methods_with_transports(method_names):
    return {(transport, name) for name in method_names for transport in ("grpc", "http")}


def list_audit_records(store, tenant=TENANT, **filters):
    return store.audit.list_records(
        tenant, ListAuditRecordsRequest(page_size=1000, **filters)
    ).records


def snapshot_interaction(store, id):
    return (
        store.get_epoch(TENANT, id),
        read_segment_texts(store, id),
        b"".join(store.read_audio(TENANT, id)),
    )


@embedded_only
def test_probe_detects_canary_in_read_scope_responses(server):
    id = create_canary_interaction(server.store)
    results = list(
        call_all_methods(
            server.endpoint, server.create_key(), id, skipped_methods=["DeleteInteraction"]
        )
    )
    assert find_canary_leaks(results) >= pair_methods_with_transports(
        READ_METHODS | {"Converse", "CancelInteraction"}
    )
    allowed = {
        r.method
        for r in list_audit_records(server.store)
        if r.outcome == AuditRecord.OUTCOME_ALLOWED
    }
    assert allowed >= {method for _, method in find_canary_leaks(results)} | {
        "ExtractEntities",
        "WriteNote",
    }


@embedded_only
@pytest.mark.parametrize("key", ["", "stapes_unknown", "stapes_token_unknown", "a.b.c"])
def test_every_method_requires_credentials(server, key):
    results = list(call_all_methods(server.endpoint, key, create_canary_interaction(server.store)))
    assert {(result.status, result.body) for result in results} == {("UNAUTHENTICATED", b"")}
    called = {(result.transport, result.method) for result in results}
    assert called > pair_methods_with_transports(rpc.name for rpc in RPCS.values())


@pytest.mark.parametrize("is_completed", [False, True])
def test_other_tenant_cannot_access_interaction(server, is_completed):
    id = create_canary_interaction(server.store, is_completed)
    before = snapshot_interaction(server.store, id)
    list(server.create_client().interactions.audio(id))  # puts the id in the audit trail too
    results = list(
        call_all_methods(
            server.endpoint,
            server.create_key(tenant="other"),
            id,
            skipped_methods=["ListAuditRecords"],
        )
    )
    assert not find_canary_leaks(results)
    assert not [result for result in results if id.encode() in result.body]
    for result in results:
        if result.has_id:
            rejects_id = result.method == "CreateToken" and result.status == "INVALID_ARGUMENT"
            assert result.status == "NOT_FOUND" or rejects_id, result
    assert snapshot_interaction(server.store, id) == before
    assert before[1:] == ([CANARY], AUDIO)
    assert [record.method for record in list_audit_records(server.store)] == ["ReadAudio"]
    other_tenant_records = server.create_client(tenant="other").access.audit(interaction_id=id)
    assert {record.outcome for record in other_tenant_records} == {AuditRecord.OUTCOME_NOT_FOUND}


@embedded_only
@pytest.mark.parametrize("scopes", ["transcribe", "admin"])
@pytest.mark.parametrize("is_completed", [False, True])
def test_key_without_read_scope_is_denied_and_audited(server, scopes, is_completed):
    id = create_canary_interaction(server.store, is_completed)
    before = snapshot_interaction(server.store, id)
    results = list(call_all_methods(server.endpoint, server.create_key(scopes, "microphone"), id))
    assert not find_canary_leaks(results)
    assert snapshot_interaction(server.store, id) == before
    assert not [r for r in results if r.has_id and r.status == "OK" and "Audit" not in r.method]
    assert {result.status for result in results if result.method in READ_METHODS} == {
        "PERMISSION_DENIED"
    }
    denial_counts = Counter(
        result.method for result in results if result.status == "PERMISSION_DENIED"
    )
    records = [
        r for r in list_audit_records(server.store) if r.outcome == AuditRecord.OUTCOME_DENIED
    ]
    assert len(records) == denial_counts.total()
    assert {(r.subject, r.peer) for r in records} == {("key:microphone", "127.0.0.1")}


@embedded_only
def test_transcribe_scope_cannot_read_own_interaction_after_grace_period(server, clock):
    id = create_canary_interaction(server.store)
    clock.advance_time(3601)
    results = list(
        call_all_methods(
            server.endpoint,
            server.create_key("transcribe"),
            id,
            skipped_methods=["CancelInteraction"],
        )
    )
    assert not find_canary_leaks(results)
    assert read_segment_texts(server.store, id) == [CANARY]


@embedded_only
def test_delete_scope_deletes_but_cannot_read(server):
    assert not find_canary_leaks(
        call_all_methods(
            server.endpoint, server.create_key("delete"), create_canary_interaction(server.store)
        )
    )
    assert list_interaction_ids(server.store) == []


@embedded_only
def test_read_scope_cannot_modify(server):
    id = create_canary_interaction(server.store, is_completed=False)
    before = snapshot_interaction(server.store, id)
    results = list(call_all_methods(server.endpoint, server.create_key("read"), id))
    assert {r.method for r in results if r.status == "OK"} == READ_METHODS | {
        "GetCaller",
        "CreateToken",
    }
    assert (snapshot_interaction(server.store, id), list_interaction_ids(server.store)) == (
        before,
        [id],
    )


@embedded_only
@pytest.mark.parametrize("purpose", ["dictation", "conversation", "reading"])
def test_token_cannot_access_other_interaction(server, purpose):
    id, granted_id = (
        create_canary_interaction(server.store),
        create_canary_interaction(server.store),
    )
    token = (
        server.create_client()
        .access.token(purpose, granted_id if purpose == "reading" else "")
        .token
    )
    results = list(call_all_methods(server.endpoint, token, id))
    assert not find_canary_leaks(results)
    expected = {"dictation": {"Dictate"}, "conversation": {"Converse"}, "reading": set()}[purpose]
    assert {result.method for result in results if result.status != "PERMISSION_DENIED"} == expected
    assert {result.status for result in results if result.has_id} == {"PERMISSION_DENIED"}


@embedded_only
def test_audit_write_failure_blocks_reads_and_deletes(server, monkeypatch):
    def raise_storage_error(*_):
        raise StorageError("the database cannot be reached")

    id = create_canary_interaction(server.store)
    monkeypatch.setattr(AuditTrail, "add_record", raise_storage_error)
    results = list(call_all_methods(server.endpoint, server.create_key(), id))
    assert not find_canary_leaks(results)
    assert {result.status for result in results if result.method in READ_METHODS} == {"UNAVAILABLE"}
    assert read_segment_texts(server.store, id) == [CANARY]


@embedded_only
def test_errors_and_audit_records_omit_request_text(server, capfd):
    # An existing profile's name is audited, so no profile named CANARY may be created.
    results = list(
        call_all_methods(
            server.endpoint, server.create_key(), CANARY, text=CANARY, profile="Not a name"
        )
    )
    results += call_all_methods(
        server.endpoint, server.create_key(), CANARY, text=CANARY, skipped_methods=["SaveProfile"]
    )
    assert not [
        result for result in results if CANARY in result.error or result.status == "INTERNAL"
    ]
    assert CANARY not in str(list_audit_records(server.store)) + "".join(capfd.readouterr())


@embedded_only
def test_rpc_missing_from_route_table_is_denied(start_replica, monkeypatch):
    def build_methods_without_notes(backend):
        methods = routes.build_methods(backend)
        return {name: method for name, method in methods.items() if "NotesService" not in name}

    monkeypatch.setattr("stapes.gateway.server.build_methods", build_methods_without_notes)
    server = start_replica()
    with server.endpoint.open_channel() as channel, pytest.raises(grpc.RpcError) as error:
        metadata = [("authorization", f"Bearer {server.create_key()}")]
        channel.unary_unary("/stapes.v1.NotesService/RenderNote")(b"", metadata=metadata)
    assert error.value.code() == grpc.StatusCode.PERMISSION_DENIED


def create_canary_profile(server):
    profiles, keyterm = server.create_client().profiles, {"text": CANARY}
    profiles.save("ward", ProfileSettings(keyterms=[keyterm], correction={"prompt": CANARY}))
    profiles.teach("ward", [("zorbatrel", "Zorvatrel")])
    return profiles.get("ward")


@embedded_only
def test_profile_access_with_profiles_scope_is_allowed_and_audited(server):
    create_canary_profile(server)
    results = list(
        call_all_methods(
            server.endpoint,
            server.create_key(),
            "",
            profile="ward",
            skipped_methods=["DeleteProfile"],
        )
    )
    assert find_canary_leaks(results) == pair_methods_with_transports(
        {"GetProfile", "Dictate", "Converse"}
    )
    audited_methods = {r.method for r in list_audit_records(server.store) if r.profile == "ward"}
    assert audited_methods >= {
        "GetProfile",
        "Dictate",
        "Converse",
        "Teach",
        "Forget",
        "AdaptSpeaker",
    }


@pytest.mark.parametrize(
    ("scopes", "tenant"),
    [(ALL_SCOPES, "other"), ("transcribe,read,delete,admin,teach", TENANT)],
)
def test_other_tenant_or_scope_cannot_access_profile(server, scopes, tenant):
    before = create_canary_profile(server)
    key = server.create_key(scopes, tenant=tenant)
    results = list(call_all_methods(server.endpoint, key, "", profile="ward"))
    assert not find_canary_leaks(results)
    assert not [result for result in results if b"Zorvatrel" in result.body]
    assert server.store.profiles.get_profile(TENANT, "ward") == before
