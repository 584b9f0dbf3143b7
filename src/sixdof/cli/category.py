"""`sixdof category`: predict, train and ablate."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sixdof.category.recipe import Backbone, Input, Recipe, Solver, SymmetryHandling
from sixdof.cli.console import (
    CameraFile,
    DepthFile,
    DepthScale,
    DepthUnits,
    JsonFlag,
    Threads,
    print_json,
    print_table,
    progress_bar,
    refuse_options,
    words,
)
from sixdof.errors import SixdofError, located

if TYPE_CHECKING:
    from sixdof.category.predictor import ObjectBox

app = typer.Typer(no_args_is_help=True, help="Pose and size from a category, without a mesh.")

_DEFAULT = Recipe()
Data = Annotated[
    Path | None,
    typer.Argument(
        help="A folder of meshes for each category, or a NOCS data set. Default: generated."
    ),
]
Up = Annotated[str, typer.Option(help="The meshes' upright axis: y or z.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, ... Default: a GPU if there is one.")]


@app.command()
def predict(
    context: typer.Context,
    depth: DepthFile = None,
    camera: CameraFile = None,
    mask: Annotated[
        list[Path] | None,
        typer.Option(help="An object's mask, or an image of instance ids. May be repeated."),
    ] = None,
    category: Annotated[
        list[str] | None, typer.Option(help="Of all masks, or of each. Without masks: only these.")
    ] = None,
    rgb: Annotated[Path | None, typer.Option(help="A colour image aligned to the depth.")] = None,
    overlay: Annotated[Path | None, typer.Option(help="Draw the boxes into this picture.")] = None,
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
    as_json: JsonFlag = False,
) -> None:
    """Find the pose, size and category of objects in one frame, or in a data set."""
    from sixdof.formats.files import check_outputs

    check_outputs([out, overlay], [depth, camera, rgb, model, *(mask or [])])
    if dataset:
        from sixdof.category.submission import predict_dataset
        from sixdof.formats.coco import is_coco_file
        from sixdof.formats.json_files import write_json

        of_frame = "depth camera mask category rgb overlay depth_units depth_scale"
        refuse_options(context.params, of_frame.split(), "with --dataset")
        if not (out and is_coco_file(out)):
            raise SixdofError("--dataset needs --out, a file ending in .json")
        with progress_bar("Predicting") as progress:
            results = predict_dataset(
                dataset,
                model,
                split=split,
                true_masks=true_masks,
                detections=detections,
                solver=solver,
                min_score=min_score,
                threads=threads,
                progress=progress,
            )
        write_json(out, results, indent=-1)
        images, boxes = (
            len(results["images"]),
            sum(len(i["pred_scores"]) for i in results["images"]),
        )
        if as_json:
            return print_json({"out": str(out), "images": images, "objects": boxes})
        return typer.echo(f"{out}: {boxes} objects in {images} images")

    refuse_options(
        context.params, ["out", "split", "true_masks", "detections"], "without --dataset"
    )
    if not (depth and camera):
        raise SixdofError("give --depth F --camera F, or --dataset DIR --out F.json")
    from sixdof.category.predictor import CategoryPredictor
    from sixdof.formats.camera_file import read_frame_files
    from sixdof.formats.images import check_image_name, read_instance_masks, write_image
    from sixdof.formats.scene import Frame
    from sixdof.geometry.camera import camera_for
    from sixdof.report.overlay import draw_boxes

    if overlay:
        check_image_name(overlay)
    depth_image, lens, colors = read_frame_files(depth, camera, rgb, depth_scale)
    masks = [one for path in mask for one in read_instance_masks(path)] if mask else None
    names = [name for text in category or [] for name in words(text)]
    predictor = CategoryPredictor(model, solver=solver, threads=threads)
    began = time.perf_counter()
    with located(depth):
        found = predictor.predict(
            depth_image,
            lens,
            masks,
            names[0] if len(names) == 1 else names or None,
            rgb=colors,
            min_score=min_score,
            depth_units=depth_units or "mm",
        )
        seconds = time.perf_counter() - began
        if overlay:
            frame = Frame(camera_for(lens, depth_image), depth_image, colors)
            labels = [f"{one.category} {one.score:.2f}" for one in found]
            write_image(overlay, draw_boxes(frame, [one.box for one in found], labels))
    if mask and not found and min_score is None:
        raise SixdofError(
            f"{mask[0]}: the mask covers too little of the depth image's measurements"
        )
    return _print_boxes(found, seconds, as_json)


def _print_boxes(found: list["ObjectBox"], seconds: float, as_json: bool) -> None:
    if as_json:
        objects = [
            {
                "category": one.category,
                "R": one.pose.R.tolist(),
                "t_mm": one.pose.t.tolist(),
                "size_mm": one.size_mm.tolist(),
                "score": one.score,
                "mask_index": one.index,
            }
            for one in found
        ]
        print_json({"objects": objects, "time": seconds})
    elif not found:
        typer.echo(
            "Nothing of a known category stands on a table here. If it is there, give --mask."
        )
    else:
        rows = [
            [
                one.category,
                f"{one.score:.2f}",
                " ".join(f"{x:5.0f}" for x in one.size_mm),
                " ".join(f"{x:7.1f}" for x in one.pose.t),
                " ".join(f"{x:6.3f}" for x in one.pose.R.ravel()),
            ]
            for one in found
        ]
        print_table(["Category", "Score", "Size (mm)", "t (mm)", "R (row by row)"], rows)
        typer.echo(f"{len(found)} found in {seconds:.3f} s")


@app.command()
def train(
    out: Annotated[Path, typer.Option(help="The model, a .npz file.")],
    data: Data = None,
    split: Annotated[
        str | None, typer.Option(help="Of a NOCS data set. Default: training.")
    ] = None,
    up: Up = "y",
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
        names = train_categories(
            out, data, recipe, split=split, up=up, device=device, threads=threads, progress=progress
        )
    if as_json:
        return print_json({"out": str(out), "categories": names, "recipe": recipe})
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
    up: Up = "y",
    device: Device = None,
    threads: Threads = None,
    as_json: JsonFlag = False,
) -> None:
    """Change one design choice at a time, and compare on the same views."""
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
            up=up,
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
