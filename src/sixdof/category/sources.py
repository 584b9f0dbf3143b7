"""What a model can be trained on: generated shapes, a user's meshes, or a NOCS data set."""

import hashlib
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from sixdof.category.examples import Rendered, Sighting, Source
from sixdof.category.recipe import Category
from sixdof.category.shapes import (
    NOCS_CATEGORIES,
    TURNS,
    UPSIDE_DOWN,
    GeneratedShapes,
    Shape,
    other_shape,
    turns_of,
)
from sixdof.category.views import View
from sixdof.datasets.nocs_maps import Box, true_boxes
from sixdof.errors import SixdofError
from sixdof.formats.files import StrPath
from sixdof.formats.layout import folder_name, is_readable_folder, listing
from sixdof.formats.meshes import meshes_in, read_mesh
from sixdof.formats.nocs_dataset import NocsDataset, is_nocs_dataset
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.geometry.solids import moved

_USUAL_DIAGONAL_MM = 200.0
# Scans have holes and spikes, so a small share of the surface may lie farther off than this.
_SYMMETRY_TOLERANCE, _STRAY_SHARE = 0.025, 0.1
_STRETCH = 0.08
_SHARE_OF_OTHERS = 0.06
_SPINS = Pose.from_axis_angle((0, 1, 0), (23, 45, 101, 157))


def open_source(
    data: StrPath | None,
    split: str | None = None,
    up: str = "y",
    symmetric: Collection[str] | None = None,
    *,
    for_testing: bool = False,
) -> Source:
    """`symmetric` names the round categories, in place of what is measured or known of them."""
    rounds = None if symmetric is None else {name.lower() for name in symmetric}
    source: Source
    if data is not None and is_nocs_dataset(data):
        source = Recorded(NocsDataset(data, split, training=not for_testing), rounds)
    elif split or (data is None and rounds is not None):
        raise SixdofError("a split needs a NOCS data set, and --symmetric needs data of your own")
    elif data is None:
        return Rendered(GeneratedShapes())
    else:
        source = Rendered(MeshShapes(Path(data), up, rounds, 0 if for_testing else _STRETCH))
    unknown = (rounds or set()) - {category.name.lower() for category in source.categories}
    if unknown and not for_testing:
        raise SixdofError(f"{data}: there is no category {min(unknown)} to be symmetric")
    return source


class MeshShapes:
    """A folder of aligned meshes for each category, or of the meshes of one.

    Each is stretched at random when it is drawn, so that a few stand for many. Their units do not
    matter, and their symmetries are measured.
    """

    def __init__(self, folder: Path, up: str, rounds: set[str] | None, stretch: float) -> None:
        if up.lower() not in ("y", "z"):
            raise SixdofError(f"the up axis is {up!r}, expected y or z")
        inner = {
            path.name: meshes_in(path)
            for path in listing(folder).values()
            if is_readable_folder(path)
        }
        files = {name: paths for name, paths in inner.items() if paths}
        if files and meshes_in(folder):
            raise SixdofError(f"{meshes_in(folder)[0]}: put each mesh in its category's folder")
        files = files or {folder_name(folder): meshes_in(folder)}
        if not any(files.values()):
            raise SixdofError(
                f"{folder}: no meshes here; give a folder with one for each category, or a NOCS "
                "data set's top folder"
            )
        upright = Pose.from_axis_angle((1, 0, 0), -90 * (up.lower() == "z"))
        self._shapes = [
            [_measured(moved(read_mesh(path), upright), label) for path in paths]
            for label, paths in enumerate(files.values())
        ]
        for name, shapes in zip(files, self._shapes if rounds is not None else [], strict=False):
            shapes[:] = [shape._replace(round=name.lower() in (rounds or ())) for shape in shapes]
        self._stretch = stretch
        self.categories = [
            Category(
                name,
                round=2 * sum(shape.round for shape in shapes) >= len(shapes),
                reversible=all(shape.turns[UPSIDE_DOWN] for shape in shapes),
            )
            for name, shapes in zip(files, self._shapes, strict=True)
        ]
        digest = hashlib.sha256(repr(self.categories).encode())
        for shapes in self._shapes:
            for shape in shapes:
                digest.update(shape.mesh.vertices.tobytes())
        self.identity = digest.hexdigest()

    def draw(self, random: Generator) -> Shape:
        if random.random() < _SHARE_OF_OTHERS:
            return other_shape(len(self.categories), random)
        shapes = self._shapes[random.integers(len(self._shapes))]
        shape = shapes[random.integers(len(shapes))]
        x, y, z = np.exp(random.normal(0, self._stretch, 3))
        stretch = x, y, x if shape.round or shape.turns[1::2].any() else z
        mesh = shape.mesh
        return shape._replace(mesh=mesh.with_vertices(mesh.vertices * stretch))


def _measured(given: Mesh, label: int) -> Shape:
    from sixdof.geometry.surface import Surface

    scale = _USUAL_DIAGONAL_MM / np.linalg.norm(given.bounds[1] - given.bounds[0])
    mesh = given.with_vertices((given.vertices - given.center) * scale)
    surface, tolerance = Surface(mesh), _SYMMETRY_TOLERANCE * mesh.diameter_mm
    moves = Pose.stack([Pose(TURNS, np.zeros((len(TURNS), 3))), _SPINS])
    gaps = surface.nearest(moves.apply(surface.samples[:3000]))[0]
    holds = (gaps > tolerance).mean(axis=1) < _STRAY_SHARE
    return Shape(mesh, label, bool(holds[len(TURNS) :].all()), holds[: len(TURNS)])


class Recorded:
    """The instances of a NOCS data set, with its own masks and depth."""

    def __init__(self, dataset: NocsDataset, rounds: set[str] | None) -> None:
        known = {category.name: category for category in NOCS_CATEGORIES}
        usual = [
            replace(known.get(name.lower(), Category(name)), name=name)
            for name in dataset.categories
        ]
        self.categories = [
            one if rounds is None else replace(one, round=one.name.lower() in rounds)
            for one in usual
        ]
        self.identity = f"{dataset.root.resolve()} {dataset.split} {len(dataset)} {self.categories}"
        self._dataset = dataset
        self._boxes: dict[int, dict[int, Box]] = {}

    def sightings(self, random: Generator, *, color: bool) -> Iterator[Sighting]:
        while True:
            for index in random.permutation(len(self._dataset)).tolist():
                frame = self._dataset[index]
                if index not in self._boxes:  # Fitting them takes longer than a step of training.
                    self._boxes[index] = {t.instance.instance_id: t.box for t in true_boxes(frame)}
                for one in frame.instances:
                    if box := self._boxes[index].get(one.instance_id):
                        rgb, category = (
                            frame.rgb if color else None,
                            self.categories[one.class_id - 1],
                        )
                        yield Sighting(
                            View(frame.depth_mm, one.mask, rgb, frame.camera, box.pose),
                            box.size_mm,
                            one.class_id - 1,
                            category.round,
                            turns_of(*[UPSIDE_DOWN] * category.reversible),
                        )
            if not any(self._boxes.values()):
                raise SixdofError(f"{self._dataset.root}: no instance of any category has a pose")
