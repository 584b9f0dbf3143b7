"""Accounts, benchmarks and submissions."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(name: str, kind: Any = sa.String) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _create_records(table: str, *items: Any) -> None:
    keys = _required("id"), _required("created", sa.Double), sa.PrimaryKeyConstraint("id")
    op.create_table(table, *keys, *items)


def upgrade() -> None:
    _create_records(
        "users",
        *map(_required, ("name", "folded_name", "password_hash")),
        sa.UniqueConstraint("folded_name"),
    )
    _create_records(
        "credentials",
        *map(_required, ("user_id", "digest")),
        sa.Column("label", sa.String),
        sa.Column("expires", sa.Double),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"]),
        sa.UniqueConstraint("digest"),
    )
    op.create_table(
        "counters",
        sa.Column("name", sa.String, primary_key=True),
        _required("used", sa.Integer),
        _required("expires", sa.Double),
    )
    _create_records(
        "benchmarks",
        *map(_required, ("task", "dataset")),
        _required("public_truth", sa.Boolean),
        _required("source", sa.JSON),
        _required("revision", sa.Integer),
        sa.UniqueConstraint("task", "dataset"),
    )
    _create_records(
        "methods",
        *map(_required, ("user_id", "name", "modality")),
        _required("unseen", sa.Boolean),
        _required("description"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"]),
        sa.UniqueConstraint("user_id", "name"),
    )
    _create_records(
        "submissions",
        *map(_required, ("method_id", "benchmark_id")),
        _required("published", sa.Boolean),
        _required("state"),
        _required("tries", sa.Integer),
        sa.Column("score", sa.Double),
        sa.Column("seconds", sa.Double),
        _required("figures", sa.JSON),
        *map(_required, ("digest", "filename")),
        _required("details", sa.JSON),
        sa.ForeignKeyConstraint(["method_id"], ["methods.id"]),
        sa.ForeignKeyConstraint(["benchmark_id"], ["benchmarks.id"]),
        sa.UniqueConstraint("method_id", "benchmark_id", "digest"),
    )
    op.create_table(
        "uploads",
        sa.Column("submission_id", sa.String, primary_key=True),
        _required("content", sa.LargeBinary),
        sa.ForeignKeyConstraint(["submission_id"], ["submissions.id"], ondelete="CASCADE"),
    )
    for table, *columns in (
        ("credentials", "user_id"),
        ("counters", "expires"),
        ("submissions", "benchmark_id"),
        ("submissions", "state", "created"),
    ):
        op.create_index("_".join(["ix", table, *columns]), table, columns)
