"""Category models on disk: a NumPy archive of a JSON description and ONNX graphs, as bytes.

The format version also stands for the crop that the graphs expect, as `crop.py` makes it.
"""

from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from sixdof.category.recipe import Category, Recipe
from sixdof.formats.archives import open_arrays, write_arrays
from sixdof.formats.files import StrPath
from sixdof.formats.json_files import decode

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("household.npz")
_MARK = "sixdof_category_model"


class Description(msgspec.Struct):
    categories: list[Category]
    recipe: Recipe


class CategoryModel(NamedTuple):
    description: Description
    proposer: bytes
    refiner: bytes
    """Empty if the recipe has none."""


def save_model(path: StrPath, model: CategoryModel) -> None:
    parts = model._asdict() | {"description": msgspec.json.encode(model.description)}
    arrays = {name: np.frombuffer(data, np.uint8) for name, data in parts.items()}
    write_arrays(path, {_MARK: FORMAT_VERSION, **arrays}, compress=True)


def load_model(path: StrPath) -> CategoryModel:
    with open_arrays(path, "category model", _MARK, FORMAT_VERSION) as arrays:
        text, proposer, refiner = (arrays[name].tobytes() for name in CategoryModel._fields)
        return CategoryModel(decode(text.decode(), Description), proposer, refiner)
