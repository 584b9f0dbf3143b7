"""The rows of `sweep.py`: each feature's command, Python call and request, at three sizes."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sweep_inputs import CAMERA, DEPTH, MASK, RGB, VGA, Inputs, correspondences

import sixdof
from sixdof.formats.camera_file import read_frame_files
from sixdof.formats.images import read_mask


class Job(NamedTuple):
    """One feature on one input. Whatever it writes goes under the `out` that it was made with."""

    words: list | None = None
    call: Callable[[], object] | None = None
    upload: tuple[Path, str, Path] | None = None
    """The data set, the task and the results file."""
    board: tuple[Path, int] | None = None
    """The data set, and the number of submissions to list."""
    before: Callable[[], object] | None = None
    """Untimed, before each run."""


class Case(NamedTuple):
    feature: str
    grows: str
    sizes: tuple
    job: Callable[[object], Job]
    """From a size."""


def frame_flags(root: Path) -> list:
    return ["--depth", root / DEPTH, "--camera", root / CAMERA, "--rgb", root / RGB]


def score(task: str, root: Path, *, http: bool = False) -> Job:
    name, call = {
        "localization": ("poses.csv", lambda path: sixdof.score(path, root)),
        "classic": ("poses.csv", lambda path: sixdof.Scorer(root, depth_cache_mb=0).classic(path)),
        "detection": ("many.csv", lambda path: sixdof.DetectionScorer(root).score(path)),
    }.get(task, ("detections.json", lambda path: sixdof.CocoScorer(root).score(path, task)))
    flags = ["--classic"] if task == "classic" else ["--task", task]
    words = ["eval", root / name, "--dataset", root, *flags]
    return Job(words, partial(call, root / name), (root, task, root / name) if http else None)


def submit(root: Path) -> Job:
    """Localization. Its command is added once the server's address is known."""
    return Job(upload=(root, "localization", root / "poses.csv"))


def score_nocs(root: Path) -> Job:
    path = root / "results.json"
    return Job(["eval", path, "--task", "nocs"], partial(sixdof.score_nocs, path))


def estimate(root: Path) -> Job:
    """From Python, with the estimator built and the frame read."""
    scene, meshes = sixdof.Dataset(root).scene(1), sorted(root.glob("models/*.ply"))
    count, frame = len(scene.annotations(0).obj_ids) // len(meshes), scene.frame(0)
    find = sixdof.Estimator(meshes).estimate
    return Job(
        ["estimate", *meshes, *frame_flags(root), "--count", count],
        partial(find, frame.depth_mm, frame.camera, frame.rgb, count=count),
    )


def estimate_dataset(root: Path, out: Path) -> Job:
    words = ["estimate", "--dataset", root, "--out", out / "results.csv"]
    return Job(words, partial(sixdof.estimate_dataset, root))


def prepare(root: Path, out: Path) -> Job:
    mesh, stored = root / "models/obj_000001.ply", out / "part.npz"
    return Job(
        ["prepare", mesh, "--out", stored],
        lambda: sixdof.save_prepared(stored, sixdof.prepare_model(sixdof.read_model(mesh))),
    )


def symmetries(root: Path) -> Job:
    mesh = root / "models/obj_000001.ply"
    return Job(["symmetries", mesh], partial(sixdof.symmetries_of_file, mesh))


def annotate(root: Path, out: Path, *, models: bool = False) -> Job:
    """With `models`, their info, symmetries and evaluation meshes are missing too."""
    derived = ["scene_gt_*", "mask*", "*_targets_*", *["models_*"] * models]

    def bare_copy() -> None:
        link = lambda source, copy: Path(copy).hardlink_to(source)  # noqa: E731
        shutil.copytree(root, out, ignore=shutil.ignore_patterns(*derived), copy_function=link)

    return Job(["dataset", "annotate", out], lambda: sixdof.annotate_dataset(out), before=bare_copy)


def check(root: Path) -> Job:
    return Job(["dataset", "check", root], partial(sixdof.check_dataset, root))


def convert(root: Path, out: Path) -> Job:
    words = ["dataset", "convert", root, out, "--to", "webdataset"]
    return Job(words, partial(sixdof.convert_dataset, root, out, "webdataset"))


