"""Scores as tables for people."""

from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import typer

from sixdof.cli.console import print_notes, print_table

if TYPE_CHECKING:
    from sixdof.evaluate.classic import ClassicScores
    from sixdof.evaluate.coco import CocoScores
    from sixdof.evaluate.detection import DetectionScores
    from sixdof.evaluate.industryshapes import IndustryShapesRow
    from sixdof.evaluate.nocs import NocsScores
    from sixdof.evaluate.scores import Scores

_NOCS_METRICS = ["iou25", "iou50", "iou75", "5deg2cm", "5deg5cm", "10deg2cm", "10deg5cm"]
_STEPS = range(1, 11)


class Breakdown(StrEnum):
    OBJECT = "object"
    SCENE = "scene"
    THRESHOLD = "threshold"


def print_localization(name: str, scores: "Scores", breakdowns: list[Breakdown]) -> None:
    n = scores.estimates
    dropped = f" ({n.beyond_count} beyond the instance count, {n.not_a_target} not for a target)"
    _print_heading(
        name, scores, "BOP19 localization", f"{n.scored} of {n.given} estimates scored{dropped}"
    )
    for breakdown in breakdowns:
        typer.echo()
        if breakdown is Breakdown.THRESHOLD:
            curves = scores.per_threshold
            vsd = [sum(taus) / len(taus) for taus in zip(*curves.get("vsd", []), strict=True)]
            labels = [f"{k / 20:.2f} | {5 * k} px" for k in _STEPS]
            rows = zip(
                labels, vsd or [None] * len(labels), curves["mssd"], curves["mspd"], strict=True
            )
            total = ["All", scores.ar_vsd, scores.ar_mssd, scores.ar_mspd]
            print_table(["Threshold", "VSD", "MSSD", "MSPD"], [*rows, total], total=True)
        else:
            parts = scores.per_object if breakdown is Breakdown.OBJECT else scores.per_scene
            cells = [
                [i, r.targets, r.ar, r.ar_vsd, r.ar_mssd, r.ar_mspd]
                for i, r in [*parts.items(), ("All", scores)]
            ]
            print_table(
                [breakdown.title(), "Targets", "AR", "VSD", "MSSD", "MSPD"], cells, total=True
            )
    print_notes(scores.notes)


def print_detection(name: str, scores: "DetectionScores", breakdowns: list[Breakdown]) -> None:
    n = scores.estimates
    dropped = (
        f"; the protocol drops {n.beyond_limit} beyond an image's limit, {n.other_image} in other "
        f"images and {n.absent_object} of objects absent from their image"
    )
    _print_heading(
        name, scores, "BOP24 6D detection", f"{n.scored} of {n.given} estimates scored{dropped}"
    )
    typer.echo()
    parts = [*scores.per_object.items(), ("Mean", scores)]
    cells = [[i, p.targets, p.ap, p.ap_mssd, p.ap_mspd, p.ap_mssd_mm] for i, p in parts]
    print_table(["Object", "Targets", "AP", "MSSD", "MSPD", "MSSD mm"], cells, total=True)
    if Breakdown.THRESHOLD in breakdowns:
        typer.echo()
        labels = [f"{k / 20:.2f} | {5 * k} px | {2 * k} mm" for k in _STEPS]
        print_table(
            ["Threshold", "MSSD", "MSPD", "MSSD mm"],
            zip(labels, *scores.per_threshold.values(), strict=True),
        )
    by_scene = ["AP ranks all of an object's estimates together, so it has no table by scene."]
    print_notes(scores.notes + by_scene * (Breakdown.SCENE in breakdowns))


def print_coco(name: str, scores: "CocoScores", _: list[Breakdown]) -> None:
    what = "masks" if scores.kind == "segm" else "modal boxes" if scores.modal else "amodal boxes"
    counts = "{scored} of {given} detections scored".format(**scores.estimates)
    if scores.estimates["scored"] < scores.estimates["given"]:
        counts += " (the rest are empty, surplus, or for other images or objects)"
    _print_heading(name, scores, f"COCO {what}", counts)
    typer.echo()
    keys = ["AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large", "AR1", "AR100"]
    parts = [*scores.per_object.items(), ("Mean", scores.metrics)]
    cells = [[i, *(own[key] if own[key] >= 0 else None for key in keys)] for i, own in parts]
    print_table(["Object", *keys], cells, total=True)
    print_notes(scores.notes)


def print_classic(scores: "ClassicScores") -> None:
    typer.echo()
    rows = [[name, value, scores.object_mean[name]] for name, value in scores.pooled.items()]
    print_table(["Metric", "All targets", "Mean over objects"], rows)
    print_notes(
        [
            "auc is the true area up to 100 mm; auc_posecnn is the convention that papers quote.",
            f"add(-s) is add_s for the objects {scores.symmetric_ids}, and add for the rest.",
        ]
    )


def print_nocs(scores: "NocsScores", extra: list[str]) -> None:
    from sixdof.evaluate.nocs import VARIANTS

    metrics = list(dict.fromkeys(_NOCS_METRICS + extra))
    typer.echo("{images} images, {gt} true boxes, {pred} predictions".format(**scores.counts))
    typer.echo(f"\nmAP, exact: {VARIANTS['exact']}")
    exact = scores.ap["exact"]
    print_table(
        ["Class", *metrics],
        [[name, *(exact[m][name] for m in metrics)] for name in exact["iou25"]],
        total=True,
    )
    typer.echo("\nTo compare with papers, use these means:")
    published = [name for name in VARIANTS if name != "exact"]
    print_table(
        ["Variant", *metrics], [[v, *(scores.ap[v][m]["mean"] for m in metrics)] for v in published]
    )
    print_notes([f"{name} is {VARIANTS[name]}." for name in published] + scores.notes)


def print_industryshapes(rows: dict[str, "IndustryShapesRow"]) -> None:
    header = ["Set", "ADD 0.1d", "MSPD", "MSSD", "VSD", "AR", "Box mAP", "Mask mAP"]
    print_table(header, [[name, *row.figures.values()] for name, row in rows.items()])
    print_notes(dict.fromkeys(note for row in rows.values() for note in row.notes))


PRINTERS: dict[str, Callable[[str, Any, list[Breakdown]], None]] = {
    "localization": print_localization,
    "detection": print_detection,
    "bbox": print_coco,
    "segm": print_coco,
}


def _print_heading(
    name: str, scores: "Scores | DetectionScores | CocoScores", task: str, counts: str
) -> None:
    typer.echo(f"{name} on {scores.dataset}/{scores.split}: {task}")
    typer.echo(
        counts
        + (f"; {scores.time_per_image:.3g} s per image" if scores.time_per_image >= 0 else "")
    )
