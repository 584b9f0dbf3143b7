"""Interchangeable backbones, from a crop to features of its picked cells and of the whole.

Each takes the crop's channels (B, C, SIDE, SIDE), the picks (B, N) and their cells (B, N, C).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sixdof.category.crop import SIDE
from sixdof.category.recipe import Backbone

LOCAL, GLOBAL = 96, 256
"""The number of features of a pick, and of the whole crop."""


def make_backbone(kind: Backbone, channels: int) -> nn.Module:
    kinds = {Backbone.CNN: _Cnn, Backbone.GRAPH: _Graph, Backbone.ATTENTION: _Attention}
    return kinds[kind](channels)


def gather(rows: Tensor, indices: Tensor) -> Tensor:
    """Of each batch's rows (B, M, F), those at `indices` (B, N)."""
    starts = torch.arange(rows.shape[0], device=rows.device)[:, None] * rows.shape[1]
    chosen = rows.flatten(0, 1).index_select(0, (indices + starts).flatten())
    return chosen.view(rows.shape[0], -1, rows.shape[2])


def cells_of(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(1, 2)


def pooled(features: Tensor) -> Tensor:
    """The mean and the largest of each feature over the points."""
    return torch.cat([features.mean(1), features.max(1).values], 1)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


class _Conv(nn.Module):
    """Convolution, batch norm and ReLU. Its weight is a matrix, as the optimiser needs."""

    def __init__(self, before: int, after: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.weight = nn.Linear(size * size * before, after, bias=False).weight
        self.norm = nn.BatchNorm2d(after)
        self.size, self.stride, self.adds = size, stride, before == after and stride == 1

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.weight.view(len(self.weight), self.size, self.size, -1).permute(0, 3, 1, 2)
        y = self.norm(functional.conv2d(x, kernel, None, self.stride, (self.size - 1) // 2))
        return functional.relu(x + y if self.adds else y)


class _Cnn(nn.Module):
    """An encoder to 4x4 cells, and a decoder back to 16x16."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.to_16 = nn.Sequential(_Conv(channels, 48, 4, 2), _Conv(48, 48))
        self.to_8 = nn.Sequential(_Conv(48, 96, 3, 2), _Conv(96, 96), _Conv(96, 96))
        self.to_4 = nn.Sequential(_Conv(96, 128, 3, 2), _Conv(128, 128), _Conv(128, 128))
        self.narrow = _Conv(128, 64, 1)
        self.whole = nn.Sequential(nn.Linear(64 * 16, GLOBAL), Residual(GLOBAL))
        self.up_8 = _Conv(128 + 96, 48, 1)
        self.local = nn.Linear(48 + 48 + channels, LOCAL)

    def forward(self, channels: Tensor, picks: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        at_16 = self.to_16(channels.contiguous(memory_format=torch.channels_last))
        at_8 = self.to_8(at_16)
        at_4 = self.to_4(at_8)
        back_8 = self.up_8(torch.cat([functional.interpolate(at_4, scale_factor=2.0), at_8], 1))
        rows, cols = picks // SIDE, picks % SIDE
        levels = [
            gather(cells_of(level), rows // step * (SIDE // step) + cols // step)
            for level, step in ((back_8, 4), (at_16, 2))
        ]
        local = self.local(torch.cat([*levels, cells.to(at_16.dtype)], 2))
        return local, self.whole(cells_of(self.narrow(at_4)).flatten(1))


class _Graph(nn.Module):
    """Edge convolutions over each point's nearest neighbours in space."""

    _NEIGHBOURS = 6

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.embed = nn.Linear(channels, LOCAL)
        self.edges = nn.ModuleList(nn.Linear(LOCAL, 2 * LOCAL) for _ in range(3))
        self.norms = nn.ModuleList(nn.LayerNorm(LOCAL) for _ in range(3))
        self.whole = nn.Sequential(nn.Linear(2 * LOCAL, GLOBAL), Residual(GLOBAL))

    def forward(self, channels: Tensor, picks: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        distances = (cells[:, :, None, :3] - cells[:, None, :, :3]).square().sum(3)
        nearest = distances.topk(self._NEIGHBOURS * 2 ** len(self.edges[1:]), largest=False).indices
        x = self.embed(cells)
        for layer, (edge, norm) in enumerate(zip(self.edges, self.norms, strict=True)):
            # Each layer reaches twice as far. The largest of f(own) + g(other) needs only g's.
            others = nearest[:, :, :: 2**layer][:, :, : self._NEIGHBOURS]
            own, theirs = edge(norm(x)).chunk(2, 2)
            around = gather(theirs, others.flatten(1)).unflatten(1, (-1, self._NEIGHBOURS))
            x = x + functional.relu(own + around.max(2).values - theirs)
        return x, self.whole(pooled(x))


class _Attention(nn.Module):
    """A transformer over patches of 4x4 cells, which carry their own place in space."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.embed = _Conv(channels, LOCAL, 4, 4)
        self.places = nn.Embedding((SIDE // 4) ** 2, LOCAL)
        nn.init.normal_(self.places.weight, std=0.1)
        self.layers = nn.ModuleList(_AttentionLayer() for _ in range(4))
        self.whole = nn.Sequential(nn.Linear(2 * LOCAL, GLOBAL), Residual(GLOBAL))
        self.local = nn.Linear(LOCAL + channels, LOCAL)

    def forward(self, channels: Tensor, picks: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        x = cells_of(self.embed(channels)) + self.places.weight
        for layer in self.layers:
            x = layer(x)
        own = gather(x, picks // SIDE // 4 * (SIDE // 4) + picks % SIDE // 4)
        return self.local(torch.cat([own, cells], 2)), self.whole(pooled(x))


class _AttentionLayer(nn.Module):
    _HEADS = 3

    def __init__(self) -> None:
        super().__init__()
        self.ask = nn.Sequential(nn.LayerNorm(LOCAL), nn.Linear(LOCAL, 3 * LOCAL))
        self.mix, self.think = nn.Linear(LOCAL, LOCAL), Residual(LOCAL)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.ask(x).unflatten(2, (3, self._HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = (q @ k.mT * q.shape[3] ** -0.5).softmax(3) @ v
        return self.think(x + self.mix(attended.transpose(1, 2).flatten(2)))
