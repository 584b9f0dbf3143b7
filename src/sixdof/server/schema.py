"""The database's tables. A change here needs a migration. Times are seconds since 1970."""

import secrets
import time
from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, Double, ForeignKey, Index, MetaData, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

ID_PATTERN = "^[0-9a-f]{16}$"


class State(StrEnum):
    QUEUED = "queued"
    SCORED = "scored"
    FAILED = "failed"


class Base(DeclarativeBase):
    # SQLite's migrations can alter only constraints that have names.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {float: Double, dict[str, Any]: JSON}  # noqa: RUF012


class Record(Base):
    """Ids are random, so that they tell nothing of what others have kept private."""

    __abstract__ = True
    id: Mapped[str] = mapped_column(
        primary_key=True, default=lambda: secrets.token_hex(8), sort_order=-2
    )
    created: Mapped[float] = mapped_column(default=time.time, sort_order=-1)


class User(Record):
    __tablename__ = "users"
    name: Mapped[str]
    folded_name: Mapped[str] = mapped_column(unique=True)
    password_hash: Mapped[str]


class Credential(Record):
    """A browser's session, which expires; or an API token, which has a label."""

    __tablename__ = "credentials"
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id"), index=True)
    digest: Mapped[str] = mapped_column(unique=True)
    label: Mapped[str | None]
    expires: Mapped[float | None]


class Counter(Base):
    __tablename__ = "counters"
    name: Mapped[str] = mapped_column(primary_key=True)
    used: Mapped[int]
    expires: Mapped[float] = mapped_column(index=True)


class Benchmark(Record):
    """A task on a data set."""

    __tablename__ = "benchmarks"
    __table_args__ = (UniqueConstraint("task", "dataset"),)
    task: Mapped[str]
    dataset: Mapped[str]
    public_truth: Mapped[bool]
    source: Mapped[dict[str, Any]]
    """Where the ground truth is: `root`, `split`, `sensor`, `models` and `targets`."""
    revision: Mapped[int] = mapped_column(default=0)
    """Raised to make a running server read the ground truth again."""


class Method(Record):
    __tablename__ = "methods"
    __table_args__ = (UniqueConstraint("user_id", "name"),)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id"))
    name: Mapped[str]
    modality: Mapped[str]
    unseen: Mapped[bool]
    description: Mapped[str] = mapped_column(default="")
    user: Mapped[User] = relationship(lazy="joined", innerjoin=True)


class Submission(Record):
    __tablename__ = "submissions"
    __table_args__ = (
        UniqueConstraint("method_id", "benchmark_id", "digest"),
        Index(None, "benchmark_id"),
        Index(None, "state", "created"),
    )
    method_id: Mapped[str] = mapped_column(ForeignKey("methods.id"))
    benchmark_id: Mapped[str] = mapped_column(ForeignKey("benchmarks.id"))
    published: Mapped[bool] = mapped_column(default=False)
    state: Mapped[str] = mapped_column(default=State.QUEUED.value)
    tries: Mapped[int] = mapped_column(default=0)
    score: Mapped[float | None]
    seconds: Mapped[float | None]
    figures: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The task's summary, under BOP's key names."""
    digest: Mapped[str]
    filename: Mapped[str]
    details: Mapped[dict[str, Any]] = mapped_column(default=dict, deferred=True)
    """The breakdowns. Empty unless the benchmark's ground truth is public."""
    method: Mapped[Method] = relationship(lazy="joined", innerjoin=True)
    benchmark: Mapped[Benchmark] = relationship(lazy="joined", innerjoin=True)


class Upload(Base):
    """The file is a row, so that it and its submission are stored together or not at all."""

    __tablename__ = "uploads"
    submission_id: Mapped[str] = mapped_column(
        ForeignKey("submissions.id", ondelete="CASCADE"), primary_key=True
    )
    content: Mapped[bytes]


IS_PUBLIC = Submission.published & (Submission.state == State.SCORED.value)
