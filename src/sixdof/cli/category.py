"""`sixdof category`: predict, train and ablate."""

from pathlib import Path
from typing import Annotated

import typer

from sixdof.category.recipe import Backbone, Input, Recipe, Solver, SymmetryHandling
from sixdof.cli.console import (
    BoxOverlay,
    CameraFile,
    DepthFile,
    DepthScale,
    DepthUnits,
    JsonFlag,
    MaskFiles,
    RgbFile,
    Scheduler,
    Threads,
    print_json,
    print_table,
    progress_bar,
    refuse_options,
    words,
)
from sixdof.cluster.connect import on_cluster
from sixdof.errors import SixdofError

app = typer.Typer(no_args_is_help=True, help="Pose and size from a category, without a mesh.")

_DEFAULT = Recipe()
Data = Annotated[
    Path | None,
    typer.Argument(
        help="A folder of meshes for each category, or a NOCS data set. Default: generated."
    ),
]
Up = Annotated[str, typer.Option(help="The meshes' upright axis: y or z.")]
Round = Annotated[
    str | None,
    typer.Option(help="The categories that are round about their up axis. Default: measured."),
]
TrainingSplit = Annotated[str | None, typer.Option(help="Of a NOCS data set. Default: training.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, ... Default: a GPU if there is one.")]


