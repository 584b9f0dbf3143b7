"""Opening the database, and bringing its tables up to date."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session, sessionmaker

from sixdof.errors import SixdofError, located
from sixdof.formats.files import StrPath

Database: TypeAlias = sessionmaker[Session]

# Two commands may start at once. The second waits, and then finds nothing to migrate.
_MIGRATION_LOCKS = {"sqlite": "BEGIN IMMEDIATE", "postgresql": "SELECT pg_advisory_xact_lock(6)"}
_WAIT_SECONDS = 60


@contextmanager
def opened(address: StrPath) -> Iterator[Database]:
    """`address` is a SQLite file, which is made if need be, or a database's URL."""
    engine = _engine(_url(os.fspath(address)))
    try:
        _migrate(engine)
        yield sessionmaker(engine, expire_on_commit=False)
    finally:
        engine.dispose()


def migrations(connection: Connection) -> Config:
    """For Alembic's commands."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "sixdof.server:migrations")
    return config


def _url(address: str) -> URL:
    try:
        url = make_url(address) if "://" in address else URL.create("sqlite", database=address)
    except (ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise SixdofError("the database is neither a file nor like postgresql://USER@HOST/NAME")
    return url


def _engine(url: URL) -> Engine:
    # Parameters would put hashes and whole uploads into the log.
    options: dict[str, Any] = {"hide_parameters": True, "pool_size": 10, "max_overflow": 35}
    if url.drivername != "sqlite":
        return create_engine(url, pool_pre_ping=True, **options)
    path = Path(url.database or "")
    with located(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.touch(0o600)
    engine = create_engine(url, connect_args={"timeout": _WAIT_SECONDS}, **options)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        for setting in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {setting}")

    return engine


def _migrate(engine: Engine) -> None:
    name = engine.url.database if engine.name == "sqlite" else engine.url.set(query={})
    try:
        with engine.begin() as connection:
            connection.exec_driver_sql(_MIGRATION_LOCKS[engine.name])
            command.upgrade(migrations(connection), "head")
    except DBAPIError as error:
        raise SixdofError(f"{name}: {str(error.orig).splitlines()[0]}") from None
    except CommandError:
        raise SixdofError(f"{name}: a newer sixdof or another program made this database") from None