def synth(out: Path, layout: str, frames: int, objects: int, camera: Path | None = None) -> Job:
    """Ten frames to a scene."""
    sizes = {"scenes": -(-frames // 10), "frames": min(frames, 10), "objects": objects}
    words = ["synth", "--parts", 4, "--out", out, "--layout", layout]
    words += [f"--{name}={value}" for name, value in sizes.items()]
    lens = {"camera": sixdof.read_camera(camera).camera} if camera else {}
    plan = sixdof.ScenePlan(layout, **sizes, **lens)
    words += ["--camera", camera] * bool(camera)
    return Job(words, partial(sixdof.synthesize, out, plan=plan, parts=4))


def register(count: int) -> Job:
    return Job(call=partial(sixdof.register, *correspondences(count), noise=1.0, scale=True))


def kitchen_job(root: Path, feature: str) -> Job:
    """From Python, with the predictor or the example built and the frame read."""
    depth, camera = next(root.glob("real_test/*/0000_depth.png")), root / "camera.json"
    flags, frame = ["--depth", depth, "--camera", camera], read_frame_files(depth, camera, None, 1)
    depth_mm, lens, _ = frame
    if feature == "discover":
        return Job(["discover", *flags], partial(sixdof.discover_objects, depth_mm, lens))
    if feature == "predict":
        predict = sixdof.CategoryPredictor().predict
        return Job(["category", "predict", *flags], partial(predict, depth_mm, lens))
    mask, size = root / "mask.png", (root / "size.txt").read_text()
    flags += ["--ref-depth", depth, "--ref-mask", mask, "--mask", mask]
    flags += ["--ref-pose", root / "pose.txt", "--ref-size", size]
    pose = sixdof.Pose.from_matrix(np.loadtxt(root / "pose.txt"))
    view = sixdof.ReferenceView(sixdof.Frame(lens, depth_mm), read_mask(mask), pose)
    example = sixdof.CategoryExample(view, np.array(size.split(","), float))
    return Job(["category", "match", *flags], partial(example.match, depth_mm, lens, view.mask))


def predict_dataset(root: Path, out: Path) -> Job:
    words = ["category", "predict", "--dataset", root, "--out", out / "results.json"]
    return Job(words, partial(sixdof.predict_dataset, root))


def onboard(root: Path, out: Path, views: int) -> Job:
    words = ["onboard", "--dataset", root, "--out", out, "--views", views]
    return Job(words, partial(sixdof.onboard_dataset, root, out, most_views=views))


def relative(root: Path) -> Job:
    """The first part of the table is looked for in the whole frame."""
    frame = sixdof.Dataset(root).scene(1).frame(0)
    view = sixdof.ReferenceView(frame, read_mask(root / MASK))
    reference = ["--ref-depth", root / DEPTH, "--ref-rgb", root / RGB, "--ref-mask", root / MASK]
    return Job(
        ["relative", *reference, *frame_flags(root)],
        lambda: sixdof.OneShot(view).find(frame.depth_mm, frame.camera, frame.rgb),
    )


def report(root: Path, out: Path) -> Job:
    results, page = root / "poses.csv", out / "report.html"
    words = ["report", results, "--dataset", root, "--out", page]
    return Job(words, lambda: sixdof.make_report(results, root).write(page))


def overlay(root: Path, out: Path) -> Job:
    results, picture = root / "poses.csv", out / "overlay.png"
    return Job(
        ["overlay", results, "--dataset", root, "--scene", 1, "--image", 0, "--out", picture],
        lambda: sixdof.write_image(picture, sixdof.draw_results(results, root, 1, 0)),
    )


def cases(made: Inputs, out: Path) -> list[Case]:
    """Where an image costs much, the usual number of them is smaller."""

    def images(usual: int, source: Callable = made.images) -> tuple:
        return "images", (1, usual, 10 * usual), source

    def pixels(source: Callable = made.table) -> tuple:
        return "pixels", ((320, 240), VGA, (2064, 1544)), source

    def given(size: object) -> object:
        return size

    faces = "faces", (1000, 100_000, 1_000_000), made.mesh
    instances = "instances", (1, 30, 300), made.bin
    rows = [
        ("--help", lambda _: Job(["--help"]), ("", (None,), given)),
        ("eval", partial(score, "localization"), images(1000), pixels(), faces, instances),
        ("eval detection", partial(score, "detection", http=True), images(1000)),
        ("eval bbox", partial(score, "bbox", http=True), images(1000)),
        ("eval segm", partial(score, "segm", http=True), images(1000)),
        ("eval classic", partial(score, "classic"), images(100), faces),
        ("eval nocs", score_nocs, images(1000, made.nocs_results)),
        ("estimate", estimate, pixels(), faces, instances),
        ("estimate", partial(estimate_dataset, out=out), images(5)),
        ("prepare", partial(prepare, out=out), faces),
        ("symmetries", symmetries, faces),
        ("dataset annotate", partial(annotate, out=out), images(100), pixels(), instances),
        ("dataset annotate", partial(annotate, out=out, models=True), faces),
        ("dataset check", check, images(100), pixels(), faces, instances),
        ("dataset convert", partial(convert, out=out), images(100)),
        ("synth", lambda count: synth(out, "table", count, 10), images(10, given)),
        (
            "synth",
            lambda root: synth(out, "table", 1, 10, root / "camera.json"),
            pixels(made.kitchen),
        ),
        ("synth", partial(synth, out, "bin", 1), (*instances[:2], given)),
        ("register", register, ("points", (100, 1000, 10_000), given)),
        ("category predict", partial(kitchen_job, feature="predict"), pixels(made.kitchen)),
        ("category predict", partial(predict_dataset, out=out), images(5, made.kitchens)),
        ("category match", partial(kitchen_job, feature="match"), pixels(made.kitchen)),
        ("discover", partial(kitchen_job, feature="discover"), pixels(made.kitchen)),
        ("onboard", partial(onboard, out=out, views=16), pixels(partial(made.views, 16))),
        (
            "onboard",
            lambda count: onboard(made.views(count, VGA), out, count),
            ("images", (6, 16, 160), given),
        ),
        ("relative", relative, pixels()),
        ("report", partial(report, out=out), images(200), instances),
        ("overlay", partial(overlay, out=out), images(1000), pixels(), instances),
        ("submit", submit, images(1000)),
        (
            "leaderboard",
            lambda count: Job(board=(made.images(1), count)),
            ("submissions", (1, 1000, 10_000), given),
        ),
    ]
    return [
        Case(feature, grows, sizes, lambda size, job=job, source=source: job(source(size)))
        for feature, job, *axes in rows
        for grows, sizes, source in axes
    ]
