"""One scene folder of a BOP data set."""

import os
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from sixdof.arrays import Bytes, Floats, Floats32, Ints
from sixdof.errors import SixdofError, located
from sixdof.formats.bop_schema import CameraEntry, PoseEntry, VisibilityEntry, flat
from sixdof.formats.images import IMAGE_SUFFIXES, read_depth, read_image_size, read_rgb
from sixdof.formats.json_files import decode, read_json_by_id
from sixdof.formats.layout import listing, numbered
from sixdof.geometry.camera import Camera
from sixdof.geometry.pose import Pose

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Frame:
    """What a camera gave for one image."""

    camera: Camera
    depth_mm: Floats32
    rgb: Bytes | None = None


class Annotations(NamedTuple):
    """An image's annotated instances. An instance's position here is its ground-truth id."""

    obj_ids: Ints
    poses: Pose


class Scene:
    """Reads each of the scene's files when it is first needed, and only then."""

    def __init__(self, path: Path, default_camera: CameraEntry, sensor: str | None) -> None:
        self.path, self._sensor = path, sensor
        self._default_camera = default_camera
        self._entries = listing(path)
        if sensor:  # `depth_xyz` stands for `depth`, and so on; other sensors' files do not count.
            own = re.compile(rf"(.+)_{re.escape(sensor)}(\.json|)")
            matches = {own.fullmatch(name): entry for name, entry in self._entries.items()}
            self._entries = {
                match[1] + match[2]: entry for match, entry in matches.items() if match
            }
        self._tables: dict[str, dict[int, msgspec.Raw]] = {}
        self._images: dict[str, dict[int, Path]] = {}
        self._identity = os.urandom(16)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what it has read, which another process reads once for all its copies."""
        camera = msgspec.json.encode(self._default_camera)
        return _reopened, (self._identity, self.path, camera, self._sensor)

    def find(self, name: str) -> Path | None:
        """The scene's file or folder of this plain, lower-case name, for its sensor."""
        return self._entries.get(name)

    def names(self) -> list[str]:
        """The plain, lower-case names of its files and folders."""
        return list(self._entries)

    def path_for(self, name: str) -> Path:
        """Where that file or folder is, or would be."""
        own = Path(name).with_stem(f"{Path(name).stem}_{self._sensor}") if self._sensor else name
        return self._entries.get(name, self.path / own)

    @cached_property
    def im_ids(self) -> list[int]:
        """The images that `scene_camera.json` lists."""
        return sorted(self._table("scene_camera.json"))

    @cached_property
    def annotated_im_ids(self) -> list[int]:
        """The images that `scene_gt.json` lists."""
        return sorted(self._table("scene_gt.json"))

    def intrinsics(self, im_id: int) -> Floats:
        """The image's 3x3 camera matrix."""
        entry = self._camera_entry(im_id)
        with located(self._place("scene_camera.json", im_id)):
            return entry.matrix()

    def depth_scale(self, im_id: int) -> float:
        """Millimetres per unit of the depth image."""
        scale = self._camera_entry(im_id).depth_scale or self._default_camera.depth_scale
        if scale is None:
            place = self._place("scene_camera.json", im_id)
            raise SixdofError(f"{place}: no depth_scale; add the millimetres per depth unit")
        return scale

    def images(self, kind: str) -> dict[int, Path]:
        """The files of the folder `kind` (depth, rgb, gray) by image id."""
        if kind not in self._images:
            folder = self._entries.get(kind)
            self._images[kind] = numbered(folder, IMAGE_SUFFIXES) if folder else {}
        return self._images[kind]

    def depth_path(self, im_id: int) -> Path:
        if im_id not in self.images("depth"):
            missing = self.path / "depth" / f"{im_id:06d}.png"
            raise SixdofError(f"{missing}: the depth image is missing")
        return self.images("depth")[im_id]

    def picture_path(self, im_id: int) -> Path | None:
        """The colour or grey image, if there is one."""
        return self.images("rgb").get(im_id) or self.images("gray").get(im_id)

    def picture_size(self, im_id: int) -> tuple[int, int] | None:
        """Width and height, from the image's picture or else from the camera files."""
        if path := self.picture_path(im_id):
            return read_image_size(path)
        for entry in (self._camera_entry(im_id), self._default_camera):
            if entry.width and entry.height:
                return entry.width, entry.height
        return None

    def frame(self, im_id: int, *, rgb: bool = True) -> Frame:
        """The image's camera and depth, and with `rgb` its picture if it has one."""
        depth = read_depth(self.depth_path(im_id), self.depth_scale(im_id))
        camera = Camera(self.intrinsics(im_id), depth.shape[1], depth.shape[0])
        self.check_alignment(im_id, camera.width, camera.height)
        path = self.picture_path(im_id) if rgb else None
        return Frame(camera, depth, read_rgb(path) if path else None)

    def frame_inputs(self, im_id: int, *, rgb: bool = True) -> tuple[object, ...]:
        """The files and numbers that `frame` is made of."""
        picture = self.picture_path(im_id) if rgb else None
        return self.depth_path(im_id), picture, self.intrinsics(im_id), self.depth_scale(im_id)

    def check_alignment(self, im_id: int, width: int, height: int) -> None:
        """Depth and picture share one camera matrix, so they must have one size."""
        path = self.picture_path(im_id)
        if path and (size := read_image_size(path)) != (width, height):
            raise SixdofError(
                f"{self.depth_path(im_id)}: the depth image is {width}x{height}, but "
                f"{path.parent.name}/{path.name} is {size[0]}x{size[1]}; align depth to colour"
            )

    def annotations(self, im_id: int) -> Annotations:
        entries = self.entry("scene_gt.json", im_id, list[PoseEntry])
        with located(self._place("scene_gt.json", im_id)):
            R = np.reshape([flat("cam_R_m2c", e.cam_R_m2c, 9) for e in entries], (-1, 3, 3))
            t = np.reshape([flat("cam_t_m2c", e.cam_t_m2c, 3) for e in entries], (-1, 3))
            return Annotations(np.array([e.obj_id for e in entries], np.int64), Pose(R, t))

    def visible_fractions(self, im_id: int, instances: int) -> list[float]:
        """`visib_fract` of each of the image's `instances`, from `scene_gt_info.json`."""
        entries = self.entry("scene_gt_info.json", im_id, list[VisibilityEntry])
        if len(entries) != instances:
            raise SixdofError(
                f"{self._place('scene_gt_info.json', im_id)}: {len(entries)} instances, but "
                f"scene_gt.json has {instances}; remove this file to have it derived"
            )
        return [entry.visib_fract for entry in entries]

    def _camera_entry(self, im_id: int) -> CameraEntry:
        return self.entry("scene_camera.json", im_id, CameraEntry)

    def entry(self, name: str, im_id: int, kind: type[T]) -> T:
        """The image's entry in one of the scene's JSON files."""
        table = self._table(name)
        with located(self._place(name, im_id)):
            if im_id not in table:
                raise SixdofError("no entry for this image")
            return decode(table[im_id], kind)

    def _table(self, name: str) -> dict[int, msgspec.Raw]:
        if name not in self._tables:
            self._tables[name] = read_json_by_id(self.path_for(name))
        return self._tables[name]

    def _place(self, name: str, im_id: int) -> str:
        return f"{self._entries.get(name)} image {im_id}"


@lru_cache(maxsize=4)
def _reopened(identity: bytes, path: Path, camera: bytes, sensor: str | None) -> Scene:
    return Scene(path, msgspec.json.decode(camera, type=CameraEntry), sensor)
