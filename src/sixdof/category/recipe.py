"""The design choices of a category model, each of which can be changed alone."""

from enum import StrEnum
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from sixdof.errors import SixdofError


class Backbone(StrEnum):
    CNN = "cnn"
    GRAPH = "graph"
    ATTENTION = "attention"


class SymmetryHandling(StrEnum):
    NONE = "none"
    VECTORS = "vectors"
    MINIMUM = "minimum"
    DIFFUSION = "diffusion"


class Solver(StrEnum):
    UMEYAMA = "umeyama"
    ANISOTROPIC = "anisotropic"
    RANSAC = "ransac"
    TEASER = "teaser"
    REGRESSION = "regression"


class Input(StrEnum):
    DEPTH = "depth"
    COLOR = "color"
    DINOV2 = "dinov2"


class Recipe(Struct, frozen=True):
    """The defaults made the shipped model."""

    backbone: Backbone = Backbone.CNN
    symmetry: SymmetryHandling = SymmetryHandling.MINIMUM
    inlier_loss: bool = False
    """Whether the share of coordinates that fit one pose enters the loss."""
    input: Input = Input.DEPTH
    solver: Solver = Solver.TEASER
    refine: bool = True
    """Whether a second network corrects and judges the solver's poses."""
    steps: Annotated[int, Meta(ge=1)] = 16_000
    batch: Annotated[int, Meta(ge=4, le=4096, multiple_of=4)] = 128
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0


def checked_recipe(recipe: Recipe) -> Recipe:
    """The recipe with its choices checked, and turned from text into their enums."""
    try:
        return msgspec.convert(msgspec.structs.asdict(recipe), Recipe)
    except msgspec.ValidationError as error:
        raise SixdofError(f"the recipe: {error}") from None


class Category(Struct, frozen=True):
    name: str
    round: bool = False
    """Its turn about y means nothing, or for some instances little."""
    reversible: bool = False
    """It looks the same upside down."""
    diagonals_mm: tuple[float, float] | None = None
    """The least and the largest that real instances have, if that is known."""
