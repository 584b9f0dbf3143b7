"""The facts of the BOP protocol that no data set's files hold."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np

from sixdof.datasets.visibility import DELTA_MM
from sixdof.geometry.model import Model

T = TypeVar("T")

FRACTIONS = np.arange(0.05, 0.51, 0.05)
"""VSD's taus, and the VSD and MSSD thresholds. The third is 0.15000000000000002, as in BOP."""

PIXELS = np.arange(5.0, 51.0, 5.0)
"""The MSPD thresholds, for an image `REFERENCE_WIDTH` wide."""

REFERENCE_WIDTH = 640.0

MILLIMETRES = np.arange(2.0, 21.0, 2.0)
"""The absolute MSSD thresholds of 6D detection."""

_MOST_ESTIMATES = {"xyzibd": 200}

_ITODD_SYMMETRIC = (2, 3, 4, 5, 7, 8, 9, 11, 12, 14, 17, 18, 19, 23, 24, 25, 27, 28)
_SYMMETRIC_FOR_ADD = {
    "lm": (3, 7, 10, 11),
    "lmo": (10, 11),
    "tless": tuple(range(1, 31)),
    "tudl": (),
    "tyol": (3, 4, 5, 6, 7, 8, 10, 11, 12, 13, 15, 16, 17, 18, 19, 21),
    "ruapc": (8, 9, 12, 13),
    "icmi": (1, 2, 6),
    "icbin": (1,),
    "itodd": _ITODD_SYMMETRIC,
    "itoddmv": _ITODD_SYMMETRIC,
    "hb": (6, 10, 11, 12, 13, 14, 18, 24, 29),
    "hbs": (10, 12, 18, 29),
    "ycbv": (1, 13, 14, 16, 18, 19, 20, 21),
    "hope": (),
    "hopev": (),
    "handal": (26, 35, 36, 37, 38, 39, 40),
    "ipd": (8, 14, 18, 19, 20),
    "xyzibd": (1, 2, 5, 8, 9, 11, 12, 16, 17),
}

_DELTAS_MM = {"itodd": 5.0}

# Only for a copy of a benchmark that has neither images nor a camera file.
_IMAGE_SIZES = {
    **dict.fromkeys(("lm", "lmo", "tudl", "tyol", "ruapc", "icmi", "icbin", "ycbv"), (640, 480)),
    "tless": (720, 540),
    "itodd": (1280, 960),
}


def vsd_delta_mm(dataset_name: str) -> float:
    """VSD's tolerance for visibility."""
    return _look_up(_DELTAS_MM, dataset_name, DELTA_MM)


def most_estimates_per_image(dataset_name: str) -> int:
    """How many estimates of one image count in 6D detection."""
    return _look_up(_MOST_ESTIMATES, dataset_name, 100)


def symmetric_ids(dataset_name: str, models: Mapping[int, Model]) -> Iterable[int]:
    """The objects that ADD(-S) scores by ADD-S: the benchmark's, else those with symmetries."""
    labelled = [i for i, model in models.items() if len(model.symmetries.poses) > 1]
    return _look_up(_SYMMETRIC_FOR_ADD, dataset_name, tuple(labelled))


def official_image_size(dataset_name: str, split: str) -> tuple[int, int] | None:
    """The size of a benchmark's test images, if its name and split leave no doubt."""
    known = split.lower() in ("test", "val", "test_primesense")
    return _look_up(_IMAGE_SIZES, dataset_name, None) if known else None


def _look_up(table: Mapping[str, T], dataset_name: str, default: T) -> T:
    """By the folder's whole name (`LM-O`), or else by any word in it (`itodd_val`)."""
    words = re.findall(r"[a-z]+", dataset_name.lower())
    return next((table[key] for key in ["".join(words), *words] if key in table), default)
