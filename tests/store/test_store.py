import logging
import os
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.protobuf.duration_pb2 import Duration
from sqlalchemy import func, select

from stapes.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    StapesError,
    StateError,
    StorageError,
)
from stapes.store import schema
from stapes.v1.config_pb2 import ConversationConfig
from stapes.v1.interaction_pb2 import CreateInteractionRequest, Interaction, ListInteractionsRequest
from stapes.v1.transcript_pb2 import Event
from tests.store.factories import (
    AUDIO,
    CANARY,
    CONFIG,
    TENANT,
    OffsetClock,
    build_segment,
    build_transcript,
    create_job,
    create_live_writer,
    create_upload,
    list_interaction_ids,
    read_segment_texts,
)
from tests.support.servers import embedded_only, servers_only

pytest_plugins = ["tests.support.servers"]

WRITES = [
    lambda writer: writer.append_audio(b"late"),
    lambda writer: writer.append_results([build_segment(2)], [], b"late"),
    lambda writer: writer.complete_interaction({}, Duration()),
]


def read_data_directory(backend):
    """Returns the concatenated bytes of all files in `backend`'s data directory."""
    # Uses `cat`, since closing the database file in this process would drop SQLite's locks.
    files = [path for path in backend.build_settings().data_dir.rglob("*") if path.is_file()]
    return subprocess.run(["cat", *files], capture_output=True, input=b"", check=True).stdout


def assert_data_erased(backend):
    assert backend.get_object_sizes() == {}
    assert CANARY.encode() not in read_data_directory(backend)
    with backend.create_engine().connect() as db:
        for table in (schema.interactions, schema.configs, schema.audio_parts, schema.results):
            assert db.scalar(select(func.count()).select_from(table)) == 0


def test_other_replica_reads_all_acknowledged_writes(backend):
    first = create_live_writer(backend.open_store())
    first.append_audio(b"more")
    first.append_results(
        [build_segment(id) for id in range(2, 251)], [Event(message="2")], b"second"
    )
    second = backend.open_store().attach_writer(TENANT, first.id)
    assert (second.config, second.audio_bytes) == (CONFIG, len(AUDIO) + 4)
    assert b"".join(second.read_audio()) == AUDIO + b"more"
    assert list(second.read_checkpoints()) == [b"embedding", b"second"]
    assert [segment.id for segment in second.read_segments(after_id=3)] == list(range(4, 251))
    assert [event.message for event in second.read_events()] == [CANARY, "2"]


def test_audio_is_read_from_any_offset(store):
    parts = [bytes([n]) * 3 for n in range(110)]
    id = create_job(store, parts)
    for offset in (0, 1, 3, 301, 329, 330):
        assert b"".join(store.read_audio(TENANT, id, offset)) == b"".join(parts)[offset:]
    with pytest.raises(InvalidInputError, match="offset"):
        store.read_audio(TENANT, id, 331)


def test_fenced_writer_cannot_write(store):
    old = create_live_writer(store)
    new = store.attach_writer(TENANT, old.id)
    new.append_audio(b"kept")
    for write in WRITES:
        with pytest.raises(ConflictError):
            write(old)
    assert b"".join(store.read_audio(TENANT, old.id)) == AUDIO + b"kept"
    assert (len(list(new.read_segments())), len(list(new.read_checkpoints()))) == (1, 1)


def test_append_results_is_atomic_and_never_overwrites_final(store, caplog):
    caplog.set_level(logging.DEBUG)
    writer = create_live_writer(store)
    with pytest.raises(ConflictError) as error:
        writer.append_results([build_segment(2), build_segment(1)], [Event()], b"second")
    assert read_segment_texts(store, writer.id) == [CANARY]
    assert list(writer.read_checkpoints()) == [b"embedding"]
    assert CANARY not in str(error.value) + caplog.text


