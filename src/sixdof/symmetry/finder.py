"""The search for symmetries: propose moves, make them exact turns, and keep those that hold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sixdof.arrays import Floats
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.model import Model
from sixdof.geometry.pose import Pose
from sixdof.geometry.rotations import frame_along, spread_directions
from sixdof.geometry.surface import Surface
from sixdof.geometry.symmetries import Symmetries
from sixdof.symmetry.axes import Axis, axis_and_angle, sweep_deviation
from sixdof.symmetry.candidates import USUAL_ANGLES_DEG, polished, regular_angles, rough_candidates
from sixdof.symmetry.paint import Paint, paint_of
from sixdof.symmetry.tolerance import TIGHT, tolerance_mm

_NEAR_MISS, _MOST_NEAR_MISSES = 0.1, 12
# Moves that bring the object's landmarks this close, in diameters, are one.
_SAME_ROUGHLY, _SAME, _SAME_EXACTLY = 0.06, 0.03, 0.004
_SLIP, _LARGEST_SLIP = 3.0, 0.35
_MOST_WITH_AN_AXIS = 24
_BALL_TILTS = 200


class Turn(NamedTuple):
    """A turn about an axis, and how far it moves the surface off itself."""

    axis: Axis
    angle_deg: float | None
    """None for every angle: a continuous symmetry."""
    deviation_mm: float
    shows_in_color: bool = False

    @property
    def pose(self) -> Pose:
        return self.axis.turns(self.angle_deg or 0)

    def as_dict(self) -> dict[str, object]:
        return {
            "axis": self.axis.direction.tolist(),
            "offset": self.axis.point.tolist(),
            "angle_deg": self.angle_deg,
            "deviation_mm": self.deviation_mm,
            "shows_in_color": self.shows_in_color,
        }


@dataclass(frozen=True, eq=False)
class SymmetryReport:
    model: Model
    """The mesh with the symmetries that were found."""
    tolerance_mm: float
    turns: list[Turn]
    """The continuous symmetry if there is one, and then the discrete ones."""
    near_misses: list[Turn]
    """Turns that deviate a little too much, or that only the colours rule out."""


def by_axis(turns: list[Turn]) -> list[list[Turn]]:
    """The turns about each line, the lines with the most first."""
    groups: list[list[Turn]] = []
    for turn in turns:
        same = (group for group in groups if group[0].axis.is_along(turn.axis))
        if group := next(same, None):
            group.append(turn)
        else:
            groups.append([turn])
    return sorted(groups, key=lambda group: (group[0].angle_deg is not None, -len(group)))


def angles_of(turns: list[Turn]) -> str:
    """In words, for turns about one axis."""
    angles = sorted(turn.angle_deg or 0 for turn in turns)
    if not angles[0]:
        return "any angle"
    if np.allclose(angles, np.arange(1, len(angles) + 1) * (360 / (len(angles) + 1))):
        return f"{len(angles) + 1}-fold"
    return (
        ", ".join(f"{angle:.4g}" for angle in angles[:4]) + ", ..." * (len(angles) > 4) + " degrees"
    )


def find_symmetries(
    mesh: Mesh | Surface,
    tolerance: float | str | None = None,
    *,
    color: bool | Floats = True,
    near_misses: bool = True,
) -> SymmetryReport:
    """The turns that move no point of the surface further than `tolerance` from the surface.

    `tolerance` is by default 2% of the diameter; it may be `"bop"`, `"1%"` or `"0.5mm"`. `color` is
    whether the vertex colours may rule symmetries out, or samples from `read_texture`.
    """
    surface = mesh if isinstance(mesh, Surface) else Surface(mesh)
    allowed = tolerance_mm(tolerance, surface.diameter_mm)
    limit = max(1.25 * allowed, _NEAR_MISS * surface.diameter_mm) if near_misses else allowed
    paint = None if color is False else paint_of(surface.mesh, None if color is True else color)
    search = _Search(surface, paint, allowed, limit)
    search.run()
    turns = sorted(search.held, key=lambda turn: turn.angle_deg is not None)
    symmetries = Symmetries(
        [turn.pose for turn in turns if turn.angle_deg],
        [turn.axis for turn in turns if turn.angle_deg is None],
    )
    missed = sorted(search.missed, key=lambda turn: turn.deviation_mm)[:_MOST_NEAR_MISSES]
    return SymmetryReport(Model(surface.mesh, symmetries), allowed, turns, missed)


class _Search:
    def __init__(
        self, surface: Surface, paint: Paint | None, tolerance: float, limit: float
    ) -> None:
        self._surface, self._paint, self._tolerance, self._limit = surface, paint, tolerance, limit
        self._size, self._center = surface.diameter_mm, surface.samples.mean(axis=0)
        self._tight = min(tolerance, TIGHT * self._size)
        self._landmarks = self._center + self._size / 2 * np.r_[np.eye(3), -np.eye(3)]
        self.held: list[Turn] = []
        self.missed: list[Turn] = []
        self._seen: list[Floats] = [np.eye(4)]
        self._swept: list[Axis] = []
        self._round: Axis | None = None
        """The axis of a continuous symmetry: moves count up to turns about it."""

    def run(self) -> None:
        if self._is_ball():
            return
        self._try_principal_axes()
        for rough, gap in zip(*rough_candidates(self._surface, self._limit), strict=True):
            # A move that is off a better one by little more than its misfit is that one, slipped.
            slip = float(np.clip(_SLIP * gap / self._size, _SAME_ROUGHLY, _LARGEST_SLIP))
            if self._is_known(rough, slip) or self._is_full():
                continue
            move = polished(self._surface, rough)
            if self._is_known(move, max(slip - _SAME, _SAME)):
                continue
            axis, angle = axis_and_angle(move, self._center)
            if not self._sweep(axis):
                self._try_all(axis, regular_angles(self._surface, axis, angle))
                self._close()
            self._seen.append(move.as_matrix())

    def _try_principal_axes(self) -> None:
        """A round object has endless flips, which are best met once its axis is known."""
        points = self._surface.samples
        for direction in np.linalg.eigh(np.cov(points.T))[1].T:
            move = polished(self._surface, Axis(direction, self._center).turns(100))
            axis, angle = axis_and_angle(move, self._center)
            if (
                30 < angle < 330
                and self._surface.farthest(axis.turns((50, 160)), points[:500], self._tight)
                <= self._tight
            ):
                self._sweep(axis)

    def _is_slipped(self, turn: Turn) -> bool:
        """Whether a turn fits only because it is a little way from one that fits far better."""
        better = [one.pose for one in self.held if 3 * one.deviation_mm < turn.deviation_mm]
        others, points = Pose.stack([Pose.identity(), *better]), self._surface.samples[:300]
        gaps = np.linalg.norm(others.apply(points) - turn.pose.apply(points), axis=2).max(axis=1)
        is_near = np.einsum("nij,ij->n", others.R, turn.pose.R) > 1 + 2 * np.cos(np.radians(20))
        return bool((is_near & (gaps < _SLIP * turn.deviation_mm)).any())

    def _is_full(self) -> bool:
        return len(self.missed) > 2 * _MOST_NEAR_MISSES or (
            self._round is not None and len(self.held) > _MOST_WITH_AN_AXIS
        )

    def _is_known(self, move: Pose, within: float) -> bool:
        marks = self._landmarks if self._round is None else self._round.ends(self._size / 2)
        # Turns about the axis come last, so what counts is which points a move brings onto it.
        back = Pose.from_matrix(self._seen).inverse().apply(marks)
        gaps = np.linalg.norm(back - move.inverse().apply(marks), axis=2).max(axis=1)
        return bool(gaps.min() < within * self._size)

    def _sweep(self, axis: Axis) -> bool:
        """Test all turns about an axis. Whether they were taken as a symmetry."""
        ends = axis.ends(self._size / 2)
        if self._round or any(
            np.abs(other.ends(self._size / 2) - ends).max() < _SAME * self._size
            for other in self._swept
        ):
            return False
        self._swept.append(axis)
        deviation = self._sweep_deviation(axis, Pose.identity())
        if deviation > self._limit:
            return False
        turn = Turn(axis, None, deviation)
        if deviation > self._tolerance:
            self.missed.append(turn)
        elif self._paint and self._paint.resolves(axis.turns(np.arange(1, 8) * 23.0)):
            self.missed.append(turn._replace(shows_in_color=True))
            self._try_all(axis, USUAL_ANGLES_DEG, quiet=True)
        else:
            return self._adopt(turn)
        return False

    def _adopt(self, turn: Turn) -> bool:
        """BOP joins each discrete symmetry with each turn, so those pairs must hold too."""
        before = self._seen, self.held
        self._round, self._seen, self.held = turn.axis, [np.eye(4)], [turn]
        for earlier in before[1]:
            if not self._is_known(earlier.pose, _SAME):
                self._seen.append(earlier.pose.as_matrix())
                if (deviation := self._sweep_deviation(turn.axis, earlier.pose)) > self._tolerance:
                    self._round, (self._seen, self.held) = None, before
                    self.missed.append(turn._replace(deviation_mm=deviation))
                    return False
                self.held.append(earlier._replace(deviation_mm=deviation))
        return True

    def _sweep_deviation(self, axis: Axis, first: Pose) -> float:
        return sweep_deviation(self._surface, axis, first, self._tolerance, self._limit)

    def _try_all(self, axis: Axis, angles_deg: Floats, *, quiet: bool = False) -> None:
        """With `quiet`, or after the first, turns that fail are not listed as near misses."""
        for angle in angles_deg.tolist():
            turn = Turn(axis, angle, 0.0)
            if self._is_known(turn.pose, _SAME if self._round else _SAME_EXACTLY):
                continue
            self._seen.append(turn.pose.as_matrix())
            limit = self._tolerance if quiet else self._limit
            if self._round:
                deviation = self._sweep_deviation(self._round, turn.pose)
            else:
                (deviation,) = self._surface.deviations(
                    Pose.stack([turn.pose]), self._tolerance, limit
                )
            fits = deviation <= self._tolerance
            shows = bool(fits and self._paint and self._paint.resolves(turn.pose))
            turn = Turn(axis, angle, float(deviation), shows)
            if self._is_slipped(turn):
                continue
            if fits and not shows:
                self.held.append(turn)
            elif deviation <= limit and not quiet:
                self.missed.append(turn)
                quiet = True

    def _close(self) -> None:
        """Two exact symmetries make a third, which the rough search may have passed over."""
        done = 0
        while not self._round and done < len(
            exact := [t for t in self.held if t.deviation_mm <= self._tight]
        ):
            latest, done = exact[done].pose, done + 1
            for other in (exact[0], exact[-1]):
                if not self._is_known(product := latest @ other.pose, _SAME_EXACTLY * 2):
                    axis, angle = axis_and_angle(product, self._center)
                    if self._sweep(axis):
                        return
                    whole = min(
                        range(2, 241),
                        key=lambda n: (abs((angle * n + 180) % 360 - 180) > n * 0.02, n),
                    )
                    self._try_all(
                        axis, np.array([round(angle * whole / 360) * 360 / whole]), quiet=True
                    )
                    self._seen.append(product.as_matrix())

    def _is_ball(self) -> bool:
        """BOP's format has no word for a ball, so it gets one axis and many tilts of it."""
        points = self._surface.probes - self._center
        fit = np.linalg.lstsq(
            np.c_[2 * points, np.ones(len(points))], (points**2).sum(axis=1), None
        )
        center = self._center + fit[0][:3]
        deviation = float(np.ptp(np.linalg.norm(self._surface.probes - center, axis=1)))
        if deviation > self._tight:
            return False
        axis = Axis(np.array([0.0, 0.0, 1.0]), center)
        tilts = [frame_along(z, axis.direction) for z in spread_directions(_BALL_TILTS)]
        moves = Pose(tilts, center - np.array(tilts) @ center)
        if self._surface.farthest(moves, self._surface.samples[:500]) > self._tolerance or (
            self._paint and self._paint.resolves(moves[::20])
        ):
            return False
        self.held = [Turn(axis, None, deviation)]
        self.held += [Turn(*axis_and_angle(move, center), deviation) for move in moves]
        return True
