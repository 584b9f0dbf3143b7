"""A category's one example as a cloud in its own frame, completed by the symmetries it allows."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from sixdof.arrays import Floats, Ints
from sixdof.category.appearance import PATCH, dinov2_tokens
from sixdof.datasets.nocs_maps import Box
from sixdof.errors import SixdofError
from sixdof.formats.masks import Mask
from sixdof.geometry.pose import Pose
from sixdof.onboard.views import Cutout

_SEEN_POINTS, _POINTS = 1500, 2500
_SPINS = Pose.from_axis_angle((0, 1, 0), np.arange(1, 12) * 30)
_PATCHES = 20


class Template(NamedTuple):
    points: Floats
    """In random order, in a frame where the example's box has a diagonal of 1."""
    normals: Floats
    features: Floats
    """DINOv2's, for each point; no columns without them."""
    sides: Floats
    is_turned: bool
    """Whether most of it is round about y, so that x and z grow together."""


def template_of(view: Cutout, box: Box, *, features: bool) -> Template:
    pixels, diagonal = view.spread(_SEEN_POINTS), np.linalg.norm(box.size_mm)
    points, half = box.pose.inverse().apply(view.cloud[pixels]), box.size_mm / 2
    slack = 0.02 * diagonal + view.noise_mm
    inside = (np.abs(points) < half + 3 * slack).all(axis=1)
    if inside.mean() < 0.3:
        raise SixdofError(
            f"only {inside.mean():.0%} of the masked depth lies in the given box; check the pose, "
            "the size and their units"
        )
    if (span := np.linalg.norm(np.ptp(points[inside], axis=0))) < 0.25 * diagonal:
        raise SixdofError(
            f"the masked depth is {span:.0f} mm across, but the given box {diagonal:.0f} mm; check "
            "the size and its units"
        )
    points, normals = points[inside], (view.normals[pixels] @ box.pose.R)[inside]

    def denied(copies: Floats) -> Floats:
        outside = (np.abs(copies) > half + slack).any(axis=-1)
        return outside | view.contradicts(copies @ box.pose.R.T + box.pose.t, slack)

    # A handle or a spout moves the box's centre off the axis of the body.
    axes = [np.array([x, 0, 0]) * max(half[0] - half[2], 0) for x in (0, -1, 1)]
    spun = max(
        (_SPINS.apply(points - axis) + axis for axis in axes),
        key=lambda copies: (denied(copies).mean(axis=0) < 0.1).sum(),
    )
    is_round = denied(spun).mean(axis=0) < 0.1
    is_turned = bool(is_round.mean() > 0.6)
    own = np.arange(len(points))
    parts: list[tuple[Floats, Floats, Ints]] = [(points, normals, own)]
    if is_turned:
        for copy, spin in zip(spun, _SPINS, strict=True):
            kept = own[is_round][::3]
            parts.append((copy[kept], spin.apply(normals[kept]), kept))
    for mirror in ((1, 1, -1), (-1, 1, 1), (-1, 1, -1)):
        if denied(points * mirror).mean() < 0.04:
            parts.append((points * mirror, normals * mirror, own))
    order = np.random.default_rng(0).permutation(sum(len(part[0]) for part in parts))[:_POINTS]
    points, normals, source = (np.concatenate(column)[order] for column in zip(*parts, strict=True))
    looks = features_at(view, pixels)[inside][source] if features else points[:, :0]
    return Template(points / diagonal, normals, looks, box.size_mm / diagonal, is_turned)


def features_at(view: Cutout, pixels: tuple[Ints, Ints]) -> Floats:
    """DINOv2's unit features at these pixels, from a picture of the object alone."""
    if view.rgb is None:
        raise SixdofError("DINOv2's features need the colour image")
    x, y, width, height = Mask.of(view.mask).box()
    side = int(1.15 * max(width, height))
    left, top = x + (width - side) // 2, y + (height - side) // 2
    alone = Image.fromarray(view.rgb * view.mask[..., None]).crop(
        (left, top, left + side, top + side)
    )
    (tokens,) = dinov2_tokens([np.array(alone.resize((PATCH * _PATCHES,) * 2))])
    found = tokens[(pixels[0] - top) * _PATCHES // side, (pixels[1] - left) * _PATCHES // side]
    found = found - found.mean(axis=0)  # What all patches share tells the instance, not the place.
    return found / (np.linalg.norm(found, axis=1, keepdims=True) + 1e-9)
