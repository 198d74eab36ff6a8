import os
import resource
import subprocess
import sys

import pytest

from stapes.errors import StorageError, StorageFullError
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from tests.store.factories import (
    AUDIO,
    CANARY,
    TENANT,
    build_segment,
    create_live_writer,
    list_interaction_ids,
    read_segment_texts,
)
from tests.support.servers import SeaweedFs, embedded_only, mount_tmpfs, servers_only

pytest_plugins = ["tests.support.servers"]

WRITER_SCRIPT = """
import itertools, sys
from stapes.store.store import Segment, Store, StoreSettings
writer = Store(StoreSettings()).attach_writer(*sys.argv[1:])
for id in itertools.count(2):
    writer.append_audio(b"%08d" % id)
    writer.append_results([Segment(id=id)], [], b"%d" % id)
    print(id, flush=True)
"""


def write_chunks_until_error(error_type, write_chunk):
    """Calls `write_chunk` until it raises `error_type`, and returns the acknowledged chunks."""
    chunks = []
    with pytest.raises(error_type):
        for _ in range(1000):
            write_chunk(chunk := os.urandom(50_000))
            chunks.append(chunk)
    assert chunks
    return chunks


def test_acknowledged_writes_persist_after_sigkill(backend, store):
    id = create_live_writer(store).id
    command = [sys.executable, "-c", WRITER_SCRIPT, TENANT, id]
    environment = os.environ | backend.environment
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        assert b"10\n" in process.stdout
        process.kill()
        last_id = max([10, *map(int, process.stdout)])
    writer = store.attach_writer(TENANT, id)
    sent = AUDIO + b"".join(b"%08d" % n for n in range(2, last_id + 2))
    assert b"".join(writer.read_audio()) in (sent, sent[:-8])
    assert len(list(writer.read_segments())) == len(list(writer.read_checkpoints())) >= last_id


@servers_only
@pytest.mark.parametrize("server_name", ["postgres", "s3"])
def test_stream_resumes_after_server_crash(backend, store, server_name):
    writer, server = create_live_writer(store), getattr(backend, server_name)
    server.stop()
    try:
        with pytest.raises(StorageError, match="cannot be reached"):
            writer.append_audio(b"never acknowledged")
    finally:
        server.start()
    writer = store.attach_writer(TENANT, writer.id)
    writer.append_audio(b"more")
    assert b"".join(writer.read_audio()) == AUDIO + b"more"
    assert read_segment_texts(store, writer.id) == [CANARY]


def test_disk_full_loses_no_data_and_deletion_frees_space(tmp_path):
    with mount_tmpfs(tmp_path / "disk", 2) as directory:
        settings = StoreSettings(data_dir=directory, database_url=None, audio_url=None)
        with Store(settings) as store:
            other, writer = create_live_writer(store), create_live_writer(store)
            chunks = write_chunks_until_error(StorageFullError, writer.append_audio)
            with pytest.raises(OSError, match="No space"):
                (directory / "filler").write_bytes(bytes(1 << 20))
            with pytest.raises(StorageFullError):
                writer.append_results([build_segment(2)], [], b"")
            assert b"".join(writer.read_audio()) == AUDIO + b"".join(chunks)
            assert read_segment_texts(store, writer.id) == [CANARY]
            store.delete_interaction(TENANT, writer.id)
            other.append_audio(chunks[0])
            assert list_interaction_ids(store) == [other.id]


@embedded_only
def test_partial_write_is_not_acknowledged(backend, store):
    writer, limits = create_live_writer(store), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(StorageFullError):
            writer.append_audio(bytes(2 << 20))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(backend.get_object_sizes().values()) == [len(AUDIO)] == [writer.audio_bytes]


@servers_only
def test_postgresql_disk_full_loses_no_data(backend):
    with backend.postgres.create_tmpfs_database() as (url, _):
        writer = create_live_writer(backend.open_store(database_url=url))
        chunks = write_chunks_until_error(
            StorageFullError, lambda data: writer.append_results([], [], data)
        )
        assert list(writer.read_checkpoints()) == [b"embedding", *chunks]


@servers_only
def test_s3_disk_full_loses_no_data(backend, tmp_path, monkeypatch):
    with (
        mount_tmpfs(tmp_path / "small", 3) as directory,
        SeaweedFs(tmp_path, directory).run_in_background() as s3,
    ):
        s3.patch_environment(monkeypatch)
        writer = create_live_writer(backend.open_store())
        chunks = write_chunks_until_error(StorageError, writer.append_audio)
        assert b"".join(writer.read_audio()) == AUDIO + b"".join(chunks)
