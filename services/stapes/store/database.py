"""Transactions on SQLite or PostgreSQL. All dialect-specific code is in this module."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, func, make_url, select

from stapes.errors import ConflictError, InvalidInputError, StorageError, StorageFullError
from stapes.runtime.extras import require_extra
from stapes.store.object_store import make_private_directory, wrap_disk_errors
from stapes.store.settings import StoreSettings

TIMEOUT_SECONDS = 20  # for a lock or an unresponsive server
WAL_TIMEOUT_SECONDS = 10
SQLITE_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON", "foreign_keys=ON")
POSTGRESQL_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": str(TIMEOUT_SECONDS // 2),
    "tcp_user_timeout": str(TIMEOUT_SECONDS * 1000),
}
MIGRATION_LOCK_ID = int.from_bytes(b"stapes")
_alembic_lock = threading.Lock()  # Alembic keeps its migration context in a global


class Database:
    def __init__(self, settings: StoreSettings) -> None:
        self._is_sqlite = settings.database_url is None
        if settings.database_url:
            self._engine = _create_postgresql_engine(settings.database_url.get_secret_value())
            self._run_migrations()
            return
        with wrap_disk_errors():
            make_private_directory(settings.data_dir)
            # Two connections that enable WAL mode concurrently fail instead of waiting.
            with FileLock(settings.data_dir / "stapes.lock", mode=0o600):
                self._engine = _create_sqlite_engine(settings.data_dir / "stapes.db")
                self._run_migrations()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def begin_read(self) -> Iterator[Connection]:
        with _wrap_database_errors(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        """Yields a connection in a transaction that commits unless the block raises."""
        with _wrap_database_errors(), self._engine.begin() as connection:
            connection.exec_driver_sql(
                "BEGIN IMMEDIATE"
                if self._is_sqlite
                # A frozen process must not hold its row locks indefinitely.
                else f"SET LOCAL idle_in_transaction_session_timeout = '{TIMEOUT_SECONDS}s'"
            )
            yield connection

    @contextmanager
    def begin_exclusive_write(self, lock_name: str) -> Iterator[Connection]:
        """Yields a connection in a write transaction that holds the lock `lock_name`."""
        with self.begin_write() as connection:
            if not self._is_sqlite:  # SQLite already serializes all writes
                connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(lock_name))))
            yield connection

    def truncate_wal(self) -> None:
        """Truncates SQLite's write-ahead log, waiting up to `WAL_TIMEOUT_SECONDS` for readers."""
        # The log still contains deleted rows until it is truncated.
        if not self._is_sqlite:
            return
        deadline = time.monotonic() + WAL_TIMEOUT_SECONDS
        with self.begin_read() as connection:
            # A checkpoint blocks writers while it waits for a reader, so each wait is short.
            connection.exec_driver_sql("PRAGMA busy_timeout=50")
            try:
                while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    if time.monotonic() > deadline:
                        raise StorageError("WAL checkpoint timed out: another process holds a lock")
                    time.sleep(0.1)
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout={TIMEOUT_SECONDS * 1000}")

    def _run_migrations(self) -> None:
        with _alembic_lock, self.begin_write() as connection:
            if not self._is_sqlite:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK_ID})")
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "stapes.store:migrations")
            try:
                command.upgrade(config, "head")
            except CommandError:
                message = "the database is from a later release of Stapes or from another program"
                raise InvalidInputError(message) from None


def _create_sqlite_engine(path: Path) -> Engine:
    path.touch(0o600)  # SQLite creates its WAL and shared-memory files with the same mode
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": TIMEOUT_SECONDS, "isolation_level": None},
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def apply_pragmas(connection: sqlite3.Connection, _: Any) -> None:
        for pragma in SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _create_postgresql_engine(database_url: str) -> Engine:
    try:
        url = make_url(database_url)
    except (exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise InvalidInputError("STAPES_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME")
    url = url.set(drivername="postgresql+psycopg", query={**POSTGRESQL_DEFAULTS, **url.query})
    with require_extra("postgresql"):
        return create_engine(url, pool_pre_ping=True, hide_parameters=True)


@contextmanager
def _wrap_database_errors() -> Iterator[None]:
    """Re-raises SQLAlchemy errors as ConflictError, StorageFullError or StorageError."""
    # The driver's message is dropped, since it may quote a row.
    try:
        yield
    except exc.IntegrityError:
        raise ConflictError("another call has already stored a row with this key") from None
    except exc.TimeoutError:
        raise StorageError("timed out waiting for a database connection") from None
    except exc.DBAPIError as error:
        name = getattr(error.orig, "sqlite_errorname", type(error.orig).__name__)
        if name in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "DiskFull"):
            raise StorageFullError("the database's disk is full") from None
        if name in ("OperationalError", "ConnectionTimeout", "AdminShutdown"):
            raise StorageError("the database cannot be reached, or refused the login") from None
        raise StorageError(f"the database failed: {name}") from None
