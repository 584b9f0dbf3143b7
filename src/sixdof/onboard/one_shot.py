"""The pose of an object relative to one masked frame of it."""

from numpy.typing import ArrayLike

from sixdof.errors import SixdofError, located
from sixdof.estimate.detection import Detection
from sixdof.estimate.estimator import Estimator
from sixdof.geometry.camera import Camera
from sixdof.geometry.pose import Pose, as_pose
from sixdof.geometry.solids import moved
from sixdof.onboard.reconstruction import ROUGH_CELLS, fuse
from sixdof.onboard.view_poses import checked_view_pose
from sixdof.onboard.views import Cutout, ReferenceView


class OneShot:
    """Finds the object of one reference view in other frames, up to about 45 degrees round.

    A pose that is found maps the reference's object frame to the new camera. Without a pose in
    the reference, that frame is the reference's camera: the answer is how the object has moved.
    """

    def __init__(
        self,
        reference: ReferenceView,
        *,
        effort: float = 1.0,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        with located(reference.name or "the reference"):
            view, pose = Cutout(reference), Pose.identity()
            if view.on_support[view.solid].mean() > 0.6:
                raise SixdofError("its mask lies mostly on the table; is it this frame's?")
            if reference.pose is not None:
                pose = checked_view_pose(as_pose(reference.pose), view)
            shell = fuse([view], Pose.stack([Pose.identity()]), ROUGH_CELLS, threads)
        self.mesh = moved(shell, pose.inverse())
        """What the reference shows, closed behind by a guess."""
        self._estimator = Estimator(self.mesh, effort=effort, seed=seed, threads=threads)

    def find(
        self,
        depth: ArrayLike,
        camera: Camera | ArrayLike,
        rgb: ArrayLike | None = None,
        *,
        mask: ArrayLike | None = None,
        depth_units: str = "mm",
    ) -> Detection | None:
        """The best pose, however low it scores; None if nothing fits at all."""
        found = self._estimator.estimate(
            depth, camera, rgb, count=1, mask=mask, depth_units=depth_units
        )
        return found[0] if found else None
