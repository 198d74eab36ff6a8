import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, create_engine, text

from stapes.errors import InvalidInputError
from stapes.store import schema
from stapes.store.object_store import open_object_store
from stapes.v1.interaction_pb2 import Interaction, ListInteractionsRequest
from tests.store.factories import TENANT, create_live_writer

pytest_plugins = ["tests.support.servers"]

# A dump of schema version 1. Never regenerate it: every release must be able to migrate it.
VERSION_1 = Path(__file__).parent / "version_1"
STARTUP_SCRIPT = """
import sys
from stapes.store.store import ConversationConfig, Store, StoreSettings
print(flush=True)
sys.stdin.read()
Store(StoreSettings()).create_live_interaction("tenant", ConversationConfig())
"""


def restore_version_1_store(backend):
    objects = open_object_store(backend.build_settings())
    for path, audio in json.loads((VERSION_1 / "audio.json").read_text()).items():
        objects.put_object(*path.split("/"), audio.encode())
    file = backend.build_settings().data_dir / "stapes.db"
    file.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(file)) as db:
        db.executescript((VERSION_1 / "database.sql").read_text())
    if backend.postgres:
        with (
            create_engine(f"sqlite:///{file}").connect() as source,
            backend.create_engine().begin() as target,
        ):
            config = Config(attributes={"connection": target})
            config.set_main_option("script_location", "stapes.store:migrations")
            command.upgrade(config, "1")
            (metadata_v1 := MetaData()).reflect(
                source, only=lambda name, _: name != "alembic_version"
            )
            for table in metadata_v1.sorted_tables:
                for row in source.execute(table.select()):
                    target.execute(table.insert(), row._asdict())


def test_version_1_database_is_migrated(backend):
    restore_version_1_store(backend)
    store = backend.open_store()
    queued, resumable, completed = store.list_interactions(
        TENANT, ListInteractionsRequest()
    ).interactions
    assert (completed.state, completed.duration.seconds) == (Interaction.STATE_COMPLETED, 2)
    turns = [
        (segment.speaker, segment.text) for segment in store.read_segments(TENANT, completed.id)
    ]
    assert turns == [("S1", "Any allergies?"), ("S2", " Uh-uh.")]
    assert [event.message for event in store.read_events(TENANT, completed.id)] == ["event"]
    writer = store.attach_writer(TENANT, resumable.id)
    writer.append_audio(b" third")
    assert b"".join(writer.read_audio()) == b"first second third"
    assert (list(writer.read_checkpoints()), writer.config.speaker_count) == ([b"checkpoint"], 2)
    retried = store.create_live_interaction(TENANT, writer.config, "live", "visit", False, "live")
    assert retried.id == writer.id
    lease = store.claim_job(30)
    assert (lease.id, lease.config.language, *lease.read_audio()) == (queued.id, "de", b"upload")


def test_migrations_match_schema(backend, store):
    with backend.create_engine().connect() as db:
        assert compare_metadata(MigrationContext.configure(db), schema.metadata) == []


def test_concurrent_processes_all_migrate(backend):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", STARTUP_SCRIPT], env=os.environ | backend.environment, **options
        )
        for _ in range(2)
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0]
    assert (
        len(
            backend.open_store().list_interactions("tenant", ListInteractionsRequest()).interactions
        )
        == 2
    )


def test_database_from_later_release_is_rejected(backend, store):
    create_live_writer(store)
    with backend.create_engine().begin() as db:
        db.execute(text("UPDATE alembic_version SET version_num = 'later'"))
    with pytest.raises(InvalidInputError, match="later release"):
        backend.open_store()
