"""Adds profiles, profile files and the `profile` column of the audit trail."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("audit_records", sa.Column("profile", sa.Text, nullable=False, server_default=""))
    op.create_table(
        "profiles",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("summary", sa.LargeBinary, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("language_model", sa.Text, nullable=False),
        sa.Column("adaptation", sa.Text, nullable=False),
    )
    op.create_table(
        "profile_files",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
