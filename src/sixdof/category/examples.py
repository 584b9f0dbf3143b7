"""Crops with their answers: what a model is trained and tested on."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sixdof.arrays import Bools, Floats, Floats32, Ints
from sixdof.category.appearance import appearance, crop_picture
from sixdof.category.crop import FLIPS, crop_object, flipped
from sixdof.category.recipe import Category, Input
from sixdof.category.shapes import Shapes
from sixdof.category.views import View, random_view
from sixdof.errors import SixdofError

_VIEWS_PER_SHAPE = 4
_PICTURES_AT_ONCE = 64
_MOST_MISSES_IN_A_ROW = 1000


class Sighting(NamedTuple):
    """One view of an object whose box is known."""

    view: View
    size_mm: Floats
    label: int
    round: bool
    turns: Bools


class Source(Protocol):
    """Endless sightings, which depend on nothing but the generator."""

    @property
    def categories(self) -> Sequence[Category]: ...

    @property
    def identity(self) -> str:
        """Differs between sources that differ, so that a run is not resumed on other data."""

    def sightings(self, random: Generator, *, color: bool) -> Iterator[Sighting]: ...


class Rendered:
    """Random views of shapes."""

    def __init__(self, shapes: Shapes) -> None:
        self._shapes, self.categories, self.identity = shapes, shapes.categories, shapes.identity

    def sightings(self, random: Generator, *, color: bool) -> Iterator[Sighting]:
        while True:
            mesh, label, is_round, turns = self._shapes.draw(random)
            for _ in range(_VIEWS_PER_SHAPE):
                view = random_view(mesh, random, color=color)
                yield Sighting(view, mesh.bounds[1] - mesh.bounds[0], label, is_round, turns)


class Examples(NamedTuple):
    channels: NDArray[Any]
    picks: Ints
    T_nocs_crop: Floats32
    """3x4 matrices into the object's frame, in which its box has a diagonal of 1."""
    sizes: Floats32
    """The sides of that box."""
    kinds: Ints
    """Twice the label, plus 1 for a mirror image."""
    round: Bools
    turns: Bools

    def select(self, rows: Any) -> "Examples":
        return Examples._make(column[rows] for column in self)

    def flipped(self, flip: int) -> "Examples":
        """A mirrored crop shows the object mirrored in z."""
        channels, picks = flipped(self.channels, self.picks, flip)
        mirror = FLIPS[flip].prod()
        T = self.T_nocs_crop * np.append(FLIPS[flip], np.float32(1))
        T[:, 2] *= mirror
        return self._replace(
            channels=channels, picks=picks, T_nocs_crop=T, kinds=self.kinds + (mirror < 0)
        )


def concatenated(parts: Sequence[Examples]) -> Examples:
    return Examples._make(np.concatenate(columns) for columns in zip(*parts, strict=True))


def draw_examples(source: Source, count: int, kind: Input, random: Generator) -> Examples:
    found = _cropped(source.sightings(random, color=kind is not Input.DEPTH), kind)
    parts = []
    for start in range(0, count, _PICTURES_AT_ONCE):
        pictures, *columns = zip(*islice(found, min(_PICTURES_AT_ONCE, count - start)), strict=True)
        part = Examples._make(map(np.array, columns))
        extra = [] if kind is Input.DEPTH else [appearance(pictures, kind)]
        channels = np.concatenate([part.channels, *extra], axis=1, dtype=np.float16)
        parts.append(part._replace(channels=channels))
    return concatenated(parts)


def _cropped(sightings: Iterator[Sighting], kind: Input) -> Iterator[tuple[Any, ...]]:
    misses = 0
    for view, size_mm, label, is_round, turns in sightings:
        crop = crop_object(view.depth_mm, view.mask, view.camera.K)
        misses = 0 if crop else misses + 1
        if misses > _MOST_MISSES_IN_A_ROW:
            raise SixdofError("the training objects show too little depth; are they lines or dust?")
        if crop:
            diagonal = np.linalg.norm(size_mm)
            T = np.linalg.solve(view.T_cam_obj.as_matrix(), crop.T_cam_crop)[:3] / diagonal
            picture = None if view.rgb is None else crop_picture(view.rgb, crop, kind)
            answers = T.astype(np.float32), (size_mm / diagonal).astype(np.float32), 2 * label
            yield picture, crop.channels, crop.picks, *answers, is_round, turns
