"""The rows and audio objects of one interaction. Every query filters by tenant."""

import re
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, delete, func, insert, select, update

from stapes.errors import NotFoundError, StapesError, StorageError, StorageFullError
from stapes.store import schema
from stapes.store.database import Database
from stapes.store.object_store import ObjectStore
from stapes.store.schema import LogType, State, audio_parts, configs, interactions, results
from stapes.v1.config_pb2 import ConversationConfig

INTERACTION_ID_PATTERN = re.compile("[0-9a-f]{32}")
PAGE_ROW_COUNT = 100  # reads are paged, so that a slow client holds no transaction open
MAX_PARALLEL_READS = 8  # an hour of live audio is 3,600 small objects
PREFETCH_BYTES = 4 << 20
NOT_FOUND_MESSAGE = "there is no interaction with this id"

LogEntry = tuple[int, bytes]  # a position and a serialized message


@dataclass(frozen=True, slots=True)
class Storage:
    database: Database
    objects: ObjectStore
    now: Callable[[], int]  # nanoseconds since the Unix epoch


@dataclass(frozen=True, slots=True)
class InteractionRecord:
    storage: Storage
    tenant: str
    id: str

    def __post_init__(self) -> None:
        if not INTERACTION_ID_PATTERN.fullmatch(self.id):  # it is used in file paths
            raise NotFoundError(NOT_FOUND_MESSAGE)

    def select_row(
        self, db: Connection, lock: bool = False, include_uploads: bool = False
    ) -> Row[Any]:
        query = select(interactions).where(self._build_row_filter(interactions))
        row = db.execute(query.with_for_update() if lock else query).first()
        if row is None or (row.state in schema.UPLOAD_STATES and not include_uploads):
            raise NotFoundError(NOT_FOUND_MESSAGE)
        return row

    def fetch_row(self, include_uploads: bool = False) -> Row[Any]:
        with self.storage.database.begin_read() as db:
            return self.select_row(db, include_uploads=include_uploads)

    def update_row(self, db: Connection, **values: Any) -> Row[Any]:
        query = update(interactions).returning(interactions).values(updated=self.storage.now())
        return db.execute(query.values(**values).where(self._build_row_filter(interactions))).one()

    def insert_rows(self, db: Connection, table: Table, rows: Iterable[dict[str, Any]]) -> None:
        if values := [{"interaction_id": self.id, "tenant": self.tenant, **row} for row in rows]:
            db.execute(insert(table), values)

    def get_config(self, db: Connection) -> ConversationConfig:
        message = db.scalar(select(configs.c.message).where(self._build_row_filter(configs)))
        if message is None:
            raise NotFoundError(NOT_FOUND_MESSAGE)
        return ConversationConfig.FromString(message)

    def set_config(self, db: Connection, config: ConversationConfig) -> None:
        db.execute(delete(configs).where(self._build_row_filter(configs)))
        self.insert_rows(db, configs, [{"message": config.SerializeToString()}])

    def append_log(self, db: Connection, log: LogType, messages: Iterable[bytes]) -> None:
        last = db.scalar(select(func.max(results.c.position)).where(self._build_log_filter(log)))
        self.insert_log_entries(db, log, enumerate(messages, (last or 0) + 1))

    def insert_log_entries(self, db: Connection, log: LogType, entries: Iterable[LogEntry]) -> None:
        rows = ({"log": log, "position": position, "message": data} for position, data in entries)
        self.insert_rows(db, results, rows)

    def replace_entry(self, db: Connection, log: LogType, position: int, message: bytes) -> None:
        is_entry = self._build_log_filter(log) & (results.c.position == position)
        db.execute(update(results).where(is_entry).values(message=message))

    def clear_log(self, db: Connection, log: LogType) -> None:
        db.execute(delete(results).where(self._build_log_filter(log)))

    def read_log_page(self, db: Connection, log: LogType, after_position: int) -> list[Row[Any]]:
        query = select(results.c.position, results.c.message).order_by(results.c.position)
        query = query.where(self._build_log_filter(log), results.c.position > after_position)
        return list(db.execute(query.limit(PAGE_ROW_COUNT)))

    def read_log(self, log: LogType, after_position: int = 0) -> Iterator[bytes]:
        while True:
            with self.storage.database.begin_read() as db:
                page = self.read_log_page(db, log, after_position)
                self.select_row(db)  # raises after a deletion, which would look like an empty page
            if not page:
                return
            yield from (entry.message for entry in page)
            after_position = page[-1].position

    def read_audio(self, start: int, end: int) -> Generator[bytes, None, None]:
        reads: deque[tuple[int, Future[bytes]]] = deque()  # the size and data of each part
        with ThreadPoolExecutor(MAX_PARALLEL_READS) as pool:
            for part in self._list_audio_parts(start, end):
                reads.append((part.size, pool.submit(self._read_audio_part, part, start)))
                while len(reads) > MAX_PARALLEL_READS or sum(n for n, _ in reads) > PREFETCH_BYTES:
                    yield reads.popleft()[1].result()
            while reads:
                yield reads.popleft()[1].result()

    def enqueue_job(self, db: Connection) -> Row[Any]:
        # Fences the writer. The caller must call `purge_deleted_data` after the commit.
        self.clear_log(db, LogType.CHECKPOINTS)
        defaults = {"attempts": 0, "progress": 0, "error": "", "due": 0, "ended": None}
        return self.update_row(db, state=State.QUEUED, epoch=interactions.c.epoch + 1, **defaults)

    def set_terminal_state(self, db: Connection, state: State, **values: Any) -> Row[Any]:
        # Fences the writer. The caller must call `purge_deleted_data` after the commit.
        self.clear_log(db, LogType.CHECKPOINTS)
        epoch, now = interactions.c.epoch + 1, self.storage.now()
        row = self.update_row(db, state=state, epoch=epoch, due=None, ended=now, **values)
        if row.keep_nothing:
            db.execute(delete(audio_parts).where(self._build_row_filter(audio_parts)))
            self._request_erasure(db)
            row = self.update_row(db, audio_bytes=0)
        return row

    def delete_rows(self, db: Connection) -> None:
        # The caller must call `purge_deleted_data` after the commit.
        db.execute(delete(interactions).where(self._build_row_filter(interactions)))
        self._request_erasure(db)

    def purge_deleted_data(self, include_audio: bool = True) -> None:
        """Deletes the audio objects if `include_audio`, and truncates the write-ahead log."""
        with suppress(StorageError):  # the next sweep retries both steps
            if include_audio:
                self.storage.objects.delete_prefix(self.id)
        with suppress(StorageError):
            self.storage.database.truncate_wal()

    def delete_interaction(self, predicate: Callable[[Row[Any]], bool] = lambda _: True) -> None:
        def delete_matching_rows() -> bool:
            with self.storage.database.begin_write() as db:
                if is_match := predicate(self.select_row(db, lock=True, include_uploads=True)):
                    self.delete_rows(db)
            return is_match

        try:
            is_deleted = delete_matching_rows()
        except StorageFullError:  # deleting rows needs free space, so erase the audio first
            if not predicate(self.fetch_row(include_uploads=True)):
                return
            self.storage.objects.delete_prefix(self.id)
            self.storage.database.truncate_wal()
            is_deleted = delete_matching_rows()
        if is_deleted:
            try:
                self.storage.objects.delete_prefix(self.id)
                self.storage.database.truncate_wal()
            except StorageError as error:
                raise StorageError(f"deleted; erasure deferred to a later sweep: {error}") from None

    def _request_erasure(self, db: Connection) -> None:
        db.execute(delete(schema.erasures).where(self._build_row_filter(schema.erasures)))
        self.insert_rows(db, schema.erasures, [{"requested": self.storage.now()}])

    def _list_audio_parts(self, start: int, end: int) -> Iterator[Row[Any]]:
        has_id, offset = self._build_row_filter(audio_parts), audio_parts.c.start
        while start < end:
            first_offset = select(func.max(offset)).where(has_id, offset <= start).scalar_subquery()
            query = select(audio_parts).where(has_id, offset >= first_offset, offset < end)
            with self.storage.database.begin_read() as db:
                parts = db.execute(query.order_by(offset).limit(PAGE_ROW_COUNT)).all()
            if not parts or parts[-1].start + parts[-1].size <= start:
                raise self._build_missing_audio_error()
            yield from parts
            start = parts[-1].start + parts[-1].size

    def _read_audio_part(self, part: Row[Any], start: int) -> bytes:
        data = self.storage.objects.get_object(self.id, part.name)
        if data is None or zlib.crc32(data) != part.crc32:
            raise self._build_missing_audio_error()
        return data[max(0, start - part.start) :]

    def _build_missing_audio_error(self) -> StapesError:
        if not self.fetch_row(include_uploads=True).audio_bytes:
            return NotFoundError("the audio has been erased")
        return StapesError("the stored audio is missing or corrupt")

    def _build_row_filter(self, table: Table) -> ColumnElement[bool]:
        key = table.c.id if table is interactions else table.c.interaction_id
        return (key == self.id) & (table.c.tenant == self.tenant)

    def _build_log_filter(self, log: LogType) -> ColumnElement[bool]:
        return self._build_row_filter(results) & (results.c.log == log)