def test_completion_relabels_speakers_and_deletes_checkpoints(backend, store):
    writer = create_live_writer(store)
    writer.append_results([build_segment(id) for id in range(2, 151)], [], b"")
    writer.complete_interaction({2: "S2", 150: "S3"}, Duration(seconds=200, nanos=62_500))
    speakers = [segment.speaker for segment in store.read_segments(TENANT, writer.id)]
    assert speakers == ["S1", "S2", *["S1"] * 147, "S3"]
    interaction = store.get_interaction(TENANT, writer.id)
    assert (interaction.state, interaction.duration.nanos) == (Interaction.STATE_COMPLETED, 62_500)
    assert list(writer.read_checkpoints()) == []
    assert b"embedding" not in read_data_directory(backend)
    with pytest.raises(StateError, match="completed"):
        store.attach_writer(TENANT, writer.id)


@pytest.mark.parametrize("action", ["complete", "cancel"])
def test_keep_nothing_erases_all_data(backend, store, action):
    writer = create_live_writer(store, keep_nothing=True, patient_id=CANARY)
    if action == "complete":
        writer.complete_interaction({}, Duration())
    else:
        store.cancel_interaction(TENANT, writer.id)
    assert_data_erased(backend)


def test_audio_written_after_deletion_is_erased(backend, store):
    writer = create_live_writer(store, patient_id=CANARY, idempotency_key=CANARY)
    assert backend.postgres or CANARY.encode() in read_data_directory(backend)
    store.delete_interaction(TENANT, writer.id)
    assert_data_erased(backend)
    for write in WRITES:
        with pytest.raises(NotFoundError):
            write(writer)
    assert_data_erased(backend)


def test_sweep_completes_interrupted_erasure(backend, monkeypatch):
    store = backend.open_store(clock := OffsetClock())
    writer, objects = create_live_writer(store), store._storage.objects

    def raise_storage_error(_):
        raise StorageError("down")

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="later sweep"):
        patch.setattr(objects, "delete_prefix", raise_storage_error)
        store.delete_interaction(TENANT, writer.id)
    assert backend.get_object_sizes() and list_interaction_ids(store) == []
    store.sweep_expired_data()
    assert_data_erased(backend)
    objects.put_object(writer.id, "late", AUDIO)  # as if written by a writer that then crashed
    clock.advance_time(days=1)
    store.sweep_expired_data()
    assert_data_erased(backend)
    with backend.create_engine().connect() as db:
        assert db.execute(select(schema.erasures)).all() == []


@embedded_only
def test_open_read_transaction_delays_erasure_but_not_writes(backend, store, monkeypatch):
    monkeypatch.setattr("stapes.store.database.WAL_TIMEOUT_SECONDS", 0.1)
    writer = create_live_writer(store)
    other = store.attach_writer(
        TENANT, store.create_live_interaction(TENANT, ConversationConfig()).id
    )
    with backend.create_engine().connect() as backup:
        backup.exec_driver_sql("BEGIN")
        backup.execute(select(schema.interactions)).all()
        with pytest.raises(StorageError, match="later sweep"):
            store.delete_interaction(TENANT, writer.id)
        other.append_audio(b"more")
    assert CANARY.encode() in read_data_directory(backend)
    store.sweep_expired_data()
    assert CANARY.encode() not in read_data_directory(backend)


def test_read_fails_after_concurrent_deletion(store):
    writer = create_live_writer(store)
    segments, audio = writer.read_segments(), writer.read_audio()
    next(segments)
    store.delete_interaction(TENANT, writer.id)
    for iterator in (segments, audio):
        with pytest.raises(NotFoundError):
            list(iterator)


def test_corrupt_audio_raises_error(backend, store):
    writer = create_live_writer(store)
    (path,) = backend.get_object_sizes()
    if backend.s3:
        backend.open_bucket().put(path, AUDIO[::-1])
    else:
        (backend.build_settings().data_dir / "audio" / path).write_bytes(AUDIO[::-1])
    with pytest.raises(StapesError, match="corrupt"):
        list(writer.read_audio())


