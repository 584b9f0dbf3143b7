"""Published scores in order: of one benchmark, or over all the data sets of a task."""

from bisect import bisect_right
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Double, SQLColumnExpression, Subquery, case, cast, func, null, select

from sixdof.evaluate.tasks import BOP_TASKS
from sixdof.server import benchmarks
from sixdof.server.database import Database
from sixdof.server.refusals import Refusal
from sixdof.server.schema import IS_PUBLIC, Benchmark, Method, Submission, User
from sixdof.server.views import Modality, moment

PAGE_ROWS = 50


class Selection(BaseModel):
    dataset: str | None = Field(
        default=None, description="Without one: the mean over the data sets."
    )
    modality: Modality | None = None
    objects: Literal["seen", "unseen"] | None = None
    sort: str | None = Field(
        default=None, description="A key of `columns`, or method, user, time or date."
    )
    order: Literal["asc", "desc"] | None = Field(
        default=None, description="By default the best first."
    )
    page: int = Field(default=1, ge=1, le=10**6)


class Row(BaseModel):
    rank: int = Field(description="By score, among the rows that pass the filters. Ties share one.")
    submission_id: str | None = Field(
        description="None in the overall table, whose rows are methods."
    )
    method_id: str
    method: str
    user: str
    modality: str
    unseen: bool
    scores: dict[str, float]
    time_per_image: float | None
    date: datetime


class Leaderboard(BaseModel):
    task: str
    dataset: str | None
    columns: dict[str, str] = Field(description="The keys of `scores`, with their labels.")
    sort: str
    order: Literal["asc", "desc"]
    total: int
    rows: list[Row]


def leaderboard(db: Database, task: str, wanted: Selection, *, whole: bool = False) -> Leaderboard:
    """One page of it, unless `whole`."""
    found = benchmarks.matching(db, task, wanted.dataset)
    labels, entries = _of_benchmark(found[0]) if wanted.dataset else _overall(found)
    scores = dict(zip(labels, list(entries.c)[-len(labels) :], strict=True))
    rising: dict[str, SQLColumnExpression[Any]] = {
        "method": func.lower(Method.name),
        "user": User.folded_name,
        "time": entries.c.seconds,
    }
    keys = {**scores, **rising, "date": entries.c.created}
    first = next(iter(scores))
    if (sort := wanted.sort or first) not in keys:
        raise Refusal(f"cannot sort by that; there is {', '.join(keys)}")
    order = wanted.order or ("asc" if sort in rising else "desc")

    filters = [Method.modality == wanted.modality] * bool(wanted.modality)
    filters += [Method.unseen == (wanted.objects == "unseen")] * bool(wanted.objects)
    chosen = select().select_from(entries).join(Method, Method.id == entries.c.method_id)
    chosen = chosen.where(*filters)
    query = (
        chosen.add_columns(
            Method.name, Method.modality, Method.unseen, User.name.label("user"), entries
        )
        .join(User, User.id == Method.user_id)
        .order_by((keys[sort].asc() if order == "asc" else keys[sort].desc()).nulls_last())
        .order_by(scores[first].desc(), entries.c.created, entries.c.method_id)
    )
    if not whole:
        query = query.limit(PAGE_ROWS).offset(PAGE_ROWS * (wanted.page - 1))
    # Ranks come from the bare scores: SQL's rank() is slower, since it sorts whole rows.
    with db() as session:
        rows = session.connection().execute(query).all()
        every = sorted(session.connection().scalars(chosen.add_columns(scores[first])).all())
    if wanted.page > 1 and not rows:
        raise Refusal(f"the leaderboard has no page {wanted.page}", 404)
    return Leaderboard(
        task=task,
        dataset=wanted.dataset and found[0].dataset,
        columns=labels,
        sort=sort,
        order=order,
        total=len(every),
        rows=[
            Row(
                rank=1 + len(every) - bisect_right(every, row.score),
                submission_id=row.id,
                method_id=row.method_id,
                method=row.name,
                user=row.user,
                modality=row.modality,
                unseen=row.unseen,
                scores=dict(zip(labels, row[-len(labels) :], strict=True)),
                time_per_image=row.seconds,
                date=moment(row.created),
            )
            for row in rows
        ],
    )


def _of_benchmark(benchmark: Benchmark) -> tuple[dict[str, str], Subquery]:
    """The labels of the scores, and a row for each submission that ends in those scores."""
    labels = {key: label for label, key in BOP_TASKS[benchmark.task][1].items()}
    others = [
        Submission.figures[key].as_float().label(f"score_{k}") for k, key in enumerate(labels)
    ]
    columns = Submission.id, Submission.method_id, Submission.seconds, Submission.created
    query = select(*columns, Submission.score, *others[1:])
    return labels, query.where(Submission.benchmark_id == benchmark.id, IS_PUBLIC).subquery()


def _overall(found: list[Benchmark]) -> tuple[dict[str, str], Subquery]:
    """Likewise for each method that has entered every data set, with its best on each."""
    best = [func.max(case((Submission.benchmark_id == one.id, Submission.score))) for one in found]
    mean = sum(best[1:], best[0]) / len(best)
    query = (
        select(
            null().label("id"),
            Submission.method_id,
            cast(null(), Double).label("seconds"),
            func.max(Submission.created).label("created"),
            mean.label("score"),
            *(score.label(f"score_{k}") for k, score in enumerate(best)),
        )
        .where(Submission.benchmark_id.in_([one.id for one in found]), IS_PUBLIC)
        .group_by(Submission.method_id)
        .having(mean.is_not(None))
    )
    measure = next(iter(BOP_TASKS[found[0].task][1]))
    labels = {f"dataset:{one.dataset}": one.dataset for one in found}
    return {"mean": f"Mean {measure}"} | labels, query.subquery()
