"""What the API and the pages may show of the database's rows."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeAlias

from fastapi import Path
from pydantic import BaseModel, Field

from sixdof.server.schema import ID_PATTERN, Method, State, Submission, User
from sixdof.server.worker import FAILURE

Id: TypeAlias = Annotated[str, Path(pattern=ID_PATTERN)]
Modality: TypeAlias = Literal["rgb", "rgbd", "depth"]


class BenchmarkView(BaseModel):
    task: str
    dataset: str
    public_truth: bool = Field(description="Whether submissions show their breakdowns.")


class MethodView(BaseModel):
    id: str
    name: str
    user: str
    modality: str
    unseen: bool = Field(description="Whether it works on objects that it was not trained on.")
    description: str


class SubmissionView(BaseModel):
    id: str
    method: MethodView
    task: str
    dataset: str
    created: datetime
    state: State
    published: bool
    scores: dict[str, float] = Field(description="Under the key names of `sixdof eval --json`.")
    time_per_image: float | None
    error: str | None
    filename: str | None = Field(description="Only its owner sees it.")
    details: dict[str, Any] | None = Field(
        default=None,
        description="Breakdowns, where the ground truth is public. Not given in lists.",
    )


class MethodPage(MethodView):
    submissions: list[SubmissionView]


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


def method_view(method: Method) -> MethodView:
    return MethodView(
        id=method.id,
        name=method.name,
        user=method.user.name,
        modality=method.modality,
        unseen=method.unseen,
        description=method.description,
    )


def submission_view(one: Submission, viewer: User | None, *, full: bool = False) -> SubmissionView:
    scored, own = one.state == State.SCORED, viewer and viewer.id == one.method.user_id
    return SubmissionView(
        id=one.id,
        method=method_view(one.method),
        task=one.benchmark.task,
        dataset=one.benchmark.dataset,
        created=moment(one.created),
        state=State(one.state),
        published=one.published,
        scores=one.figures if scored else {},
        time_per_image=one.seconds if scored else None,
        error=FAILURE if one.state == State.FAILED else None,
        filename=one.filename if own else None,
        details=one.details if full and scored and one.benchmark.public_truth else None,
    )
