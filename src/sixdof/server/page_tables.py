"""The site's tables and charts, in the report's components."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from sixdof.evaluate.tasks import BOP_TASKS, ERRORS, TITLES
from sixdof.report.charts import Chart, Series
from sixdof.report.tables import Cell, Table, Value, cell, seconds
from sixdof.server.leaderboard import Leaderboard, Selection
from sixdof.server.schema import State, Submission
from sixdof.server.settings import MODALITIES
from sixdof.server.views import moment


def board_link(task: str, wanted: Selection, path: str = "", **changes: Any) -> str:
    """The first page of this selection, with `changes`."""
    values = wanted.model_dump(exclude={"page"}) | changes
    query = urlencode({key: value for key, value in values.items() if value})
    return f"/leaderboards/{task}{path}{'?' * bool(query)}{query}"


def board_table(board: Leaderboard, wanted: Selection) -> tuple[Table, tuple[int, str]]:
    """Also the sorted column and its direction."""
    keys = {"rank": "#", "method": "Method", **board.columns, "time": "Time (s)"}
    keys |= {"modality": "Input", "objects": "Objects", "user": "By", "date": "Date"}
    timed = bool(board.dataset) or board.sort == "time"
    if not timed:
        del keys["time"]

    def heading(key: str, label: str) -> Cell:
        order = {"asc": "desc", "desc": "asc"}[board.order] if key == board.sort else None
        link = board_link(board.task, wanted, sort=key, order=order)
        return cell(label, None if key in ("rank", "modality", "objects") else link)

    rows: list[list[Value | Cell]] = []
    for row in board.rows:
        page = f"/submissions/{row.submission_id}" if board.dataset else f"/methods/{row.method_id}"
        figures: list[float | Cell] = list(row.scores.values())
        figures += [seconds(row.time_per_image)] * timed
        traits = MODALITIES[row.modality], "Unseen" if row.unseen else "Seen", row.user
        rows.append([row.rank, cell(row.method, page), *figures, *traits, f"{row.date:%Y-%m-%d}"])
    noun = "submission" if board.dataset else "method"
    title = f"{board.total:,} {noun}{'s' * (board.total != 1)}"
    table = Table(title, [heading(*one) for one in keys.items()], rows, bars=[2])
    direction = "ascending" if board.order == "asc" else "descending"
    return table, (list(keys).index(board.sort), direction)


def status_of(one: Submission) -> str:
    if one.state != State.SCORED:
        return one.state.title()
    return "Published" if one.published else "Private"


def submissions_table(found: list[Submission], *, with_method: bool) -> Table:
    header = ["Data set", "Method", "Score", "Status", "Task", "Submitted (UTC)"]
    rows: list[list[Value | Cell]] = [
        [
            cell(one.benchmark.dataset, f"/submissions/{one.id}"),
            cell(one.method.name, f"/methods/{one.method_id}"),
            one.score if one.state == State.SCORED else None,
            status_of(one),
            TITLES[one.benchmark.task],
            f"{moment(one.created):%Y-%m-%d %H:%M}",
        ]
        for one in found
    ]
    if with_method:
        return Table("Submissions", header, rows, bars=[2])
    return Table("Submissions", header[:1] + header[2:], [r[:1] + r[2:] for r in rows], bars=[1])


def breakdown_tables(task: str, details: dict[str, Any]) -> Iterator[Table]:
    keys = BOP_TASKS[task][1]
    for kind in ("Object", "Scene"):
        parts = sorted(details.get(f"per_{kind.lower()}", {}).items(), key=lambda p: int(p[0]))
        rows = [
            [f"{kind} {i}", *(own[key] if own[key] >= 0 else None for key in keys.values())]
            for i, own in parts
        ]
        if len(rows) > (kind == "Scene"):
            yield Table(f"By {kind.lower()}", [kind, *keys], rows, bars=[1])


def threshold_charts(method: str, details: dict[str, Any]) -> Iterator[Chart]:
    for key, curve in details.get("per_threshold", {}).items():
        measure, values = ("AP", curve["ap"]) if "ap" in curve else ("Recall", curve["recall"])
        if "taus" in curve:
            values = [sum(column) / len(column) for column in zip(*values, strict=True)]
        name, axis = ERRORS[key]
        series = Series(method, 0, curve["thresholds"], values)
        yield Chart(f"{measure} by {name} threshold", axis, [series])
