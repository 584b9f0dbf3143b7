"""A scene: objects at rest among their surroundings, and the shots that cameras take of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sixdof.arrays import Bytes, Floats, Floats32, Ints
from sixdof.datasets.nocs_maps import Box
from sixdof.formats.nocs_dataset import encode_coordinates
from sixdof.formats.scene import Frame
from sixdof.geometry.camera import Camera
from sixdof.geometry.mesh import Mesh
from sixdof.geometry.pose import Pose
from sixdof.geometry.rotations import frame_along, spread_directions
from sixdof.geometry.solids import block, circle, join, loft, moved, painted
from sixdof.render.color import Light, render_color
from sixdof.synth.physics import settle
from sixdof.synth.plan import ScenePlan

_NEAREST_MM = 70.0  # As close as a depth camera works.
_DOWN = np.array([0.0, 0.0, -1.0])
_LOWEST_CAMERA_DEG = {"table": 30.0, "bin": 62.0}


@dataclass(frozen=True, eq=False)
class Stage:
    obj_ids: list[int]
    originals: dict[int, Mesh]
    tints: Mapping[int, Floats]
    """For the objects that have no colours of their own."""
    T_world_obj: Pose
    surroundings: list[Mesh]
    center: Floats
    radius_mm: float
    """Of the ball about `center` that a camera should have in view."""

    @cached_property
    def meshes(self) -> list[Mesh]:
        """Of each instance. Painted where they are rendered, so that no copy travels."""
        looks = self.originals | {
            i: painted(self.originals[i], rgb) for i, rgb in self.tints.items()
        }
        return [looks[i] for i in self.obj_ids]


class Shot(NamedTuple):
    frame: Frame
    T_cam_world: Pose
    T_cam_obj: Pose
    true_depth_mm: Floats32
    owners: Ints
    """Which instance each pixel shows. Others than those of the stage are its surroundings."""

    def nocs_image(self, meshes: list[Mesh]) -> Bytes:
        """The NOCS map in NOCS's colours, on black."""
        rows, cols = np.nonzero((self.owners >= 0) & (self.owners < len(meshes)))
        rays = np.c_[cols, rows, np.ones(len(rows))] @ np.linalg.inv(self.frame.camera.K).T
        points, owners = rays * self.true_depth_mm[rows, cols, None], self.owners[rows, cols]
        boxes = self.boxes(meshes)
        poses = Pose.stack([box.pose for box in boxes])
        R = poses.R / np.linalg.norm([box.size_mm for box in boxes], axis=1)[:, None, None]
        image = np.zeros((*self.owners.shape, 3), np.uint8)
        image[rows, cols] = encode_coordinates(
            np.einsum("nji,nj->ni", R[owners], points - poses.t[owners])
        )
        return image

    def boxes(self, meshes: list[Mesh]) -> list[Box]:
        return [
            Box(Pose(pose.R, pose.apply(mesh.center)), mesh.bounds[1] - mesh.bounds[0])
            for mesh, pose in zip(meshes, self.T_cam_obj, strict=True)
        ]


def set_stage(meshes: Mapping[int, Mesh], plan: ScenePlan, index: int, upright: float) -> Stage:
    """The plan's scene of this index. `upright` is the share of objects that start with y up."""
    random = np.random.default_rng([plan.seed, 0, index])
    if plan.layout == "views":
        obj_id, mesh = list(meshes.items())[index]
        reach = float(np.linalg.norm(mesh.vertices - mesh.center, axis=1).max())
        return Stage(
            [obj_id],
            {obj_id: mesh},
            {},
            Pose.stack([Pose.identity()]),
            [],
            mesh.center,
            1.5 * reach,
        )

    # Each object comes as often as any other, in a scene and over the scenes.
    order = np.random.default_rng([plan.seed, 1]).permutation(list(meshes))
    obj_ids = order[(index * plan.objects + np.arange(plan.objects)) % len(order)]
    obj_ids = random.permutation(obj_ids).tolist()
    tints = {
        i: random.uniform(90, 200) + random.uniform(-35, 35, 3) for i in dict.fromkeys(obj_ids)
    }
    originals = {i: meshes[i] for i in tints}
    tints = {i: rgb for i, rgb in tints.items() if meshes[i].colors is None}
    sizes = np.array([meshes[i].diameter_mm for i in obj_ids])
    in_bin = plan.layout == "bin"
    side = 1.05 * np.cbrt((sizes**3).sum()) if in_bin else 1.25 * np.sqrt((sizes**2).sum())
    half = max(side, 1.5 * sizes.max()) / 2 * np.array([1.12, 0.89])
    poses = settle([meshes[i] for i in obj_ids], half, random, 0 if in_bin else upright)

    centers = np.array(
        [pose.apply(meshes[i].center) for i, pose in zip(obj_ids, poses, strict=True)]
    )
    height = float(np.quantile(centers[:, 2], 0.9) + 0.3 * np.median(sizes))
    radius = float(np.hypot(half[0], height / 2)) * (1.35 if in_bin else 1.0)
    wall = 0.04 * half[1]
    surroundings = [moved(_table(14 * radius, random), (0, 0, -wall * in_bin))]
    if in_bin:
        surroundings.append(painted(_bin(half, height, wall), random.uniform(30, 170, 3)))
    center = np.array([0, 0, height / 3])
    return Stage(obj_ids, originals, tints, poses, surroundings, center, radius)


