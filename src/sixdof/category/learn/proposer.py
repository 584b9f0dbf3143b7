"""The network from a crop to its category, its size, and NOCS coordinates with their errors."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sixdof.category.appearance import APPEARANCE_CHANNELS
from sixdof.category.crop import CHANNELS
from sixdof.category.learn.backbones import GLOBAL, LOCAL, Residual, cells_of, gather, make_backbone
from sixdof.category.recipe import Recipe, SymmetryHandling

NOISE_LEVELS = (12.0, 3.0, 1.2, 0.4)
"""The diffusion head's steps. Many points together show a pose through noise far larger than it."""


class Features(NamedTuple):
    points: Tensor
    local: Tensor
    whole: Tensor
    logits: Tensor
    """For each category, and last for none of them."""


class Proposal(NamedTuple):
    coordinates: Tensor
    log_errors: Tensor
    """The logarithm of each coordinate's expected error."""
    sizes: Tensor
    """The sides of the box, with a diagonal of 1."""
    T_nocs_crop: Tensor
    """The pose by direct regression, as 3x4."""


def apply(T: Tensor, points: Tensor) -> Tensor:
    """Points (B, N, 3) under 3x4 matrices, in full precision."""
    with torch.autocast(points.device.type, enabled=False):
        return points @ T[:, :, :3].mT + T[:, None, :, 3]


def unit_sizes(logits: Tensor) -> Tensor:
    return functional.normalize(logits.exp(), dim=1)


class Proposer(nn.Module):
    def __init__(self, recipe: Recipe, categories: int) -> None:
        super().__init__()
        self.symmetry = recipe.symmetry
        self.backbone = make_backbone(recipe.backbone, CHANNELS + APPEARANCE_CHANNELS[recipe.input])
        self.classify = nn.Sequential(nn.LayerNorm(GLOBAL), nn.Linear(GLOBAL, categories + 1))
        self.kinds = nn.Embedding(2 * categories + 2, GLOBAL)
        nn.init.normal_(self.kinds.weight, std=0.2)
        self.think = nn.Sequential(Residual(GLOBAL), Residual(GLOBAL), nn.LayerNorm(GLOBAL))
        self.regress = nn.Linear(GLOBAL, 12 + 10 + 3)
        self.spread = nn.Linear(GLOBAL, LOCAL)
        self.dense = nn.Sequential(nn.ReLU(), nn.Linear(LOCAL, 64), nn.ReLU(), nn.Linear(64, 4))
        with torch.no_grad():
            self.regress.weight *= 0.2
        if self.symmetry is SymmetryHandling.DIFFUSION:
            self.noisy_whole, self.noisy_local = nn.Linear(13, GLOBAL), nn.Linear(3, LOCAL)

    def encode(self, channels: Tensor, picks: Tensor) -> Features:
        cells = gather(cells_of(channels), picks)
        local, whole = self.backbone(channels, picks, cells)
        return Features(cells[:, :, :3], local, whole, self.classify(whole).float())

    def decode(
        self, features: Features, kinds: Tensor, noisy: tuple[Tensor, Tensor] | None = None
    ) -> Proposal:
        """`noisy` is for the diffusion head: coordinates with noise, and its level (B, 1, 1)."""
        points, local, whole, _ = features
        whole = whole + self.kinds(kinds)
        if noisy:
            coordinates, level = noisy
            moments = functional.pad(points, (0, 1), value=1.0).mT @ coordinates / points.shape[1]
            moments = moments * (level**2 / points.shape[1] / 4 + 0.003).rsqrt()
            whole = whole + self.noisy_whole(torch.cat([moments.flatten(1), level[:, 0].log()], 1))
            local = local + self.noisy_local(coordinates * (level**2 + 0.1).rsqrt())
        whole = self.think(whole)
        affine, pose, sizes = self.regress(whole).float().split([12, 10, 3], 1)
        dense = self.dense(local + self.spread(whole)[:, None]).float()
        T = _similarity(pose)
        if self.symmetry is SymmetryHandling.VECTORS:
            coordinates = apply(T, points)
        else:  # Coordinates are nearly linear in the points, which a layer would be slow to learn.
            coordinates = apply(affine.view(-1, 3, 4), points) + 0.2 * dense[:, :, :3]
        return Proposal(coordinates, dense[:, :, 3] - 2.5, unit_sizes(sizes), T)

    def forward(
        self, channels: Tensor, picks: Tensor, mirrored: Tensor, label: Tensor, noise: Tensor
    ) -> tuple[Tensor, ...]:
        """For several crops of one object. A `label` of -1 stands for the likeliest category."""
        features = self.encode(channels, picks)
        chances = features.logits.mean(0).softmax(0)
        kinds = 2 * torch.where(label < 0, chances[:-1].argmax(), label) + mirrored
        if self.symmetry is not SymmetryHandling.DIFFUSION:
            return chances, *self.decode(features, kinds)
        noisy = noise * NOISE_LEVELS[0]
        for level, following in zip(NOISE_LEVELS, (*NOISE_LEVELS[1:], 0), strict=True):
            found = self.decode(features, kinds, (noisy, torch.full_like(noise[:, :1, :1], level)))
            noisy = found.coordinates + (noisy - found.coordinates) * (following / level)
        return chances, *found


def _similarity(values: Tensor) -> Tensor:
    """3x4 from a y axis, a rough x axis, an origin and the logarithm of a scale."""
    y = functional.normalize(values[:, :3], dim=1)
    x = functional.normalize(values[:, 3:6] - y * (y * values[:, 3:6]).sum(1, keepdim=True), dim=1)
    A = torch.stack([x, y, torch.linalg.cross(x, y)], 1) * (0.4 * values[:, 9, None, None].exp())
    return torch.cat([A, -(A * values[:, None, 6:9]).sum(2, keepdim=True)], 2)
