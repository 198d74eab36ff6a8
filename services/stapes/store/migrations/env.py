"""Alembic's entry point, which runs inside the locked transaction that `Database` passes it."""

from alembic import context

context.configure(context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
