"""The facts of the BOP protocol that no data set's files hold."""

import re

import numpy as np

from sixdof.datasets.visibility import DELTA_MM

FRACTIONS = np.arange(0.05, 0.51, 0.05)
"""VSD's taus, and the VSD and MSSD thresholds. The third is 0.15000000000000002, as in BOP."""

PIXELS = np.arange(5.0, 51.0, 5.0)
"""The MSPD thresholds, for an image `REFERENCE_WIDTH` wide."""

REFERENCE_WIDTH = 640.0

_DELTAS_MM = {"itodd": 5.0}

# Only for a copy of a benchmark that has neither images nor a camera file.
_IMAGE_SIZES = {
    **dict.fromkeys(("lm", "lmo", "tudl", "tyol", "ruapc", "icmi", "icbin", "ycbv"), (640, 480)),
    "tless": (720, 540),
    "itodd": (1280, 960),
}


def vsd_delta_mm(dataset_name: str) -> float:
    """VSD's tolerance for visibility."""
    return next((_DELTAS_MM[word] for word in _words(dataset_name) if word in _DELTAS_MM), DELTA_MM)


def official_image_size(dataset_name: str, split: str) -> tuple[int, int] | None:
    """The size of a benchmark's test images, if its name and split leave no doubt."""
    known = split.lower() in ("test", "val", "test_primesense")
    return _IMAGE_SIZES.get("".join(_words(dataset_name))) if known else None


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", name.lower())
