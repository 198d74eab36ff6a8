"""Fenced writers: only the holder of an interaction's current epoch can modify it."""

import secrets
import zlib
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from google.protobuf.duration_pb2 import Duration
from sqlalchemy import Connection, Row

from stapes.core.audio_format import validate_size
from stapes.errors import ConflictError, NotFoundError, StorageError
from stapes.store.record import InteractionRecord
from stapes.store.schema import NANOS_PER_SECOND, TERMINAL_STATES, LogType, State, audio_parts
from stapes.v1.clinical_pb2 import Notes
from stapes.v1.config_pb2 import ConversationConfig
from stapes.v1.transcript_pb2 import Event, Segment


class FencedWriter:
    def __init__(
        self, record: InteractionRecord, row: Row[Any], config: ConversationConfig
    ) -> None:
        self.id = record.id
        self.tenant = record.tenant
        self.config = config
        self.audio_bytes: int = row.audio_bytes  # durably stored bytes
        self._record = record
        self._epoch = row.epoch
        self._keep_nothing = row.keep_nothing

    def read_audio(self, offset: int = 0) -> Generator[bytes, None, None]:
        return self._record.read_audio(offset, self.audio_bytes)

    @contextmanager
    def _begin_fenced_write(self) -> Iterator[Connection]:
        with self._record.storage.database.begin_write() as db:
            row = self._record.select_row(db, lock=True, include_uploads=True)
            if row.epoch != self._epoch:
                change = "was taken over" if row.state == State.LIVE else f"is now {row.state}"
                raise ConflictError(f"the interaction {change}")
            yield db

    def _insert_results(
        self, db: Connection, segments: Iterable[Segment], events: Iterable[Event]
    ) -> None:
        entries = ((segment.id, segment.SerializeToString()) for segment in segments)
        self._record.insert_log_entries(db, LogType.SEGMENTS, entries)
        self._record.append_log(db, LogType.EVENTS, (event.SerializeToString() for event in events))

    def _store_completion(
        self, db: Connection, duration: Duration, notes: Notes | None, **values: Any
    ) -> None:
        if notes is not None:
            self._record.append_log(db, LogType.NOTES, [notes.SerializeToString()])
        values["duration"] = values["progress"] = duration.ToNanoseconds()
        self._record.set_terminal_state(db, State.COMPLETED, **values)


class AudioWriter(FencedWriter):
    def append_audio(self, data: bytes) -> None:
        """Appends `data` to the interaction's audio, and blocks until the write is durable."""
        # Calls must not overlap each other, but may overlap `append_results`.
        if not data:
            return
        start, end = self.audio_bytes, self.audio_bytes + len(data)
        validate_size(end)
        # The random suffix keeps a stale writer from overwriting its successor's object.
        name = f"{start:010}-{secrets.token_hex(4)}"
        part = {"start": start, "size": len(data), "crc32": zlib.crc32(data), "name": name}
        try:
            self._record.storage.objects.put_object(self.id, name, data)
            with self._begin_fenced_write() as db:
                self._record.insert_rows(db, audio_parts, [part])
                self._record.update_row(db, audio_bytes=end)
        except (ConflictError, NotFoundError, StorageError):
            self._purge_audio_if_erased()
            raise
        self.audio_bytes = end

    def _purge_audio_if_erased(self) -> None:
        # A concurrent erasure may have missed the object that `append_audio` just wrote.
        with suppress(StorageError):
            try:
                row = self._record.fetch_row(include_uploads=True)
            except NotFoundError:
                self._record.purge_deleted_data()
                raise
            if row.keep_nothing and row.state in TERMINAL_STATES:
                self._record.purge_deleted_data()


class UploadWriter(AudioWriter):
    def complete_upload(self, sha256: str, duration_seconds: float | None) -> None:
        nanos = round(duration_seconds * NANOS_PER_SECOND) if duration_seconds else None
        with self._begin_fenced_write() as db:
            self._record.update_row(db, state=State.UPLOADED, audio_sha256=sha256, duration=nanos)

    def discard_upload(self) -> None:
        with suppress(NotFoundError, StorageError):  # the sweep deletes any remainder
            self._record.delete_interaction()


class LiveWriter(AudioWriter):
    """Writes a live conversation. A StorageError requires a new `Store.attach_writer` call."""

    def append_results(
        self, segments: Iterable[Segment], events: Iterable[Event], checkpoint: bytes
    ) -> None:
        """Stores `segments`, `events` and any non-empty `checkpoint` in one transaction."""
        segments = list(segments)
        with self._begin_fenced_write() as db:
            self._insert_results(db, segments, events)
            self._record.append_log(db, LogType.CHECKPOINTS, [checkpoint] if checkpoint else [])
            if segments:
                self._record.update_row(db, progress=segments[-1].end.ToNanoseconds())

    def read_checkpoints(self) -> Iterator[bytes]:
        return self._record.read_log(LogType.CHECKPOINTS)

    def read_segments(self, after_id: int = 0) -> Iterator[Segment]:
        return map(Segment.FromString, self._record.read_log(LogType.SEGMENTS, after_id))

    def read_events(self) -> Iterator[Event]:
        return map(Event.FromString, self._record.read_log(LogType.EVENTS))

    def complete_interaction(
        self,
        speakers: Mapping[int, str],  # the final speaker label by segment id
        duration: Duration,
        caller_deletes: bool = False,
        notes: Notes | None = None,
    ) -> None:
        with self._begin_fenced_write() as db:
            if self._keep_nothing and not caller_deletes:  # otherwise only audio may be erased
                self._record.delete_rows(db)
            else:
                self._relabel_speakers(db, speakers)
                self._store_completion(db, duration, notes)
        self._record.purge_deleted_data(include_audio=self._keep_nothing)

    def enqueue_job(self) -> None:
        with self._begin_fenced_write() as db:
            self._record.enqueue_job(db)
        self._record.purge_deleted_data(include_audio=False)

    def _relabel_speakers(self, db: Connection, speakers: Mapping[int, str]) -> None:
        segment_id = 0
        while page := self._record.read_log_page(db, LogType.SEGMENTS, segment_id):
            for entry in page:
                segment_id, segment = entry.position, Segment.FromString(entry.message)
                if speakers.get(segment_id, segment.speaker) != segment.speaker:
                    segment.speaker = speakers[segment_id]
                    data = segment.SerializeToString()
                    self._record.replace_entry(db, LogType.SEGMENTS, segment_id, data)
