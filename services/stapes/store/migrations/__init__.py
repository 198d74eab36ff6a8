"""Alembic migrations. A released revision's DDL never changes: add a file to versions/."""
