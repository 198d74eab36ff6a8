"""The store's facade. Every method blocks, and is safe to call from any thread or process."""

import time
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row, insert, select

from stapes import errors
from stapes.store import schema
from stapes.store.audit import AuditTrail
from stapes.store.database import Database
from stapes.store.jobs import Lease, claim_job, count_due_jobs
from stapes.store.object_store import open_object_store
from stapes.store.pagination import list_interactions
from stapes.store.profiles import ProfileStore
from stapes.store.proto_conversion import build_interaction, validate_labels
from stapes.store.record import InteractionRecord, Storage
from stapes.store.retention import sweep_expired_data
from stapes.store.schema import NANOS_PER_SECOND, InteractionType, LogType, State, interactions
from stapes.store.settings import StoreSettings
from stapes.store.tokens import TokenStore
from stapes.store.writers import LiveWriter, UploadWriter
from stapes.v1 import interaction_pb2 as pb
from stapes.v1.clinical_pb2 import Notes
from stapes.v1.config_pb2 import ConversationConfig
from stapes.v1.transcript_pb2 import Event, Segment

DEFAULT_TENANT = "default"
RowFactory = Callable[..., Row[Any]]  # takes a connection, and column values as keywords


def generate_id() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True, slots=True)
class ResourceAttributes:
    """The attributes of an interaction or upload that authorization rules depend on."""

    owner: str
    is_temporary: bool  # an upload, or an interaction with `keep_nothing`
    seconds_since_end: float  # 0 until it has ended


