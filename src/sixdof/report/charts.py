"""Where the marks of a chart go. The page components draw them as SVG."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

LEFT, RIGHT, TOP, BOTTOM = 38, 344, 10, 190
"""The plot's edges in a picture of 360 by 232."""


class Series(NamedTuple):
    name: str
    color: int
    xs: Sequence[float]
    ys: Sequence[float]


@dataclass(frozen=True)
class Chart:
    """Shares from 0 to 1 against anything. A series of one point is a dot."""

    title: str
    axis: str
    series: Sequence[Series]
    logarithmic: bool = False

    def points(self, series: Series) -> list[tuple[float, float]]:
        return [(self._x(x), _y(y)) for x, y in zip(series.xs, series.ys, strict=True)]

    @property
    def x_ticks(self) -> list[tuple[float, str]]:
        return [(self._x(x), f"{x:g}") for x in self._ticks]

    @property
    def y_ticks(self) -> list[tuple[float, str]]:
        return [(_y(k / 5), f"{k / 5:g}") for k in range(6)]

    @cached_property
    def _ticks(self) -> list[float]:
        xs = [x for series in self.series for x in series.xs]
        low, high = min(xs), max(xs)
        if self.logarithmic:
            first, last = math.ceil(math.log10(low)) - 1, math.floor(math.log10(high)) + 1
            return [10.0**k for k in range(first, last + 1)]
        rough = (high - low or 1) / 6
        decade = 10.0 ** math.floor(math.log10(rough))
        step = next(k * decade for k in (1, 2, 5, 10) if k * decade >= rough * 0.999)
        first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
        return [k * step for k in range(first, max(last, first + 1) + 1)]

    def _x(self, x: float) -> float:
        values: Iterable[float] = x, self._ticks[0], self._ticks[-1]
        x, low, high = map(math.log, values) if self.logarithmic else values
        return round(LEFT + (RIGHT - LEFT) * (x - low) / (high - low), 1)


def _y(share: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * share, 1)
