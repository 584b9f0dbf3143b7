"""The shapes that a model learns from, with the turns that leave each the same."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from sixdof.arrays import Bools
from sixdof.category.recipe import Category
from sixdof.datasets.household import generate_shape
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose

_QUARTERS = Pose.from_axis_angle((0, 1, 0), (0, 90, 180, 270))
TURNS = np.rint(Pose.stack([_QUARTERS, _QUARTERS @ Pose.from_axis_angle((1, 0, 0), 180)]).R)
"""The eight turns that keep y upright or reverse it, and keep the axes on the axes."""

SAME, HALF_TURN, UPSIDE_DOWN = 0, 2, 4

NOCS_CATEGORIES = (
    Category("bottle", round=True, diagonals_mm=(90, 480)),
    Category("bowl", round=True, diagonals_mm=(110, 480)),
    Category("camera", diagonals_mm=(90, 320)),
    Category("can", round=True, reversible=True, diagonals_mm=(70, 300)),
    Category("laptop", diagonals_mm=(300, 750)),
    Category("mug", diagonals_mm=(90, 260)),
)


class Shape(NamedTuple):
    """A mesh centred on its box, with y up."""

    mesh: Mesh
    label: int
    """Its category's index; one past the last for a shape of no category."""
    round: bool
    turns: Bools
    """Which of `TURNS` leave it the same."""


class Shapes(Protocol):
    @property
    def categories(self) -> Sequence[Category]: ...

    @property
    def identity(self) -> str: ...

    def draw(self, random: Generator) -> Shape: ...


def turns_of(*indices: int) -> Bools:
    return np.isin(np.arange(len(TURNS)), (SAME, *indices))


def other_shape(label: int, random: Generator) -> Shape:
    return Shape(generate_shape("other", random), label, False, turns_of())


class GeneratedShapes:
    """Endless shapes of the six NOCS categories. Those that take longer to learn come oftener."""

    categories, identity = NOCS_CATEGORIES, "generated"
    _SHARES = (0.2, 0.09, 0.2, 0.11, 0.1, 0.24, 0.06)

    def draw(self, random: Generator) -> Shape:
        label = int(random.choice(len(self._SHARES), p=self._SHARES))
        if label == len(self.categories):
            return other_shape(label, random)
        category = self.categories[label]
        mesh = generate_shape(category.name, random)
        wide, _, deep = mesh.bounds[1]
        if category.round and deep < 0.9 * wide:
            return Shape(mesh, label, False, turns_of(HALF_TURN))
        return Shape(mesh, label, category.round, turns_of(*[UPSIDE_DOWN] * category.reversible))
