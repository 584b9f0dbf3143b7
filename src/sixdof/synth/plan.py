"""What a synthetic data set is to hold."""

from dataclasses import dataclass

from sixdof.datasets.sensor import DepthSensor
from sixdof.errors import SixdofError
from sixdof.formats.nocs_dataset import REAL_CAMERA
from sixdof.geometry.camera import Camera
from sixdof.geometry.checks import numbers

LAYOUTS = ("table", "bin", "views")
_LIMITS = {
    "scenes": (1, 10**6),
    "frames": (1, 10**6),
    "objects": (1, 1000),
    "seed": (0, 2**63),
    "noise": (0, 20),
}


@dataclass(frozen=True)
class ScenePlan:
    layout: str = "table"
    """Objects dropped on a `table` or into a `bin`; or `views` of each alone, from all round."""
    scenes: int = 4
    """Arrangements. With `views`, there is one scene for each object instead."""
    frames: int = 5
    """Camera positions for each scene."""
    objects: int = 10
    """Instances in each scene."""
    camera: Camera = REAL_CAMERA
    sensor: DepthSensor | None = None
    """By default the standard one, with its baseline in proportion to the distance."""
    noise: float = 1.0
    """Scales the default sensor's errors; 0 gives true depth."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.layout not in LAYOUTS:
            raise SixdofError(
                f"the layout is {self.layout!r}, expected one of {', '.join(LAYOUTS)}"
            )
        for name, (least, most) in _LIMITS.items():
            value = getattr(self, name)
            if not least <= numbers(name, value, ()) <= most or (name != "noise" and value % 1):
                raise SixdofError(f"{name} is {value}, expected {least} to {most:,}")

    def sensor_at(self, distance_mm: float) -> DepthSensor | None:
        """A camera is chosen to suit the size of its parts."""
        if self.sensor or not self.noise:
            return self.sensor
        usual = DepthSensor()
        return DepthSensor(
            baseline_mm=min(usual.baseline_mm * distance_mm / 900, 10_000),
            noise_px=usual.noise_px * self.noise,
            warp_px=usual.warp_px * self.noise,
            step_px=usual.step_px * self.noise,
            edge_px=usual.edge_px * self.noise,
            dropouts=usual.dropouts * self.noise,
        )
