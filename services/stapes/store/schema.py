"""The current database schema. Any change needs a migration. Times are in nanoseconds."""

from enum import StrEnum
from typing import Any

import sqlalchemy as sa

NANOS_PER_SECOND = 10**9


class State(StrEnum):
    UPLOADING = "uploading"
    UPLOADED = "uploaded"
    LIVE = "live"
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


UPLOAD_STATES = (State.UPLOADING, State.UPLOADED)  # hidden from clients until a job is created
JOB_STATES = (State.QUEUED, State.RUNNING)
TERMINAL_STATES = (State.COMPLETED, State.FAILED, State.CANCELLED)


class InteractionType(StrEnum):
    LIVE = "live"
    BATCH = "batch"


class LogType(StrEnum):
    SEGMENTS = "segments"  # Segment messages; the position is the segment id
    EVENTS = "events"  # Event messages
    NOTES = "notes"  # one Notes message, written when the interaction completes
    CHECKPOINTS = "checkpoints"  # the speaker embeddings that a resumed stream needs


metadata = sa.MetaData()

interactions = sa.Table(
    "interactions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("owner", sa.Text, nullable=False, default=""),  # the subject that created it
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("patient_id", sa.Text, nullable=False, default=""),
    sa.Column("encounter_id", sa.Text, nullable=False, default=""),
    sa.Column("keep_nothing", sa.Boolean, nullable=False, default=False),
    sa.Column("idempotency_key", sa.Text),
    sa.Column("audio_bytes", sa.BigInteger, nullable=False, default=0),
    sa.Column("audio_sha256", sa.Text, nullable=False, default=""),  # set for uploads only
    sa.Column("epoch", sa.Integer, nullable=False, default=0),  # the writer's fencing token
    sa.Column("attempts", sa.Integer, nullable=False, default=0),
    sa.Column("progress", sa.BigInteger, nullable=False, default=0),
    sa.Column("duration", sa.BigInteger),
    sa.Column("error", sa.Text, nullable=False, default=""),
    sa.Column("due", sa.BigInteger),  # when the job can be claimed: after a backoff or a lease
    sa.Column("created", sa.BigInteger, nullable=False),
    sa.Column("updated", sa.BigInteger, nullable=False),
    sa.Column("ended", sa.BigInteger),
    sa.Index("interactions_by_key", "tenant", "idempotency_key", unique=True),
    sa.Index("interactions_by_time", "tenant", "created", "id"),
    sa.Index("interactions_by_patient", "tenant", "patient_id", "created"),
    sa.Index("interactions_by_encounter", "tenant", "encounter_id", "created"),
    sa.Index("interactions_by_state", "state", "updated"),
)


def _define_child_table(name: str, *columns: sa.Column[Any]) -> sa.Table:
    foreign_key = sa.ForeignKey("interactions.id", ondelete="CASCADE")
    key = sa.Column("interaction_id", sa.Text, foreign_key, primary_key=True)
    return sa.Table(name, metadata, key, sa.Column("tenant", sa.Text, nullable=False), *columns)


# A separate table, since a config can be megabytes and `interactions` is updated every second.
configs = _define_child_table("configs", sa.Column("message", sa.LargeBinary, nullable=False))

# An audio object is committed only once it has a row here.
audio_parts = _define_child_table(
    "audio_parts",
    sa.Column("start", sa.BigInteger, primary_key=True),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("crc32", sa.BigInteger, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
)

results = _define_child_table(
    "results",
    sa.Column("log", sa.Text, primary_key=True),
    sa.Column("position", sa.BigInteger, primary_key=True),
    sa.Column("message", sa.LargeBinary, nullable=False),
)

# Pending audio erasures. The row outlives a crash, and any write that races the deletion.
erasures = sa.Table(
    "erasures",
    metadata,
    sa.Column("interaction_id", sa.Text, primary_key=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("requested", sa.BigInteger, nullable=False),
)

# No foreign key, since audit records outlive their interaction.
audit_records = sa.Table(
    "audit_records",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("by_token", sa.Boolean, nullable=False),
    sa.Column("peer", sa.Text, nullable=False),
    sa.Column("method", sa.Text, nullable=False),
    sa.Column("interaction_id", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("profile", sa.Text, nullable=False),
    sa.Index("audit_records_by_tenant", "tenant", "id"),
    sa.Index("audit_records_by_interaction", "interaction_id", "id"),
)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("tenant", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("scopes", sa.Text, nullable=False),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("interaction_id", sa.Text, nullable=False),
    sa.Column("spent", sa.Boolean, nullable=False),
    sa.Column("expires", sa.BigInteger, nullable=False),
)

profiles = sa.Table(
    "profiles",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("summary", sa.LargeBinary, nullable=False),  # the Profile fields that a list returns
    sa.Column("content", sa.LargeBinary, nullable=False),  # the remaining Profile fields
    sa.Column("size", sa.BigInteger, nullable=False),  # the length of `content`
    sa.Column("language_model", sa.Text, nullable=False),  # the digest of a file, or empty
    sa.Column("adaptation", sa.Text, nullable=False),  # the digest of a file, or empty
)

# Deduplicated by digest within a tenant, since many profiles share a site's n-gram model.
profile_files = sa.Table(
    "profile_files",
    metadata,
    sa.Column("tenant", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)
