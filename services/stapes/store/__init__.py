"""Persistence: SQLite and a local directory, or PostgreSQL and S3."""
