"""Whether an object's colours tell a turned copy from itself."""

import numpy as np

from sixdof.arrays import Floats
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.geometry.remesh import scattered

_SAMPLES = 40_000
_TESTED, _NEIGHBOURS = 3000, 6
# Scans carry their lighting, so a colour must differ plainly, and on more than a speck.
_PLAIN_DIFFERENCE, _TELLING_SHARE = 55.0, 0.005


class Paint:
    """Colours at points spread over a surface, as rows of x, y, z, red, green and blue."""

    def __init__(self, samples: Floats) -> None:
        from scipy.spatial import KDTree

        self._points, self._colors = samples[:, :3], samples[:, 3:]
        self._tree = KDTree(self._points)

    def differing(self, moves: Pose, tested: int = _TESTED) -> Floats:
        """For each move, the share of the surface that lands where its colour is not."""
        near = self._tree.query(moves.apply(self._points[:tested]), _NEIGHBOURS)[1]
        gaps = np.linalg.norm(self._colors[near] - self._colors[:tested, None], axis=-1)
        return (gaps.min(axis=-1) > _PLAIN_DIFFERENCE).mean(axis=-1)

    def resolves(self, moves: Pose) -> bool:
        """Whether the colours show any of these moves."""
        return bool(np.max(self.differing(moves)) > _TELLING_SHARE)


def paint_of(mesh: Mesh, samples: Floats | None = None) -> Paint | None:
    """From `samples` of a texture, else from the vertices. None if all is much the same colour."""
    if samples is None and mesh.colors is not None:
        samples = scattered(np.c_[mesh.vertices, mesh.colors][mesh.faces], _SAMPLES)
    if samples is None or np.linalg.norm(np.ptp(samples[:, 3:], axis=0)) < _PLAIN_DIFFERENCE:
        return None
    return Paint(samples)
