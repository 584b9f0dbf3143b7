"""The pages of leaderboards, submissions and methods."""

import math
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Query, Response, UploadFile

from sixdof.evaluate.tasks import BOP_TASKS
from sixdof.report.tables import FORMATS
from sixdof.server import benchmarks, page_tables, submissions
from sixdof.server.browser import TheVisit, Visit, check_form, see
from sixdof.server.context import TheServer, download
from sixdof.server.leaderboard import PAGE_ROWS, Selection, leaderboard
from sixdof.server.refusals import Refusal
from sixdof.server.submissions import Entry
from sixdof.server.views import Id, Modality, submission_view

router = APIRouter()
forms = APIRouter(dependencies=[Depends(check_form)])
uploads = APIRouter(dependencies=[Depends(check_form)])


@router.get("/")
def home(visit: TheVisit) -> Response:
    found = benchmarks.listed(visit.server.db)
    if not found:
        return visit.page("empty")
    return see(_first_board(found[0].task, [one.task for one in found], found[0].dataset))


def _first_board(task: str, tasks: list[str], dataset: str) -> str:
    return page_tables.board_link(
        task, Selection(dataset=dataset if tasks.count(task) < 2 else None)
    )


@router.get("/leaderboards/{task}")
def board(visit: TheVisit, task: str, wanted: Annotated[Selection, Query()]) -> Response:
    found, ranked = benchmarks.listed(visit.server.db), leaderboard(visit.server.db, task, wanted)
    tasks = [one.task for one in found]
    table, sorted_by = page_tables.board_table(ranked, wanted)
    return visit.page(
        "leaderboard",
        board=ranked,
        wanted=wanted,
        table=table,
        sorted_by=sorted_by,
        tasks={one.task: _first_board(one.task, tasks, one.dataset) for one in found},
        datasets=[(one.dataset, one.dataset) for one in found if one.task == task],
        link=partial(page_tables.board_link, task, wanted),
        pages=math.ceil(ranked.total / PAGE_ROWS),
    )


@router.get("/leaderboards/{task}/export.{ending}")
def export(
    server: TheServer,
    task: str,
    ending: Literal["csv", "md", "tex"],
    wanted: Annotated[Selection, Query()],
) -> Response:
    ranked, form = leaderboard(server.db, task, wanted, whole=True), FORMATS[ending]
    text = form.write(page_tables.board_table(ranked, wanted)[0])
    return download(f"{task}-{ranked.dataset or 'overall'}.{ending}", text, form.media_type)


@router.get("/submit")
def upload_form(visit: TheVisit, benchmark: str = "") -> Response:
    return _upload_page(visit, None, benchmark=benchmark)


def _upload_page(visit: Visit, refusal: Refusal | None, **given: object) -> Response:
    own = submissions.own(visit.server.db, visit.member)
    return visit.page(
        "submit",
        refusal,
        given=given,
        benchmarks=benchmarks.listed(visit.server.db),
        methods=sorted({one.method.name for one in own}),
    )


@uploads.post("/submit")
def upload(
    visit: TheVisit,
    file: UploadFile,
    benchmark: Annotated[str, Form()],
    method: Annotated[str, Form()] = "",
    modality: Annotated[Modality | None, Form()] = None,
    unseen: Annotated[bool | None, Form()] = None,
) -> Response:
    task, _, dataset = benchmark.partition("/")
    entry = Entry(method, modality, unseen, False, file.filename or "")
    try:
        submission, _ = visit.server.submit(visit.member, task, dataset, entry, file)
    except Refusal as refusal:
        return _upload_page(visit, refusal, benchmark=benchmark, **vars(entry))
    return see(f"/submissions/{submission.id}")


@router.get("/submissions/{id}")
def submission(visit: TheVisit, id: Id) -> Response:
    found = submissions.visible(visit.server.db, visit.user, id)
    view = submission_view(found, visit.user, full=True)
    return visit.page(
        "submission",
        one=view,
        status=page_tables.status_of(found),
        hidden=not found.benchmark.public_truth,
        keys=BOP_TASKS[view.task][1],
        tables=list(page_tables.breakdown_tables(view.task, view.details or {})),
        charts=list(page_tables.threshold_charts(view.method.name, view.details or {})),
    )


@router.get("/submissions/{id}/file")
def uploaded_file(visit: TheVisit, id: Id) -> Response:
    return download(*submissions.file_of(visit.server.db, visit.member, id))


@forms.post("/submissions/{id}/publish")
def publish(visit: TheVisit, id: Id, published: Annotated[bool, Form()]) -> Response:
    submissions.set_published(visit.server.db, visit.member, id, published)
    return see(f"/submissions/{id}")


@forms.post("/submissions/{id}/delete")
def delete(visit: TheVisit, id: Id) -> Response:
    submissions.remove(visit.server.db, visit.member, id)
    return see("/account")


@router.get("/methods/{id}")
def method(visit: TheVisit, id: Id) -> Response:
    found, entered = submissions.method_with_submissions(visit.server.db, visit.user, id)
    table = page_tables.submissions_table(entered, with_method=False)
    return visit.page("method", method=found, table=table)


@forms.post("/methods/{id}")
def describe(
    visit: TheVisit,
    id: Id,
    modality: Annotated[Modality, Form()],
    unseen: Annotated[bool, Form()],
    description: Annotated[str, Form()] = "",
) -> Response:
    submissions.describe_method(visit.server.db, visit.member, id, modality, unseen, description)
    return see(f"/methods/{id}")


@router.get("/docs")
def api_reference(visit: TheVisit) -> Response:
    return visit.page("api", paths=visit.request.app.openapi()["paths"])
