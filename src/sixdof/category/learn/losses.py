"""What the two networks are trained to make small."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sixdof.category.crop import CHANNELS
from sixdof.category.learn.backbones import cells_of, gather
from sixdof.category.learn.proposer import NOISE_LEVELS, Proposer, apply
from sixdof.category.learn.refiner import Refiner, nudged
from sixdof.category.recipe import Recipe, SymmetryHandling
from sixdof.category.shapes import TURNS
from sixdof.category.solving import INLIER_DISTANCE, PROPOSED_POINTS

_WITHIN_REACH = 1 + 2 * 0.82  # The trace of a turn by 35 degrees.


class Batch(NamedTuple):
    """`Examples`, as tensors."""

    channels: Tensor
    picks: Tensor
    T_nocs_crop: Tensor
    sizes: Tensor
    kinds: Tensor
    round: Tensor
    turns: Tensor


def proposer_losses(proposer: Proposer, batch: Batch, recipe: Recipe) -> dict[str, Tensor]:
    features = proposer.encode(batch.channels, batch.picks[:, :PROPOSED_POINTS])
    known = batch.kinds // 2 < features.logits.shape[1] - 1
    truth = apply(batch.T_nocs_crop, features.points)
    # A mask spills onto other things, whose coordinates are not to be learned.
    inside = (truth.abs() < batch.sizes[:, None] / 2 + 0.05).all(2) * known[:, None]
    weights = inside / inside.sum(1, keepdim=True).clamp(min=1)

    noisy = None
    if recipe.symmetry is SymmetryHandling.DIFFUSION:
        truth = _turned(_any_symmetry(batch), truth)
        low, high = torch.tensor((NOISE_LEVELS[-1] / 2, NOISE_LEVELS[0])).log().tolist()
        level = torch.empty_like(truth[:, :1, :1]).uniform_(low, high).exp()
        noisy = truth + level * torch.randn_like(truth), level
    found = proposer.decode(features, batch.kinds, noisy)

    def errors(coordinates: Tensor) -> Tensor:
        if recipe.symmetry in (SymmetryHandling.NONE, SymmetryHandling.DIFFUSION):
            return (coordinates - truth).norm(dim=2)
        moments = (coordinates.detach() * weights[:, :, None]).mT @ truth
        return (coordinates - _turned(_nearest_symmetry(moments, batch), truth)).norm(dim=2)

    with torch.autocast(truth.device.type, enabled=False):
        dense = errors(found.coordinates)
        doubt = dense.detach().clamp(max=1) * (-found.log_errors).exp() + found.log_errors
        losses = {
            "category": 0.05 * functional.cross_entropy(features.logits, batch.kinds // 2),
            "size": 0.3 * _size_loss(found.sizes, batch, known),
            "doubt": 0.03 * (doubt.mean(1) * known).mean(),
        }
        if recipe.symmetry is SymmetryHandling.VECTORS:
            losses["pose"] = (_vector_errors(found.T_nocs_crop, batch) * known).mean()
        else:
            direct = errors(apply(found.T_nocs_crop, features.points))
            losses["coordinates"] = (dense * weights).sum(1).mean()
            losses["pose"] = 0.3 * (direct * weights).sum(1).mean()
        if recipe.inlier_loss:
            rates = _inlier_rates(features.points, found.coordinates, weights)
            losses["outliers"] = 0.05 * ((1 - rates) * known).mean()
    return losses


def refiner_losses(refiner: Refiner, batch: Batch) -> dict[str, Tensor]:
    known = batch.kinds < refiner.kinds.num_embeddings - 2
    start, truth = _rough_poses(batch), batch.T_nocs_crop
    cells = gather(cells_of(batch.channels[:, :CHANNELS]), batch.picks)
    found = refiner(cells, start, batch.kinds)
    with torch.autocast(truth.device.type, enabled=False):
        before = _rotations(start) @ _rotations(truth).mT
        symmetry = _nearest_symmetry(before, batch)
        within_reach = (before * symmetry).sum((1, 2)) > _WITHIN_REACH
        counts = within_reach * known

        after = _rotations(found.T_nocs_crop) @ _rotations(truth).mT
        # A round shape has no right turn about y, so none is asked for.
        spun = _nearest_symmetry(after.detach(), batch)
        symmetry = torch.where(batch.round[:, None, None], spun, symmetry)
        tilt, heading = (after - symmetry)[:, 1].norm(dim=1), (after - symmetry)[:, 0].norm(dim=1)
        shift = (_origins(found.T_nocs_crop) - _origins(truth)).norm(dim=1) * _scales(truth)
        growth = (_scales(found.T_nocs_crop) / _scales(truth)).log().abs()
        verdict = functional.binary_cross_entropy_with_logits(
            found.logits, counts.float(), reduction="none"
        )
        return {
            "turn": ((tilt + 0.5 * heading) * counts).mean(),
            "place": ((shift + 0.5 * growth) * counts).mean(),
            "sides": 0.3 * _size_loss(found.sizes, batch, counts),
            "verdict": 0.15 * verdict.mean(),
        }


def _rough_poses(batch: Batch) -> Tensor:
    """True poses with small and large errors. Some are turned as a whole, to be told wrong."""
    T = batch.T_nocs_crop
    roughness = torch.empty_like(T[:, :1, 0]).uniform_(-2.5, 0).exp()
    spreads = T.new_tensor((0.28, 0.4, 0.28, 0.07, 0.07, 0.07, 0.1))
    turns = T.new_tensor(TURNS)[torch.randint(len(TURNS), (len(T),), device=T.device)]
    wrong = torch.rand_like(T[:, :1, :1]) < 0.22
    symmetry = _any_symmetry(batch)
    with torch.autocast(T.device.type, enabled=False):
        T = torch.where(wrong, turns @ symmetry, symmetry) @ T
    return nudged(T, roughness * spreads * torch.randn(len(T), 7, device=T.device))


def _about_y(angles: Tensor) -> Tensor:
    c, s, zero = angles.cos(), angles.sin(), torch.zeros_like(angles)
    return torch.stack([c, zero, s, zero, zero + 1, zero, -s, zero, c], -1).unflatten(-1, (3, 3))


def _any_symmetry(batch: Batch) -> Tensor:
    chosen = (torch.rand(batch.turns.shape, device=batch.turns.device) + batch.turns).argmax(1)
    spin = _about_y(torch.rand_like(batch.sizes[:, 0]) * 2 * torch.pi * batch.round)
    return (spin[:, :, :, None] * spin.new_tensor(TURNS)[chosen][:, None]).sum(2)


def _nearest_symmetry(moments: Tensor, batch: Batch) -> Tensor:
    """The S that brings the truth nearest to a guess, given the sums of guess times truth."""
    turns = moments.new_tensor(TURNS)
    M = moments[:, None] @ turns.mT
    angles = torch.atan2(M[..., 0, 2] - M[..., 2, 0], M[..., 0, 0] + M[..., 2, 2])
    options = _about_y(angles * batch.round[:, None]) @ turns
    fits = (options * moments[:, None]).sum((2, 3)).masked_fill(~batch.turns, -torch.inf)
    return options[torch.arange(len(options)), fits.argmax(1)]


def _turned(R: Tensor, points: Tensor) -> Tensor:
    return apply(functional.pad(R, (0, 1)), points)


def _vector_errors(T: Tensor, batch: Batch) -> Tensor:
    """Of the y and x axes, the origin and the scale. A round shape's x has no weight."""
    own, true = _rotations(T), _rotations(batch.T_nocs_crop)
    axes = (own[:, None] - own.new_tensor(TURNS) @ true[:, None]).norm(dim=3)
    turn = (axes[:, :, 1] + axes[:, :, 0] * ~batch.round[:, None]).masked_fill(~batch.turns, 9)
    shift = (_origins(T) - _origins(batch.T_nocs_crop)).norm(dim=1) * _scales(batch.T_nocs_crop)
    return 0.25 * turn.amin(1) + shift + 0.3 * (_scales(T) / _scales(batch.T_nocs_crop)).log().abs()