def shoot(stage: Stage, plan: ScenePlan, index: int, im_id: int) -> Shot:
    random, camera = np.random.default_rng([plan.seed, 2, index, im_id]), plan.camera
    T_cam_world, distance = _camera_pose(stage, plan, im_id, random)
    poses = T_cam_world @ stage.T_world_obj
    x, y = random.normal(0, 0.5, 2)
    light = Light(
        (x, y - 0.4, -0.8), *random.uniform((0.35, 0.2, 0.25, 0.05), (0.6, 0.35, 0.4, 0.25))
    )
    placed = Pose.stack([poses, *[T_cam_world] * len(stage.surroundings)])
    true, owners, rgb = render_color([*stage.meshes, *stage.surroundings], placed, camera, light)
    sensor = plan.sensor_at(distance)
    depth = sensor.measure(true, camera.K[0, 0], random) if sensor else true
    return Shot(Frame(camera, depth, rgb), T_cam_world, poses, true, owners)


def viewing_distance(stage: Stage, camera: Camera) -> float:
    tangent = min(camera.width / camera.K[0, 0], camera.height / camera.K[1, 1]) / 2
    return float(max(stage.radius_mm * np.hypot(1, 1 / tangent), stage.radius_mm + _NEAREST_MM))


def _camera_pose(
    stage: Stage, plan: ScenePlan, im_id: int, random: Generator
) -> tuple[Pose, float]:
    distance, target = viewing_distance(stage, plan.camera), stage.center
    if plan.layout == "views":
        to_camera, roll = spread_directions(plan.frames)[im_id], 0.0
    else:
        rise = random.uniform(np.sin(np.radians(_LOWEST_CAMERA_DEG[plan.layout])), 0.995)
        around, roll = random.uniform(0, 2 * np.pi), random.normal(0, 6)
        to_camera = np.append(
            np.array([np.cos(around), np.sin(around)]) * np.sqrt(1 - rise**2), rise
        )
        distance *= random.uniform(0.88, 1.1)
        target = target + random.normal(0, 0.04 * stage.radius_mm, 3)
    R = frame_along(-to_camera, _DOWN)
    looking = Pose(R, -R @ (target + distance * to_camera))
    return Pose.from_axis_angle((0, 0, 1), roll) @ looking, distance


def _table(radius: float, random: Generator) -> Mesh:
    """A disc in blotches of one colour, which are finer near its middle."""
    rings = np.append(0, np.geomspace(radius / 200, radius, 40))[:, None, None] * circle(1, 48)
    disc = loft(np.dstack([rings, np.zeros(rings.shape[:2])]))
    base = random.uniform(110, 210) + random.uniform(-30, 30, 3)
    return painted(disc, (base * random.uniform(0.88, 1.0, (len(disc.vertices), 1))).clip(0, 255))


def _bin(half: Floats, height: float, wall: float) -> Mesh:
    x, y = half + wall / 2
    sides = [
        moved(block(wall, 2 * y + wall, height + wall), (sign * x, 0, (height - wall) / 2))
        for sign in (-1, 1)
    ]
    sides += [
        moved(block(2 * x + wall, wall, height + wall), (0, sign * y, (height - wall) / 2))
        for sign in (-1, 1)
    ]
    return join(*sides, moved(block(2 * x, 2 * y, wall), (0, 0, -wall / 2)))