def test_only_uploads_and_live_keep_nothing_interactions_expire_by_default(backend):
    store = backend.open_store(clock := OffsetClock())
    retained_ids = {
        create_live_writer(store).id,
        create_job(store),
        create_job(store, keep_nothing=True),
    }
    create_live_writer(store, keep_nothing=True)
    create_upload(store)
    store.begin_upload(TENANT, CONFIG).append_audio(AUDIO)
    clock.advance_time(seconds=23 * 3600)
    store.sweep_expired_data()
    assert len(backend.get_object_sizes()) == 6
    clock.advance_time(days=3650)
    store.sweep_expired_data()
    assert set(list_interaction_ids(store)) == retained_ids
    assert {path.split("/")[0] for path in backend.get_object_sizes()} == retained_ids


def test_retention_period_starts_at_last_update_and_excludes_jobs(backend):
    store = backend.open_store(clock := OffsetClock(), retention_days=30)
    create_live_writer(store).complete_interaction({}, Duration())
    create_live_writer(store)
    resumed, queued_id = create_live_writer(store), create_job(store)
    clock.advance_time(days=29)
    resumed.append_audio(b"more")
    clock.advance_time(days=2)
    store.sweep_expired_data()
    assert list_interaction_ids(store) == [queued_id, resumed.id]


def test_tenants_are_isolated(store):
    id, uploaded = create_live_writer(store, idempotency_key="k").id, create_upload(store)
    readers = "get_interaction", "read_segments", "read_events", "read_audio"
    for method_name in (
        *readers,
        "attach_writer",
        "enqueue_job",
        "cancel_interaction",
        "delete_interaction",
    ):
        with pytest.raises(NotFoundError):
            list(getattr(store, method_name)("other", id))
    with pytest.raises(NotFoundError):
        store.create_job("other", CreateInteractionRequest(upload=uploaded))
    assert list_interaction_ids(store, "other") == []
    assert store.create_live_interaction("other", CONFIG, idempotency_key="k").id != id
    assert store.get_interaction(TENANT, id).state == Interaction.STATE_LIVE


def test_concurrent_calls_with_one_idempotency_key_create_one_interaction(backend, store):
    def create_interaction(_):
        return store.create_live_interaction(TENANT, CONFIG, idempotency_key="a").id

    with ThreadPoolExecutor(4) as pool:
        live_ids = set(pool.map(create_interaction, range(8)))
        job_ids = set(pool.map(lambda _: create_job(store, idempotency_key="b"), range(8)))
    assert (len(live_ids), len(job_ids), len(backend.get_object_sizes())) == (1, 1, 1)


def test_reused_idempotency_key_with_different_request_is_rejected(store):
    create_job(store, idempotency_key="k")
    for change in (
        {"parts": [b"other"]},
        {"config": ConversationConfig(language="de")},
        {"patient_id": "p"},
        {"encounter_id": "e"},
        {"keep_nothing": True},
    ):
        with pytest.raises(InvalidInputError, match="idempotency_key"):
            create_job(store, idempotency_key="k", **change)
    with pytest.raises(InvalidInputError, match="idempotency_key"):
        store.create_live_interaction(TENANT, CONFIG, idempotency_key="k")


def test_upload_is_single_use_and_must_be_complete(store):
    request = CreateInteractionRequest(upload=create_upload(store))
    assert list_interaction_ids(store) == []
    store.create_job(TENANT, request)
    with pytest.raises(ConflictError, match="already belongs"):
        store.create_job(TENANT, request)
    unfinished = CreateInteractionRequest(upload={"id": store.begin_upload(TENANT, CONFIG).id})
    with pytest.raises(InvalidInputError, match="upload"):
        store.create_job(TENANT, unfinished)


