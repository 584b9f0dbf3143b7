"""Pose estimates for a data set, in memory."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sixdof.arrays import Bools, Floats, Ints
from sixdof.errors import SixdofError, located
from sixdof.formats.bop_schema import LARGEST_ID
from sixdof.geometry.checks import LARGEST_VALUE, numbers
from sixdof.geometry.pose import Pose, PoseLike, as_pose

COLUMNS = {"scene_id": 1, "im_id": 1, "obj_id": 1, "score": 1, "R": 9, "t": 3, "time": 1}
"""BOP's columns, and how many numbers each holds."""

_NAMES = [name for name, count in COLUMNS.items() for _ in range(count)]
_ROWS_AT_ONCE = 2**14


class Estimate(NamedTuple):
    """One row of BOP results. `time` is the seconds spent on the whole image, or -1."""

    scene_id: int
    im_id: int
    obj_id: int
    score: float
    pose: Pose
    time: float = -1.0


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Estimates as columns, in their given order. Make them with `from_*` or `read_results`."""

    table: Floats
    """One row of 17 numbers per estimate, in the order of BOP's columns."""
    source: str = "results"
    lines: Ints | None = None
    """Each row's line in the file `source`."""

    def __post_init__(self) -> None:
        for start in range(0, len(self), _ROWS_AT_ONCE):
            self._check(start, self.table[start : start + _ROWS_AT_ONCE])
        self.table.flags.writeable = False

    def _check(self, start: int, rows: Floats) -> None:
        usable = np.abs(rows) <= LARGEST_VALUE
        ids = np.where(usable[:, :3], rows[:, :3], -1)
        usable[:, :3] = (ids >= 0) & (ids <= LARGEST_ID) & (ids % 1 == 0)
        if not usable.all():
            row, column = np.argwhere(~usable)[0]
            expected = "an id (a whole number from 0)" if column < 3 else "a finite number"
            raise SixdofError(
                f"{self.place(start + row)}: {_NAMES[column]} holds {rows[row, column]:g}, "
                f"expected {expected}"
            )

    @classmethod
    def from_arrays(
        cls,
        scene_id: ArrayLike,
        im_id: ArrayLike,
        obj_id: ArrayLike,
        score: ArrayLike,
        poses: PoseLike,
        time: ArrayLike = -1.0,
    ) -> "Results":
        """From N poses. Each other argument is N values, or one for all."""
        batch = Pose.stack([as_pose(poses)])
        table = np.empty((len(batch), len(_NAMES)))
        table[:, 4:13], table[:, 13:16] = batch.R.reshape(-1, 9), batch.t
        for column, values in zip(
            (0, 1, 2, 3, 16), (scene_id, im_id, obj_id, score, time), strict=True
        ):
            checked = numbers(_NAMES[column], values, (), batch=True)
            if checked.shape not in ((), (len(batch),)):
                raise SixdofError(
                    f"{_NAMES[column]} has {len(checked)} values for {len(batch)} poses"
                )
            table[:, column] = checked
        return cls(table)

    @classmethod
    def from_rows(cls, rows: Iterable[Estimate | Mapping[str, Any]]) -> "Results":
        """From `Estimate`s, or from dicts with BOP's column names (`time` may be left out)."""
        values = array("d")
        for number, row in enumerate(rows):
            with located(f"results row {number}"):
                values.extend(_row_values(row))
        return cls(np.array(values).reshape(-1, len(_NAMES)))

    @property
    def ids(self) -> Ints:
        """(N, 3): scene, image and object id."""
        return self.table[:, :3].astype(np.int64)

    @property
    def scores(self) -> Floats:
        return self.table[:, 3]

    @property
    def poses(self) -> Pose:
        return self.poses_of(slice(None))

    def poses_of(self, rows: slice | Ints | Bools) -> Pose:
        """`poses[rows]`, without a copy of all the others."""
        table = self.table[rows]
        return Pose(table[:, 4:13].reshape(-1, 3, 3), table[:, 13:16])

    @property
    def translations(self) -> Floats:
        return self.table[:, 13:16]

    @property
    def times(self) -> Floats:
        return self.table[:, 16]

    def place(self, row: int) -> str:
        """Where a row came from, for messages."""
        return f"{self.source} " + (
            f"row {row}" if self.lines is None else f"line {self.lines[row]}"
        )

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Estimate]:
        columns = self.ids.tolist(), self.scores.tolist(), self.poses, self.times.tolist()
        for (scene_id, im_id, obj_id), score, pose, time in zip(*columns, strict=True):
            yield Estimate(scene_id, im_id, obj_id, score, pose, time)

    def __repr__(self) -> str:
        return f"<Results: {len(self)} estimates>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Results, (self.table, self.source, self.lines)


def _row_values(row: Estimate | Mapping[str, Any]) -> list[float]:
    if isinstance(row, Estimate):
        pose = as_pose(row.pose)
        row = {**row._asdict(), "R": pose.R, "t": pose.t}
    if not isinstance(row, Mapping):
        raise SixdofError(f"expected a sixdof.Estimate or a dict, not a {type(row).__name__}")
    values = []
    for name, count in COLUMNS.items():
        if name not in row and name != "time":
            raise SixdofError(f"there is no {name}; a row has {', '.join(COLUMNS)}")
        try:
            cell = np.asarray(row.get(name, -1), np.float64).ravel().tolist()
        except (TypeError, ValueError) as error:
            raise SixdofError(f"{name} is not made of numbers ({error})") from None
        if len(cell) != count:
            raise SixdofError(f"{name} has {len(cell)} numbers, expected {count}")
        values += cell
    return values
