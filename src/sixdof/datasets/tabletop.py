"""Generated frames of parts standing on a table."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from sixdof.datasets.visibility import visible_fractions
from sixdof.formats.dataset_writer import AnnotatedFrame
from sixdof.formats.scene import Frame
from sixdof.geometry.camera import Camera
from sixdof.geometry.model import Model
from sixdof.geometry.pose import Pose
from sixdof.geometry.solids import extrude
from sixdof.render.depth import for_opencv_pixels, render_scene, shading

_TABLE_RGB, _PART_RGB = (196, 178, 150), (170, 176, 186)


def tabletop_frame(
    models: Mapping[int, Model],
    obj_ids: Sequence[int],
    random: np.random.Generator,
    size: tuple[int, int] = (640, 480),
    noise: float = 1e-3,
) -> AnnotatedFrame:
    """One instance of each of `obj_ids`, from an oblique camera that has them all in view.

    Depth has Gaussian noise of `noise` times the distance, and is missing at grazing angles.
    """
    pitch = max(models[i].diameter_mm for i in obj_ids)
    columns = math.ceil(math.sqrt(len(obj_ids) * 1.4))
    slots = np.array([divmod(k, columns)[::-1] for k in random.permutation(len(obj_ids))], float)
    slots = (slots - slots.max(axis=0) / 2 + random.uniform(-0.04, 0.04, slots.shape)) * 1.1 * pitch
    on_table = []
    for obj_id, (x, y) in zip(obj_ids, slots, strict=True):
        mesh = models[obj_id].mesh
        foot = Pose(np.eye(3), -np.r_[mesh.center[:2], mesh.bounds[0, 2]])
        on_table.append(Pose.from_axis_angle((0, 0, 1), random.uniform(0, 360), (x, y, 0)) @ foot)

    distance = 1.3 * pitch * (columns + 1)
    T_cam_table = Pose.from_axis_angle((1, 0, 0), random.uniform(125, 150), (0, 0, distance))
    T_cam_table @= Pose.from_axis_angle((0, 0, 1), random.uniform(-20, 20))
    camera = Camera.from_intrinsics(size[0], size[0], (size[0] - 1) / 2, (size[1] - 1) / 2, *size)
    poses = T_cam_table @ Pose.stack(on_table)
    meshes = [models[i].mesh for i in obj_ids]
    table = extrude(4 * distance * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]), -pitch)
    depth, owners = render_scene(
        [*meshes, table], Pose.stack([poses, T_cam_table]), for_opencv_pixels(camera)
    )

    light = shading(depth, camera)
    rgb = np.where((owners == len(meshes))[..., None], _TABLE_RGB, _PART_RGB) * light[..., None]
    measured = depth * (1 + random.normal(0, noise, depth.shape)) * (light > 0.42)
    frame = Frame(camera, measured.astype(np.float32), rgb.astype(np.uint8))
    return AnnotatedFrame(
        frame, obj_ids, poses, visible_fractions(meshes, poses, camera, frame.depth_mm)
    )
