"""Erases expired data, and completes erasures that a crash or an outage interrupted."""

from contextlib import ExitStack, suppress

from sqlalchemy import delete, select

from stapes.errors import NotFoundError
from stapes.store import schema
from stapes.store.record import PAGE_ROW_COUNT, InteractionRecord, Storage
from stapes.store.schema import NANOS_PER_SECOND, State, erasures, interactions, tokens

NANOS_PER_DAY = 86_400 * NANOS_PER_SECOND
TEMPORARY_TTL_NANOS = NANOS_PER_DAY  # idle time after which uploads and `keep_nothing` data expire
ERASURE_GRACE_NANOS = 3600 * NANOS_PER_SECOND  # a racing write may land this long after an erasure


def sweep_expired_data(storage: Storage, retention_days: float | None) -> None:
    with ExitStack() as steps:  # runs in reverse order, and continues after a step fails
        steps.callback(storage.database.truncate_wal)
        steps.callback(_delete_expired_tokens, storage)
        steps.callback(_delete_expired_interactions, storage, retention_days)
        steps.callback(_complete_erasures, storage)


def _delete_expired_tokens(storage: Storage) -> None:
    with storage.database.begin_write() as db:
        db.execute(delete(tokens).where(tokens.c.expires < storage.now()))


def _complete_erasures(storage: Storage) -> None:
    cutoff = storage.now() - ERASURE_GRACE_NANOS
    with storage.database.begin_read() as db:
        pending = db.execute(select(erasures)).all()
    for erasure in pending:
        storage.objects.delete_prefix(erasure.interaction_id)
        if erasure.requested < cutoff:
            has_id = erasures.c.interaction_id == erasure.interaction_id
            with storage.database.begin_write() as db:
                db.execute(delete(erasures).where(has_id, erasures.c.requested < cutoff))


def _delete_expired_interactions(storage: Storage, retention_days: float | None) -> None:
    columns, now = interactions.c, storage.now()
    has_no_job = columns.state.in_((State.LIVE, *schema.TERMINAL_STATES))
    is_temporary = columns.state.in_(schema.UPLOAD_STATES) | (has_no_job & columns.keep_nothing)
    is_expired = is_temporary & (columns.updated < now - TEMPORARY_TTL_NANOS)
    if retention_days:
        is_expired |= has_no_job & (columns.updated < now - round(retention_days * NANOS_PER_DAY))
    while True:
        with storage.database.begin_read() as db:
            rows = db.execute(select(interactions).where(is_expired).limit(PAGE_ROW_COUNT)).all()
        if not rows:
            return
        for row in rows:
            with suppress(NotFoundError):  # another sweep deleted it first
                # The predicate skips a row that was resumed or queued since the query.
                InteractionRecord(storage, row.tenant, row.id).delete_interaction(row.__eq__)
