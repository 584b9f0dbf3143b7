"""`sixdof eval`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sixdof.cli.console import JsonFlag, Split, Threads, print_json, print_table, progress_bar
from sixdof.errors import SixdofError

if TYPE_CHECKING:
    from sixdof.evaluate.scores import Recall, Scores

_RECALL_HEADER = ["Targets", "AR", "VSD", "MSSD", "MSPD"]


class Task(StrEnum):
    LOCALIZATION = "localization"


class Breakdown(StrEnum):
    OBJECT = "object"
    SCENE = "scene"
    THRESHOLD = "threshold"


def evaluate(
    results: Annotated[list[Path], typer.Argument(help="Pose estimates in BOP's CSV format.")],
    dataset: Annotated[
        list[Path], typer.Option(help="A BOP data set, or a folder of them. May be repeated.")
    ],
    task: Annotated[Task, typer.Option(help="The benchmark's task.")] = Task.LOCALIZATION,
    split: Split = None,
    targets: Annotated[Path | None, typer.Option(help="Another targets file.")] = None,
    by: Annotated[
        list[Breakdown] | None,
        typer.Option(help="Tables to show. Default: object. May be repeated."),
    ] = None,
    eval_path: Annotated[
        Path | None, typer.Option(help="Write NAME/scores_bop19.json in this folder, as BOP does.")
    ] = None,
    vsd_delta: Annotated[
        float | None, typer.Option(help="VSD's visibility tolerance in mm. Default: 15; ITODD 5.")
    ] = None,
    image_size: Annotated[
        str | None, typer.Option(metavar="WxH", help="For a data set without any images.")
    ] = None,
    threads: Threads = None,
    as_json: JsonFlag = False,
) -> None:
    """Score pose estimates as the BOP benchmark does."""
    from sixdof.evaluate.scorer import Scorer
    from sixdof.evaluate.scores import mean_recall
    from sixdof.evaluate.submissions import datasets_for
    from sixdof.formats.results_csv import read_results

    outputs = _official_paths(results, eval_path) if eval_path else []
    size = _parse_size(image_size) if image_size else None
    tables = [read_results(path) for path in results]
    datasets = datasets_for(results, dataset, split)
    done: dict[int, Scores] = {}
    with progress_bar("Scoring") as progress:
        for one in dict.fromkeys(datasets):
            scorer = Scorer(
                one,
                targets=targets,
                vsd_delta_mm=vsd_delta,
                image_size=size,
                threads=threads,
                progress=progress,
            )
            done |= {k: scorer.score(table) for k, table in enumerate(tables) if datasets[k] is one}
    scores = [done[k] for k in range(len(results))]
    for one_score, path in zip(scores, outputs, strict=False):
        one_score.write_official(path)

    mean = mean_recall(scores) if len({d.root for d in datasets}) == len(results) > 1 else None
    if as_json:
        each = [s.as_dict() | {"file": str(path)} for s, path in zip(scores, results, strict=True)]
        print_json(
            each[0] if len(each) == 1 else {"results": each, "mean": mean and mean.as_dict()}
        )
        return
    for one_score, path in zip(scores, results, strict=True):
        print_scores(str(path), one_score, by or [Breakdown.OBJECT])
        if len(scores) > 1:
            typer.echo()
    if len(scores) > 1:
        rows = [_row(path.name, s) for s, path in zip(scores, results, strict=True)]
        rows += [_row("Mean over data sets", mean)] if mean else []
        print_table(["Results", *_RECALL_HEADER], rows, total=bool(mean))


def print_scores(name: str, scores: "Scores", breakdowns: list[Breakdown]) -> None:
    counts = scores.estimates
    typer.echo(f"{name} on {scores.dataset}/{scores.split}: BOP19 localization")
    typer.echo(
        f"{counts.scored} of {counts.given} estimates scored ({counts.beyond_count} beyond the "
        f"instance count, {counts.not_a_target} not for a target)"
        + (f"; {scores.time_per_image:.3g} s per image" if scores.time_per_image >= 0 else "")
    )
    for breakdown in breakdowns:
        typer.echo()
        if breakdown is Breakdown.THRESHOLD:
            _print_thresholds(scores)
        else:
            parts = scores.per_object if breakdown is Breakdown.OBJECT else scores.per_scene
            rows = [*(_row(i, recall) for i, recall in parts.items()), _row("All", scores)]
            print_table([breakdown.title(), *_RECALL_HEADER], rows, total=True)
    for note in scores.notes:
        typer.echo(f"Note: {note}")


def _print_thresholds(scores: "Scores") -> None:
    from sixdof.evaluate.protocol import FRACTIONS, PIXELS

    curves = scores.per_threshold
    vsd = [sum(taus) / len(taus) for taus in zip(*curves.get("vsd", []), strict=True)]
    labels = [
        f"{fraction:.2f} | {px:.0f} px" for fraction, px in zip(FRACTIONS, PIXELS, strict=True)
    ]
    rows = zip(labels, vsd or [None] * len(labels), curves["mssd"], curves["mspd"], strict=True)
    total = ["All", scores.ar_vsd, scores.ar_mssd, scores.ar_mspd]
    print_table(["Threshold", "VSD", "MSSD", "MSPD"], [*rows, total], total=True)


def _row(label: object, recall: "Recall") -> list[object]:
    return [label, recall.targets, recall.ar, recall.ar_vsd, recall.ar_mssd, recall.ar_mspd]


def _official_paths(results: list[Path], eval_path: Path) -> list[Path]:
    from sixdof.formats.files import check_outputs

    paths = [eval_path / path.stem / "scores_bop19.json" for path in results]
    check_outputs(paths)
    return paths


def _parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d{1,9})\s*[xX,]\s*(\d{1,9})\s*", text)):
        raise SixdofError(f"--image-size is {text!r}, expected width and height like 640x480")
    return int(match[1]), int(match[2])
