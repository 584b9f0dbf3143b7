"""Alembic runs this, on the connection that `database.migrations` hands it."""

from alembic import context

from sixdof.server.schema import Base

context.configure(context.config.attributes["connection"], target_metadata=Base.metadata)
with context.begin_transaction():
    context.run_migrations()