def _inlier_rates(points: Tensor, coordinates: Tensor, weights: Tensor) -> Tensor:
    """The soft share of the coordinates that agree with the similarity fitted to them."""
    w = weights[:, :, None]
    p, q = (x - (w * x).sum(1, keepdim=True) for x in (points, coordinates))
    with torch.no_grad():
        U, values, Vt = torch.linalg.svd((w * q).mT @ p)
        signs = functional.pad((U @ Vt).det().sign()[:, None], (2, 0), value=1.0)
        scale = (values * signs).sum(1) / (w * p * p).sum((1, 2)).clamp(min=1e-6)
        fitted = p @ ((U * signs[:, None]) @ Vt).mT * scale[:, None, None]
    return (weights * torch.sigmoid(3 - 3 * (q - fitted).norm(dim=2) / INLIER_DISTANCE)).sum(1)


def _size_loss(sizes: Tensor, batch: Batch, counts: Tensor) -> Tensor:
    return ((sizes / batch.sizes.clamp(min=0.01)).log().abs().mean(1) * counts).mean()


def _scales(T: Tensor) -> Tensor:
    return T[:, 0, :3].norm(dim=1)


def _rotations(T: Tensor) -> Tensor:
    return T[:, :, :3] / _scales(T)[:, None, None]


def _origins(T: Tensor) -> Tensor:
    return -(T[:, :, :3] * T[:, :, 3:]).sum(1) / _scales(T)[:, None] ** 2
