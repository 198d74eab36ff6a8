"""Adds interaction owners, the audit trail and browser tokens."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("interactions", sa.Column("owner", sa.Text, nullable=False, server_default=""))
    text_columns = ["tenant", "subject", "peer", "method", "interaction_id", "outcome"]
    op.create_table(
        "audit_records",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in text_columns),
        sa.Column("by_token", sa.Boolean, nullable=False),
    )
    op.create_index("audit_records_by_tenant", "audit_records", ["tenant", "id"])
    op.create_index("audit_records_by_interaction", "audit_records", ["interaction_id", "id"])
    text_columns = ["tenant", "subject", "scopes", "purpose", "interaction_id"]
    op.create_table(
        "tokens",
        sa.Column("digest", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in text_columns),
        sa.Column("spent", sa.Boolean, nullable=False),
        sa.Column("expires", sa.BigInteger, nullable=False),
    )