def test_list_filters_and_paginates(backend):
    store = backend.open_store(clock=iter(range(10**18, 10**19, 1000)).__next__)
    a = store.create_live_interaction(TENANT, CONFIG, "Søren%", "1")
    b = store.create_live_interaction(TENANT, CONFIG, "Søren%", "2")
    c = create_job(store, patient_id="Sørensen")
    for filters, expected in [
        ({}, [c, b.id, a.id]),
        ({"patient_id": "Søren%"}, [b.id, a.id]),
        ({"patient_id": "Søren%", "encounter_id": "1"}, [a.id]),
        ({"states": [Interaction.STATE_QUEUED, Interaction.STATE_FAILED]}, [c]),
        ({"created_from": b.create_time}, [c, b.id]),
        ({"created_before": b.create_time}, [a.id]),
        ({"created_before": {"seconds": 253_402_300_799}}, [c, b.id, a.id]),
    ]:
        assert list_interaction_ids(store, **filters) == expected
    token = store.list_interactions(TENANT, ListInteractionsRequest(page_size=2)).next_page_token
    create_job(store)
    last = store.list_interactions(TENANT, ListInteractionsRequest(page_size=1, page_token=token))
    assert ([item.id for item in last.interactions], last.next_page_token) == ([a.id], "")
    for invalid_filter in ({"page_token": "x"}, {"states": [99]}, {"patient_id": "\0"}):
        with pytest.raises(InvalidInputError, match=next(iter(invalid_filter))):
            list_interaction_ids(store, **invalid_filter)


def test_expired_lease_cannot_complete_job(backend):
    store = backend.open_store(clock := OffsetClock())
    id = create_job(store)
    slow = store.claim_job(30)
    assert store.claim_job(30) is None
    clock.advance_time(31)
    fast = store.claim_job(30)
    with pytest.raises(ConflictError):
        slow.complete_job(build_transcript("slow"))
    fast.complete_job(build_transcript("fast"))
    for lease in (slow, fast):
        with pytest.raises(ConflictError):
            lease.complete_job(build_transcript("again"))
    assert read_segment_texts(store, id) == ["fast"]


def test_interrupted_stream_keeps_finals_until_job_completes(store):
    writer = create_live_writer(store)
    store.enqueue_job(TENANT, writer.id)
    with pytest.raises(ConflictError):
        writer.append_audio(b"late")
    store.claim_job(30).fail_job("bad")
    assert (read_segment_texts(store, writer.id), list(writer.read_checkpoints())) == ([CANARY], [])
    assert store.enqueue_job(TENANT, writer.id).error == ""
    store.claim_job(30).complete_job(build_transcript("one", "two"))
    assert read_segment_texts(store, writer.id) == ["one", "two"]
    assert [event.message for event in store.read_events(TENANT, writer.id)] == ["e"]
    with pytest.raises(StateError):
        store.enqueue_job(TENANT, writer.id)


@embedded_only
def test_files_have_owner_only_permissions(backend, store):
    create_live_writer(store)
    root = backend.build_settings().data_dir
    modes = {
        (path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in [root, *root.rglob("*")]
    }
    assert modes == {(True, 0o700), (False, 0o600)}


@servers_only
@pytest.mark.parametrize("encryption", [None, "AES256"])
def test_s3_server_side_encryption_matches_setting(backend, encryption):
    writer = create_live_writer(backend.open_store(audio_encryption=encryption))
    marker = os.urandom(3000)  # the server would compress text
    writer.append_audio(marker)
    assert b"".join(writer.read_audio()) == AUDIO + marker
    volumes = b"".join(path.read_bytes() for path in backend.s3.volume_directory.glob("*.dat"))
    assert (marker in volumes) == (encryption is None)


@embedded_only
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"database_url": f"mysql://user:{CANARY}@127.0.0.1/db"}, "STAPES_DATABASE_URL"),
        ({"database_url": CANARY}, "STAPES_DATABASE_URL"),
        ({"audio_url": "/some/directory"}, "STAPES_AUDIO_URL"),
        ({"audio_encryption": "AES256"}, "STAPES_AUDIO_URL"),
        ({"data_dir": f"{__file__}/data"}, "STAPES_DATA_DIR"),
    ],
)
def test_invalid_setting_error_includes_variable_name(backend, settings, message):
    with pytest.raises(StapesError, match=message) as error:
        backend.open_store(**settings)
    assert CANARY not in str(error.value)


def test_count_due_jobs_excludes_leased_jobs(store):
    create_job(store), create_job(store, tenant="other"), create_live_writer(store)
    assert store.count_due_jobs() == 2
    store.claim_job(600)
    assert store.count_due_jobs() == 1
