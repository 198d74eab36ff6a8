"""The batch job queue. A worker holds a lease on its job, which expires unless renewed."""

from typing import Any

from sqlalchemy import ColumnElement, Row, func, select

from stapes.store import schema
from stapes.store.record import InteractionRecord, Storage
from stapes.store.schema import NANOS_PER_SECOND, InteractionType, LogType, State, interactions
from stapes.store.writers import FencedWriter
from stapes.v1.config_pb2 import ConversationConfig
from stapes.v1.transcript_pb2 import Transcript


class Lease(FencedWriter):
    """A worker's claim on a job. Ending the lease increments the epoch to fence later writes."""

    def __init__(
        self, record: InteractionRecord, row: Row[Any], config: ConversationConfig
    ) -> None:
        super().__init__(record, row, config)
        self.attempt: int = row.attempts  # counts from 1
        self.last_error: str = row.error
        self.is_truncated: bool = row.kind == InteractionType.LIVE  # its stream never ended

    def renew_lease(self, lease_seconds: float, progress_seconds: float) -> None:
        progress = round(progress_seconds * NANOS_PER_SECOND)
        with self._begin_fenced_write() as db:
            due = _compute_due_time(self._record.storage, lease_seconds)
            self._record.update_row(db, due=due, progress=progress)

    def complete_job(self, transcript: Transcript) -> None:
        notes = transcript.notes if transcript.HasField("notes") else None
        with self._begin_fenced_write() as db:
            self._record.clear_log(db, LogType.SEGMENTS)
            self._record.clear_log(db, LogType.EVENTS)
            self._insert_results(db, transcript.segments, transcript.events)
            self._store_completion(db, transcript.duration, notes, error="")
        self._record.purge_deleted_data(include_audio=self._keep_nothing)

    def fail_job(self, reason: str, attempts: int | None = None) -> None:
        attempts = attempts or self.attempt
        with self._begin_fenced_write() as db:
            self._record.set_terminal_state(db, State.FAILED, error=reason, attempts=attempts)
        self._record.purge_deleted_data(include_audio=self._keep_nothing)

    def retry_job(self, reason: str, delay_seconds: float) -> None:
        self._requeue_job(error=reason, due=_compute_due_time(self._record.storage, delay_seconds))

    def release_job(self) -> None:
        """Returns the job to the queue without counting the attempt."""
        self._requeue_job(attempts=self.attempt - 1, due=0)

    def _requeue_job(self, **values: Any) -> None:
        next_epoch = self._epoch + 1
        with self._begin_fenced_write() as db:
            self._record.update_row(db, state=State.QUEUED, epoch=next_epoch, progress=0, **values)


def claim_job(storage: Storage, lease_seconds: float) -> Lease | None:
    """Returns a lease on the oldest due job of any tenant, or None if no job is due."""
    query = select(interactions).where(_build_due_filter(storage)).order_by(interactions.c.created)
    with storage.database.begin_write() as db:
        job = db.execute(query.limit(1).with_for_update(skip_locked=True)).first()
        if job is None:
            return None
        record = InteractionRecord(storage, job.tenant, job.id)
        row = record.update_row(
            db,
            state=State.RUNNING,
            epoch=job.epoch + 1,
            attempts=job.attempts + 1,
            progress=0,
            due=_compute_due_time(storage, lease_seconds),
            error="its worker stopped answering" if job.state == State.RUNNING else job.error,
        )
        return Lease(record, row, record.get_config(db))


def count_due_jobs(storage: Storage) -> int:
    with storage.database.begin_read() as db:
        return db.execute(select(func.count()).where(_build_due_filter(storage))).scalar_one()


def _build_due_filter(storage: Storage) -> ColumnElement[bool]:
    return interactions.c.state.in_(schema.JOB_STATES) & (interactions.c.due <= storage.now())


def _compute_due_time(storage: Storage, delay_seconds: float) -> int:
    return storage.now() + round(delay_seconds * NANOS_PER_SECOND)
