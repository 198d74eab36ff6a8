"""The append-only audit trail."""

import re

from sqlalchemy import insert, select

from stapes.errors import InvalidInputError
from stapes.store.pagination import INVALID_PAGE_TOKEN_MESSAGE, clamp_page_size, get_unix_nanos
from stapes.store.proto_conversion import validate_labels
from stapes.store.record import INTERACTION_ID_PATTERN, Storage
from stapes.store.schema import audit_records
from stapes.v1.access_pb2 import AuditRecord, ListAuditRecordsRequest, ListAuditRecordsResponse

COPIED_FIELDS = ("subject", "by_token", "peer", "method", "interaction_id", "profile")


class AuditTrail:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def add_record(self, tenant: str, record: AuditRecord) -> None:
        row = {name: getattr(record, name) for name in COPIED_FIELDS}
        if not INTERACTION_ID_PATTERN.fullmatch(record.interaction_id):
            row["interaction_id"] = ""  # arbitrary client text must not reach the audit trail
        outcome = AuditRecord.Outcome.Name(record.outcome)
        row |= {"tenant": tenant, "time": self._storage.now(), "outcome": outcome}
        with self._storage.database.begin_write() as db:
            db.execute(insert(audit_records).values(row))

    def list_records(
        self, tenant: str, request: ListAuditRecordsRequest
    ) -> ListAuditRecordsResponse:
        columns, size = audit_records.c, clamp_page_size(request.page_size)
        filters = {"interaction_id": request.interaction_id, "subject": request.subject}
        validate_labels(**filters)
        query = select(audit_records).where(
            columns.tenant == tenant,
            columns.time >= get_unix_nanos(request.since),
            *(columns[name] == value for name, value in filters.items() if value),
        )
        if request.page_token:
            if not re.fullmatch("[0-9]{1,18}", request.page_token):
                raise InvalidInputError(INVALID_PAGE_TOKEN_MESSAGE)
            query = query.where(columns.id < int(request.page_token))
        with self._storage.database.begin_read() as db:
            rows = db.execute(query.order_by(columns.id.desc()).limit(size + 1)).all()
        page = ListAuditRecordsResponse(next_page_token=str(rows[-2].id) if rows[size:] else "")
        for row in rows[:size]:
            fields = {name: getattr(row, name) for name in COPIED_FIELDS}
            page.records.add(outcome=row.outcome, **fields).time.FromNanoseconds(row.time)
        return page