@app.command()
def predict(
    context: typer.Context,
    depth: DepthFile = None,
    camera: CameraFile = None,
    mask: MaskFiles = None,
    category: Annotated[
        list[str] | None, typer.Option(help="Of all masks, or of each. Without masks: only these.")
    ] = None,
    rgb: RgbFile = None,
    overlay: BoxOverlay = None,
    depth_units: DepthUnits = None,
    depth_scale: DepthScale = None,
    dataset: Annotated[
        Path | None, typer.Option(help="A whole NOCS or BOP data set instead.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="The data set's results, a .json file.")] = None,
    split: Annotated[str | None, typer.Option(help="Default: the test split.")] = None,
    true_masks: Annotated[
        bool, typer.Option("--true-masks", help="Use a NOCS data set's masks and categories.")
    ] = False,
    detections: Annotated[Path | None, typer.Option(help="A folder of Mask R-CNN pickles.")] = None,
    model: Annotated[Path | None, typer.Option(help="One from `category train`.")] = None,
    solver: Annotated[Solver | None, typer.Option(help="Default: the model's.")] = None,
    min_score: Annotated[
        float | None, typer.Option(min=0, max=1, help="Default: 0 with masks, else 0.3.")
    ] = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    as_json: JsonFlag = False,
) -> None:
    """Find objects' pose, size and category in a frame or a data set."""
    from sixdof.formats.files import check_outputs

    check_outputs([out, overlay], [depth, camera, rgb, model, *(mask or [])])
    if dataset:
        from sixdof.category.submission import predict_dataset
        from sixdof.formats.coco import is_coco_file

        of_frame = "depth camera mask category rgb overlay depth_units depth_scale"
        refuse_options(context.params, of_frame.split(), "with --dataset")
        if not (out and is_coco_file(out)):
            raise SixdofError("--dataset needs --out, a file ending in .json")
        with on_cluster(scheduler), progress_bar("Predicting") as progress:
            results = predict_dataset(
                dataset,
                model,
                out=out,
                split=split,
                true_masks=true_masks,
                detections=detections,
                solver=solver,
                min_score=min_score,
                threads=threads,
                progress=progress,
            )
        images, boxes = (
            len(results["images"]),
            sum(len(i["pred_scores"]) for i in results["images"]),
        )
        if as_json:
            return print_json({"out": str(out), "images": images, "objects": boxes})
        return typer.echo(f"{out}: {boxes} objects in {images} images")

    refuse_options(
        context.params,
        ["out", "split", "true_masks", "detections", "scheduler"],
        "without --dataset",
    )
    if not (depth and camera):
        raise SixdofError("give --depth F --camera F, or --dataset DIR --out F.json")
    from sixdof.category.predictor import CategoryPredictor
    from sixdof.cli.boxes import BoxJob

    job = BoxJob(depth, camera, rgb, mask, overlay, depth_units, depth_scale)
    names = [name for text in category or [] for name in words(text)]
    predictor = CategoryPredictor(model, solver=solver, threads=threads)
    wanted = names[0] if len(names) == 1 else names or None
    found = job.run(
        lambda frame, masks: predictor.predict(
            frame.depth_mm, frame.camera, masks, wanted, rgb=frame.rgb, min_score=min_score
        )
    )
    if mask and not found and not min_score:
        raise SixdofError(
            f"{mask[0]}: the mask covers too little of the depth image's measurements"
        )
    return job.report(found, as_json)


@app.command()
def train(
    out: Annotated[Path, typer.Option(help="The model, a .npz file.")],
    data: Data = None,
    split: TrainingSplit = None,
    up: Up = "y",
    symmetric: Round = None,
    steps: Annotated[int, typer.Option(min=1, help="1,000 give a usable model.")] = _DEFAULT.steps,
    batch: int = _DEFAULT.batch,
    seed: int = _DEFAULT.seed,
    backbone: Backbone = _DEFAULT.backbone,
    symmetry: SymmetryHandling = _DEFAULT.symmetry,
    inlier_loss: Annotated[
        bool, typer.Option(help="Reward coordinates that fit one pose.")
    ] = False,
    features: Annotated[Input, typer.Option("--input")] = _DEFAULT.input,
    solver: Solver = _DEFAULT.solver,
    refine: Annotated[bool, typer.Option(help="Train the refiner too.")] = _DEFAULT.refine,
    device: Device = None,
    threads: Threads = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a model. If it is stopped, the same command goes on where it was."""
    from sixdof.category.training import train_categories

    recipe = Recipe(backbone, symmetry, inlier_loss, features, solver, refine, steps, batch, seed)
    with progress_bar("Training") as progress:
        learned = train_categories(
            out,
            data,
            recipe,
            split=split,
            up=up,
            symmetric=None if symmetric is None else words(symmetric),
            device=device,
            threads=threads,
            progress=progress,
        )
    if as_json:
        return print_json({"out": str(out), "categories": learned, "recipe": recipe})
    names = (
        one.name + " (round)" * one.round + " (either way up)" * one.reversible for one in learned
    )
    return typer.echo(f"{out}: a model of {', '.join(names)}")


@app.command()
def ablate(
    out: Annotated[Path, typer.Option(help="A folder for the models, so that a run can resume.")],
    data: Data = None,
    test: Annotated[Path | None, typer.Option(help="Other meshes or frames to test on.")] = None,
    axes: Annotated[
        str | None, typer.Option(help="Some of symmetry, solver, backbone, refine, input.")
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="For each model.")] = 600,
    seeds: Annotated[int, typer.Option(min=1)] = 3,
    views: Annotated[int, typer.Option(min=1, help="To test on.")] = 1200,
    split: TrainingSplit = None,
    up: Up = "y",
    symmetric: Round = None,
    device: Device = None,
    threads: Threads = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare design choices, changing one at a time."""
    from sixdof.category.ablation import AXES, ablate_categories

    with progress_bar("Training and testing") as progress:
        done = ablate_categories(
            out,
            data,
            test=test,
            axes=words(axes.lower()) if axes else AXES,
            steps=steps,
            seeds=seeds,
            views=views,
            split=split,
            up=up,
            symmetric=None if symmetric is None else words(symmetric),
            device=device,
            threads=threads,
            progress=progress,
        )
    if as_json:
        return print_json({"counts": done.counts, "rows": [row._asdict() for row in done.rows]})
    means = {"10deg5cm": "Mean", "5deg5cm": "5 deg 5 cm", "size": "Size"}
    rows = [
        [
            f"{row.axis} {row.choice}",
            *(f"{100 * row.over_seeds('10deg5cm', name)[0]:.0f}" for name in done.counts),
            *("{:.1f} ± {:.1f}".format(*(100 * x for x in row.over_seeds(key))) for key in means),
        ]
        for row in done.rows
    ]
    print_table(["Change", *done.counts, *means.values()], rows)
    return typer.echo(
        f"Percent within 10 deg 5 cm unless named, on {sum(done.counts.values())} views; "
        f"± is the standard deviation over {seeds} seeds."
    )
