"""Channels that a crop may have beside its depth: colour, or DINOv2's features."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from sixdof.arrays import Bytes, Floats32
from sixdof.category.crop import SIDE, Crop
from sixdof.category.recipe import Input
from sixdof.errors import SixdofError
from sixdof.extras import require

APPEARANCE_CHANNELS = {Input.DEPTH: 0, Input.COLOR: 3, Input.DINOV2: 16}
_DINOV2 = "facebook/dinov2-small"
PATCH, _PATCHES = 14, 8
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def crop_picture(rgb: Bytes, crop: Crop, kind: Input) -> Bytes:
    """The part of a colour image that the crop's grid covers, at the size that `kind` needs."""
    side = PATCH * _PATCHES if kind is Input.DINOV2 else SIDE
    # Pillow has pixel centres at halves.
    H = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]) @ crop.to_pixel / (side, side, 1)
    warp = (H / H[2, 2]).ravel()[:8].tolist()
    return np.array(
        Image.fromarray(rgb).transform(
            (side, side), Image.Transform.PERSPECTIVE, warp, Image.Resampling.BILINEAR
        )
    )


def appearance(pictures: Sequence[Bytes], kind: Input) -> Floats32:
    """(pictures, channels, SIDE, SIDE)."""
    if kind is not Input.DINOV2:
        return _normalised(pictures)
    tokens = dinov2_tokens(pictures)
    # A fixed random projection keeps distances between features, at a size that can be stored.
    shape = tokens.shape[-1], APPEARANCE_CHANNELS[Input.DINOV2]
    projection = np.random.RandomState(0).normal(0, 0.5 / np.sqrt(shape[0]), shape)
    grid = (tokens @ projection).transpose(0, 3, 1, 2)
    return grid.repeat(SIDE // _PATCHES, 2).repeat(SIDE // _PATCHES, 3).astype(np.float32)


def dinov2_tokens(pictures: Sequence[Bytes]) -> Floats32:
    """(pictures, rows, columns, features), for the patches of square pictures."""
    require("dinov2", "using DINOv2's features")
    import torch

    from sixdof.category.learn.precision import mixed_precision

    with torch.inference_mode(), mixed_precision(torch.device("cpu")):
        tokens = _dinov2()(torch.from_numpy(_normalised(pictures))).last_hidden_state[:, 1:]
    side = len(pictures[0]) // PATCH
    return tokens.float().numpy().reshape(len(pictures), side, side, -1)


def _normalised(pictures: Sequence[Bytes]) -> Floats32:
    scaled = (np.array(pictures) / 255 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
    return scaled.transpose(0, 3, 1, 2).astype(np.float32)


@cache
def _dinov2() -> Any:
    from transformers import Dinov2Model

    try:
        return Dinov2Model.from_pretrained(_DINOV2, use_safetensors=True).eval()
    except OSError as error:
        raise SixdofError(f"{_DINOV2} could not be fetched from Hugging Face ({error})") from None
