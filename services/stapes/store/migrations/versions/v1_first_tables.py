"""Creates the initial tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "interactions",
        sa.Column("id", sa.Text, primary_key=True),
        *_build_columns(sa.Text, "tenant", "kind", "state", "patient_id", "encounter_id"),
        *_build_columns(sa.Text, "audio_sha256", "error"),
        *_build_columns(sa.Boolean, "keep_nothing"),
        *_build_columns(sa.Integer, "epoch", "attempts"),
        *_build_columns(sa.BigInteger, "audio_bytes", "progress", "created", "updated"),
        *(sa.Column(name, sa.BigInteger) for name in ("duration", "due", "ended")),
        sa.Column("idempotency_key", sa.Text),
    )
    for name, columns in {
        "key": ["tenant", "idempotency_key"],
        "time": ["tenant", "created", "id"],
        "patient": ["tenant", "patient_id", "created"],
        "encounter": ["tenant", "encounter_id", "created"],
        "state": ["state", "updated"],
    }.items():
        op.create_index(f"interactions_by_{name}", "interactions", columns, unique=name == "key")
    op.create_table("configs", *_build_parent_columns(), *_build_columns(sa.LargeBinary, "message"))
    op.create_table(
        "audio_parts",
        *_build_parent_columns(),
        sa.Column("start", sa.BigInteger, primary_key=True),
        *_build_columns(sa.Integer, "size"),
        *_build_columns(sa.BigInteger, "crc32"),
        *_build_columns(sa.Text, "name"),
    )
    op.create_table(
        "results",
        *_build_parent_columns(),
        sa.Column("log", sa.Text, primary_key=True),
        sa.Column("position", sa.BigInteger, primary_key=True),
        *_build_columns(sa.LargeBinary, "message"),
    )
    op.create_table(
        "erasures",
        sa.Column("interaction_id", sa.Text, primary_key=True),
        *_build_columns(sa.Text, "tenant"),
        *_build_columns(sa.BigInteger, "requested"),
    )


def _build_columns(column_type: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, column_type, nullable=False) for name in names]


def _build_parent_columns() -> list[sa.Column[Any]]:
    key = sa.ForeignKey("interactions.id", ondelete="CASCADE")
    interaction_id = sa.Column("interaction_id", sa.Text, key, primary_key=True)
    return [interaction_id, *_build_columns(sa.Text, "tenant")]
