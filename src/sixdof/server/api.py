"""The JSON API. It takes tokens and never cookies, so another site cannot call it as a user."""

from typing import Annotated, Any, TypeAlias

from fastapi import APIRouter, Depends, Form, Query, Response, UploadFile
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from sixdof.server import accounts, benchmarks, submissions
from sixdof.server.context import TheServer, download
from sixdof.server.leaderboard import Leaderboard, Selection, leaderboard
from sixdof.server.refusals import Refusal
from sixdof.server.schema import User
from sixdof.server.submissions import Entry
from sixdof.server.views import (
    BenchmarkView,
    Id,
    MethodPage,
    Modality,
    SubmissionView,
    method_view,
    submission_view,
)


class Problem(BaseModel):
    detail: str


class Publication(BaseModel):
    published: bool


class Description(BaseModel):
    modality: Modality
    unseen: bool
    description: str = ""


_REFUSED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Refused, for the reason in `detail`."}
}
router = APIRouter(prefix="/api", responses=_REFUSED)
uploads = APIRouter(prefix="/api", responses=_REFUSED)
_bearer = HTTPBearer(auto_error=False, description="A token from your account's page.")


def _viewer(
    server: TheServer, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> User | None:
    user = given and accounts.holder_of(server.db, given.credentials, token=True)
    if given and not user:
        raise unknown("the token is wrong or revoked")
    return user or None


Viewer: TypeAlias = Annotated[User | None, Depends(_viewer)]


async def _caller(user: Viewer) -> User:
    if user is None:
        raise unknown("this needs a token")
    return user


Caller: TypeAlias = Annotated[User, Depends(_caller)]


def unknown(reason: str) -> Refusal:
    challenge = {"WWW-Authenticate": "Bearer"}
    return Refusal(f"{reason}; make one on your account's page", 401, challenge)


@router.get("/benchmarks")
def list_benchmarks(server: TheServer) -> list[BenchmarkView]:
    """The data sets and tasks that take submissions."""
    found = benchmarks.listed(server.db)
    return [BenchmarkView.model_validate(one, from_attributes=True) for one in found]


@router.get("/leaderboards/{task}")
def get_leaderboard(
    server: TheServer, task: str, wanted: Annotated[Selection, Query()]
) -> Leaderboard:
    """Published scores, 50 to a page."""
    return leaderboard(server.db, task, wanted)


@uploads.post(
    "/submissions",
    status_code=201,
    responses={200: {"model": SubmissionView, "description": "This file was submitted before."}},
)
def submit(
    server: TheServer,
    user: Caller,
    response: Response,
    file: UploadFile,
    method: Annotated[str, Form()],
    dataset: Annotated[str | None, Form()] = None,
    task: Annotated[str | None, Form()] = None,
    modality: Annotated[Modality | None, Form()] = None,
    unseen: Annotated[bool | None, Form()] = None,
    publish: Annotated[bool, Form()] = False,
) -> SubmissionView:
    """Queue a results file for scoring. Sending it again makes no second submission."""
    entry = Entry(method, modality, unseen, publish, file.filename or "")
    submission, is_new = server.submit(user, task, dataset, entry, file)
    response.status_code = 201 if is_new else 200
    return submission_view(submission, user, full=True)


@router.get("/submissions")
def list_own_submissions(server: TheServer, user: Caller) -> list[SubmissionView]:
    """Your submissions, the newest first."""
    return [submission_view(one, user) for one in submissions.own(server.db, user)]


@router.get("/submissions/{id}")
def get_submission(server: TheServer, user: Viewer, id: Id) -> SubmissionView:
    """One of yours, or a published one."""
    return submission_view(submissions.visible(server.db, user, id), user, full=True)


@router.patch("/submissions/{id}")
def publish(server: TheServer, user: Caller, id: Id, change: Publication) -> SubmissionView:
    """Publish one of yours, or make it private again."""
    submissions.set_published(server.db, user, id, change.published)
    return get_submission(server, user, id)


@router.delete("/submissions/{id}", status_code=204)
def delete_submission(server: TheServer, user: Caller, id: Id) -> None:
    """Delete one of yours. It still counts towards the day's limit."""
    submissions.remove(server.db, user, id)


@router.get("/submissions/{id}/file", response_class=Response)
def get_file(server: TheServer, user: Caller, id: Id) -> Response:
    """The file that you uploaded."""
    return download(*submissions.file_of(server.db, user, id))


@router.get("/methods/{id}")
def get_method(server: TheServer, user: Viewer, id: Id) -> MethodPage:
    """A method, with those of its submissions that you may see."""
    method, found = submissions.method_with_submissions(server.db, user, id)
    views = [submission_view(one, user) for one in found]
    return MethodPage(**method_view(method).model_dump(), submissions=views)


@router.put("/methods/{id}")
def describe_method(server: TheServer, user: Caller, id: Id, change: Description) -> MethodPage:
    """Change what one of your methods says of itself."""
    submissions.describe_method(server.db, user, id, **change.model_dump())
    return get_method(server, user, id)