class Store(AbstractContextManager["Store"]):
    def __init__(self, settings: StoreSettings, clock: Callable[[], int] = time.time_ns) -> None:
        objects = open_object_store(settings)
        self._database = Database(settings)  # also migrates it to the current schema
        self._storage = Storage(self._database, objects, clock)
        self._retention_days = settings.retention_days
        self.audit = AuditTrail(self._storage)
        self.tokens = TokenStore(self._storage)
        self.profiles = ProfileStore(self._storage, settings)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def create_live_interaction(
        self,
        tenant: str,
        config: ConversationConfig,
        patient_id: str = "",
        encounter_id: str = "",
        keep_nothing: bool = False,
        idempotency_key: str = "",
        owner: str = "",
        id: str = "",
    ) -> pb.Interaction:
        # `id` must never have been used, or a pending erasure deletes the new audio.
        request = pb.CreateInteractionRequest(
            config=config,
            patient_id=patient_id,
            encounter_id=encounter_id,
            keep_nothing=keep_nothing,
            idempotency_key=idempotency_key,
        )
        values: dict[str, Any] = {"id": id, "kind": InteractionType.LIVE, "state": State.LIVE}
        insert_row = partial(self._insert_interaction, tenant=tenant, config=config, **values)
        return self._create_interaction(tenant, owner, request, insert_row)

    def get_attributes(self, tenant: str, id: str) -> ResourceAttributes:
        row = self._get_record(tenant, id).fetch_row(include_uploads=True)
        is_temporary = row.keep_nothing or row.state in schema.UPLOAD_STATES
        nanos_since_end = self._storage.now() - row.ended if row.ended else 0
        return ResourceAttributes(row.owner, is_temporary, nanos_since_end / NANOS_PER_SECOND)

    def get_config_by_key(self, tenant: str, owner: str, key: str) -> ConversationConfig | None:
        """Returns the config of `owner`'s interaction with idempotency `key`, or None."""
        validate_labels(idempotency_key=key)
        query = select(interactions.c.id).filter_by(tenant=tenant, owner=owner, idempotency_key=key)
        with self._database.begin_read() as db:
            id = db.scalar(query)
            return self._get_record(tenant, id).get_config(db) if id else None

    def get_epoch(self, tenant: str, id: str) -> int:
        """Returns the fencing epoch of interaction `id`, which increases with each new writer."""
        return int(self._get_record(tenant, id).fetch_row().epoch)

    def attach_writer(self, tenant: str, id: str, epoch: int | None = None) -> LiveWriter:
        """Returns a new writer for the live interaction `id`, and fences any earlier writer."""
        record = self._get_record(tenant, id)
        with self._database.begin_write() as db:
            row = record.select_row(db, lock=True)
            if row.state != State.LIVE:
                raise errors.StateError(f"cannot append audio: the interaction is {row.state}")
            if epoch not in (None, row.epoch):  # a delayed call must not fence a newer writer
                raise errors.UnavailableError("another call resumed the interaction concurrently")
            row = record.update_row(db, epoch=row.epoch + 1)
            return LiveWriter(record, row, record.get_config(db))

    def begin_upload(
        self, tenant: str, config: ConversationConfig, owner: str = ""
    ) -> UploadWriter:
        values = {"kind": InteractionType.BATCH, "state": State.UPLOADING, "owner": owner}
        with self._database.begin_write() as db:
            row = self._insert_interaction(db, tenant, config, **values)
        return UploadWriter(self._get_record(tenant, row.id), row, config)

    def create_job(
        self, tenant: str, request: pb.CreateInteractionRequest, owner: str = ""
    ) -> pb.Interaction:
        """Queues `request.upload` as a batch job, and returns the job's interaction."""
        upload = self._get_record(tenant, request.upload.id)

        def enqueue_upload(db: Connection, **values: Any) -> Row[Any]:
            row = upload.select_row(db, lock=True, include_uploads=True)
            if row.owner != owner:
                raise errors.NotFoundError("the caller has no upload with this id")
            if row.state == State.UPLOADING or row.audio_sha256 != request.upload.sha256:
                raise errors.InvalidInputError("upload does not match an UploadAudio response")
            if row.state != State.UPLOADED:
                raise errors.ConflictError("the upload already belongs to an interaction")
            if request.config.raw_audio != upload.get_config(db).raw_audio:
                raise errors.InvalidInputError("config.raw_audio differs from that of the upload")
            upload.set_config(db, request.config)
            now = self._storage.now()
            return upload.update_row(db, state=State.QUEUED, created=now, due=0, **values)

        job = self._create_interaction(tenant, owner, request, enqueue_upload)
        if job.id != upload.id:  # a duplicate upload, which deleting the job would leave behind
            with suppress(errors.NotFoundError):
                upload.delete_interaction(lambda r: (r.state, r.owner) == (State.UPLOADED, owner))
        return job

    def get_interaction(self, tenant: str, id: str, with_config: bool = True) -> pb.Interaction:
        record = self._get_record(tenant, id)
        with self._database.begin_read() as db:
            row = record.select_row(db)
            return build_interaction(row, record.get_config(db) if with_config else None)

    def list_interactions(
        self, tenant: str, request: pb.ListInteractionsRequest
    ) -> pb.ListInteractionsResponse:
        with self._database.begin_read() as db:
            return list_interactions(db, tenant, request)

    def read_segments(self, tenant: str, id: str, after_id: int = 0) -> Iterator[Segment]:
        messages = self._get_record(tenant, id).read_log(LogType.SEGMENTS, after_id)
        return map(Segment.FromString, messages)

    def read_events(self, tenant: str, id: str) -> Iterator[Event]:
        return map(Event.FromString, self._get_record(tenant, id).read_log(LogType.EVENTS))

    def read_notes(self, tenant: str, id: str) -> Notes | None:
        messages = self._get_record(tenant, id).read_log(LogType.NOTES)
        return next(map(Notes.FromString, messages), None)

    def read_audio(self, tenant: str, id: str, offset: int = 0) -> Generator[bytes, None, None]:
        record = self._get_record(tenant, id)
        row = record.fetch_row()
        if row.keep_nothing and row.state in schema.TERMINAL_STATES:
            raise errors.NotFoundError("the audio has been erased, since keep_nothing is set")
        if offset > row.audio_bytes:
            raise errors.InvalidInputError(f"offset exceeds the audio's {row.audio_bytes:,} bytes")
        return record.read_audio(offset, row.audio_bytes)

    def enqueue_job(self, tenant: str, id: str) -> pb.Interaction:
        """Queues and returns interaction `id`, which must have audio and not be completed."""
        record = self._get_record(tenant, id)
        with self._database.begin_write() as db:
            row = record.select_row(db, lock=True)
            if row.state == State.COMPLETED:
                raise errors.StateError("the interaction is already completed")
            if not row.audio_bytes:
                raise errors.StateError("the interaction has no stored audio")
            if row.state not in schema.JOB_STATES:
                row = record.enqueue_job(db)
            interaction = build_interaction(row, record.get_config(db))
        record.purge_deleted_data(include_audio=False)
        return interaction

    def cancel_interaction(self, tenant: str, id: str) -> pb.Interaction:
        record = self._get_record(tenant, id)
        with self._database.begin_write() as db:
            row, config = record.select_row(db, lock=True), record.get_config(db)
            if row.state not in schema.TERMINAL_STATES:
                row = record.set_terminal_state(db, State.CANCELLED)
                if row.keep_nothing:
                    record.delete_rows(db)
        record.purge_deleted_data(include_audio=row.keep_nothing)
        return build_interaction(row, config)

    def delete_interaction(self, tenant: str, id: str) -> None:
        self._get_record(tenant, id).delete_interaction()

    def claim_job(self, lease_seconds: float) -> Lease | None:
        return claim_job(self._storage, lease_seconds)

    def count_due_jobs(self) -> int:
        return count_due_jobs(self._storage)

    def sweep_expired_data(self) -> None:
        sweep_expired_data(self._storage, self._retention_days)

    def _get_record(self, tenant: str, id: str) -> InteractionRecord:
        return InteractionRecord(self._storage, tenant, id)

    def _insert_interaction(
        self, db: Connection, tenant: str, config: ConversationConfig, id: str = "", **values: Any
    ) -> Row[Any]:
        record, now = self._get_record(tenant, id or generate_id()), self._storage.now()
        values |= {"id": record.id, "tenant": tenant, "created": now, "updated": now}
        row = db.execute(insert(interactions).values(values).returning(interactions)).one()
        record.set_config(db, config)
        return row

    def _create_interaction(
        self, tenant: str, owner: str, request: pb.CreateInteractionRequest, create_row: RowFactory
    ) -> pb.Interaction:
        """Returns the interaction for `request.idempotency_key`; calls `create_row` if absent."""
        key = request.idempotency_key
        labels = {"patient_id": request.patient_id, "encounter_id": request.encounter_id}
        validate_labels(idempotency_key=key, **labels)
        values = {"keep_nothing": request.keep_nothing, "idempotency_key": key or None, **labels}
        values["owner"] = owner  # compared below, so a guessed key exposes no other owner's data
        interaction_type = InteractionType.BATCH if request.upload.id else InteractionType.LIVE
        expected = values | {"kind": interaction_type, "audio_sha256": request.upload.sha256}
        query = select(interactions).filter_by(tenant=tenant, idempotency_key=key)

        def get_or_create_interaction() -> pb.Interaction:
            with self._database.begin_write() as db:
                row = db.execute(query).first() or create_row(db, **values)
                config = self._get_record(tenant, row.id).get_config(db)
            if expected.items() - row._asdict().items() or config != request.config:
                raise errors.InvalidInputError("idempotency_key was used for a different request")
            return build_interaction(row, config)

        try:
            return get_or_create_interaction()
        except errors.ConflictError:  # a concurrent call with the same key may have committed first
            return get_or_create_interaction()
