"""The network that corrects a nearly right pose, and tells a right one from a wrong one.

It sees the points in the frame that the pose implies. There a shape always looks much the same, so
a small network can be far more exact than one that must cope with every orientation.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sixdof.category.crop import MASK, NORMAL, POINT
from sixdof.category.learn.backbones import GLOBAL, Residual, pooled
from sixdof.category.learn.proposer import apply, unit_sizes

_NARROW, _WIDE = 64, 96


class Correction(NamedTuple):
    T_nocs_crop: Tensor
    sizes: Tensor
    logits: Tensor
    """That the given pose was within reach of the true one."""


def rotation_about(vectors: Tensor) -> Tensor:
    """Turns about (B, 3) vectors by about their length: the Cayley transform."""
    x, y, z = (vectors / 2).unbind(1)
    zero = torch.zeros_like(x)
    K = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], 1).view(-1, 3, 3)
    twice = (K[:, :, :, None] * K[:, None]).sum(2)
    factor = 2 / (1 + x * x + y * y + z * z)
    return torch.eye(3, device=K.device) + factor[:, None, None] * (K + twice)


def nudged(T: Tensor, change: Tensor) -> Tensor:
    """After T: a turn, a shift and the logarithm of a scale, as (B, 7)."""
    A = rotation_about(change[:, :3]) * change[:, 6, None, None].exp()
    return (A[:, :, :, None] * T[:, None]).sum(2) + functional.pad(change[:, 3:6, None], (3, 0))


class Refiner(nn.Module):
    def __init__(self, categories: int) -> None:
        super().__init__()
        self.kinds = nn.Embedding(2 * categories + 2, _NARROW + GLOBAL)
        nn.init.normal_(self.kinds.weight, std=0.2)
        self.embed, self.first = nn.Linear(16, _NARROW), nn.Linear(_NARROW, _NARROW)
        self.context = nn.Sequential(nn.Linear(2 * _NARROW + 4, GLOBAL), Residual(GLOBAL))
        self.spread = nn.Sequential(nn.LayerNorm(GLOBAL), nn.Linear(GLOBAL, _WIDE))
        self.second, self.third = nn.Linear(_NARROW, _WIDE), nn.Linear(_WIDE, _WIDE)
        self.gather = nn.Linear(2 * _WIDE, GLOBAL)
        self.think = nn.Sequential(Residual(GLOBAL), nn.LayerNorm(GLOBAL))
        self.regress = nn.Linear(GLOBAL, 7 + 3 + 1)

    def forward(self, cells: Tensor, T_nocs_crop: Tensor, kinds: Tensor) -> Correction:
        """`cells` are (B, N, CHANNELS)."""
        scale = T_nocs_crop[:, 0, :3].norm(dim=1)[:, None, None]
        turn = functional.pad(T_nocs_crop[:, :, :3] / scale, (0, 1))
        points = 3 * apply(T_nocs_crop, cells[:, :, POINT : POINT + 3]).clamp(-1, 1)
        normals = apply(turn, cells[:, :, NORMAL : NORMAL + 3])
        sight = turn[:, None, :, 2]
        hints = [
            points,
            normals,
            torch.linalg.cross(points, normals),  # How a turn would move the surface off itself.
            sight.expand_as(points),
            (points * normals).sum(2, keepdim=True),
            points[:, :, ::2].norm(dim=2, keepdim=True),
            cells[:, :, MASK:],
        ]
        of_points, of_whole = self.kinds(kinds).split([_NARROW, GLOBAL], 1)
        x = self.embed(torch.cat(hints, 2))
        x = self.first((x + of_points[:, None].to(x.dtype)).relu()).relu()
        whole = self.context(torch.cat([pooled(x), sight[:, 0], scale[:, 0]], 1)) + of_whole
        x = self.third((self.second(x) + self.spread(whole)[:, None]).relu()).relu()
        out = self.regress(self.think(whole + self.gather(pooled(x)))).float()
        return Correction(
            nudged(T_nocs_crop, 0.1 * out[:, :7]), unit_sizes(0.5 * out[:, 7:10]), out[:, 10]
        )
